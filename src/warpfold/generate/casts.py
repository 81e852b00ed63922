"""NumPy's dtypes as IR types, and `astype` between them."""

from __future__ import annotations

from warpfold.graph.dtypes import BOOL, DType, is_float
from warpfold.ir import build, types
from warpfold.ir.types import ScalarType, f32, f64, i8, i32, i64
from warpfold.ir.value import Value

_FLOATS = {"float16": types.f16, "bfloat16": types.bf16, "float32": f32, "float64": f64}


def element_type(dtype: DType) -> ScalarType:
    if is_float(dtype):
        return _FLOATS[dtype.type.__name__]
    return types.i1 if dtype == BOOL else types.integer(8 * dtype.itemsize)


def stored_type(dtype: DType) -> ScalarType:
    return i8 if dtype == BOOL else element_type(dtype)


def from_stored(x: Value, dtype: DType) -> Value:
    return build.compare("ne", x, 0) if dtype == BOOL else x


def to_stored(x: Value) -> Value:
    return build.cast("extui", x, i8) if x.element == types.i1 else x


def widened(x: Value) -> Value:
    """Half floats as f32, in which NumPy does their arithmetic; anything else as it is."""
    return resize_float(x, f32) if x.element.is_float and x.element.bits == 16 else x


def resize_float(x: Value, target: ScalarType) -> Value:
    if x.element == target:
        return x
    if x.element.bits == target.bits:
        x = widened(x)
    return build.cast("extf" if x.element.bits < target.bits else "truncf", x, target)


def resize_integer(x: Value, target: ScalarType, *, is_signed: bool) -> Value:
    if x.element.bits == target.bits:
        return x
    widen = "extsi" if is_signed else "extui"
    return build.cast(widen if x.element.bits < target.bits else "trunci", x, target)


def convert(x: Value, source: DType, dtype: DType) -> Value:
    target = element_type(dtype)
    if dtype == BOOL:
        return build.compare("ne", widened(x), 0)
    if is_float(source):
        return resize_float(x, target) if target.is_float else _float_to_integer(widened(x), dtype)
    if source == BOOL and target in (f32, f64):
        one, zero = (build.constant(n, types.shaped(x.shape, target)) for n in (1, 0))
        return build.select(x, one, zero)  # One instruction, where a conversion takes three.
    is_signed = source.kind == "i"
    if not target.is_float:
        return resize_integer(x, target, is_signed=is_signed)
    if x.element.bits < 32:
        # Processors convert signed 32-bit integers fastest.
        x, is_signed = resize_integer(x, i32, is_signed=is_signed), True
    direct = target if target.bits > 16 else f32
    return resize_float(build.cast("sitofp" if is_signed else "uitofp", x, direct), target)


def _float_to_integer(x: Value, dtype: DType) -> Value:
    """Casts through a signed integer that holds the whole range, so that negatives wrap."""
    target = element_type(dtype)
    if dtype.kind == "u" and target == i64:
        return build.select(x < 0, build.cast("fptosi", x, i64), build.cast("fptoui", x, i64))
    wide = i32 if target.bits < 32 or (target == i32 and dtype.kind == "i") else i64
    return resize_integer(build.cast("fptosi", x, wide), target, is_signed=True)
