"""Finds the key of one rank in a list, by partitioning it in vectors."""

from __future__ import annotations

import numpy as np

from warpfold.generate import casts
from warpfold.generate.indices import Index, as_index, counting, larger, spread_index
from warpfold.generate.order.keys import greater, lesser
from warpfold.generate.scratch import Scratch
from warpfold.graph.dtypes import DType
from warpfold.ir import build
from warpfold.ir.types import VectorType, i8, i32
from warpfold.ir.value import Value

# After so many rounds a pivot halves the range of the keys, which bounds the rounds for any data.
_RANDOM_ROUNDS = 32
_MARK_LANES = 32


def scattered(number: Value, count: Index) -> Value:
    """A position below the count, which has no simple relation to those of other numbers."""
    bits = number * 0x2545F4914F6CDD1D
    bits = (bits ^ build.apply("arith.shrui", bits, 29)) * 0x3C79AC492BA7B653
    return build.apply("arith.shrui", build.apply("arith.shrui", bits, 32) * count, 32)


def halfway(low: Value, high: Value) -> Value:
    return (low & high) + ((low ^ high) >> 1)


class KeyList(Scratch):
    """The list comes first, and only `settled` changes it. Two more take each round's parts."""

    def __init__(self, dtype: DType, capacity: int, lanes: int) -> None:
        element, limits = casts.element_type(dtype), np.iinfo(dtype)
        self._room, self._lanes = capacity + lanes, lanes
        super().__init__(element, 3 * self._room)
        #: 1 where `settled` has put a key in its sorted place.
        self._marks = Scratch(i8, self._room + _MARK_LANES)
        self.lowest, self.highest = (build.constant(x, element) for x in (limits.min, limits.max))

    def ranked(self, count: Value, rank: Value) -> Value:
        """The key of this rank among the first so many."""
        zero, lower, upper = (build.as_index(n * self._room) for n in range(3))

        def narrow(carried: list[Value]) -> list[Value]:
            start, count, rank, rounds, floor, ceiling, _ = carried
            pivot = self._pivot(start, count, rounds, floor, ceiling)
            below, above = self._partition(start, count, pivot, lower, upper)
            is_below, rest = rank < below, rank - (count - above)
            return [
                build.select(is_below, lower, upper),
                build.select(is_below, below, build.select(rest < 0, 0, above)),
                build.select(is_below, rank, rest),
                rounds + 1,
                build.select(is_below, floor, pivot + 1),
                build.select(is_below, pivot - 1, ceiling),
                pivot,
            ]

        starts = [zero, count, rank, zero, self.lowest, self.highest, self.highest]
        return build.while_loop(starts, lambda x: x[1] > 0, narrow)[-1]

    def following(self, count: Value, rank: Value, key: Value) -> Value:
        """As `ranked`, given the key of the rank before."""
        lanes = self._lanes
        keys, highest = (build.broadcast(x, (lanes,)) for x in (key, self.highest))

        def step(at: Value, carried: list[Value]) -> list[Value]:
            own, (least, counts) = self.vector(at, lanes), carried
            is_above = (own > keys) & (counting(lanes) < spread_index(count - at, lanes))
            least = build.select(is_above, lesser(least, own), least)
            return [least, build.select(is_above, counts + 1, counts)]

        least, counts = build.for_loop(0, count, lanes, [highest, spread_index(0, lanes)], step)
        above = as_index(build.multi_reduction("add", counts, build.constant(0, i32), [0]))
        least = build.multi_reduction("minsi", least, self.highest, [0])
        return build.select(rank < count - above, key, least)

    def forget_order(self, count: Value) -> None:
        """Call it when the list is filled anew, before `settled`."""
        with build.for_range(0, count, _MARK_LANES) as at:
            self._marks[at] = build.constant(0, VectorType((_MARK_LANES,), i8))

    def settled(self, count: Value, rank: Value) -> Value:
        """As `ranked`, but partitions the list in place, which leaves less for later ranks."""
        lanes, upper = self._lanes, build.as_index(self._room)

        def narrow(carried: list[Value]) -> list[Value]:
            start, end, rounds, floor, ceiling = carried
            pivot = self._pivot(start, end - start, rounds, floor, ceiling)
            beyond = self.vector(end, lanes)  # Whole vectors are stored, which overrun the part.
            below, above = self._partition(start, end - start, pivot, start, upper)
            first, last = start + below, end - above
            with build.for_range(first, last) as at:
                self[at], self._marks[at] = pivot, build.constant(1, i8)
            with build.for_range(0, above, lanes) as at:
                self[last + at] = self.vector(upper + at, lanes)
            self[end] = beyond
            is_below = rank < first
            return [
                build.select(is_below, start, last),
                build.select(is_below, first, end),
                rounds + 1,
                build.select(is_below, floor, pivot + 1),
                build.select(is_below, pivot - 1, ceiling),
            ]

        def is_open(_: list[Value]) -> Value:
            return self._marks[rank] < 1

        with build.only_if(is_open([])):
            part = self._unsettled_around(rank, count)
            build.while_loop([*part, build.as_index(0), self.lowest, self.highest], is_open, narrow)
        return self[rank]

    def _unsettled_around(self, rank: Value, count: Value) -> tuple[Value, Value]:
        (start,) = build.while_loop(
            [rank],
            lambda x: (x[0] > 0) & (self._marks[larger(x[0] - 1, 0)] < 1),
            lambda x: [x[0] - 1],
        )
        (end,) = build.while_loop(
            [rank], lambda x: (x[0] < count) & (self._marks[x[0]] < 1), lambda x: [x[0] + 1]
        )
        return start, end

    def _pivot(
        self, start: Value, count: Value, rounds: Value, floor: Value, ceiling: Value
    ) -> Value:
        a, b, c = (self[start + scattered(rounds * 3 + n, count)] for n in (1, 2, 3))
        median = greater(lesser(a, b), lesser(greater(a, b), c))
        return build.select(rounds < _RANDOM_ROUNDS, median, halfway(floor, ceiling))

    def _partition(
        self, start: Value, count: Value, pivot: Value, lower: Value, upper: Value
    ) -> tuple[Value, Value]:
        """Copies the keys below and above the pivot, perhaps in place, and counts each."""
        lanes, pivots = self._lanes, build.broadcast(pivot, (self._lanes,))

        def copy(keys: Value, ends: list[Value]) -> list[Value]:
            return [
                self.compress(ends[0], keys < pivots, keys),
                self.compress(ends[1], keys > pivots, keys),
            ]

        whole = count & -lanes
        is_inside = counting(lanes) < spread_index(count - whole, lanes)
        last = build.select(is_inside, self.vector(start + whole, lanes), pivots)
        ends = build.for_loop(
            0, whole, lanes, [lower, upper], lambda at, x: copy(self.vector(start + at, lanes), x)
        )
        ends = copy(last, ends)
        return ends[0] - lower, ends[1] - upper
