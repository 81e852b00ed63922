"""asin, acos, atan and atan2: a small angle, added to or taken from a multiple of pi/2."""

from __future__ import annotations

from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients, constants
from warpfold.lower.elementary.floats import (
    absolute,
    copysign,
    either,
    equal,
    layout_of,
    polynomial,
    sqrt,
    times_sign,
    to_bits,
)


def asin(x: Value) -> Value:
    is_steep, head, tail = _small_arcsine(x)
    angle = _turned(either(is_steep, 1, 0, x), either(is_steep, -2, 1, x), head, tail)
    return copysign(angle, x)


def acos(x: Value) -> Value:
    is_steep, head, tail = _small_arcsine(x)
    right_angles = select(is_steep, either(x < 0, 2, 0, x), 1)
    return _turned(right_angles, times_sign(either(is_steep, 2, -1, x), x), head, tail)


def atan(x: Value) -> Value:
    size = absolute(x)
    is_steep = size > 1
    ratio = select(is_steep, 1 / size, size)
    right_angles, factor = either(is_steep, 1, 0, x), either(is_steep, -1, 1, x)
    return copysign(_turned(right_angles, factor, ratio, _arctangent_tail(ratio)), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = absolute(y), absolute(x)
    is_steep = rise > run
    ratio = select(is_steep, run, rise) / select(is_steep, rise, run)
    # Two zeros lie along the axis, and two infinities along the diagonal.
    ratio = select(equal(rise, run), either(equal(run, 0), 0, 1, x), ratio)
    right_angles = select(is_steep, 1, either(to_bits(x) < 0, 2, 0, x))
    factor = times_sign(either(is_steep, -1, 1, x), x)
    return copysign(_turned(right_angles, factor, ratio, _arctangent_tail(ratio)), y)


def _small_arcsine(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, and as a sum of two terms, acos(|x|) / 2 if so and asin(|x|) if not."""
    size = absolute(x)
    is_steep = size > 0.5
    square = select(is_steep, fma(size, -0.5, 0.5), size * size)
    sine = select(is_steep, sqrt(square), size)
    return is_steep, sine, sine * square * polynomial(square, coefficients.ASIN[x.element])


def _arctangent_tail(ratio: Value) -> Value:
    """atan(ratio) - ratio, for a ratio from 0 to 1."""
    square = ratio * ratio
    return ratio * square * polynomial(square, coefficients.ATAN[ratio.element])


def _turned(right_angles: Value, factor: Value, head: Value, tail: Value) -> Value:
    """right_angles pi/2 + factor (head + tail), summed so that the large terms cancel first."""
    high, low = layout_of(head).parts(constants.HALF_PI, 2)
    return fma(factor, head, right_angles * high) + fma(factor, tail, right_angles * low)
