"""Chooses which axes of a pass become its lanes, rows and span, and describes their layout."""

from __future__ import annotations

import itertools

from warpfold.graph import ops
from warpfold.graph.nodes import find, find_leaves
from warpfold.graph.ops import Node
from warpfold.plan.cpu.kernel import Exit
from warpfold.plan.cpu.scratch import worth_keeping
from warpfold.plan.jobs import COORDINATES
from warpfold.plan.nest import Axis, Nest, floor_power_of_two, moves
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import expressions
from warpfold.plan.work import work_of


class Axes:
    """A pass's loops in their roles: the kept `lane`, and the reduced `outer`, `row` and `span`."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        self.nest, self.schedule = nest, schedule
        self.work = work_of(nest.stages, nest.stores)
        self.is_light = self.work.cost < schedule.light_cost
        self.row_bytes = max(nest.k, 1) * nest.element_bytes
        self.arrays = max(len({nest.buffers[number] for number in nest.streamed}), 1)
        self.streams_each = floor_power_of_two(schedule.most_streams / self.arrays)
        self.kept = nest.kept or (nest.unit_axis(),)
        self._gather = _gather_of_rows(nest)
        *self.outer, self.row, self.span = self._block_axes()
        self.lane_axis = self._choose_lane_axis()
        self.lane = self.kept[self.lane_axis]
        self.scratch = worth_keeping(nest, schedule)

    def _block_axes(self) -> tuple[Axis, ...]:
        """The reduced axes, ending in the two that blocks are cut from."""
        nest, schedule = self.nest, self.schedule
        *outer, row, span = (nest.unit_axis(),) * max(2 - len(nest.reduced), 0) + nest.reduced
        is_lopsided = (
            0 < span.extent < schedule.fills_vector and row.extent > schedule.short * span.extent
        )
        can_use_kept = nest.m >= schedule.short and self.is_inside(self.kept[-1], row)
        is_swapped = nest.commutative and is_lopsided and not can_use_kept
        return (*outer, span, row) if is_swapped else (*outer, row, span)

    def _choose_lane_axis(self) -> int:
        """The innermost kept axis, unless it is too short to be worth its vectors."""
        schedule = self.schedule
        kept, span = self.kept, self.span
        if self.is_inside(kept[-1], span) and span.extent >= schedule.short:
            return len(kept) - 1
        wanted = schedule.streams if span.extent >= schedule.fills_vector else schedule.fills_vector
        long_enough = [at for at, axis in enumerate(kept) if axis.extent >= wanted]
        return max(long_enough, default=max(range(len(kept)), key=lambda at: kept[at].extent))

    @property
    def is_unordered(self) -> bool:
        return self.nest.commutative and not self.work.scan_cost

    @property
    def keeps_columns(self) -> bool:
        """Whether the scratch has room for a strip of columns that is wide enough to read."""
        least = min(self.lane.extent, self.schedule.narrowest_strip)
        return bool(self.scratch and self.scratch.positions >= least and self.has_columns())

    @property
    def stores_scanned_columns(self) -> bool:
        """Whether a light scan runs down columns, and writes as much as it reads."""
        is_stored = any(stage.stores for stage in self.nest.stages)
        return bool(self.work.scan_cost) and self.is_light and is_stored and self.has_columns()

    @property
    def has_stretches(self) -> bool:
        """Whether the rows are the stretches of a chunk."""
        return bool(self.row.shortest and self.span.shortest)

    def early_exit(self) -> Exit:
        nest = self.nest
        if len(nest.stages) != 1 or not (nest.stages[0].is_final and self.work.sweep_count):
            return "never"
        if not self._first_wins():
            return "never"
        return "at once" if nest.is_one_answer else "by row"

    def _first_wins(self) -> bool:
        """Whether no later element can win a tie. For an index they must come in its order."""
        is_in_order = len(self.nest.reduced) == 1 and not self.has_columns()
        return self.nest.index_operand is None or is_in_order

    def is_screened(self) -> bool:
        """Whether to test each block before folding it. That pays if most change nothing."""
        nest, schedule = self.nest, self.schedule
        if len(nest.stages) != 1 or not nest.stages[0].screen or not self.has_long_rows():
            return False
        if not self._first_wins():
            return False
        return self.span.extent * nest.element_bytes >= schedule.screened_bytes or bool(
            nest.stages[0].is_final
        )

    def pitch(self, axis: Axis) -> float:
        """As the nest's, but rows that are taken by index count as if they lay side by side."""
        if self._gather and moves([self._gather[0]], axis):
            source, row = self._gather
            return source.dtype.itemsize * (1 if axis is row else row.extent)
        return self.nest.pitch(axis)

    def is_inside(self, inner: Axis, outer: Axis) -> bool:
        return inner.extent > 1 and self.pitch(inner) < self.pitch(outer)

    def crosses_span(self, axis: Axis) -> bool:
        """Whether some operand runs along this axis and others along the span, as in a * b.T."""
        pairs = [(axis.strides[n], self.span.strides[n]) for n in self.nest.streamed]
        return {abs(own) < abs(span) for own, span in pairs if own and span} == {False, True}

    def has_columns(self) -> bool:
        """Whether some reduced axis steps over the lane axis in memory."""
        return any(self.is_inside(self.lane, axis) for axis in self.nest.reduced)

    def has_long_rows(self) -> bool:
        is_long = self.span.extent * self.nest.element_bytes >= self.schedule.long_row_bytes
        return is_long and not self.has_columns() and not self.crosses_span(self.lane)

    def has_narrow_rows(self) -> bool:
        is_narrow = self.pitch(self.span) < self.schedule.narrow_row_bytes
        return is_narrow and self.is_inside(self.lane, self.span)


def _gather_of_rows(nest: Nest) -> tuple[Node, Axis] | None:
    """A load by index of whole rows, as in a[i].mean(0), and the axis along those."""
    if not (nest.tables and nest.reduced):
        return None
    sources = find(expressions(nest.stages, nest.stores), ops.Indirect)
    for source, row in itertools.product(sources, (*nest.kept[-1:], nest.reduced[-1])):
        if any(abs(row.strides[n]) > nest.buffers[n].dtype.itemsize for n in nest.streamed):
            continue  # A large operand runs another way.
        moving = [n for n in find_leaves([source], "load").values() if row.strides[n]]
        if [(nest.buffers[n], row.strides[n]) for n in moving] == [(COORDINATES, 1)]:
            return source, row
    return None
