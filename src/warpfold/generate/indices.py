"""Arithmetic on the indices of a kernel's loops."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.types import VectorType, i32, i64, index
from warpfold.ir.value import Value

#: An index that may be known at compile time.
Index = Value | int


def times(a: Index, b: Index) -> Index:
    """a * b, with nothing emitted for a factor of one."""
    return a if b == 1 else b if a == 1 else a * b


def smaller(a: Index, b: Index) -> Value:
    return build.apply("arith.minsi", build.as_index(a), b)


def larger(a: Index, b: Index) -> Value:
    return build.apply("arith.maxsi", build.as_index(a), b)


def clamped(number: Index, least: Index, most: Index) -> Value:
    return larger(smaller(number, most), least)


def as_int64(number: Index) -> Value:
    return build.cast("index_cast", build.as_index(number), i64)


def as_index(number: Value) -> Value:
    return build.cast("index_cast", number, index)


def advanced(offset: Value, steps: Index, stride: Index) -> Value:
    """offset + steps * stride, with nothing emitted for a zero."""
    if 0 in (steps, stride):
        return offset
    return offset + times(steps, stride)


def split(number: Value, divisor: Index) -> tuple[Value, Value]:
    """The quotient and the remainder of numbers that are not negative."""
    if divisor == 1:
        return number, build.as_index(0)
    return build.apply("arith.divui", number, divisor), build.apply("arith.remui", number, divisor)


def ceil_div(number: Index, divisor: Index) -> Value:
    """The quotient, rounded up, of numbers that are not negative."""
    return split(build.as_index(number) + (divisor - 1), divisor)[0]


def coordinates(flat: Value, extents: Sequence[Index]) -> list[Value]:
    """Turns a flat position, in C order, into a position along each axis."""
    found = []
    for extent in reversed(extents[1:]):
        flat, position = split(flat, extent)
        found.append(position)
    return [flat, *reversed(found)]


def counting(lanes: int) -> Value:
    """The number of each lane, as an int32."""
    return build.constant(tuple(range(lanes)), VectorType((lanes,), i32))


def spread_index(number: Index, lanes: int) -> Value:
    """The same int32 in every lane."""
    return build.broadcast(build.cast("index_cast", build.as_index(number), i32), (lanes,))
