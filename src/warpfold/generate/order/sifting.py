"""Takes the k best of a slice, given the key of the last of them, and sorts them.

A slice has four lists of k words: the positions and the keys, and a spare one for each.
"""

from __future__ import annotations

from warpfold.generate.indices import (
    as_index,
    as_int64,
    ceil_div,
    coordinates,
    counting,
    larger,
    smaller,
    spread_index,
)
from warpfold.generate.items import Arguments, ItemFrame
from warpfold.generate.order.keys import greater
from warpfold.generate.scratch import Scratch, as_bits, for_each_lane
from warpfold.ir import build
from warpfold.ir.dialects import memref
from warpfold.ir.types import i64, index
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Sifting

# A digit has about as many values as there are keys. With more bits its counts leave the cache.
_WIDEST_DIGIT = 11
# Up to so many, comparing all pairs in vectors is quicker than the rounds of a radix sort.
_MOST_COUNTED, _COUNTED_LANES = 128, 8


def sift(kernel: ItemKernel, arguments: Arguments) -> None:
    item = _Slice(kernel, arguments)
    item.collect()
    build.if_else(item.sizes["k"] <= _MOST_COUNTED, item.sort_by_counting, item.sort_by_radix)


def _bit_length(word: Value) -> Value:
    return 64 - as_index(build.apply("math.ctlz", word))


class _Slice(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Sifting = kernel.body
        outer = self.extents[: self.lane_axis]
        self._start = self.placed(self.origin, coordinates(self.item, outer) if outer else [], 0)
        self._words, self._k = self.accessors[self._body.target], self.sizes["k"]
        self._main = self._start[self._body.target]
        self._spare = self._main + self._k * 2

    def _put(self, place: Value, word: Value) -> None:
        build.emit(memref.StoreOp(word, self._words.base, place))

    def collect(self) -> None:
        """Lists the elements above the threshold, and then the first of those that tie with it."""
        body, k, lanes, axis = self._body, self._k, self._body.lanes, self.span_axis
        (threshold,) = self.scalars([body.threshold], self._start)
        held, length = Scratch(threshold.element, lanes), self.extents[axis]
        # If another thread writes the data, the counts may be wrong, but no position is.
        with build.for_range(0, k) as at:
            self._put(self._spare + at, build.constant(0, i64))

        def step(wanted: Value, counts: list[Value]) -> list[Value]:
            first = smaller(wanted, length - lanes)
            (keys,) = self.values([body.key], self.moved(self._start, axis, first), axis, lanes)
            held[0], limit = keys, build.broadcast(threshold, (lanes,))
            is_new = counting(lanes) >= spread_index(wanted - first, lanes)

            def listed(holds: Value, start: Value, count: Value) -> Value:
                def append(lane: Value, carried: list[Value]) -> list[Value]:
                    place = start + carried[0]
                    with build.only_if(carried[0] < k):
                        self._put(place, as_int64(first + lane))
                        self._put(place + k, build.resize(held[lane], i64, is_signed=True))
                    return [carried[0] + 1]

                bits = build.select(count < k, as_bits(holds & is_new), 0)
                return for_each_lane(bits, [count], append)[0]

            return [
                listed(keys > limit, self._main, counts[0]),
                listed(build.compare("eq", keys, limit), self._spare, counts[1]),
            ]

        above, _ = build.for_loop(0, length, lanes, [build.as_index(0)] * 2, step)
        with build.for_range(above, k) as at:
            self._put(self._main + at, self._words.load_scalar(self._spare + at - above))
            self._put(self._main + k + at, build.resize(threshold, i64, is_signed=True))

    def sort_by_counting(self) -> list[Value]:
        """An element's place is the number of those that beat it, or tie and come earlier."""
        k, lanes = self._k, _COUNTED_LANES
        keys, positions, places = (Scratch(i64, _MOST_COUNTED) for _ in range(3))
        with build.for_range(0, k) as at:
            positions[at], keys[at] = (self._words.load_scalar(self._main + at + n) for n in (0, k))
        with build.for_range(0, k, lanes) as first:
            own = keys.vector(first, lanes)

            def count(at: Value, carried: list[Value]) -> list[Value]:
                rival = build.broadcast(keys[at], (lanes,))
                is_earlier = counting(lanes) > spread_index(at - first, lanes)
                precedes = (rival > own) | ((rival >= own) & is_earlier)
                return [build.select(precedes, carried[0] + 1, carried[0])]

            (places[first],) = build.for_loop(0, k, 1, [build.like(own, 0)], count)
        with build.for_range(0, k) as at:
            self._put(self._main + as_index(places[at]), positions[at])
        return []

    def sort_by_radix(self) -> list[Value]:
        """By the digits of each key's distance from the best. Ties keep their order."""
        k, load, places = self._k, self._words.load_scalar, Scratch(index, 1 << _WIDEST_DIGIT)
        worst = load(self._main + k + k - 1)
        (best,) = build.for_loop(
            k, k * 2, 1, [worst], lambda at, x: [greater(x[0], load(self._main + at))]
        )
        bits = _bit_length(best - worst)
        widest = smaller(_bit_length(as_int64(k)), _WIDEST_DIGIT)
        rounds = ceil_div(bits, widest * 2) * 2  # An even number ends in the main lists.
        width = ceil_div(bits, larger(rounds, 1))
        radix = build.as_index(1) << width

        def by_digit(number: Value, lists: list[Value]) -> list[Value]:
            (source, target), shift = lists, smaller(number * width, 63)

            def digit(key: Value) -> Value:
                return build.apply("arith.shrui", as_index(best - key), shift) & (radix - 1)

            def accumulate(at: Value, total: list[Value]) -> list[Value]:
                own, places[at] = places[at], total[0]
                return [total[0] + own]

            with build.for_range(0, radix) as at:
                places[at] = build.as_index(0)
            with build.for_range(source, source + k) as at:
                places[digit(load(at + k))] += 1
            build.for_loop(0, radix, 1, [target], accumulate)
            with build.for_range(source, source + k) as at:
                key = load(at + k)
                own = digit(key)
                place = places[own]
                places[own] = place + 1
                self._put(place, load(at))
                self._put(place + k, key)
            return [target, source]

        build.for_loop(0, rounds, 1, [self._main, self._spare], by_digit)
        return []
