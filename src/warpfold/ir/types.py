"""MLIR's types. Each prints as MLIR spells it."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ScalarType:
    name: str
    bits: int
    is_float: bool = False

    def __str__(self) -> str:
        return self.name

    @property
    def element(self) -> ScalarType:
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return ()


@dataclass(frozen=True)
class VectorType:
    shape: tuple[int, ...]
    element: ScalarType

    def __str__(self) -> str:
        return f"vector<{''.join(f'{n}x' for n in self.shape)}{self.element}>"


@dataclass(frozen=True)
class MemRefType:
    """A buffer. An extent of None is known only at run time."""

    shape: tuple[int | None, ...]
    element: ScalarType

    def __str__(self) -> str:
        extents = "".join("?x" if n is None else f"{n}x" for n in self.shape)
        return f"memref<{extents}{self.element}>"


Type = ScalarType | VectorType | MemRefType


def integer(bits: int) -> ScalarType:
    """The signless integer type of this width."""
    return ScalarType(f"i{bits}", bits)


def shaped(shape: tuple[int, ...], element: ScalarType) -> ScalarType | VectorType:
    """A vector type, or the scalar itself for an empty shape."""
    return VectorType(shape, element) if shape else element


def lane_count(type_: ScalarType | VectorType) -> int:
    return math.prod(type_.shape)


i1, i8, i16, i32, i64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
index = ScalarType("index", 64)
f16 = ScalarType("f16", 16, is_float=True)
bf16 = ScalarType("bf16", 16, is_float=True)
f32 = ScalarType("f32", 32, is_float=True)
f64 = ScalarType("f64", 64, is_float=True)
