"""Functions of how a float is stored: its exponent and its neighbours."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.build import select
from warpfold.ir.literals import float_bits
from warpfold.ir.types import f16, f32, f64, i32, i64
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import (
    absolute,
    from_bits,
    is_finite_and_nonzero,
    layout_of,
    normalised_bits,
    to_bits,
)


def frexp(x: Value) -> tuple[Value, Value]:
    """m and an i32 k with x = m 2^k and 1/2 <= |m| < 1. Zero, infinity and NaN give (x, 0)."""
    layout = layout_of(x)
    is_ordinary = is_finite_and_nonzero(x)
    bits, half = normalised_bits(absolute(x)), layout.bits(0.5)
    mantissa = (bits & layout.fraction_mask) | half | (to_bits(x) & layout.sign_mask)
    distance, position = select(is_ordinary, bits - half, 0), layout.fraction_bits
    if x.element == f64:  # AVX2 cannot shift in an i64's sign, so the high half is taken first.
        distance = build.cast("trunci", build.apply("arith.shrui", distance, 32), i32)
        position -= 32
    return select(is_ordinary, from_bits(mantissa), x), distance >> position


def ldexp(x: Value, n: Value) -> Value:
    """x 2^n, correctly rounded, for any i32 n."""
    layout = layout_of(x)
    limit = layout.bias - 1
    steps = []
    for _ in range(3):  # Three normal factors reach from any finite float past any other.
        steps.append(build.apply("arith.minsi", build.apply("arith.maxsi", n, -limit), limit))
        n = n - steps[-1]
    # The full steps come last, so a product that rounded early goes on to zero, as it should.
    for step in reversed(steps):
        field = step + layout.bias
        if x.element == f64:
            field = build.cast("extui", field, i64)
        x = x * from_bits(field << layout.fraction_bits)
    return x


def nextafter(x: Value, y: Value) -> Value:
    """The float beside x in the direction of y. Uses only bits, so it takes f16 as well."""
    sign_mask = -1 << x.element.bits - 1
    infinity = float_bits(math.inf, x.element)
    start, goal = to_bits(x), to_bits(y)
    start_size, goal_size = start & ~sign_mask, goal & ~sign_mask
    shrinks = ((start ^ goal) < 0) | (goal_size < start_size)
    stepped = select(shrinks, start - 1, start + 1)
    stepped = select(build.compare("eq", start_size, 0), (goal & sign_mask) | 1, stepped)
    is_there = build.compare("eq", start, goal) | build.compare("eq", start_size | goal_size, 0)
    # Between two zeros, NumPy keeps the first for f16 and the second for other types.
    stepped = select(is_there, start if x.element == f16 else goal, stepped)
    has_nan = (start_size > infinity) | (goal_size > infinity)
    return build.bitcast(select(has_nan, float_bits(math.nan, x.element), stepped), x.element)


def spacing(x: Value) -> Value:
    """The step from x to its neighbour away from zero, or as in NumPy, upward for an f16."""
    if x.element == f16:
        above = nextafter(x, build.like(x, math.inf))
        wide = build.cast("extf", x, f32)
        step = build.cast("extf", above, f32) - wide
        return build.cast("truncf", select(wide > -math.inf, step, math.nan), f16)
    # Adding zero makes -0 positive. The bits after infinity's are a NaN.
    return from_bits(to_bits(x + 0) + 1) - x
