"""MLIR's types. Each prints as MLIR spells it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

#: Extents, strides or offsets. None is known only at run time.
Extents = tuple[int | None, ...]

WORKGROUP = "#gpu.address_space<workgroup>"
PRIVATE = "#gpu.address_space<private>"


def _number(extent: int | None) -> str:
    return "?" if extent is None else str(extent)


def _extents(shape: Extents) -> str:
    return "".join(f"{_number(extent)}x" for extent in shape)


@dataclass(frozen=True)
class ScalarType:
    name: str
    bits: int
    is_float: bool = False

    def __str__(self) -> str:
        return self.name

    # The generated ones build tuples, and types are compared and hashed for every op.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScalarType) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def element(self) -> ScalarType:
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def is_signless(self) -> bool:
        """False for the likes of si8 and ui8, which `arith` does not take."""
        return self.name[0] not in "su"

    @property
    def is_unsigned(self) -> bool:
        return self.name[0] == "u"

    @property
    def bytes(self) -> int:
        """What one element takes in memory: a power of two."""
        return max(1 << (self.bits - 1).bit_length(), 8) // 8


@dataclass(frozen=True)
class VectorType:
    shape: tuple[int, ...]
    element: ScalarType

    def __str__(self) -> str:
        return f"vector<{_extents(self.shape)}{self.element}>"


@dataclass(frozen=True)
class TensorType:
    """Only ever the type of a global's initial value."""

    shape: tuple[int, ...]
    element: ScalarType

    def __str__(self) -> str:
        return f"tensor<{_extents(self.shape)}{self.element}>"


@dataclass(frozen=True)
class Strided:
    """A memref's layout, counted in items."""

    strides: Extents
    offset: int | None = 0

    def __str__(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_number(self.offset)}"
        return f"strided<[{', '.join(map(_number, self.strides))}]{offset}>"


@dataclass(frozen=True)
class MemRefType:
    """A buffer of scalars or vectors. With no layout it is contiguous, in C order."""

    shape: Extents
    item: ScalarType | VectorType
    layout: Strided | None = None
    #: As MLIR spells it: a number, `WORKGROUP` or `PRIVATE`.
    space: str | None = None

    def __str__(self) -> str:
        rest = "".join(f", {part}" for part in (self.layout, self.space) if part)
        return f"memref<{_extents(self.shape)}{self.item}{rest}>"

    @property
    def element(self) -> ScalarType:
        return self.item.element

    @property
    def strided(self) -> Strided:
        """The layout, given or implied."""
        rests = (self.shape[axis + 1 :] for axis in range(len(self.shape)))
        return self.layout or Strided(tuple(map(static_size, rests)))

    @property
    def item_bytes(self) -> int:
        return lane_count(self.item) * self.element.bytes

    @property
    def static_bytes(self) -> int:
        """What all its items take, or 0 if that is known only at run time."""
        return (static_size(self.shape) or 0) * self.item_bytes

    @property
    def is_shared(self) -> bool:
        return self.space in (WORKGROUP, "3")


@dataclass(frozen=True)
class UnrankedMemRefType:
    item: ScalarType | VectorType
    space: str | None = None

    def __str__(self) -> str:
        return f"memref<*x{self.item}{f', {self.space}' if self.space else ''}>"

    @property
    def element(self) -> ScalarType:
        return self.item.element


@dataclass(frozen=True)
class MatrixType:
    """A matrix that a whole subgroup holds. `role` is "AOp", "BOp" or "COp", of A * B + C."""

    shape: tuple[int, ...]
    element: ScalarType
    role: str

    def __str__(self) -> str:
        return f'!gpu.mma_matrix<{_extents(self.shape)}{self.element}, "{self.role}">'


@dataclass(frozen=True)
class TokenType:
    """Stands for work that may still be going on. An `!async.value` also holds its result."""

    name: str
    held: Type | None = None

    def __str__(self) -> str:
        return self.name if self.held is None else f"{self.name}<{self.held}>"


@dataclass(frozen=True)
class FunctionType:
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        results = type_list(self.results)
        is_bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        return f"({type_list(self.inputs)}) -> {results if is_bare else f'({results})'}"


Number = ScalarType | VectorType
Type = Number | TensorType | MemRefType | UnrankedMemRefType | MatrixType | TokenType | FunctionType


def integer(bits: int) -> ScalarType:
    """The signless integer type of this width."""
    return ScalarType(f"i{bits}", bits)


def shaped(shape: tuple[int, ...], element: ScalarType) -> Number:
    """A vector type, or the scalar itself for an empty shape."""
    return VectorType(shape, element) if shape else element


def with_element(model: Type, element: ScalarType) -> Number:
    """A vector of `model`'s shape if that is a vector, even one of no dimensions; else a scalar."""
    return VectorType(model.shape, element) if isinstance(model, VectorType) else element


def lane_count(type_: Number | TensorType | MatrixType) -> int:
    return math.prod(type_.shape)


def static_size(shape: Extents) -> int | None:
    known = [extent for extent in shape if extent is not None]
    return math.prod(known) if len(known) == len(shape) else None


def type_list(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


i1, i8, i16, i32, i64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
si8, ui8 = ScalarType("si8", 8), ScalarType("ui8", 8)
index = ScalarType("index", 64)
f16 = ScalarType("f16", 16, is_float=True)
bf16 = ScalarType("bf16", 16, is_float=True)
f32 = ScalarType("f32", 32, is_float=True)
f64 = ScalarType("f64", 64, is_float=True)
token, async_token = TokenType("!gpu.async.token"), TokenType("!async.token")
