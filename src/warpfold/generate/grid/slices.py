"""Loads and stores the elements of one thread's slice, as widely as each operand allows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.grid.frame import Frame, both
from warpfold.generate.indices import advanced, as_int64, coordinates, smaller
from warpfold.generate.scope import Scope
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.dialects import memref, vector
from warpfold.ir.types import VectorType
from warpfold.ir.value import Value

#: An element: its row among the thread's, and its place in the slice.
Element = tuple[int, int]


class _Access(NamedTuple):
    """One load or store: where it starts, relative to an element, and what it covers."""

    anchor: Element
    shift: int
    elements: tuple[Element, ...]


def _guarded(condition: Value | None) -> AbstractContextManager[None]:
    return nullcontext() if condition is None else build.only_if(condition)


class Slice:
    """The first `size` elements of each row's slice at `k`: all, one run, or just one.

    With no `k`, it is the one element of each row that does not change along K. With an `end`,
    only the first `sure` elements are known to exist. A run past the end repeats the last one.
    """

    def __init__(
        self, frame: Frame, k: Value | None, size: int = 1, end: Value | None = None, sure: int = 0
    ) -> None:
        self._frame, self._kernel, self._size, self._end = frame, frame.kernel, size, end
        self.k, self._run = k, min(frame.tile.run, size)
        self._exists: dict[int, Value] = {}
        if k is not None and end is not None:
            doubtful = range(sure, size, self._run)
            self._exists = {at: advanced(k, frame.tile.place(at), 1) < end for at in doubtful}
        self._coordinates: dict[int, list[Value]] = {}
        self._loaded: dict[tuple[int, Element], Value] = {}

    def exists(self, at: int) -> Value | None:
        """Whether the slice has an element in this place. None if it is sure to."""
        return self._exists.get(at // self._run * self._run)

    def count(self) -> Value:
        """How many elements of each row exist."""
        run, none = build.as_index(self._run), build.as_index(0)
        absent = (build.select(exists, none, run) for exists in self._exists.values())
        return reduce(operator.sub, absent, build.as_index(self._size))

    def _offset(self, number: int, element: Element) -> Value:
        frame, kept = self._frame, self._kernel.kept_count
        offset, start = frame.rows[element[0]].offsets[number], element[1] // self._run * self._run
        assert offset is not None
        if self.k is None:
            return offset
        if start not in self._coordinates:
            k = advanced(self.k, frame.tile.place(start), 1)
            if self._end is not None and start in self._exists:
                k = smaller(k, self._end - self._run)
            self._coordinates[start] = coordinates(k, frame.extents[kept:])
        offset = frame.moved(number, offset, self._coordinates[start], kept)
        return advanced(offset, element[1] - start, frame.strides[number][-1])

    def _access(self, number: int, element: Element) -> _Access:
        operand, (row, at) = self._kernel.operands[number], element
        width = operand.width if operand.along == "m" else min(operand.width, self._run)
        if operand.along == "m":
            first = row - row % width
            return _Access((first, at), 0, tuple((first + n, at) for n in range(width)))
        first, rows = at - at % width, len(self._frame.rows)
        if operand.along == "k" or width == 1:
            return _Access((row, first), 0, tuple((row, first + n) for n in range(width)))
        shift = ((at - first) * rows + row) // width * width
        flat = range(shift, shift + width)
        return _Access((0, first), shift, tuple((n % rows, first + n // rows) for n in flat))

    def load(self, number: int, element: Element) -> Value:
        operand, base = self._kernel.operands[number], self._frame.arguments[number]
        if base is None:
            return as_int64(self._offset(number, element))
        if operand.role == "scalar":
            return casts.from_stored(base, operand.dtype)
        # Rows that read the same element share its load.
        *outer, last = operand.strides[1 : self._kernel.kept_count]
        if last == 0:
            sharing = self._frame.tile.m_run if set(outer) - {0} else len(self._frame.rows)
            element = element[0] // sharing * sharing, element[1]
        if (number, element) not in self._loaded:
            access = self._access(number, element)
            offset, width = self._start(number, access), len(access.elements)
            if width == 1:
                values = [build.emit(memref.LoadOp(base, offset)).res]
            else:
                load = build.emit(vector.LoadOp((width,), base, offset))
                load.alignment = width * operand.dtype.itemsize
                values = build.unstack(load.res)
            for covered, value in zip(access.elements, values, strict=True):
                self._loaded[number, covered] = casts.from_stored(value, operand.dtype)
        return self._loaded[number, element]

    def _start(self, number: int, access: _Access) -> Value:
        return advanced(self._offset(number, access.anchor), access.shift, 1)

    def elements(self) -> Iterator[Element]:
        return ((row, at) for row in range(len(self._frame.rows)) for at in range(self._size))

    def store(
        self,
        number: int,
        value: Node,
        scope_of: Callable[[Element], Scope],
        only: Value | None = None,
    ) -> None:
        """Stores `value`, as evaluated in each element's scope, if the condition `only` holds."""
        base, itemsize = self._frame.arguments[number], self._kernel.operands[number].dtype.itemsize
        assert base is not None
        for access in dict.fromkeys(self._access(number, element) for element in self.elements()):
            values = [casts.to_stored(*scope_of(x).values([value])) for x in access.elements]
            offset, row = self._start(number, access), self._frame.rows[access.anchor[0]]
            with _guarded(both(both(only, row.exists), self.exists(access.anchor[1]))):
                if self._kernel.is_atomic and number in dict(self._kernel.stores):
                    build.emit(memref.AtomicRMWOp("addf", values[0], base, offset))
                elif len(values) == 1:
                    build.emit(memref.StoreOp(values[0], base, offset))
                else:
                    type_ = VectorType((len(values),), base.element)
                    packed = build.emit(vector.FromElementsOp(values, type_)).res
                    store = build.emit(vector.StoreOp(packed, base, offset))
                    store.alignment = len(values) * itemsize
