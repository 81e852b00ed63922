"""f16 and bf16 through f32. It has over twice their digits, so rounding twice does no harm."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith
from warpfold.ir.types import ScalarType, bf16, f16, f32, f64, i32
from warpfold.ir.value import Value
from warpfold.lower import halves
from warpfold.lower.elementary.floats import from_bits, to_bits, two_sum
from warpfold.lower.emulation import formats, words
from warpfold.lower.emulation.floats import expand_sign_op
from warpfold.lower.emulation.routines import call


def _widen_f16(bits: Value) -> Value:
    """f16 to f32. Unlike the CPU's conversion it makes no subnormal f32, which a GPU may flush."""
    bits = resize(bits, i32)
    size = bits & 0x7FFF
    normal = (size << 13) + build.select(size >= 0x7C00, build.like(size, 224 << 23), 112 << 23)
    subnormal = to_bits(build.cast("sitofp", size, f32) * 2.0**-24)
    return from_bits(build.select(size < 0x400, subnormal, normal) | ((bits & 0x8000) << 16))


def _fma(a: Value, b: Value, c: Value) -> Value:
    """The product is exact in the wider type. The sum is rounded to odd, to be rounded again."""
    total, lost = two_sum(a * b, c)
    bits, lost_bits = to_bits(total), to_bits(lost)
    toward_zero = bits - resize((bits ^ lost_bits) < 0, bits.element)
    is_exact = formats.is_null(lost_bits) | formats.is_special(bits)
    return from_bits(build.select(is_exact, bits, toward_zero | 1))


def _to_odd(n: Value, *, is_signed: bool) -> Value:
    """An integer as an f32, with a sticky last bit."""
    size = build.apply("math.absi", n) if is_signed else n
    excess = words.larger((n.element.bits - 24) - words.leading_zeros(size), 0)
    kept = resize(words.shift_right_sticky(size, excess), i32)
    x = build.cast("sitofp", kept, f32) * from_bits((excess + 127) << 23)
    return build.select(n < 0, -x, x) if is_signed else x


def _widened(x: Value) -> Value:
    return build.cast("extf", x, f32)


def _cast(operation: arith.CastOp) -> Value | None:
    name, x, target = operation.stem, operation.source, operation.res.element
    if name in ("fptosi", "fptoui"):
        return build.cast(name, _widened(x), target)
    if name in ("sitofp", "uitofp"):
        # Whatever an f32 must round is infinite as an f16.
        if target == f16 or x.element.bits < 32:
            return build.cast("truncf", build.cast(name, x, f32), target)
        body = partial(_to_odd, is_signed=name == "sitofp")
        return build.cast("truncf", call(f"{name}_odd_{x.element}", body, x), target)
    if (x.element, target) == (f16, f32):
        return call("f32_from_f16", _widen_f16, to_bits(x))
    if x.element == f32:
        narrow = partial(halves.narrowed_bits, half=target)
        return build.bitcast(call(f"{target}_from_f32", narrow, x), target)
    return halves.expand_half_casts(operation, native_f16=False)


def expand_halves(operation: Operation, *, lacking: Collection[ScalarType]) -> Value | None:
    """Leaves only what moves the `lacking` types around."""
    if not any(x.type in lacking for x in (*operation.operands, *operation.results)):
        return None
    if isinstance(operation, arith.CmpFOp):
        return build.compare(operation.predicate, *map(_widened, operation.operands))
    if isinstance(operation, arith.CastOp):
        return _cast(operation)
    if not isinstance(operation, arith.ElementwiseOp):
        return None
    if (signed := expand_sign_op(operation)) is not None:
        return signed
    element = operation.res.element
    if operation.name == "math.fma":
        # A product of bf16 can leave the range of f32.
        wide = (build.cast("extf", x, f64 if element == bf16 else f32) for x in operation.operands)
        return build.cast("truncf", call(f"fma_for_{element}", _fma, *wide), element)
    return halves.through_f32(partial(build.apply, operation.name), *operation.operands)
