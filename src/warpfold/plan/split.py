"""Splits K into chunks when the kept axes alone give too few items for many cores.

The chunks become one more kept axis of a pass that stops before `finish` and stores its states.
A second pass merges them in order. Both are ordinary passes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from warpfold.plan.nest import Axis, Nest
from warpfold.plan.partials import can_stop_early, partials
from warpfold.plan.tiling import STREAMS, Machine, tile
from warpfold.plan.work import work_of

# How many items to make, and how many need no splitting. They are fixed, so that results do not
# depend on the number of cores.
_ITEMS, _ENOUGH_ITEMS = 256, 32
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


class Split(NamedTuple):
    chunks: Nest
    rest: Rest | None
    merge: Nest


def split(nest: Nest, vector_bytes: int) -> Split | None:
    if not can_stop_early(nest) or nest.stages[0].stores or _affordable_chunks(nest) < STREAMS:
        return None
    # Tiled as for a single core, so that the chunks are the same however many there are.
    tiling = tile(nest, Machine(vector_bytes, cores=1))
    if tiling.item_count >= _ENOUGH_ITEMS:
        return None
    # With no kept axis, a tile's lanes are chunks too.
    wanted = _ITEMS // tiling.item_count * (STREAMS if nest.m == 1 else 1)
    count = min(wanted, _affordable_chunks(nest))
    # Whole outer axes are taken while they fit, then one is cut.
    inner, outer = list(nest.reduced), []
    while len(inner) > 1 and inner[0].extent <= count:
        count //= inner[0].extent
        outer.append(inner.pop(0))
    cut = inner.pop(0)
    shortest = tiling.span_lanes if cut is tiling.reduced[-1] else 1
    # Narrow rows are one stream of memory, so a chunk is made of several stretches.
    may_interleave = nest.commutative and nest.index_operand is None and not inner
    is_long = cut.extent >= 2 * STREAMS * count * shortest
    stretches = STREAMS if tiling.is_one_stream and may_interleave and is_long else 1
    count, length, left_over = _cut(cut.extent, count * stretches, shortest)
    count //= stretches
    slot_shape = (*(axis.extent for axis in outer), count + bool(left_over))
    fold, slots, merge = partials(nest, math.prod(slot_shape))
    *outer, cut = fold.reduced[: len(outer) + 1]

    def with_slots(axis: Axis, at: int) -> Axis:
        apart = math.prod(slot_shape[at + 1 :])
        pairs = zip(axis.strides, slots.strides, strict=True)
        return axis._replace(strides=tuple(own + apart * slot for own, slot in pairs))

    stretch = Axis(stretches, tuple(length * n for n in cut.strides), 1)
    piece = Axis(length, cut.strides, shortest)
    chunk = with_slots(Axis(count, tuple(stretches * n for n in stretch.strides), 1), len(outer))
    chunks = replace(
        fold,
        kept=(*(with_slots(axis, at) for at, axis in enumerate(outer)), chunk, *fold.kept),
        reduced=(stretch, piece) if stretches > 1 else (piece, *fold.reduced[len(outer) + 1 :]),
    )
    ends = tuple(at + count * n for at, n in zip(fold.offsets, chunk.strides, strict=True))
    extents = (1, left_over) if stretches > 1 else (left_over,)
    rest = Rest(dict(zip(chunks.reduced, extents, strict=False)), ends) if left_over else None
    return Split(chunks, rest, merge)


def _affordable_chunks(nest: Nest) -> int:
    row_bytes = nest.k * nest.element_bytes
    worthwhile = nest.m * row_bytes // _CHUNK_BYTES
    share = work_of(nest.stages, nest.stores).state_bytes / max(row_bytes, 1)
    affordable = max(_WORKSPACE_SHARE / share, min(_MOST_WORKSPACE / share, 2 * STREAMS))
    return min(worthwhile, int(affordable))


def _cut(extent: int, count: int, shortest: int) -> tuple[int, int, int]:
    """The number of equal chunks, their length, and what is left: 0, or `shortest` or more."""
    count = min(count, extent // (2 * shortest))
    count = count // STREAMS * STREAMS or count or 1
    length = (extent - shortest if extent % count else extent) // count
    return count, length, extent - count * length
