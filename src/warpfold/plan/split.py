"""Splits K into chunks when the kept axes alone give too few items for many cores.

The chunks become one more kept axis of the passes that `plan.partials` gives.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from warpfold.plan.nest import Axis, Nest
from warpfold.plan.partials import can_cut_k, phases
from warpfold.plan.tiling import STREAMS, Machine, tile
from warpfold.plan.work import EFFORT_PER_THREAD, effort_of, work_of

# How many items to make, and how many need no splitting. They are fixed, so that results do not
# depend on the number of cores.
_ITEMS, _ENOUGH_ITEMS = 256, 32
# A scan that is split reads its data once more, so it makes do with fewer.
_ENOUGH_SCAN_ITEMS = 8
# A chunk this large pays for storing and merging its states.
_CHUNK_BYTES = 1 << 18
# States may take this share of the data's size. Writing and merging them costs more than reading.
# The larger share is for a few chunks, where there would otherwise be none.
_WORKSPACE_SHARE, _MOST_WORKSPACE = 1 / 200, 1 / 50


class Rest(NamedTuple):
    """The elements that equal chunks leave over. The chunks' kernel folds them as one more."""

    #: Of the reduced axes that differ from the chunks'.
    extents: dict[Axis, int]
    offsets: tuple[int, ...]


class Part(NamedTuple):
    nest: Nest
    rest: Rest | None = None


class _Chunks(NamedTuple):
    """The first `outer` reduced axes are taken whole, and the next is cut into `equal` chunks."""

    outer: int
    equal: int
    #: A chunk is this many stretches of `length`, which is at least `shortest`.
    stretches: int
    length: int
    shortest: int
    left_over: int

    def slot_shape(self, nest: Nest) -> tuple[int, ...]:
        return *(x.extent for x in nest.reduced[: self.outer]), self.equal + bool(self.left_over)


def split(nest: Nest, vector_bytes: int) -> list[Part]:
    """The passes that do this one's work, in order."""
    chunks = _choose_chunks(nest, vector_bytes)
    if chunks is None:
        return [Part(nest)]
    return [
        Part(part) if slots is None else _in_chunks(part, slots, chunks)
        for part, slots in phases(nest, math.prod(chunks.slot_shape(nest)))
    ]


def _choose_chunks(nest: Nest, vector_bytes: int) -> _Chunks | None:
    is_worth_threads = effort_of(nest) >= 2 * EFFORT_PER_THREAD
    if not (is_worth_threads and can_cut_k(nest)) or _affordable_chunks(nest) < STREAMS:
        return None
    # Tiled for a fixed number of cores, so that the chunks are the same however many there are.
    has_scans = bool(work_of(nest.stages, nest.stores).scan_cost)
    tiling = tile(nest, Machine(vector_bytes, cores=_ENOUGH_SCAN_ITEMS if has_scans else 1))
    if tiling.item_count >= (_ENOUGH_SCAN_ITEMS if has_scans else _ENOUGH_ITEMS):
        return None
    # With no kept axis, a tile's lanes are chunks too.
    wanted = _ITEMS // tiling.item_count * (STREAMS if nest.m == 1 else 1)
    count, inner = min(wanted, _affordable_chunks(nest)), list(nest.reduced)
    while len(inner) > 1 and inner[0].extent <= count:
        count //= inner.pop(0).extent
    cut = inner.pop(0)
    shortest = tiling.span_lanes if cut is tiling.reduced[-1] else 1
    # Narrow rows are one stream of memory, so a chunk is made of several stretches.
    may_interleave = nest.commutative and nest.index_operand is None and not inner
    is_long = cut.extent >= 2 * STREAMS * count * shortest
    stretches = STREAMS if tiling.is_one_stream and may_interleave and is_long else 1
    count, length, left_over = _cut(cut.extent, count * stretches, shortest)
    outer = len(nest.reduced) - len(inner) - 1
    return _Chunks(outer, count // stretches, stretches, length, shortest, left_over)


def _in_chunks(nest: Nest, slots: Axis, chunks: _Chunks) -> Part:
    slot_shape, stretches = chunks.slot_shape(nest), chunks.stretches
    outer, (cut, *inner) = nest.reduced[: chunks.outer], nest.reduced[chunks.outer :]

    def with_slots(axis: Axis, at: int) -> Axis:
        apart = math.prod(slot_shape[at + 1 :])
        pairs = zip(axis.strides, slots.strides, strict=True)
        return axis._replace(strides=tuple(own + apart * slot for own, slot in pairs))

    stretch = Axis(stretches, tuple(chunks.length * n for n in cut.strides), 1)
    piece = Axis(chunks.length, cut.strides, chunks.shortest)
    chunk = Axis(chunks.equal, tuple(stretches * n for n in stretch.strides), 1)
    kept = tuple(with_slots(axis, at) for at, axis in enumerate((*outer, chunk)))
    reduced = (stretch, piece) if stretches > 1 else (piece, *inner)
    is_one_answer = nest.m == 1 and nest.index_operand is None
    main = replace(nest, kept=kept + nest.kept, reduced=reduced, is_one_answer=is_one_answer)
    if not chunks.left_over:
        return Part(main)
    extents = (1, chunks.left_over) if stretches > 1 else (chunks.left_over,)
    ends = main.moved(kept[-1], chunks.equal).offsets
    return Part(main, Rest(dict(zip(reduced, extents, strict=False)), ends))


def _affordable_chunks(nest: Nest) -> int:
    row_bytes = nest.k * nest.element_bytes
    worthwhile = effort_of(nest) // _CHUNK_BYTES
    share = work_of(nest.stages, nest.stores).state_bytes / max(row_bytes, 1)
    affordable = max(_WORKSPACE_SHARE / share, min(_MOST_WORKSPACE / share, 2 * STREAMS))
    return min(worthwhile, int(affordable))


def _cut(extent: int, count: int, shortest: int) -> tuple[int, int, int]:
    """The number of equal chunks, their length, and what is left: 0, or `shortest` or more."""
    count = min(count, extent // (2 * shortest))
    count = count // STREAMS * STREAMS or count or 1
    shared = extent - shortest if extent % count else extent
    length = shared // count
    # One thread folds what is left, which beside many short chunks could be a third of the work.
    count += (shared // length - count) // STREAMS * STREAMS
    return count, length, extent - count * length
