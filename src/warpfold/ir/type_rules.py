"""What makes a type valid, for types that are parsed and types that are built alike."""

from __future__ import annotations

import functools

from warpfold.ir import limits, types
from warpfold.ir.types import (
    FunctionType,
    MatrixType,
    MemRefType,
    ScalarType,
    TensorType,
    TokenType,
    Type,
    UnrankedMemRefType,
    lane_count,
)

MATRIX_ROLES = ("AOp", "BOp", "COp")
MATRIX_ELEMENTS = (types.f16, types.bf16, types.f32, types.f64, types.si8, types.ui8, types.i32)


@functools.lru_cache(maxsize=1024)
def value_problem(type_: Type) -> str | None:
    """Why no value can have this type, if none can."""
    if isinstance(type_, (TensorType, FunctionType)):
        return f"values of type {type_} are not supported"
    if isinstance(type_, TokenType) and type_.held is not None:
        return value_problem(type_.held)
    return type_problem(type_)


@functools.lru_cache(maxsize=1024)
def type_problem(type_: Type) -> str | None:
    if isinstance(type_, TokenType | FunctionType):
        return None
    if isinstance(type_, ScalarType):
        if not 1 <= type_.bits <= limits.INTEGER_BITS:
            return f"{type_} is outside the limit of 1 to {limits.INTEGER_BITS} bits"
        return None
    if isinstance(type_, UnrankedMemRefType):
        return type_problem(type_.item)
    if len(type_.shape) > limits.RANK:
        return f"a type has {len(type_.shape)} dimensions, and the limit is {limits.RANK}"
    if isinstance(type_, MemRefType):
        return _memref_problem(type_)
    if isinstance(type_, TensorType):
        return _memref_problem(MemRefType(type_.shape, type_.element))
    if any(extent < 1 for extent in type_.shape):
        return f"{type_} needs positive extents"
    if lane_count(type_) > limits.VECTOR_ELEMENTS:
        return f"{type_} has more elements than the limit of {limits.VECTOR_ELEMENTS}"
    return _matrix_problem(type_) if isinstance(type_, MatrixType) else type_problem(type_.element)


def _memref_problem(type_: MemRefType) -> str | None:
    layout = type_.strided
    if len(layout.strides) != len(type_.shape):
        return f"{type_} needs one stride for each dimension"
    if any(extent and extent < 0 for extent in type_.shape):
        return f"{type_} has a negative extent"
    if any(x and abs(x) >> 63 for x in (*type_.shape, *layout.strides, layout.offset)):
        return "a type has an extent, stride or offset that does not fit in 64 bits"
    return type_problem(type_.item)


def _matrix_problem(type_: MatrixType) -> str | None:
    if len(type_.shape) != 2:
        return "a warp matrix needs exactly two dimensions"
    if type_.role not in MATRIX_ROLES:
        return f"a warp matrix needs one of the roles {', '.join(MATRIX_ROLES)}"
    if type_.element not in MATRIX_ELEMENTS:
        return f"a warp matrix needs elements of {types.type_list(MATRIX_ELEMENTS)}"
    return None
