"""The bit layout of floats, and the small steps that every elementary function is made of."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.literals import float_bits
from warpfold.ir.types import ScalarType, f32, f64, integer
from warpfold.ir.value import Value
from warpfold.lower.elementary import constants


class FloatFormat:
    def __init__(self, element: ScalarType, fraction_bits: int) -> None:
        self.element = element
        self.fraction_bits = fraction_bits
        self.precision = fraction_bits + 1
        self.bias = (1 << element.bits - fraction_bits - 2) - 1
        self.fraction_mask = (1 << fraction_bits) - 1
        self.exponent_mask = (2 * self.bias + 1) << fraction_bits
        self.sign_mask = -1 << element.bits - 1
        self.smallest_normal = 2.0 ** (1 - self.bias)
        #: Adding this rounds a small number to an integer, and leaves it in the sum's low bits.
        #: AVX2 has no conversions between f64 and i64, so this stands in for them.
        self.rounder = 1.5 * 2.0**fraction_bits

    def bits(self, number: float) -> int:
        return float_bits(number, self.element)

    def parts(self, constant: int, count: int) -> list[float]:
        """One of `constants`, as a sum of floats of this type."""
        return constants.split(constant, *[self.precision] * count)


LAYOUTS = {f32: FloatFormat(f32, 23), f64: FloatFormat(f64, 52)}


def layout_of(x: Value) -> FloatFormat:
    return LAYOUTS[x.element]


def to_bits(x: Value) -> Value:
    return build.bitcast(x, integer(x.element.bits))


def from_bits(bits: Value) -> Value:
    return build.bitcast(bits, f32 if bits.element.bits == 32 else f64)


def absolute(x: Value) -> Value:
    return build.apply("math.absf", x)


def sqrt(x: Value) -> Value:
    return build.apply("math.sqrt", x)


def copysign(size: build.Number, sign: Value) -> Value:
    return build.apply("math.copysign", size, sign)


def times_sign(x: Value, sign: Value) -> Value:
    """x, negated where `sign` has its sign bit set."""
    return from_bits(to_bits(x) ^ (to_bits(sign) & layout_of(x).sign_mask))


def equal(x: Value, y: build.Number) -> Value:
    return build.compare("eq", x, y)


def either(condition: Value, if_true: float, if_false: float, model: Value) -> Value:
    """One of two numbers, in the type of `model`."""
    return build.select(condition, build.like(model, if_true), if_false)


def is_finite_and_nonzero(x: Value) -> Value:
    return build.compare("one", x + x, x)


def at_most(x: Value, limit: build.Number) -> Value:
    """The smaller, or NaN where x is. Unlike `minimumf`, this is one instruction on x86."""
    return build.select(x > limit, limit, x)


def at_least(x: Value, limit: build.Number) -> Value:
    """The larger, or NaN where x is."""
    return build.select(x < limit, limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, lowest power first."""
    total = build.like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = build.fma(total, x, coefficient)
    return total


def power_of_two(biased: Value) -> Value:
    """The float whose exponent field is the low bits of `biased`, an integer plus `rounder`."""
    return from_bits(to_bits(biased) << layout_of(biased).fraction_bits)


def leading_power_of_two(x: Value) -> Value:
    """The largest power of two up to |x|, or zero for a subnormal."""
    return from_bits(to_bits(x) & layout_of(x).exponent_mask)


def normalised_bits(size: Value) -> Value:
    """The bits of a positive float, as if exponent fields went on below 1 in two's complement."""
    layout = layout_of(size)
    # Arithmetic never meets the subnormal itself, which a GPU may take for zero.
    fraction = from_bits(to_bits(size) | layout.bits(1)) - 1
    lifted = to_bits(fraction) - (layout.bias - 1 << layout.fraction_bits)
    return build.select(size < layout.smallest_normal, lifted, to_bits(size))


def split_near_one(bits: Value) -> tuple[Value, Value]:
    """Floats m and k for the positive number m 2^k with these bits: sqrt(1/2) <= m < sqrt(2)."""
    layout = LAYOUTS[f32 if bits.element.bits == 32 else f64]
    lowest = layout.bits(math.sqrt(0.5))
    if layout.element == f32:
        distance = bits - lowest
        exponent = build.cast("sitofp", distance >> layout.fraction_bits, f32)
    else:
        # The offset keeps the exponent positive, as AVX2 cannot shift in an i64's sign.
        offset = 2048
        distance = bits + ((offset << layout.fraction_bits) - lowest)
        field = build.apply("arith.shrui", distance, layout.fraction_bits)
        exponent = from_bits(field | layout.bits(layout.rounder)) - (layout.rounder + offset)
    return from_bits((distance & layout.fraction_mask) + lowest), exponent


def two_sum(x: Value, y: Value) -> tuple[Value, Value]:
    """The rounded sum, and its exact error."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def ordered_two_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """`two_sum`, where the first term is zero or at least as large in size as the second."""
    total = larger + smaller
    return total, (larger - total) + smaller


def two_product(x: Value, y: Value) -> tuple[Value, Value]:
    """The rounded product, and its exact error."""
    product = x * y
    return product, build.fma(x, y, -product)
