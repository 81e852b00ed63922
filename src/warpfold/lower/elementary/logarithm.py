"""Logarithms: with x = (1 + f) 2^k and f small, log(x) = k ln(2) + log1p(f)."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import fma, select
from warpfold.ir.types import f32
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients, constants
from warpfold.lower.elementary.exponential import LN2
from warpfold.lower.elementary.floats import (
    at_least,
    clamp,
    copysign,
    equal,
    from_bits,
    layout_of,
    normalised_bits,
    ordered_two_sum,
    polynomial,
    split_near_one,
    to_bits,
    two_product,
)


def log(x: Value) -> Value:
    f, k = reduce_for_log(x)
    return fma(k, LN2, small_log1p(f))


def log2(x: Value) -> Value:
    f, k = reduce_for_log(x)
    return k + _small_log1p_times(f, constants.LOG2_E)


def log10(x: Value) -> Value:
    f, k = reduce_for_log(x)
    high, low = layout_of(x).parts(constants.LOG10_2, 2)
    # The two parts differ in sign, so an infinite k must meet only one of them.
    finite = clamp(k, -2 * layout_of(x).bias, 2 * layout_of(x).bias)
    return fma(k, high, fma(finite, low, _small_log1p_times(f, constants.LOG10_E)))


def log1p(x: Value) -> Value:
    total = x + 1
    lost = x - (total - 1)
    m, k = split_near_one(to_bits(total))
    # 2^-k. For the very largest k this wraps to minus infinity, and zero does as well.
    scale = at_least(from_bits(to_bits(m) - to_bits(total) + layout_of(x).bits(1)), 0)
    f = fma(lost, scale, m - 1)
    return _with_limits(total, copysign(fma(k, LN2, small_log1p(f)), x))


def log_as_sum(x: Value) -> tuple[Value, Value]:
    """The log of an f64 as a sum of two, good to about 64 bits.

    An infinite or NaN log is all in the first, and the second then means nothing.
    """
    layout = layout_of(x)
    f, k = reduce_for_log(x)
    # log1p(f) = 2 s + s^3 (2/3 + s^2 P(s^2)), where s = f / (2 + f).
    inverse = 1 / (2 + f)
    s = f * inverse
    s_error = fma(-s, f, fma(s, -2, f)) * inverse
    square, square_error = two_product(s, s)
    cube, cube_error = two_product(square, s)
    cube_error = fma(square_error, s, cube_error)

    rest = polynomial(square, coefficients.LONG_LOG_RATIO[x.element])
    first_high, first_low = layout.parts(constants.TWO_THIRDS, 2)
    series = fma(square, rest, first_high)
    series_error = fma(square, rest, first_high - series) + first_low
    curve, error = two_product(cube, series)
    error = fma(cube, series_error, fma(cube_error, series, error))
    slope = polynomial(square, (2, 2, 2))
    error = fma(s_error, slope, error)

    # The first part is short enough that its product with k is exact.
    ln2_high, ln2_low = constants.split(constants.LN2, 42, 53)
    small, small_error = ordered_two_sum(s + s, curve)
    total, total_error = ordered_two_sum(k * ln2_high, small)
    return total, fma(k, ln2_low, total_error + (small_error + error))


def reduce_for_log(x: Value) -> tuple[Value, Value]:
    """f and k, both exact. Where the log is infinite or NaN, k is that, and f is still small.

    Most vectors hold only positive normal numbers, and save a quarter of a log's time by a branch.
    """
    layout, bits = layout_of(x), to_bits(x)
    lowest = layout.bits(layout.smallest_normal)
    is_unusual = build.compare("uge", bits - lowest, layout.exponent_mask - lowest)

    def in_general() -> list[Value]:
        m, k = split_near_one(normalised_bits(x))
        return [m, _with_limits(x, k)]

    m, k = build.if_else(build.any_lane(is_unusual), in_general, lambda: [*split_near_one(bits)])
    return m - 1, k


def small_log1p(f: Value) -> Value:
    return fma(*_factors_of_excess(f), f)


def _with_limits(x: Value, logarithm: Value) -> Value:
    """Complete a logarithm of x that is right only where x is positive and finite."""
    logarithm = select(equal(x, 0), -math.inf, select(x < math.inf, logarithm, x))
    # All ones is a NaN, and setting bits is cheaper than selecting.
    bits = to_bits(logarithm)
    return from_bits(bits | build.cast("extsi", x < 0, bits.element))


def _small_log1p_times(f: Value, constant: int) -> Value:
    high, low = layout_of(f).parts(constant, 2)
    first, second = _factors_of_excess(f)
    return fma(f, high, fma(first * second, high, f * low))


def _factors_of_excess(f: Value) -> tuple[Value, Value]:
    """Two factors of log1p(f) - f, left apart so that their product can be fused."""
    if f.element == f32:
        return f * f, polynomial(f, coefficients.LOG1P[f32])
    # A division makes the polynomial a third as long. Note that 2 s = f - s f.
    s = f / (2 + f)
    square = s * s
    return s, fma(square, polynomial(square, coefficients.LOG_RATIO[f.element]), -f)
