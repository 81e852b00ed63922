"""Folds windows whose lengths differ, with three merges for each element.

A *run* is the windows that contain the last element of the first of them. They are folded backwards
from there to their starts, and forwards to their ends.
"""

from __future__ import annotations

from warpfold.generate.indices import ceil_div, larger, smaller
from warpfold.generate.items import Arguments
from warpfold.generate.scratch import Fields, Scratch
from warpfold.generate.windows.pieces import POSITION, Edge, WindowFrame, position_in
from warpfold.graph.ops import Nodes
from warpfold.ir import build
from warpfold.ir.types import index
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Spanning


def fold_spans(kernel: ItemKernel, arguments: Arguments) -> None:
    _Piece(kernel, arguments).run()


class _Piece(WindowFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Spanning = kernel.body
        self._monoid, self._lanes = self._body.monoid, self._body.lanes
        line, self._start, strip = self.locate(self.item)
        self._line = self.at_tile(line, strip * self._lanes, self._lanes)
        self._count = smaller(self.sizes["piece"], self.length - self._start)
        self._starts, self._ends = map(self._listed, Edge.both(self, self._line, self._body.bounds))
        self._suffixes, self._prefixes = (
            Fields(self._monoid.empty, self._body.capacity, self._lanes) for _ in range(2)
        )

    def _listed(self, edge: Edge) -> Scratch:
        listed = Scratch(index, self._body.capacity)

        def note(at: Value, carried: list[Value]) -> list[Value]:
            listed[at] = found = edge.after(carried[0], self._start + at)
            return [found]

        build.for_loop(0, self._count, 1, [edge.of(self._start)], note)
        return listed

    def _extended(self, roots: Nodes, state: list[Value], position: Value) -> list[Value]:
        known = {POSITION: position_in(position, self._lanes), **self.as_left(self._monoid, state)}
        return self.at_position(roots, self._line, position, self._lanes, known)

    def run(self) -> None:
        monoid, piece, count = self._monoid, self.sizes["piece"], self._count
        middle = self.at_position(monoid.middle, self._line, self._start, self._lanes)
        # The whole pieces that all its windows have. If there are any, they are one run.
        low, high = ceil_div(self._starts[count - 1], piece), self._ends[0] // piece
        has_middle = build.compare("lt", low, high if middle else low)

        def fold_run(carried: list[Value]) -> list[Value]:
            (first,) = carried
            left, right = (
                build.select(has_middle, x * piece, self._ends[first]) for x in (low, high)
            )
            (end,) = build.while_loop(
                [build.select(has_middle, count, first + 1)],
                lambda x: (x[0] < count) & (self._starts[smaller(x[0], count - 1)] < left),
                lambda x: [x[0] + 1],
            )
            self._fold_backwards(first, end, left)
            self._fold_forwards(first, end, right, middle or self.empty(monoid, self._lanes))
            return [end]

        build.while_loop([build.as_index(0)], lambda x: x[0] < count, fold_run)
        first, end = self.stored_part(self._start)
        if (width := self._body.width) > 1:
            whole = first + ((end - first) & -width)
            self._finish(first, whole, width)
            first = whole
        self._finish(first, end, 1)

    def _fold_backwards(self, first: Value, end: Value, pivot: Value) -> None:
        def window(done: Value, carried: list[Value]) -> list[Value]:
            (reached, *state), own = carried, end - 1 - done
            start = smaller(self._starts[own], reached)

            def extend(at: Value, later: list[Value]) -> list[Value]:
                return self._extended(self._monoid.prepend, later, reached - 1 - at)

            self._suffixes[own] = state = build.for_loop(0, reached - start, 1, state, extend)
            return [start, *state]

        build.for_loop(0, end - first, 1, [pivot, *self.empty(self._monoid, self._lanes)], window)

    def _fold_forwards(self, first: Value, end: Value, pivot: Value, middle: list[Value]) -> None:
        def extend(at: Value, earlier: list[Value]) -> list[Value]:
            return self._extended(self._monoid.append, earlier, at)

        def window(own: Value, carried: list[Value]) -> list[Value]:
            reached, *state = carried
            stop = larger(self._ends[own], reached)
            self._prefixes[own] = state = build.for_loop(reached, stop, 1, state, extend)
            return [stop, *state]

        build.for_loop(first, end, 1, [pivot, *middle], window)

    def _finish(self, first: Value, end: Value, width: int) -> None:
        """Joins the two parts of so many windows at a time."""
        lanes, axis = self._lanes * width, self.axis if width > 1 else self.lane_axis
        with build.for_range(first, end, width) as position:
            at = (position - self._start) * self._lanes
            parts = (x.load(at, lanes) for x in (self._suffixes, self._prefixes))
            known = self.as_state(self._monoid, self.joined(self._monoid, *parts))
            here = self.moved(self._line, self.axis, position)
            self.store_all(self._body.stores, here, axis, lanes, known)
