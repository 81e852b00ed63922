"""Keeps the k best of a slice in a heap that has the worst on top, and then sorts them."""

from __future__ import annotations

import numpy as np

from warpfold.generate import casts
from warpfold.generate.indices import advanced, as_index, as_int64, coordinates, smaller
from warpfold.generate.items import Arguments, ItemFrame
from warpfold.generate.order.heaps import Entry, Heap
from warpfold.generate.order.keys import greater, lesser
from warpfold.generate.scratch import Scratch, as_bits, for_each_lane
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import find_leaves
from warpfold.ir import build
from warpfold.ir.types import i64
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Best

_BYTES_AHEAD = 4096
# Random data offer about ln(n / k) elements for each of the best. With more, the data are rising.
_OFFERS_FOR_EACH = 8


def keep_best(kernel: ItemKernel, arguments: Arguments) -> None:
    _Slice(kernel, arguments).run()


def _is_worse(a: Entry, b: Entry) -> Value:
    """An entry is a position and its key."""
    return (a[1] < b[1]) | (build.compare("eq", a[1], b[1]) & (a[0] > b[0]))


class _Slice(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Best = kernel.body
        outer = self.extents[: self.lane_axis]
        self._start = self.placed(self.origin, coordinates(self.item, outer) if outer else [], 0)
        self._k, self._zero = self.sizes["k"], build.as_index(0)
        self._heap = Heap(self._load, self._store, _is_worse)

    def _places(self, at: Value) -> list[Value]:
        target = self._body.target
        stride = self.accessors[target].strides[self.lane_axis]
        return [advanced(self._start[target], x, stride) for x in (at, at + self._k)]

    def _load(self, at: Value) -> Entry:
        return list(map(self.accessors[self._body.target].load_scalar, self._places(at)))

    def _store(self, at: Value, entry: Entry) -> None:
        for place, word in zip(self._places(at), entry, strict=True):
            self.accessors[self._body.target].store(build.broadcast(word, (1,)), place, 1)

    def _key(self, position: Value) -> Value:
        (key,) = self.scalars([self._body.key], self.moved(self._start, self.span_axis, position))
        return key

    def _offer(self, position: Value, key: Value) -> None:
        entry = as_int64(position), build.resize(key, i64, is_signed=True)
        with build.only_if(_is_worse(self._load(self._zero), entry)):
            self._heap.sink(self._zero, entry, self._k)

    def run(self) -> None:
        k, length, limits = self._k, self.extents[self.span_axis], np.iinfo(INT64)
        with build.for_range(0, k) as at:
            self._store(at, [build.constant(x, i64) for x in (limits.max, limits.min)])
        rest: Value = self._zero if self._body.lanes == 1 else self._screen(length)
        with build.for_range(rest, length) as position:
            self._offer(position, self._key(position))
        with build.for_range(1, k) as done:
            worst, last = self._load(self._zero), self._load(k - done)
            self._store(k - done, worst)
            self._heap.sink(self._zero, last, k - done)

    def _screen(self, length: Value) -> Value:
        """Offers the elements that can be among the best, from whole vectors. Gives their end."""
        key, lanes, axis = self._body.key, self._body.lanes, self.span_axis
        element, loads = casts.element_type(key.dtype), list(find_leaves([key], "load").values())
        held, whole = Scratch(element, lanes), length & -lanes
        limits = np.iinfo(key.dtype)
        lowest, highest = (build.constant(x, element) for x in (limits.min, limits.max))

        def step(at: Value, carried: list[Value]) -> list[Value]:
            here = self.moved(self._start, axis, at)
            ahead = self.moved(here, axis, _BYTES_AHEAD // key.dtype.itemsize)
            self.prefetch_along(loads, ahead, axis, lanes)
            (keys,) = self.values([key], here, axis, lanes)
            hits = as_bits(keys >= build.broadcast(carried[0], (lanes,)))

            def offer(lane: Value, _: list[Value]) -> list[Value]:
                self._offer(at + lane, held[lane])
                return []

            def offer_all() -> list[Value]:
                held[0] = keys
                for_each_lane(hits, [], offer)
                position, worst = self._load(self._zero)
                above = lesser(build.resize(worst, element), highest - 1) + 1
                floor = greater(
                    build.select(position < as_int64(length), above, lowest), carried[0]
                )
                offers = carried[1] + as_index(build.resize(build.apply("math.ctpop", hits), i64))
                return build.if_else(
                    offers > self._k * _OFFERS_FOR_EACH + 2 * lanes,
                    lambda: [self._raised(floor, at, highest), self._zero],
                    lambda: [floor, offers],
                )

            return build.if_else(build.compare("ne", hits, 0), offer_all, lambda: carried)

        build.for_loop(0, whole, lanes, [lowest, self._zero], step)
        return whole

    def _raised(self, floor: Value, start: Value, highest: Value) -> Value:
        """Looks ahead at runs of k elements, since nothing below one is among the best."""
        k, last = self._k, self.extents[self.span_axis] - self._k

        def look(carried: list[Value]) -> list[Value]:
            distance, floor = carried
            first = smaller(start + distance, last)
            (least,) = build.for_loop(
                first, first + k, 1, [highest], lambda at, x: [lesser(x[0], self._key(at))]
            )
            return [distance * 2, greater(floor, least)]

        return build.while_loop([k * 2, floor], lambda x: start + (x[0] >> 1) < last, look)[1]
