"""Takes the k best of a slice, given the key of the last of them, and sorts them by merging.

A slice has four lists of k words: the positions and the keys, and a spare one for each.
"""

from __future__ import annotations

from warpfold.generate.indices import (
    as_index,
    as_int64,
    coordinates,
    counting,
    smaller,
    spread_index,
)
from warpfold.generate.items import Arguments, ItemFrame
from warpfold.generate.scratch import Scratch, as_bits, for_each_lane
from warpfold.ir import build
from warpfold.ir.dialects import memref
from warpfold.ir.types import i64
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Sifting


def sift(kernel: ItemKernel, arguments: Arguments) -> None:
    item = _Slice(kernel, arguments)
    item.collect()
    item.sort()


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

    def sort(self) -> None:
        """Each level merges runs into the other lists. Ties keep their order."""
        k, load = self._k, self._words.load_scalar

        def level(carried: list[Value]) -> list[Value]:
            width, source, target = carried
            with build.for_range(0, k, width * 2) as first:
                middle, end = smaller(first + width, k), smaller(first + width * 2, k)

                def take(at: Value, heads: list[Value]) -> list[Value]:
                    """With no branch, which would be taken at random."""
                    left, right = heads
                    a, b = (load(source + k + smaller(x, k - 1)) for x in heads)
                    is_right = (right < end) & ((left >= middle) | (b > a))
                    self._put(target + at, load(source + build.select(is_right, right, left)))
                    self._put(target + k + at, build.select(is_right, b, a))
                    moved = as_index(build.resize(is_right, i64))
                    return [left + 1 - moved, right + moved]

                build.for_loop(first, end, 1, [first, middle], take)
            return [width * 2, target, source]

        build.while_loop(
            [build.as_index(1), self._main, self._spare],
            lambda x: (x[0] < k) | build.compare("ne", x[1], self._main),
            level,
        )
