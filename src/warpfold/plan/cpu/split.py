"""Splits K into chunks when the kept axes alone give too few items for many cores.

The chunks become one more kept axis of the passes that `plan.chunks` gives.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from warpfold.plan.chunks import can_cut_k, parallel_phases
from warpfold.plan.cpu.tiling import tile
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import effort_of, is_worth_threads, work_of


class Rest(NamedTuple):
    """The elements that equal chunks leave over. The same kernel folds them as a last chunk."""

    #: Its length along each reduced axis where that differs from a chunk's.
    extents: dict[Axis, int]
    offsets: tuple[int, ...]


class Split(NamedTuple):
    """One of the passes that replace a pass whose K is split."""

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


def split(nest: Nest, schedule: Schedule) -> list[Split]:
    """Replaces a pass with those that reduce it in chunks, or keeps it if that would not pay."""
    chunks = _choose_chunks(nest, schedule)
    if chunks is None:
        return [Split(nest)]
    return [
        Split(phase) if slots is None else _in_chunks(phase, slots, chunks)
        for phase, slots in parallel_phases(nest, math.prod(chunks.slot_shape(nest)))
    ]


def _choose_chunks(nest: Nest, schedule: Schedule) -> _Chunks | None:
    may_split = is_worth_threads(nest, schedule) and can_cut_k(nest)
    affordable = _affordable_chunks(nest, schedule) if may_split else 0
    if affordable < schedule.streams or not nest.reduced:
        return None
    # Tiled for a fixed number of cores, so that the chunks are the same however many there are.
    has_scans = bool(work_of(nest.stages, nest.stores).scan_cost)
    tiling = tile(nest, schedule._replace(cores=schedule.enough_scan_items if has_scans else 1))
    if tiling.item_count >= (schedule.enough_scan_items if has_scans else schedule.enough_items):
        return None
    if tiling.early_exit != "never" and nest.index_operand is not None and nest.m == 1:
        return None  # One chunk's answer could not stop the others: an earlier one may overrule it.
    # With no kept axis, a tile's lanes are chunks too.
    wanted = schedule.split_items // tiling.item_count * (schedule.streams if nest.m == 1 else 1)
    count, inner = min(wanted, affordable), list(nest.reduced)
    while len(inner) > 1 and inner[0].extent <= count:
        count //= inner.pop(0).extent
    cut = inner.pop(0)
    shortest = tiling.span_lanes if cut is tiling.reduced[-1] else 1
    # Narrow rows are one stream of memory, so a chunk is made of several stretches.
    may_interleave = nest.commutative and nest.index_operand is None and not inner
    is_long = cut.extent >= 2 * schedule.streams * count * shortest
    stretches = schedule.streams if tiling.is_one_stream and may_interleave and is_long else 1
    count, length, left_over = _cut(cut.extent, count * stretches, shortest, schedule)
    outer = len(nest.reduced) - len(inner) - 1
    return _Chunks(outer, count // stretches, stretches, length, shortest, left_over)


def _in_chunks(nest: Nest, slots: Axis, chunks: _Chunks) -> Split:
    slot_shape, stretches = chunks.slot_shape(nest), chunks.stretches
    outer, (cut, *inner) = nest.reduced[: chunks.outer], nest.reduced[chunks.outer :]

    def with_slots(axis: Axis, at: int) -> Axis:
        apart = math.prod(slot_shape[at + 1 :])
        pairs = zip(axis.strides, slots.strides, strict=True)
        return axis._replace(strides=tuple(own + apart * slot for own, slot in pairs))

    stretch = Axis(stretches, tuple(chunks.length * n for n in cut.strides), 1)
    run = Axis(chunks.length, cut.strides, chunks.shortest)
    chunk = Axis(chunks.equal, tuple(stretches * n for n in stretch.strides), 1)
    kept = tuple(with_slots(axis, at) for at, axis in enumerate((*outer, chunk)))
    reduced = (stretch, run) if stretches > 1 else (run, *inner)
    is_one_answer = nest.m == 1 and nest.index_operand is None
    main = replace(nest, kept=kept + nest.kept, reduced=reduced, is_one_answer=is_one_answer)
    if not chunks.left_over:
        return Split(main)
    extents = (1, chunks.left_over) if stretches > 1 else (chunks.left_over,)
    ends = main.moved(kept[-1], chunks.equal).offsets
    return Split(main, Rest(dict(zip(reduced, extents, strict=False)), ends))


def _affordable_chunks(nest: Nest, schedule: Schedule) -> int:
    row_bytes = nest.k * nest.element_bytes
    worthwhile = effort_of(nest) // schedule.chunk_bytes
    share = work_of(nest.stages, nest.stores).state_bytes / max(row_bytes, 1)
    affordable = max(
        schedule.workspace_share / share, min(schedule.most_workspace / share, 2 * schedule.streams)
    )
    return min(worthwhile, int(affordable))


def _cut(extent: int, count: int, shortest: int, schedule: Schedule) -> tuple[int, int, int]:
    """The number of equal chunks, their length, and what is left: 0, or `shortest` or more."""
    count = min(count, extent // (2 * shortest))
    count = count // schedule.streams * schedule.streams or count or 1
    shared = extent - shortest if extent % count else extent
    length = shared // count
    # One thread folds what is left, which beside many short chunks could be a third of the work.
    count += (shared // length - count) // schedule.streams * schedule.streams
    return count, length, extent - count * length
