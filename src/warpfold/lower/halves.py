"""float16 and bfloat16 conversions as integer arithmetic, for targets that lack them."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.types import ScalarType, bf16, f32, f64, i16, i32
from warpfold.ir.value import Value

_F32_MAGNITUDE = 0x7FFFFFFF
_F32_INFINITY = 0x7F800000
_F16_REBIAS = (127 - 15) << 23


def expand_half_casts(operation: Operation, *, native_f16: bool) -> Value | None:
    """Route every conversion through f32, and expand those to and from it where needed."""
    if operation.name not in ("arith.extf", "arith.truncf"):
        return None
    (x,) = operation.operands
    source, target = x.element, operation.result.element
    if source.bits == 16 and target == f64:
        return build.cast("extf", build.cast("extf", x, f32), f64)
    if source == f64 and target.bits == 16:
        return build.cast("truncf", _round_to_odd(x), target)
    if native_f16 and bf16 not in (source, target):
        return None
    if source.bits == 16:
        return _widen_bf16(x) if source == bf16 else _widen_f16(x)
    return build.bitcast(narrowed_bits(x, target), target) if target.bits == 16 else None


def through_f32(compute: Callable[..., Value], *operands: Value) -> Value:
    """Compute on half floats by widening them, and rounding the result to their type."""
    wide = compute(*(build.cast("extf", x, f32) for x in operands))
    return build.cast("truncf", wide, operands[0].element)


def narrowed_bits(x: Value, half: ScalarType) -> Value:
    """An f32 rounded to f16 or bf16, as an i16."""
    return build.cast("trunci", _narrow_to_bf16(x) if half == bf16 else _narrow_to_f16(x), i16)


def _round_to_odd(x: Value) -> Value:
    """f64 to f32 with a sticky last bit, so that a second rounding is still correct."""
    nearest = build.cast("truncf", x, f32)
    back = build.cast("extf", nearest, f64)
    overshot = build.apply("math.absf", back) > build.apply("math.absf", x)
    bits = build.bitcast(nearest, i32) - build.cast("extui", overshot, i32)
    return build.bitcast(bits | build.cast("extui", build.compare("one", back, x), i32), f32)


def _half_bits(x: Value) -> Value:
    return build.cast("extui", build.bitcast(x, i16), i32)


def _drop_bits_to_even(bits: Value, count: int) -> Value:
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def _widen_bf16(x: Value) -> Value:
    return build.bitcast(_half_bits(x) << 16, f32)


def _narrow_to_bf16(x: Value) -> Value:
    bits = build.bitcast(x, i32)
    return build.select(build.is_nan(x), (bits >> 16) | 0x40, _drop_bits_to_even(bits, 16))


def _widen_f16(x: Value) -> Value:
    bits = _half_bits(x)
    shifted = (bits & 0x7FFF) << 13
    # Multiplying rebiases the exponent and normalises subnormals in one step.
    finite = build.bitcast(build.bitcast(shifted, f32) * 2.0**112, i32)
    magnitude = build.select((bits & 0x7FFF) >= 0x7C00, shifted | _F32_INFINITY, finite)
    return build.bitcast(magnitude | ((bits & 0x8000) << 16), f32)


def _narrow_to_f16(x: Value) -> Value:
    bits = build.bitcast(x, i32)
    size = build.apply("math.absf", x)
    normal = _drop_bits_to_even((bits & _F32_MAGNITUDE) - _F16_REBIAS, 13)
    # Beside 0.5, the last place of an f32 is worth one subnormal f16.
    subnormal = build.bitcast(size + 0.5, i32) & 0x7FF
    magnitude = build.select(size < 2.0**-14, subnormal, build.apply("arith.minsi", normal, 0x7C00))
    magnitude = build.select(build.is_nan(x), 0x7E00, magnitude)
    return magnitude | ((bits >> 16) & 0x8000)
