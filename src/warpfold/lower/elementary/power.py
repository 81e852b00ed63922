"""pow, as exp(y log |x|). The exponential magnifies the log's error, so that needs extra bits."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import fma, select
from warpfold.ir.types import f32, f64
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients
from warpfold.lower.elementary.exponential import LN2, exp_of_sum
from warpfold.lower.elementary.floats import (
    absolute,
    clamp,
    equal,
    layout_of,
    polynomial,
    power_of_two,
    times_sign,
    two_product,
)
from warpfold.lower.elementary.logarithm import (
    log_as_sum,
    reduce_for_log,
    small_log1p,
)


def power(x: Value, y: Value) -> Value:
    size = absolute(x)
    result = _power_through_f64(size, y) if x.element == f32 else _power_in_pairs(size, y)
    is_whole = _is_whole(y)
    is_odd = is_whole & ~_is_whole(0.5 * y)
    result = times_sign(result, select(is_odd, x, 0))
    result = select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, result)
    # C99 defines these, although y log |x| is NaN for some of them.
    is_one = equal(y, 0) | equal(x, 1) | (equal(x, -1) & equal(absolute(y), math.inf))
    return select(is_one, 1, result)


def _is_whole(x: Value) -> Value:
    return equal(build.apply("math.trunc", x), x)


def _power_through_f64(size: Value, y: Value) -> Value:
    f, k, y = (build.cast("extf", value, f64) for value in (*reduce_for_log(size), y))
    # The limits are beyond the range of f32, and well within that of f64.
    exponent = clamp(y * fma(small_log1p(f), 1 / LN2, k), -200, 200)
    layout = layout_of(exponent)
    rounder = layout.rounder + layout.bias
    biased = exponent + rounder
    fraction = polynomial(exponent - (biased - rounder), (1, *coefficients.SHORT_EXP2[f64]))
    return build.cast("truncf", fraction * power_of_two(biased), f32)


def _power_in_pairs(size: Value, y: Value) -> Value:
    high, low = log_as_sum(size)
    exponent, error = two_product(y, high)
    return exp_of_sum(exponent, fma(y, low, error))
