"""Sorts a slice in each lane of a vector, by a network of minima and maxima.

The steps do not depend on the data, and serve any number of quantiles. Groups of keys are sorted in
registers by Batcher's odd-even network, and then merged by his bitonic one, four levels at a time.
"""

from __future__ import annotations

from collections.abc import Iterator

from warpfold.generate import casts
from warpfold.generate.indices import (
    Index,
    advanced,
    ceil_div,
    coordinates,
    counting,
    larger,
    smaller,
    spread_index,
)
from warpfold.generate.items import Arguments, ItemFrame, Offsets
from warpfold.generate.order.keys import at_ranks, counted, counts_in, greater, last_keys, lesser
from warpfold.generate.scratch import Scratch
from warpfold.graph.nodes import find_leaves
from warpfold.ir import build
from warpfold.ir.types import VectorType, i32
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import GROUP, Sorting
from warpfold.reducers.algebra import LIVE

# How many rows ahead a strip of columns is asked for.
_ROWS_AHEAD = 4


def sort_lanes(kernel: ItemKernel, arguments: Arguments) -> None:
    _Sorter(kernel, arguments).run()


def _odd_even(size: int) -> Iterator[tuple[int, int]]:
    """The pairs to put in order, for a power of two."""
    for run in (1 << n for n in range(size.bit_length() - 1)):
        for apart in (run >> n for n in range(run.bit_length())):
            for low in range(size - apart):
                is_due = (low - apart % run) % (2 * apart) < apart and low >= apart % run
                if is_due and low // (2 * run) == (low + apart) // (2 * run):
                    yield low, low + apart


def _bitonic(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that merge two sorted halves."""
    yield from ((low, size - 1 - low) for low in range(size // 2))
    for apart in (size >> n for n in range(2, size.bit_length())):
        yield from ((low, low + apart) for low in range(size) if not low & apart)


class _Sorter(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Sorting = kernel.body
        self._order, self._lanes = self._body.order, self._body.lanes
        element = casts.element_type(self._order.key.dtype)
        self._keys = Scratch(element, self._body.capacity * self._lanes)
        self._tallies = Scratch(i32, self._body.capacity // self._body.group * self._lanes)
        self._marked = self.lane_axis - 1
        self._reduced = range(self.lane_axis + 1, len(self.extents))
        outer = self.extents[: self._marked]
        *positions, strip = coordinates(self.item, [*outer, self.sizes["strips"]])
        self._start = self.placed(self.origin, positions, 0)
        self._first = strip * self.sizes["strip"]
        length = smaller(self.sizes["strip"], self.extents[self.lane_axis] - self._first)
        self._tiles = ceil_div(length, self._lanes)

    def _at_tile(self, offsets: Offsets, tile: Index) -> Offsets:
        """The last tile steps back over its neighbour, and gives the same results there."""
        place = smaller(
            self._first + tile * self._lanes, self.extents[self.lane_axis] - self._lanes
        )
        return self.moved(offsets, self.lane_axis, place)

    def _place(self, tile: Index, row: Index) -> Value:
        place: Value = advanced(build.as_index(row), tile, self.sizes["pitch"]) * self._lanes
        return place

    def run(self) -> None:
        count = self._read_rows() if self._body.width else self._read_columns()
        with build.for_range(0, self._tiles, hint="tile") as tile:
            self._sort(tile, count)
            self._store_results(tile)

    def _read_columns(self) -> Value:
        """Copies the strip's keys a row at a time, and gives the number of rows."""
        order, lanes, gate = self._order, self._lanes, self._body.gate
        loads = list(find_leaves([order.key], "load").values())
        rows = Scratch(self.item.element, 1)
        rows[0] = build.as_index(0)
        with build.for_range(0, self._tiles) as tile:
            self._tallies[tile * lanes] = build.constant(0, VectorType((lanes,), i32))

        def copy(offsets: Offsets) -> list[Value]:
            row = rows[0]
            with build.for_range(0, self._tiles) as tile:
                here = self._at_tile(offsets, tile)
                ahead = self.moved(here, self.span_axis, _ROWS_AHEAD)
                self.prefetch_along(loads, ahead, self.lane_axis, lanes)
                key, tally = self.values([order.key, order.tally], here, self.lane_axis, lanes)
                self._keys[self._place(tile, row)] = key
                self._tallies[tile * lanes] = self._tallies.vector(tile * lanes, lanes) + tally
            rows[0] = row + 1
            return []

        with self.each_position(self._start, self._reduced) as offsets:
            if gate:
                build.if_else(self.scalars([gate], offsets)[0], lambda: copy(offsets), list)
            else:
                copy(offsets)
        return rows[0]

    def _read_rows(self) -> Value:
        """Copies each slice's keys into blocks that are then transposed. Gives the rows filled."""
        order, lanes, width = self._order, self._lanes, self._body.width
        span, ends = self.extents[self.span_axis], Scratch(self.item.element, 1)
        loads = list(find_leaves([order.key], "load").values())
        with build.for_range(0, lanes, hint="lane") as lane:
            ends[0], self._tallies[lane] = build.as_index(0), build.constant(0, i32)
            start = self.moved(self._at_tile(self._start, 0), self.lane_axis, lane)
            with self.each_position(start, self._reduced[:-1]) as line:
                first = ends[0]

                def copy(at: Value, carried: list[Value]) -> list[Value]:
                    place = smaller(at, span - width)
                    here = self.moved(line, self.span_axis, place)
                    self.prefetch_along(
                        loads, self.moved(here, self.lane_axis, 1), self.span_axis, width
                    )
                    live = {LIVE: counting(width) >= spread_index(at - place, width)}
                    key, tally = self.values(
                        [order.key, order.tally], here, self.span_axis, width, live
                    )
                    self._keys[(first + at) * lanes + lane * width] = key
                    return [carried[0] + tally]

                zeros = build.constant(0, VectorType((width,), i32))
                (tallies,) = build.for_loop(0, span, width, [zeros], copy)
                self._tallies[lane] = build.multi_reduction(
                    "add", tallies, self._tallies[lane], [0]
                )
                ends[0] = first + ((span + (width - 1)) & -width)
        with build.for_range(0, ends[0], width) as row:
            self._keys.transpose(row * lanes, lanes, width, max(lanes, width))
        return ends[0]

    def _put_in_order(
        self, loads: list[Value], stores: list[Value], pairs: Iterator[tuple[int, int]]
    ) -> None:
        keys = [self._keys.vector(at, self._lanes) for at in loads]
        for low, high in pairs:
            keys[low], keys[high] = lesser(keys[low], keys[high]), greater(keys[low], keys[high])
        for at, key in zip(stores, keys, strict=True):
            self._keys[at] = key

    def _sort(self, tile: Value, count: Value) -> None:
        """The rows are padded to a power of two. Blocks of nothing but padding are skipped."""
        group, lanes, first = self._body.group, self._lanes, self._place(tile, 0)
        (size,) = build.while_loop(
            [build.as_index(group)], lambda x: x[0] < count, lambda x: [x[0] * 2]
        )
        with build.for_range(count, size) as row:
            self._keys[first + row * lanes] = last_keys(self._order.key, lanes)
        with build.for_range(0, count, group) as row:
            places = [first + row * lanes + n * lanes for n in range(group)]
            self._put_in_order(places, places, _odd_even(group))

        def merge(carried: list[Value]) -> list[Value]:
            """Some levels of the merge into runs of this length, on keys this far apart."""
            run, apart = carried
            is_first, half = build.compare("eq", apart * group, run), group // 2
            step = apart * lanes
            with build.for_range(0, count, apart * group) as block, build.for_range(0, apart) as at:
                lower = first + (block + at) * lanes
                mirrored = build.select(is_first, apart - 1 - at, at)
                upper = first + (block + mirrored) * lanes + step * half
                stores = [start + step * n for start in (lower, upper) for n in range(half)]
                # Later levels compare straight across, so their upper half is loaded backwards.
                start = build.select(is_first, upper, stores[-1])
                way = build.select(is_first, step, -step)
                loads = [*stores[:half], *(start + way * n for n in range(half))]
                self._put_in_order(loads, stores, _bitonic(group))
            is_done = apart <= 1
            # Levels that are done twice change nothing the second time.
            following = build.select(is_done, run * 2 // group, larger(apart // group, 1))
            return [build.select(is_done, run * 2, run), following]

        if group == GROUP:
            starts = [build.as_index(2 * group), build.as_index(2)]
            build.while_loop(starts, lambda x: x[0] <= size, merge)

    def _store_results(self, tile: Value) -> None:
        order, lanes, first = self._order, self._lanes, self._place(tile, 0)
        known = counted(order, *counts_in(self._tallies.vector(tile * lanes, lanes)))

        with build.for_range(0, self.extents[self._marked], hint="quantile") as at:
            here = self.moved(self._at_tile(self._start, tile), self._marked, at)
            ranks = self.values(order.ranks, here, self.lane_axis, lanes, known)
            keys = (at_ranks(self._keys, first, rank) for rank in ranks)
            found = dict(zip(order.found, keys, strict=False))
            (result,) = self.values([order.result], here, self.lane_axis, lanes, {**known, **found})
            self.store(self._body.target, here, self.lane_axis, result)
