"""exp, exp2 and expm1: a polynomial on a small remainder, times a power of two."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients, constants
from warpfold.lower.elementary.floats import (
    absolute,
    clamp,
    from_bits,
    layout_of,
    ordered_two_sum,
    polynomial,
    power_of_two,
    to_bits,
)

LN2 = math.log(2)


def exp(x: Value) -> Value:
    """exp(r) 2^k 2^k, where x = 2 k ln(2) + r.

    No one float spans the scales from subnormal results to overflow. Using one factor twice
    doubles the range of r, which costs fewer instructions than making a second factor.
    """
    layout = layout_of(x)
    limit = _saturation(x) * LN2
    x = clamp(x, -limit, limit)
    rounder = layout.rounder + layout.bias
    biased = fma(x, 0.5 / LN2, rounder)
    k = biased - rounder
    high, low = layout.parts(2 * constants.LN2, 2)
    r = fma(k, -low, fma(k, -high, x))
    scale = power_of_two(biased)
    return polynomial(r, (1, *coefficients.EXP[x.element])) * scale * scale


def exp2(x: Value) -> Value:
    layout = layout_of(x)
    x = clamp(x, -_saturation(x), _saturation(x))
    rounder = layout.rounder + 2 * layout.bias
    twice_biased = x + rounder
    r = x - (twice_biased - rounder)
    return _scale_in_halves(polynomial(r, (1, *coefficients.EXP2[x.element])), twice_biased)


def exp_of_sum(high: Value, low: Value) -> Value:
    """exp(high + low) for a tiny `low`, so nearly exact that representable results are hit."""
    layout = layout_of(high)
    limit = _saturation(high) * LN2
    low = select(absolute(high) < limit, low, 0)
    high = clamp(high, -limit, limit)
    rounder = layout.rounder + 2 * layout.bias
    twice_biased = fma(high, 1 / LN2, rounder)
    k = twice_biased - rounder
    ln2_high, ln2_low = layout.parts(constants.LN2, 2)
    r, r_error = ordered_two_sum(fma(k, -ln2_high, high), fma(k, -ln2_low, low))
    head, head_error = ordered_two_sum(build.like(r, 1), r)
    curve = polynomial(r, coefficients.EXPM1[r.element])
    tail = fma(r * r, curve, fma(r_error, head, head_error))
    return _scale_in_halves(head + tail, twice_biased)


def expm1(x: Value) -> Value:
    layout = layout_of(x)
    bounded = clamp(x, -layout.precision, expm1_limit(x))
    return itself_when_tiny(x, 4 * scaled_expm1(bounded, -2))


def expm1_limit(x: Value) -> float:
    """An argument at which half of expm1 overflows, and a quarter of it does not."""
    return (layout_of(x).bias + 2.25) * LN2


def scaled_expm1(x: Value, exponent: int) -> Value:
    """expm1(x) 2^exponent, where exp(x) 2^exponent is well within the normal range."""
    layout = layout_of(x)
    rounder = layout.rounder + layout.bias + exponent
    biased = fma(x, 1 / LN2, rounder)
    k = biased - rounder
    high, low = layout.parts(constants.LN2, 2)
    head, correction = fma(k, -high, x), k * -low
    r = head + correction
    tail = fma(r * r, polynomial(r, coefficients.EXPM1[x.element]), correction)
    scale = power_of_two(biased)
    # The inner sum is exact where it cancels.
    return fma(scale, tail, fma(scale, head, scale - 2.0**exponent))


def itself_when_tiny(x: Value, result: Value) -> Value:
    """For a function that starts as x: keeps the sign of zero and the last bits of subnormals."""
    return select(absolute(x) < 2.0 ** -(layout_of(x).precision + 1), x, result)


def _saturation(x: Value) -> int:
    """A power of two far beyond overflow and underflow, whose square root is still normal."""
    return 2 * layout_of(x).bias - 8


def _scale_in_halves(x: Value, twice_biased: Value) -> Value:
    """x 2^k in one rounding, for x near 1. `twice_biased` is k + rounder + 2 bias."""
    fraction_bits = layout_of(x).fraction_bits
    bits = to_bits(twice_biased)
    first = build.apply("arith.shrui", bits, 1) << fraction_bits
    return x * from_bits(first) * from_bits((bits << fraction_bits) - first)
