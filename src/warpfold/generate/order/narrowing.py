"""Selects from a long slice, after Floyd and Rivest.

A sample brackets the wanted rank. One walk counts the keys outside the bracket and on its ends, and
collects those inside. If they are too many, what is kept is an even sample of them, for the next
bracket. After a few brackets each further one halves the range, so no data can take many walks.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

from warpfold.generate.indices import (
    Index,
    as_index,
    as_int64,
    ceil_div,
    coordinates,
    counting,
    smaller,
    spread_index,
)
from warpfold.generate.items import Arguments, ItemFrame, Offsets
from warpfold.generate.order.keys import counted, counts_in
from warpfold.generate.order.partition import KeyList, halfway, scattered
from warpfold.generate.scratch import Scratch, compress_to
from warpfold.graph.nodes import find_leaves
from warpfold.ir import build
from warpfold.ir.types import VectorType, f64, i32, i64
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import HEADER, STRETCH, Narrowing
from warpfold.reducers.algebra import LIVE

_SAMPLED_ROUNDS = 6
# Halving ends sooner, unless another thread is writing the data.
_MOST_ROUNDS = _SAMPLED_ROUNDS + 66
# How many elements ahead a walk prefetches, and how many elements of a sample.
_AHEAD, _SAMPLE_AHEAD = 1024, 16


class _Census(NamedTuple):
    """What a walk has counted. The first four are as in `HEADER`."""

    below: Value
    to_lowest: Value
    inside: Value
    to_highest: Value
    elements: Value
    nans: Value
    #: Where the collected keys end, and of how many keys inside one is collected.
    end: Value
    stride: Value


def narrow(kernel: ItemKernel, arguments: Arguments) -> None:
    item = _Slice(kernel, arguments)
    {"select": item.select, "bracket": item.bracket, "collect": item.collect}[kernel.body.purpose]()


class _Slice(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Narrowing = kernel.body
        self._order, self._marked = self._body.order, self.lane_axis
        self._loads = list(find_leaves([self._order.key], "load").values())
        *positions, strip = coordinates(
            self.item, [*self.extents[: self._marked], self.sizes["strips"]]
        )
        self._first = strip * self.sizes["strip"]
        self._start = self.placed(self.origin, [*positions, self._first], 0)

    @functools.cached_property
    def _list(self) -> KeyList:
        return KeyList(self._order.key.dtype, self._body.capacity + STRETCH, self._body.lanes)

    def _ranks(self, offsets: Offsets, count: Value) -> list[Value]:
        known = counted(self._order, as_int64(count), as_int64(0))
        return list(map(as_index, self.scalars(self._order.ranks, offsets, known)))

    def _sample(self, offsets: Offsets) -> Value:
        """Fills the list with one key from each step of the slice. Gives the wanted one's rank."""
        order, step, extents = self._order, self.sizes["step"], self.extents[self._marked + 1 :]

        def place(at: Value) -> Offsets:
            positions = coordinates(at * step + scattered(at, step), extents)
            return self.placed(self._start, positions, self._marked + 1)

        def take(at: Value, carried: list[Value]) -> list[Value]:
            self.prefetch_along(self._loads, place(at + _SAMPLE_AHEAD), self.span_axis, 1)
            self._list[at], tally = self.scalars([order.key, order.tally], place(at))
            return [carried[0] + as_index(tally & 1)]

        (count,) = build.for_loop(0, self.sizes["sample"], 1, [build.as_index(0)], take)
        return self._ranks(offsets, count)[0]

    def _end_of_bracket(self, count: Value, rank: Value, floor: Value, ceiling: Value) -> Value:
        """The listed key of this rank, or beyond the list the bound on that side."""
        is_listed = build.compare("ult", rank, count)
        key = self._list.ranked(build.select(is_listed, count, 0), rank)
        return build.select(is_listed, key, build.select(rank < 0, floor, ceiling))

    def _walk(
        self,
        bracket: list[Value],
        buffer: Value,
        first: Value,
        stretches: tuple[Index, Index],
        make_room: Callable[[_Census, _Census], _Census],
    ) -> _Census:
        """Takes every so many stretches from one on, and collects into a buffer from `first`."""
        order, lanes, axis = self._order, self._body.lanes, self.span_axis
        lowest, highest = (build.broadcast(x, (lanes,)) for x in bracket)
        span = self.extents[axis]
        extents = [*self.extents[self._marked + 1 : -1], ceil_div(span, STRETCH)]
        ahead = _AHEAD if stretches[1] == 1 else stretches[1] * STRETCH

        def take(line: Offsets, at: Value, live: Value | None, carried: list[Value]) -> list[Value]:
            end, *counts, tallies = carried
            here, known = self.moved(line, axis, at), {} if live is None else {LIVE: live}
            self.prefetch_along(self._loads, self.moved(here, axis, ahead), axis, lanes)
            key, tally = self.values([order.key, order.tally], here, axis, lanes, known)
            tests = key < lowest, key <= lowest, key > highest
            end = compress_to(buffer, end, (key > lowest) & (key < highest), key)
            if live is not None:
                tests = tests[0], tests[1] & live, tests[2] & live
            counts = [build.select(test, n + 1, n) for test, n in zip(tests, counts, strict=True)]
            return [end, *counts, tallies + tally]

        def stretch(number: Value, carried: list[Value]) -> list[Value]:
            before, (*positions, part) = _Census(*carried), coordinates(number, extents)
            line, start = self.placed(self._start, positions, self._marked + 1), part * STRETCH
            stop = smaller(start + STRETCH, span)
            whole, zeros = stop & -lanes, build.constant(0, VectorType((lanes,), i32))
            state = build.for_loop(
                start,
                whole,
                lanes,
                [before.end, *[zeros] * 4],
                lambda at, x: take(line, at, None, x),
            )
            is_new = counting(lanes) >= spread_index(whole + lanes - stop, lanes)
            end, *counts = build.if_else(
                whole < stop, lambda: take(line, stop - lanes, is_new, state), lambda: state
            )
            *sums, tally = (
                build.multi_reduction("add", x, build.constant(0, i32), [0]) for x in counts
            )
            below, to_lowest, above, count, nans = map(as_index, (*sums, *counts_in(tally)))
            added = below, to_lowest, end - before.end, stop - start - above, count, nans
            after = _Census._make([*map(operator.add, before, added), end, before.stride])
            return list(make_room(before, after))

        starts = [*[build.as_index(0)] * 6, first, build.as_index(1)]
        count = functools.reduce(operator.mul, extents)
        return _Census(*build.for_loop(stretches[0], count, stretches[1], starts, stretch))

    def _thinned(self, before: _Census, after: _Census) -> _Census:
        """Keeps one in `stride` of a stretch's keys, and doubles that if the list is full."""

        def keep_every(stride: Index, first: Value, to: Value, end: Value) -> list[Value]:
            def move(at: Value, carried: list[Value]) -> list[Value]:
                self._list[carried[0]] = self._list[at]
                return [carried[0] + 1]

            return build.for_loop(first, end, stride, [to], move)

        stride, zero = after.stride, build.as_index(0)
        first = before.end + (-before.inside & (stride - 1))
        (end,) = build.if_else(
            stride > 1,
            lambda: keep_every(stride, first, before.end, after.end),
            lambda: [after.end],
        )
        halved = build.if_else(
            end > self._body.capacity,
            lambda: [*keep_every(2, zero, zero, end), stride * 2],
            lambda: [end, stride],
        )
        return after._replace(end=halved[0], stride=halved[1])

    def bracket(self) -> None:
        (is_upper,) = self.scalars(self._body.given, self._start)
        keys, margin = self._list, self.sizes["margin"]
        rank = self._sample(self._start) + build.select(is_upper, margin, -margin)
        end = self._end_of_bracket(self.sizes["sample"], rank, keys.lowest, keys.highest)
        self.store(self._body.target, self._start, self._marked, end)

    def collect(self) -> None:
        *bracket, chunk = self.scalars(self._body.given, self._start)
        buffer, start = self.accessors[self._body.target].base, self._start[self._body.target]
        first = start + HEADER
        last = start + self.extents[self._marked] - STRETCH - self._body.lanes

        def make_room(before: _Census, after: _Census) -> _Census:
            is_full = after.end > last
            end = build.select(is_full, first, after.end)
            stride = build.select(is_full, 2, after.stride)
            return after._replace(end=end, stride=stride)

        stretches = as_index(chunk), self.sizes["chunks"]
        census = self._walk(bracket, buffer, first, stretches, make_room)
        counts = [
            build.cast("index_cast", x, bracket[0].element)
            for x in (*census[:6], census.stride - 1)
        ]
        self.store(self._body.target, self._start, self._marked, build.stack(counts))

    def select(self) -> None:
        order, keys = self._order, self._list
        found, zero = Scratch(keys.lowest.element, 2), build.as_index(0)

        def quantile(at: Value, carried: list[Value]) -> list[Value]:
            here = self.moved(self._start, self._marked, at)

            def one_rank(side: Value, carried: list[Value]) -> list[Value]:
                lowest, highest, *counts = state = self._covering(here, side, carried)
                census = _Census(*counts)
                low, high = self._ranks(here, census.elements)
                place = build.select(side > 0, high, low) - census.to_lowest
                listed = build.select(census.nans < 1, census.inside, 0)  # A NaN ends the search.

                def partitioned() -> list[Value]:
                    # The second rank is the first again, or the next.
                    is_next = (side > 0) & ((place > 0) | build.compare("eq", low, high))
                    return build.if_else(
                        is_listed & is_next,
                        lambda: [keys.following(listed, place, found[0])],
                        lambda: [self._end_of_bracket(listed, place, lowest, highest)],
                    )

                is_listed = build.compare("ult", place, listed)
                if self._body.in_place:
                    (found[side],) = build.if_else(
                        is_listed,
                        lambda: [keys.settled(listed, place)],
                        lambda: [build.select(place < 0, lowest, highest)],
                    )
                else:
                    (found[side],) = partitioned()
                return state

            state = build.for_loop(0, 2, 1, carried, one_rank)
            census = _Census(*state[2:])
            known = counted(order, as_int64(census.elements), as_int64(census.nans))
            known = {**known, order.found[0]: found[0], order.found[1]: found[1]}
            self.store(
                self._body.target, here, self._marked, *self.scalars([order.result], here, known)
            )
            return state

        is_wanted, *stretch = self.scalars(self._body.given, self._start)
        if stretch:
            first, self.extents[self.span_axis] = map(as_index, stretch)
            self._start = self.moved(self._start, self.span_axis, first)
        with build.only_if(is_wanted):
            starts = [keys.lowest, keys.highest, *[zero] * len(_Census._fields)]
            count = smaller(self.sizes["strip"], self.extents[self._marked] - self._first)
            build.for_loop(0, count, 1, starts, quantile)

    def _covering(self, here: Offsets, side: Value, state: list[Value]) -> list[Value]:
        """A bracket and a census that give one rank's key. A stride of 0 means no census."""
        keys, ends = self._list, Scratch(self._list.lowest.element, 2)

        def standing(census: _Census) -> tuple[Value, Value, Value, Value]:
            """The rank among the keys inside, and whether it is below, above or thinned out."""
            low, high = self._ranks(here, census.elements)
            rank = build.select(side > 0, high, low)
            place = rank - census.to_lowest
            is_lost = build.compare("ult", place, census.inside) & (census.stride > 1)
            return place, rank < census.below, rank >= census.to_highest, is_lost

        def is_open(carried: list[Value]) -> Value:
            census = _Census(*carried[5:])
            _, is_below, is_above, is_lost = standing(census)
            is_missed = (is_below | is_above | is_lost) & (census.nans < 1)
            return (census.stride < 1) | (is_missed & (carried[0] < _MOST_ROUNDS))

        def narrowed(carried: list[Value]) -> list[Value]:
            rounds, floor, ceiling, lowest, highest, *counts = carried
            census = _Census(*counts)
            place, is_below, is_above, is_lost = standing(census)
            # A census of an earlier quantile says less about this one than a sample does.
            is_first = (census.stride < 1) | ((rounds < 1) & (side < 1) & ~is_lost)
            floor = build.select(
                is_lost,
                lowest + 1,
                build.select(is_above & (census.stride > 0), highest + 1, floor),
            )
            ceiling = build.select(
                is_lost, highest - 1, build.select(is_below, lowest - 1, ceiling)
            )

            def of_sample() -> list[Value]:
                return [self.sizes["sample"], self._sample(here), self.sizes["margin"]]

            def of_collected() -> list[Value]:
                count = build.select(is_lost, census.end, 0)
                spread = build.apply("math.sqrt", build.cast("sitofp", as_int64(count), f64))
                margin = as_index(build.cast("fptosi", spread, i64)) * 2 + 1
                return [count, build.select(is_lost, place // census.stride, 0), margin]

            count, rank, margin = build.if_else(is_first, of_sample, of_collected)
            with build.for_range(0, 2) as end:
                own = rank + build.select(end > 0, margin, -margin)
                ends[end] = self._end_of_bracket(count, own, floor, ceiling)
            is_halving, middle = rounds >= _SAMPLED_ROUNDS, halfway(floor, ceiling)
            bracket = [build.select(is_halving, middle, ends[n]) for n in (0, 1)]
            census = self._walk(bracket, keys.buffer, build.as_index(0), (0, 1), self._thinned)
            if self._body.in_place:
                keys.forget_order(census.end)
            return [rounds + 1, floor, ceiling, *bracket, *census]

        starts = [build.as_index(0), keys.lowest, keys.highest, *state]
        return build.while_loop(starts, is_open, narrowed)[3:]
