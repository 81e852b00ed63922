"""Division and remainders as NumPy defines them. No input traps."""

from __future__ import annotations

from warpfold.generate import casts
from warpfold.ir import build
from warpfold.ir.types import f32, f64, i32
from warpfold.ir.value import Value


def truncating(a: Value, b: Value, *, is_signed: bool) -> tuple[Value, Value]:
    """C's quotient and remainder, but 0 and 0 for a zero divisor, and wrapping on overflow."""
    by_zero = build.compare("eq", b, 0)
    by_minus_one = build.compare("eq", b, -1)
    safe = build.select(by_zero | by_minus_one if is_signed else by_zero, 1, b)
    quotient = _quotient(a, safe, is_signed=is_signed)
    remainder = a - quotient * safe
    if is_signed:
        quotient = build.select(by_minus_one, -a, quotient)
    return build.select(by_zero, 0, quotient), remainder


def _quotient(a: Value, b: Value, *, is_signed: bool) -> Value:
    """Divides in a float that is wide enough to be exact: vector units divide only floats."""
    bits = a.element.bits
    if bits == 64:
        return build.apply("arith.divsi" if is_signed else "arith.divui", a, b)
    sign = "si" if is_signed or bits < 32 else "ui"
    wide = (casts.resize_integer(x, i32, is_signed=is_signed) for x in (a, b))
    top, bottom = (build.cast(f"{sign}tofp", x, f64 if bits == 32 else f32) for x in wide)
    quotient = build.cast(f"fpto{sign}", top / bottom, i32)
    return casts.resize_integer(quotient, a.element, is_signed=is_signed)


def _rounded_up(remainder: Value, divisor: Value) -> Value:
    """Whether truncation went above the floor, which shows in the remainder's sign."""
    return build.compare("ne", remainder, 0) & ((remainder < 0) ^ (divisor < 0))


def integer_floor_divide(a: Value, b: Value, *, is_signed: bool) -> Value:
    quotient, remainder = truncating(a, b, is_signed=is_signed)
    if not is_signed:
        return quotient
    return build.select(_rounded_up(remainder, b), quotient - 1, quotient)


def integer_remainder(a: Value, b: Value, *, is_signed: bool) -> Value:
    _, remainder = truncating(a, b, is_signed=is_signed)
    if not is_signed:
        return remainder
    return build.select(_rounded_up(remainder, b), remainder + b, remainder)


def float_remainder(a: Value, b: Value) -> Value:
    remainder = a % b
    floored = build.select(_rounded_up(remainder, b), remainder + b, remainder)
    return build.apply("math.copysign", floored, b)


def float_floor_divide(a: Value, b: Value) -> Value:
    remainder = a % b
    nearly_whole = (a - remainder) / b
    nearly_whole = build.select(_rounded_up(remainder, b), nearly_whole - 1, nearly_whole)
    floor = build.apply("math.floor", nearly_whole)
    quotient = build.select(nearly_whole - floor > 0.5, floor + 1, floor)
    plain = a / b
    return build.select(
        build.compare("eq", b, 0), plain, build.apply("math.copysign", quotient, plain)
    )


def gcd(a: Value, b: Value) -> Value:
    """The greatest common divisor of unsigned integers."""

    def step(pair: list[Value]) -> list[Value]:
        a, b = pair
        remainder = truncating(a, b, is_signed=False)[1]
        return [build.select(build.compare("eq", b, 0), a, b), remainder]

    return build.while_loop(
        [a, b], lambda pair: build.any_lane(build.compare("ne", pair[1], 0)), step
    )[0]


def lcm(a: Value, b: Value) -> Value:
    """The least common multiple of unsigned integers."""
    return truncating(a, gcd(a, b), is_signed=False)[0] * b
