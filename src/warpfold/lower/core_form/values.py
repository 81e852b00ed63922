"""What stands for a vector or a memref once only scalars are left."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from warpfold.ir import build
from warpfold.ir.types import ScalarType, i1
from warpfold.ir.value import Value
from warpfold.lower.core_form.buffers import FlatMemRef, Origin
from warpfold.lower.core_form.positions import Index, Position, add, dot, ravel, same


class Vector:
    """Gives the element at a position, by whatever ops that takes."""

    def __init__(self, at: Callable[[Position], Value]) -> None:
        self.at = at


class Registers(Vector):
    """One scalar for each element."""

    def __init__(self, shape: tuple[int, ...], elements: Sequence[Value] = ()) -> None:
        super().__init__(self._select)
        positions = itertools.product(*map(range, shape))
        self._shape = shape
        self._elements: dict[tuple[Index, ...], Value] = dict(
            zip(positions, elements, strict=False)
        )

    def _select(self, position: Position) -> Value:
        for axis, at in enumerate(position):
            if isinstance(at, Value):
                before, after = position[:axis], position[axis + 1 :]
                chosen = self._select([*before, 0, *after])
                for case in range(1, self._shape[axis]):
                    is_case = same(at, case)
                    assert isinstance(is_case, Value)
                    chosen = build.select(is_case, self._select([*before, case, *after]), chosen)
                return chosen
        # A constant position may lie outside, in code that no thread runs.
        inside = tuple(at % extent for at, extent in zip(position, self._shape, strict=True))
        return self._elements[inside]

    def set(self, position: Position, value: Value) -> None:
        self._elements[tuple(position)] = value


class Array(Vector):
    """The elements in a private buffer, which the op that defines the vector fills."""

    def __init__(self, shape: tuple[int, ...], held: ScalarType, buffer: FlatMemRef) -> None:
        super().__init__(self._load)
        self._shape, self._held, self._buffer = shape, held, buffer

    def _load(self, position: Position) -> Value:
        item = self._buffer.load(ravel(position, self._shape), self._buffer.memory.element)
        return build.compare("ne", item, 0) if self._held == i1 else item

    def set(self, position: Position, value: Value) -> None:
        item = build.resize(value, self._buffer.memory.element)
        self._buffer.store(ravel(position, self._shape), item)


@dataclass(frozen=True)
class View:
    """A memref. Its numbers count scalars, even where its items are vectors."""

    #: The buffers that it may look at. If there are several, `choice` is the number of one.
    origins: Sequence[Origin]
    choice: Index
    #: Where the offset of a `memref.reinterpret_cast` counts from.
    base: Index
    offset: Index
    sizes: Position
    strides: Position

    def place(self, position: Position) -> Index:
        return add(dot(position, self.strides), self.offset)

    def numbers(self) -> list[Index]:
        return [self.choice, self.base, self.offset, *self.sizes, *self.strides]


Lowered = Value | Vector | View


def element_at(number: Value | Vector, position: Position) -> Value:
    """A scalar stands for every element."""
    return number if isinstance(number, Value) else number.at(position)
