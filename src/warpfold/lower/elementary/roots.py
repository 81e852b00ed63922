"""cbrt and hypot. Both scale their arguments near 1, so that no power of them overflows."""

from __future__ import annotations

import math

from warpfold.ir.build import fma, select
from warpfold.ir.types import f32
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients
from warpfold.lower.elementary.floats import (
    absolute,
    at_least,
    clamp,
    copysign,
    equal,
    from_bits,
    is_finite_and_nonzero,
    layout_of,
    leading_power_of_two,
    normalised_bits,
    polynomial,
    power_of_two,
    split_near_one,
    sqrt,
    to_bits,
    two_product,
)

# The parabola through 2^(j/3) at j = -1, 0 and 1.
_UP, _DOWN = 2 ** (1 / 3), 2 ** (-1 / 3)
_CBRT_OF_POWER = (1, (_UP - _DOWN) / 2, (_UP + _DOWN) / 2 - 1)


def cbrt(x: Value) -> Value:
    layout = layout_of(x)
    m, k = split_near_one(normalised_bits(absolute(x)))
    rounder = layout.rounder + layout.bias
    biased_third = fma(k, 1 / 3, rounder)
    leftover = fma(biased_third - rounder, -3, k)
    cube = m * power_of_two(leftover + rounder)
    # The guess has 16 bits, and each of Newton's steps doubles them. The residual is nearly
    # exact, so only the last subtraction rounds, and perfect cubes give their roots.
    root = polynomial(m, coefficients.CBRT[f32]) * polynomial(leftover, _CBRT_OF_POWER)
    for _ in range(1 if x.element == f32 else 2):
        square, square_error = two_product(root, root)
        residual = fma(square_error, root, fma(square, root, -cube))
        root = fma(residual / square, -1 / 3, root)
    return select(is_finite_and_nonzero(x), copysign(root * power_of_two(biased_third), x), x)


def hypot(x: Value, y: Value) -> Value:
    layout = layout_of(x)
    x, y = absolute(x), absolute(y)
    larger, smaller = at_least(x, y), select(x < y, x, y)
    unit = leading_power_of_two(clamp(larger, layout.smallest_normal, 1 / layout.smallest_normal))
    inverse = from_bits(2 * layout.bits(1) - to_bits(unit))
    larger, smaller = larger * inverse, smaller * inverse
    length = sqrt(fma(larger, larger, smaller * smaller)) * unit
    # An infinite side wins even over a NaN.
    return select(equal(x, math.inf) | equal(y, math.inf), math.inf, length)
