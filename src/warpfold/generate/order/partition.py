"""Finds the key of one rank in a list, by partitioning it in vectors."""

from __future__ import annotations

import numpy as np

from warpfold.generate import casts
from warpfold.generate.indices import Index, as_index, counting, spread_index
from warpfold.generate.order.keys import greater, lesser
from warpfold.generate.scratch import Scratch
from warpfold.graph.dtypes import DType
from warpfold.ir import build
from warpfold.ir.types import i32, index
from warpfold.ir.value import Value

# After so many rounds a pivot halves the range of the keys, which bounds the rounds for any data.
_RANDOM_ROUNDS = 32


def scattered(number: Value, count: Index) -> Value:
    """A position below the count, which has no simple relation to those of other numbers."""
    bits = number * 0x2545F4914F6CDD1D
    bits = (bits ^ build.apply("arith.shrui", bits, 29)) * 0x3C79AC492BA7B653
    return build.apply("arith.shrui", build.apply("arith.shrui", bits, 32) * count, 32)


def halfway(low: Value, high: Value) -> Value:
    return (low & high) + ((low ^ high) >> 1)


class KeyList(Scratch):
    """The list comes first, and only `sort` changes it. Two more take the parts of each round."""

    def __init__(self, dtype: DType, capacity: int, lanes: int) -> None:
        element, limits = casts.element_type(dtype), np.iinfo(dtype)
        self._room, self._lanes = capacity + lanes, lanes
        super().__init__(element, 3 * self._room)
        self.lowest, self.highest = (build.constant(x, element) for x in (limits.min, limits.max))

    def ranked(self, count: Value, rank: Value) -> Value:
        """The key of this rank among the first so many."""
        zero, lower, upper = (build.as_index(n * self._room) for n in range(3))

        def narrow(carried: list[Value]) -> list[Value]:
            start, count, rank, rounds, floor, ceiling, _ = carried
            a, b, c = (self[start + scattered(rounds * 3 + n, count)] for n in (1, 2, 3))
            median = greater(lesser(a, b), lesser(greater(a, b), c))
            pivot = build.select(rounds < _RANDOM_ROUNDS, median, halfway(floor, ceiling))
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

    def sort(self, count: Value) -> None:
        """Sorts the first so many keys by their bytes, from the lowest, through a second list."""
        element, places = self.lowest.element, Scratch(index, 256)

        def by_byte(shift: Value, lists: list[Value]) -> list[Value]:
            source, target = lists
            bits = build.cast("index_cast", shift, element)

            def digit(key: Value) -> Value:
                return as_index(((key ^ self.lowest) >> bits) & 255)

            def accumulate(at: Value, total: list[Value]) -> list[Value]:
                own, places[at] = places[at], total[0]
                return [total[0] + own]

            with build.for_range(0, 256) as at:
                places[at] = build.as_index(0)
            with build.for_range(0, count) as at:
                places[digit(self[source + at])] += 1
            build.for_loop(0, 256, 1, [target], accumulate)
            with build.for_range(0, count) as at:
                key = self[source + at]
                own = digit(key)
                place = places[own]
                self[place], places[own] = key, place + 1
            return [target, source]

        build.for_loop(0, element.bits, 8, [build.as_index(n) for n in (0, self._room)], by_byte)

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
