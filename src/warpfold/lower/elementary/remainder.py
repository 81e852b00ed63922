"""C's fmod, by long division in which each digit is nearly as wide as a float."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import (
    absolute,
    at_least,
    copysign,
    from_bits,
    layout_of,
    leading_power_of_two,
    normalised_bits,
)


def fmod(x: Value, y: Value) -> Value:
    """Exact. The loop runs once unless the quotient is too large for a float to hold exactly."""
    layout = layout_of(x)
    size, divisor = absolute(x), absolute(y)
    # Times the rest's leading power of two, this goes into the rest fewer times than a float
    # can count, and is a multiple of the divisor unless it is smaller.
    fraction = normalised_bits(divisor) & layout.fraction_mask
    shrunk = from_bits(fraction | layout.bits(2.0 ** (1 - layout.fraction_bits)))

    def subtract_digit(state: list[Value]) -> list[Value]:
        (rest,) = state
        multiple = at_least(shrunk * leading_power_of_two(rest), divisor)
        digit = build.apply("math.trunc", rest / multiple)
        reduced = fma(-digit, multiple, rest)
        # The division may have rounded up to the next integer.
        reduced = select(reduced < 0, reduced + multiple, reduced)
        return [select(rest >= divisor, reduced, rest)]

    # The sum is 0 on a GPU that flushes a subnormal divisor, where the loop would never end.
    start = select((size < math.inf) & (divisor + divisor > 0), size, math.nan)
    (rest,) = build.while_loop(
        [start], lambda state: build.any_lane(state[0] >= divisor), subtract_digit
    )
    return copysign(rest, x)
