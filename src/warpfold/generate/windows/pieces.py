"""Where an item's piece of the axis lies, and where its windows start and end."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.generate.indices import Index, as_int64, clamped, coordinates, larger, smaller
from warpfold.generate.items import NOTHING, Arguments, ItemFrame, Known, Offsets
from warpfold.generate.scope import apply_binary
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import leaf, leaves
from warpfold.graph.ops import Node, Nodes
from warpfold.ir import build
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.work import Monoid
from warpfold.plan.stages import Store, state_leaves

#: The position of the element at hand, as a reducer's term reads it.
POSITION = leaf("block_start", INT64)


class WindowFrame(ItemFrame):
    """Offsets of a *line* are those of its position 0, which may lie before this launch's band."""

    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self.axis, self.length = self.lane_axis - 1, self.sizes["length"]

    def locate(self, number: Value) -> tuple[Offsets, Value, Value]:
        """The line, the first position and the strip of one of all the pieces."""
        sizes = self.sizes
        extents = [*self.extents[: self.axis], sizes["pieces"], sizes["strips"]]
        *positions, piece, strip = coordinates(number, extents)
        line = self.placed(self.origin, [*positions, -sizes["first"]], 0)
        return line, (sizes["first"] // sizes["piece"] + piece) * sizes["piece"], strip

    def at_tile(self, line: Offsets, column: Value, lanes: int) -> Offsets:
        """The last tile steps back over its neighbour, and gives the same results there."""
        return self.moved(
            line, self.lane_axis, smaller(column, self.extents[self.lane_axis] - lanes)
        )

    def stored_part(self, start: Value) -> tuple[Value, Value]:
        """The positions of a piece whose results this launch stores."""
        first = self.sizes["first"]
        end = smaller(start + self.sizes["piece"], first + self.extents[self.axis])
        return larger(start, first), end

    def at_position(
        self,
        roots: Sequence[Node],
        line: Offsets,
        position: Index,
        lanes: int,
        known: Known = NOTHING,
    ) -> list[Value]:
        return self.values(
            roots, self.moved(line, self.axis, position), self.lane_axis, lanes, known
        )

    def store_all(
        self, stores: Sequence[Store], here: Offsets, axis: int, lanes: int, known: Known
    ) -> None:
        values = self.values([value for _, value in stores], here, axis, lanes, known)
        for (number, _), value in zip(stores, values, strict=True):
            self.store(number, here, axis, value)

    def joined(
        self, monoid: Monoid, earlier: Sequence[Value], later: Sequence[Value]
    ) -> list[Value]:
        return apply_binary(self.uniform, monoid.combine, earlier, later)

    def empty(self, monoid: Monoid, lanes: int) -> list[Value]:
        return [build.broadcast(x, (lanes,)) for x in self.uniform.values(monoid.empty)]

    @staticmethod
    def as_left(monoid: Monoid, state: Sequence[Value]) -> Known:
        return dict(zip(leaves("left", monoid.empty), state, strict=True))

    @staticmethod
    def as_state(monoid: Monoid, state: Sequence[Value]) -> Known:
        return dict(zip(state_leaves(0, monoid.empty), state, strict=True))


class Edge:
    """The start or the end of each window of a line."""

    def __init__(self, frame: WindowFrame, line: Offsets, bounds: Nodes, offset: Index) -> None:
        """It is given by two bounds, or else lies this far from the window's own position."""
        self._frame, self._line, self._bounds, self._offset = frame, line, bounds, offset

    @classmethod
    def both(cls, frame: WindowFrame, line: Offsets, bounds: Nodes) -> tuple[Edge, Edge]:
        low = frame.sizes["low"]
        high = low + frame.sizes["window"]
        return cls(frame, line, bounds[:2], low), cls(frame, line, bounds[2:], high)

    def _bound(self, which: int, position: Value) -> Value:
        """The edge of window i lies after each j whose bound 0 is at most bound 1 of i."""
        return build.extract(
            *self._frame.at_position([self._bounds[which]], self._line, position, 1), 0
        )

    def of(self, position: Value) -> Value:
        """The edge of one window, by bisection."""
        length = self._frame.length
        if not self._bounds:
            return clamped(position + self._offset, 0, length)
        limit = self._bound(1, position)

        def halve(ends: list[Value]) -> list[Value]:
            middle = ends[0] + ((ends[1] - ends[0]) >> 1)
            is_passed = self._bound(0, middle) <= limit
            return [
                build.select(is_passed, middle + 1, ends[0]),
                build.select(is_passed, ends[1], middle),
            ]

        return build.while_loop([build.as_index(0), length], lambda x: x[0] < x[1], halve)[0]

    def after(self, earlier: Value, position: Value) -> Value:
        """As `of`, by walking on from the edge of an earlier window."""
        if not self._bounds:
            return self.of(position)
        limit, length = self._bound(1, position), self._frame.length

        def is_passed(at: Value) -> Value:
            return (at < length) & (self._bound(0, smaller(at, length - 1)) <= limit)

        return build.while_loop([earlier], lambda x: is_passed(x[0]), lambda x: [x[0] + 1])[0]


def position_in(position: Index, lanes: int) -> Value:
    return build.broadcast(as_int64(position), (lanes,))
