"""Which axes of a pass become its lanes, rows and span, and how those lie in memory."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.kernel import Settles
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.work import work_of

#: One core reads four sequential streams about 1.4 times as fast as one.
STREAMS = 4
#: Sixteen streams run 1.5 times slower than eight, which is also what a cache set holds.
MOST_STREAMS = 8
#: Axes up to this long, and strides up to this many elements, may specialise a kernel.
SHORT = 16
#: A span or a row of lanes shorter than this wastes too much of a vector.
FILLS_VECTOR = 8
#: How much of one stream to read before turning to the next. Eight times more is 1.5 times slower.
TURN_BYTES = 1 << 10
#: Streams that are a multiple of this apart fall into few sets of the cache.
ALIASING_PITCH = 1 << 10
#: The side of a square block, for operands that run along different axes.
CROSSED_SIDE = 64

# From this length, a tile's rows are read faster from far apart than side by side.
_LONG_ROW_BYTES = 384
# Kept rows narrower than this are read as one stream, unless they are dealt.
_NARROW_ROW_BYTES = 1 << 11


class Machine(NamedTuple):
    vector_bytes: int
    cores: int


class Axes:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine
        self.work = work_of(nest.stages, nest.stores)
        self.row_bytes = max(nest.k, 1) * nest.element_bytes
        self.arrays = max(len({nest.buffers[number] for number in nest.streamed}), 1)
        self.streams_each = floor_power_of_two(MOST_STREAMS / self.arrays)
        self.kept = nest.kept or (nest.unit_axis(),)
        *self.outer, self.row, self.span = self._block_axes()
        self.lane_axis = self._choose_lane_axis()
        self.lane = self.kept[self.lane_axis]

    def _block_axes(self) -> tuple[Axis, ...]:
        """The reduced axes, ending in the two that blocks are cut from."""
        nest = self.nest
        *outer, row, span = (nest.unit_axis(),) * max(2 - len(nest.reduced), 0) + nest.reduced
        is_lopsided = 0 < span.extent < FILLS_VECTOR and row.extent > SHORT * span.extent
        can_use_kept = nest.m >= SHORT and self.is_inside(self.kept[-1], row)
        is_swapped = nest.commutative and is_lopsided and not can_use_kept
        return (*outer, span, row) if is_swapped else (*outer, row, span)

    def _choose_lane_axis(self) -> int:
        """The innermost kept axis, unless it is too short to be worth its vectors."""
        kept, span = self.kept, self.span
        if self.is_inside(kept[-1], span) and span.extent >= SHORT:
            return len(kept) - 1
        wanted = STREAMS if span.extent >= FILLS_VECTOR else FILLS_VECTOR
        long_enough = [at for at, axis in enumerate(kept) if axis.extent >= wanted]
        return max(long_enough, default=max(range(len(kept)), key=lambda at: kept[at].extent))

    @property
    def is_unordered(self) -> bool:
        return self.nest.commutative and not self.work.scan_cost

    @property
    def has_stretches(self) -> bool:
        """Whether the rows are the stretches of a chunk."""
        return bool(self.row.shortest and self.span.shortest)

    def settles(self) -> Settles:
        nest = self.nest
        if len(nest.stages) != 1 or not (nest.stages[0].settled and self.work.sweep_count):
            return "never"
        # The first position that settles an argmax is the answer only if they come in order.
        is_in_order = len(nest.reduced) == 1 and not self.has_columns()
        if nest.index_operand is not None and not is_in_order:
            return "never"
        return "at once" if nest.is_one_answer else "by row"

    def is_inside(self, inner: Axis, outer: Axis) -> bool:
        return inner.extent > 1 and self.nest.pitch(inner) < self.nest.pitch(outer)

    def crosses_span(self, axis: Axis) -> bool:
        """Whether some operand runs along this axis and others along the span, as in a * b.T."""
        pairs = [(axis.strides[n], self.span.strides[n]) for n in self.nest.streamed]
        return {abs(own) < abs(span) for own, span in pairs if own and span} == {False, True}

    def has_columns(self) -> bool:
        """Whether some reduced axis steps over the lane axis in memory."""
        return any(self.is_inside(self.lane, axis) for axis in self.nest.reduced)

    def has_long_rows(self) -> bool:
        is_long = self.span.extent * self.nest.element_bytes >= _LONG_ROW_BYTES
        return is_long and not self.has_columns() and not self.crosses_span(self.lane)

    def has_narrow_rows(self) -> bool:
        is_narrow = self.nest.pitch(self.span) < _NARROW_ROW_BYTES
        return is_narrow and self.is_inside(self.lane, self.span)


def floor_power_of_two(number: float) -> int:
    return 1 << (max(int(number), 1).bit_length() - 1)
