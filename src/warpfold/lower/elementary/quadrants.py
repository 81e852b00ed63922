"""Reduces an angle to n pi/2 + r, with |r| at most a little over pi/4."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import fma, select
from warpfold.ir.types import VectorType, f32, f64
from warpfold.ir.value import Value
from warpfold.lower.elementary import constants
from warpfold.lower.elementary.floats import layout_of, to_bits, two_product, two_sum

#: Up to here, three parts of pi/2 leave r accurate even for the floats nearest its multiples.
_DIRECT_LIMIT = {f32: 2.0**17, f64: 2.0**44}

_DIGIT_BITS = 53
#: The digits of 2/pi must cover the largest float, the deepest cancellation and then a result:
#: 128 + 30 + 24 bits for f32, and 1024 + 62 + 53 for f64.
_DIGIT_COUNT = {f32: 4, f64: 22}


def reduce_angle(size: Value) -> tuple[Value, Value]:
    """r, and an integer whose last two bits are those of n, for an angle that is not negative."""
    layout = layout_of(size)
    marked = fma(size, 2 / math.pi, layout.rounder)
    n = marked - layout.rounder
    r = size
    for part in layout.parts(constants.HALF_PI, 3):
        r = fma(n, -part, r)
    is_huge = size > _DIRECT_LIMIT[size.element]

    def mend_huge_lanes() -> list[Value]:
        huge_r, huge_n = _reduce_huge_angle(size)
        return [select(is_huge, huge_r, r), select(is_huge, huge_n + layout.rounder, marked)]

    rest, turns = build.if_else(build.any_lane(is_huge), mend_huge_lanes, lambda: [r, marked])
    return rest, to_bits(turns)


def _reduce_huge_angle(size: Value) -> tuple[Value, Value]:
    """r and n, less a multiple of 4, by Payne and Hanek's method in floating point.

    The angle is multiplied exactly by one digit of 2/pi after another. Whole turns are dropped
    from each product and whole quadrants from the sum, so two floats hold all that matters of
    it: by the time low bits arrive, any high bits that will cancel have done so.
    """
    count = _DIGIT_COUNT[size.element]
    shifts = [constants.FRACTION_BITS - _DIGIT_BITS * (place + 1) for place in range(count)]
    table = tuple(float((constants.TWO_OVER_PI >> shift) % 2**_DIGIT_BITS) for shift in shifts)

    def add_digit(_: Value, state: list[Value]) -> list[Value]:
        digits, scaled, n, high, low = state
        scaled = scaled * 2.0**-_DIGIT_BITS
        for term in two_product(scaled, build.broadcast(build.extract(digits, 0), size.shape)):
            total, error = two_sum(high, fma(_nearest(0.25 * term), -4, term))
            whole = _nearest(total)
            high, low = two_sum(total - whole, error + low)
            n = n + whole
        # With no table in memory to index, the digits move past lane 0.
        return [build.shuffle(digits, [*range(1, count), 0]), scaled, n, high, low]

    wide = size if size.element == f64 else build.cast("extf", size, f64)
    zero = build.like(wide, 0)
    initial = [build.constant(table, VectorType((count,), f64)), wide, zero, zero, zero]
    *_, n, high, low = build.for_loop(0, count, 1, initial, add_digit)
    half_pi_high, half_pi_low = layout_of(wide).parts(constants.HALF_PI, 2)
    r = fma(high, half_pi_high, fma(high, half_pi_low, low * half_pi_high))
    if size.element == f64:
        return r, n
    return build.cast("truncf", r, f32), build.cast("truncf", n, f32)


def _nearest(x: Value) -> Value:
    return build.apply("math.roundeven", x)
