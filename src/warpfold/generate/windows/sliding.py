"""Brings the elements of windows of one length into lanes, and their results back to memory.

Both are *staged* on the stack, so that memory is read and written in long runs whichever way the
axis lies, and so that the expressions before and after the windows are evaluated only once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpfold.generate.indices import (
    Index,
    as_int64,
    ceil_div,
    clamped,
    larger,
    smaller,
    spread_index,
)
from warpfold.generate.items import Arguments, Known, Offsets
from warpfold.generate.scratch import Fields, Scratch
from warpfold.generate.windows.cores import Tile, fold_blocks, keep_sorted
from warpfold.generate.windows.pieces import POSITION, WindowFrame, position_in
from warpfold.graph.nodes import find_leaves
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import i32, i64
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import PADDING, Order, Sliding
from warpfold.reducers.algebra import LIVE

# How many rows of a strip are asked for ahead of time.
_ROWS_AHEAD = 4


def slide(kernel: ItemKernel, arguments: Arguments) -> None:
    item = _Item(kernel, arguments)
    {"direct": item.direct, "across": item.across, "along": item.along}[kernel.body.walk]()


class _Item(WindowFrame):
    """Elements are numbered as in `Tile`."""

    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Sliding = kernel.body
        body, self._lanes = self._body, self._body.lanes
        self._middle = () if isinstance(body.work, Order) else body.work.middle
        self._inputs = Fields(body.inputs, body.capacities[0], body.lanes)
        self._outputs = Fields(body.outputs, body.capacities[1], body.lanes)
        self._loads = list(find_leaves(body.inputs, "load").values())
        self._span = self.sizes["piece"] + self.sizes["window"] - 1

    def _slide(self, tile: Tile) -> None:
        work, capacity = self._body.work, self._body.capacities[2]
        if isinstance(work, Order):
            keep_sorted(self, work, capacity, tile)
        else:
            fold_blocks(self, work, capacity, tile)

    def _distance(self, element: Value) -> Value:
        """From the first position of the piece."""
        if not self._middle:
            return element + self.sizes["low"]
        gap = build.select(element < self.sizes["lead"], 0, self.sizes["gap"])
        return element + self.sizes["low"] + gap

    def _on_the_axis(self, start: Value) -> tuple[Value, Value]:
        """The elements of a piece that exist, as a range."""
        lead, gap = self.sizes["lead"], self.sizes["gap"]
        ends = (-start - self.sizes["low"], self.length - start - self.sizes["low"])
        first, end = (clamped(larger(x - gap, smaller(x, lead)), 0, self._span) for x in ends)
        return first, end

    def direct(self) -> None:
        line, start, strip = self.locate(self.item)
        line, (first, beyond) = self.at_tile(line, strip, 1), self.stored_part(start)

        def element(roots: Sequence[Node], at: Value, given: Known) -> list[Value]:
            wanted = start + self._distance(at)
            position = clamped(wanted, 0, self.length - 1)
            live = build.broadcast(build.compare("eq", position, wanted), (1,))
            return self.at_position(
                roots, line, position, 1, {**given, LIVE: live, POSITION: position_in(position, 1)}
            )

        def finish(at: Value, known: Known) -> None:
            with build.only_if(start + at >= first):
                here = self.moved(line, self.axis, start + at)
                self.store_all(self._body.stores, here, self.axis, 1, known)

        middle = self.at_position(self._middle, line, start, 1)
        self._slide(Tile(1, beyond - start, element, finish, middle))

    def _staged_tile(
        self,
        rows: tuple[Index, Index],
        count: Value,
        ranges: Sequence[Value],
        middle: list[Value],
        coming: Callable[[Value], tuple[Offsets, Offsets]],
    ) -> Tile:
        """`rows` are where it is staged. `ranges` has each lane's start and `_on_the_axis`.

        Memory would be idle while the windows slide. So each asks for a vector of the next item's
        elements and one of this item's results, where `coming` says.
        """
        body, lanes, (starts, firsts, ends) = self._body, self._lanes, ranges

        def values(roots: Sequence[Node], known: Known) -> list[Value]:
            return self.values(roots, self.origin, self.lane_axis, lanes, known)

        def element(roots: Sequence[Node], at: Value, given: Known) -> list[Value]:
            row = larger(at, 0) if isinstance(body.work, Order) else at
            known = dict(zip(body.inputs, self._inputs[row + rows[0]], strict=True))
            known[LIVE] = build.compare("ult", spread_index(at, lanes) - firsts, ends - firsts)
            known[POSITION] = starts + position_in(self._distance(at), lanes)
            return values(roots, {**given, **known})

        def finish(at: Value, known: Known) -> None:
            axis = self.axis if body.walk == "along" else self.lane_axis
            for numbers, offsets in zip((self._loads, dict(body.stores)), coming(at), strict=True):
                self.prefetch_along(list(numbers), offsets, axis, lanes)
            self._outputs[at + rows[1]] = values(body.outputs, known)

        return Tile(lanes, count, element, finish, middle)

    def across(self) -> None:
        body, lanes, sizes = self._body, self._lanes, self.sizes
        line, start, strip = self.locate(self.item)
        column = strip * sizes["strip"]
        tiles = ceil_div(smaller(sizes["strip"], self.extents[self.lane_axis] - column), lanes)
        pitches = self._span + PADDING, sizes["piece"] + PADDING
        elements, (first, beyond) = self._on_the_axis(start), self.stored_part(start)

        def place(tile: Value, position: Value) -> Offsets:
            return self.at_tile(self.moved(line, self.axis, position), column + tile * lanes, lanes)

        with build.for_range(*elements) as at, build.for_range(0, tiles) as tile:
            here = place(tile, start + self._distance(at))
            self.prefetch_along(
                self._loads, self.moved(here, self.axis, _ROWS_AHEAD), self.lane_axis, lanes
            )
            self._inputs[tile * pitches[0] + at] = self.values(
                body.inputs, here, self.lane_axis, lanes
            )
        ranges = [position_in(start, lanes), *(spread_index(x, lanes) for x in elements)]
        with build.for_range(0, tiles, hint="tile") as tile:
            middle = self.values(self._middle, place(tile, start), self.lane_axis, lanes)
            rows = tile * pitches[0], tile * pitches[1]

            def coming(at: Value) -> tuple[Offsets, Offsets]:
                here = self.moved(
                    self.moved(line, self.axis, start + at), self.lane_axis, column + tile * lanes
                )
                return self.moved(here, self.lane_axis, sizes["strip"]), here

            self._slide(self._staged_tile(rows, beyond - start, ranges, middle, coming))
        with build.for_range(first, beyond) as position, build.for_range(0, tiles) as tile:
            known = zip(
                body.outputs, self._outputs[tile * pitches[1] + position - start], strict=True
            )
            self.store_all(body.stores, place(tile, position), self.lane_axis, lanes, dict(known))

    def along(self) -> None:
        body, lanes, sizes = self._body, self._lanes, self.sizes
        ranges = [Scratch(element, lanes) for element in (i64, i32, i32)]
        middle = Fields(self._middle, 1, lanes)
        used = smaller(sizes["all_pieces"] - self.item * lanes, lanes)
        for scratch in ranges:
            scratch[0] = build.broadcast(build.constant(0, scratch.buffer.element), (lanes,))
        if self._middle:
            assert not isinstance(body.work, Order)
            middle[0] = self.empty(body.work, lanes)
        with build.for_range(0, used, hint="lane") as lane:
            line, start, _ = self.locate(self.item * lanes + lane)
            elements = self._on_the_axis(start)
            ranges[0][lane] = as_int64(start)
            ranges[1][lane], ranges[2][lane] = (build.cast("index_cast", x, i32) for x in elements)
            middle.store(lane, self.at_position(self._middle, line, start, 1))

            def read(at: Value, place: Value, width: int) -> None:
                here = self.moved(line, self.axis, start + self._distance(at))
                self._inputs.store(place, self.values(body.inputs, here, self.axis, width))

            self._in_blocks(lane, *elements, read, sizes["lead"] if self._middle else None)
        count = smaller(sizes["piece"], self.length)
        self._transpose(self._inputs, count + sizes["window"] - 1, lanes, body.width)
        own_line, own_start, _ = self.locate(self.item * lanes)

        def coming(at: Value) -> tuple[Offsets, Offsets]:
            """Neighbouring pieces mostly follow each other in memory."""
            here = self.moved(own_line, self.axis, own_start + at * lanes)
            return self.moved(here, self.axis, sizes["piece"] * lanes), here

        vectors = [x.vector(0, lanes) for x in ranges]
        self._slide(self._staged_tile((0, 0), count, vectors, middle[0], coming))
        self._transpose(self._outputs, count, body.width, lanes)
        with build.for_range(0, used, hint="lane") as lane:
            line, start, _ = self.locate(self.item * lanes + lane)

            def write(at: Value, place: Value, width: int) -> None:
                known = dict(zip(body.outputs, self._outputs.load(place, width), strict=True))
                self.store_all(
                    body.stores, self.moved(line, self.axis, start + at), self.axis, width, known
                )

            first, beyond = self.stored_part(start)
            self._in_blocks(lane, first - start, beyond - start, write, None)

    def _in_blocks(
        self,
        lane: Value,
        first: Value,
        end: Value,
        visit: Callable[[Value, Value, int], None],
        gap_at: Value | None,
    ) -> None:
        """Visits one lane's elements, in vectors where it can, with their places in the blocks."""
        width = self._body.width
        with build.for_range(first & -width, end, width) as at:
            place, is_whole = at * self._lanes + lane * width, (at >= first) & (at + width <= end)
            if gap_at is not None:
                is_whole = is_whole & ((at >= gap_at) | (at + width <= gap_at))

            def whole() -> list[Value]:
                visit(at, place, width)
                return []

            def singly() -> list[Value]:
                with build.for_range(larger(at, first), smaller(at + width, end)) as one:
                    visit(one, place + (one - at), 1)
                return []

            build.if_else(is_whole, whole, singly)

    def _transpose(self, staged: Fields, count: Value, rows: int, columns: int) -> None:
        with build.for_range(0, count, self._body.width) as at:
            for scratch in staged.each:
                scratch.transpose(at * self._lanes, rows, columns, self._body.width)
