"""Small steps on unsigned integers. None shifts by a word's width or more."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.dialects import arith
from warpfold.ir.literals import signed_value
from warpfold.ir.types import ScalarType, i32, index
from warpfold.ir.value import Value


def pattern(bits: int, element: ScalarType) -> Value:
    """A constant with these low bits."""
    return build.constant(signed_value(bits % (1 << element.bits), element), element)


def shift_right(x: Value, count: Value | int) -> Value:
    return build.apply("arith.shrui", x, count)


def is_zero(x: Value) -> Value:
    return build.compare("eq", x, 0)


def is_nonzero(x: Value) -> Value:
    return build.compare("ne", x, 0)


def smaller(x: Value, y: Value | int) -> Value:
    return build.apply("arith.minsi", x, y)


def larger(x: Value, y: Value | int) -> Value:
    return build.apply("arith.maxsi", x, y)


def leading_zeros(x: Value) -> Value:
    """The count, as an i32."""
    return resize(build.apply("math.ctlz", x), i32)


def sticky(x: Value, is_inexact: Value) -> Value:
    """x with its last bit set if something was lost below it, which is all that rounding needs."""
    return x | resize(is_inexact, x.element)


def _wrapped(count: Value, model: Value) -> Value:
    return resize(count & model.element.bits - 1, model.element)


def shift_left_within(x: Value, count: Value) -> Value:
    """x << count, for an i32 count that is less than the width unless x is zero."""
    return x << _wrapped(count, x)


def shift_right_sticky(x: Value, count: Value) -> Value:
    """x >> count with a sticky last bit, for any i32 count that is not negative."""
    count = smaller(count, x.element.bits - 1)
    is_inexact = resize(build.apply("math.cttz", x), i32) < count
    return sticky(shift_right(x, _wrapped(count, x)), is_inexact)


def position_of(subscript: Value) -> Value:
    """The integer that the index of a memory access was cast from."""
    owner = subscript.owner
    return (
        owner.source
        if isinstance(owner, arith.CastOp)
        else build.cast("index_cast", subscript, i32)
    )


def as_subscript(position: Value) -> Value:
    return build.cast("index_cast", position, index)
