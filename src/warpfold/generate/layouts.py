"""How a tile's elements are arranged in vectors while a block is swept."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.generate.frame import Cursor
from warpfold.generate.indices import Index
from warpfold.generate.scope import along_rows
from warpfold.ir import build
from warpfold.ir.types import ScalarType, VectorType
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Kernel


class Rows:
    """One vector along the span for each kept lane, or one of kept lanes if the span has none."""

    def __init__(self, kernel: Kernel) -> None:
        self.shape = (kernel.lanes, kernel.span_lanes)[: 1 + (kernel.span_lanes > 1)]

    def load(self, cursor: Cursor, number: int, along: Index) -> Value:
        return cursor.load_tile(number, along)

    def store(self, cursor: Cursor, number: int, along: Index, tile: Value) -> None:
        cursor.store_tile(number, along, tile)

    def spread(self, lanes: Value, shape: tuple[int, ...]) -> Value:
        """Repeats each kept lane's value over all of that lane's elements."""
        return along_rows(lanes, shape)

    def places(self, element: ScalarType) -> Value:
        """How far along the span each element is."""
        row = self.shape[1:]
        if not row:
            return build.constant(0, VectorType(self.shape, element))
        counting = build.constant(tuple(range(row[0])), VectorType(row, element))
        return build.broadcast(counting, self.shape)

    def to_rows(self, tile: Value) -> Value:
        return tile


class Interleaved(Rows):
    """Channels as they lie in memory: R G B R, G B R G, B R G B.

    A place in a vector always gets the same channel, so only the accumulators are taken apart.
    """

    def load(self, cursor: Cursor, number: int, along: Index) -> Value:
        if not cursor.is_interleaved(number):
            return self._interleave(cursor.load_tile(number, along))
        accessor, width = cursor.frame.accessors[number], self.shape[1]
        return build.stack(
            [accessor.load(x, 1, width) for x in self._starts(cursor, number, along)]
        )

    def store(self, cursor: Cursor, number: int, along: Index, tile: Value) -> None:
        if not cursor.is_interleaved(number):
            cursor.store_tile(number, along, self.to_rows(tile))
            return
        starts = self._starts(cursor, number, along)
        for start, row in zip(starts, build.unstack(tile), strict=True):
            cursor.frame.accessors[number].store(row, start, 1)

    def _starts(self, cursor: Cursor, number: int, along: Index) -> list[Value]:
        first = cursor.moved(cursor.frame.span_axis, along).offsets[number]
        return [first + row.start for row in self._rows()]

    def spread(self, lanes: Value, shape: tuple[int, ...]) -> Value:
        return self._picked(lanes, [[at % shape[0] for at in row] for row in self._rows()])

    def places(self, element: ScalarType) -> Value:
        places = tuple(at // self.shape[0] for row in self._rows() for at in row)
        return build.constant(places, VectorType(self.shape, element))

    def to_rows(self, tile: Value) -> Value:
        lanes, width = self.shape
        flat = build.concatenate(build.unstack(tile))
        return self._picked(flat, [range(lane, lanes * width, lanes) for lane in range(lanes)])

    def _interleave(self, tile: Value) -> Value:
        lanes, width = self.shape
        masks = [[at % lanes * width + at // lanes for at in row] for row in self._rows()]
        return self._picked(build.concatenate(build.unstack(tile)), masks)

    def _rows(self) -> list[range]:
        """Where in memory each row's elements are, from the tile's start."""
        lanes, width = self.shape
        return [range(start, start + width) for start in range(0, lanes * width, width)]

    @staticmethod
    def _picked(flat: Value, masks: Sequence[Sequence[int]]) -> Value:
        return build.stack([build.shuffle(flat, mask) for mask in masks])
