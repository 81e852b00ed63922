"""Hyperbolic functions from expm1, and their inverses from log1p, so that nothing cancels."""

from __future__ import annotations

import math

from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary.exponential import LN2, expm1_limit, itself_when_tiny, scaled_expm1
from warpfold.lower.elementary.floats import absolute, at_most, copysign, either, layout_of, sqrt
from warpfold.lower.elementary.logarithm import log1p


def sinh(x: Value) -> Value:
    quarter_rise, fall = _rise_and_fall(x)
    return itself_when_tiny(x, copysign(fma(quarter_rise, 2, 0.5 * fall), x))


def cosh(x: Value) -> Value:
    quarter_rise, fall = _rise_and_fall(x)
    return fma(quarter_rise, 2, fma(fall, -0.5, 1))


def tanh(x: Value) -> Value:
    size = at_most(absolute(x), layout_of(x).precision / 2)
    rise = scaled_expm1(size + size, 0)
    return copysign(rise / (rise + 2), x)


def asinh(x: Value) -> Value:
    size = absolute(x)
    excess = fma(size, size / (1 + sqrt(fma(size, size, 1))), size)
    return copysign(_log1p_or_log_of_double(excess, size), x)


def acosh(x: Value) -> Value:
    above = x - 1
    excess = above + sqrt(fma(above, above, above + above))
    return select(x < 1, math.nan, _log1p_or_log_of_double(excess, x))


def atanh(x: Value) -> Value:
    size = absolute(x)
    twice = size + size
    # This is 2 |x| / (1 - |x|), with the division's error kept to the smaller term.
    excess = fma(twice, size / (1 - size), twice)
    return select(size > 1, math.nan, copysign(0.5 * log1p(excess), x))


def _rise_and_fall(x: Value) -> tuple[Value, Value]:
    """(exp(|x|) - 1) / 4 and 1 - exp(-|x|). The quarter stays finite until after sinh overflows."""
    quarter_rise = scaled_expm1(at_most(absolute(x), expm1_limit(x)), -2)
    return quarter_rise, quarter_rise / (quarter_rise + 0.25)


def _log1p_or_log_of_double(excess: Value, size: Value) -> Value:
    """log1p(excess), which is log(2 size) long before the square in `excess` overflows."""
    is_large = size > 2.0 ** layout_of(size).precision
    return log1p(select(is_large, size, excess)) + either(is_large, LN2, 0, size)
