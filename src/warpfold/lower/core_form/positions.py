"""Arithmetic on positions, each of which is known now or is a value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from warpfold.ir import build
from warpfold.ir.dialects import arith
from warpfold.ir.types import ScalarType
from warpfold.ir.value import Value

Index = Value | int
Position = Sequence[Index]
Condition = Value | bool


def known(number: Index) -> Index:
    """A constant as a Python number, and any other value as it is."""
    constant = arith.known_integer(number) if isinstance(number, Value) else None
    return number if constant is None else constant


def as_value(number: Index, type_: ScalarType) -> Value:
    return number if isinstance(number, Value) else build.constant(number, type_)


def add(a: Index, b: Index) -> Index:
    return b if a == 0 else a if b == 0 else a + b


def times(a: Index, b: Index) -> Index:
    return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else a * b


def product(numbers: Iterable[Index]) -> Index:
    one: Index = 1
    return functools.reduce(times, numbers, one)


def dot(position: Position, strides: Position) -> Index:
    total: Index = 0
    for at, stride in zip(position, strides, strict=True):
        total = add(total, times(at, stride))
    return total


def split(number: Index, unit: int) -> tuple[Index, Index]:
    """The quotient and the remainder of a number that is not negative."""
    return (number, 0) if unit == 1 else (number // unit, number % unit)


def dense_strides(sizes: Position, unit: Index = 1) -> list[Index]:
    strides = [unit]
    for size in reversed(sizes[1:]):
        strides.append(times(size, strides[-1]))
    return strides[::-1] if sizes else []


def ravel(position: Position, shape: Sequence[int]) -> Index:
    return dot(position, dense_strides(shape))


def unravel(number: Index, shape: Sequence[int]) -> list[Index]:
    position = []
    for extent in reversed(shape[1:]):
        number, at = split(number, extent)
        position.append(at)
    return [number, *reversed(position)] if shape else []


def below(a: Index, b: Index) -> Condition:
    return a < b if isinstance(a, int) and isinstance(b, int) else build.compare("lt", a, b)


def same(a: Index, b: Index) -> Condition:
    return a == b if isinstance(a, int) and isinstance(b, int) else build.compare("eq", a, b)


def all_of(conditions: Iterable[Condition]) -> Condition:
    listed = list(conditions)
    if any(x is False for x in listed):
        return False
    values = [x for x in listed if isinstance(x, Value)]
    return functools.reduce(Value.__and__, values) if values else True


def pick(condition: Condition, a: Index, b: Index, type_: ScalarType) -> Index:
    if isinstance(condition, bool):
        return a if condition else b
    return a if a == b else build.select(condition, as_value(a, type_), as_value(b, type_))


def branch(
    condition: Condition,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> Sequence[Value]:
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    return build.if_else(condition, then, otherwise)


def counted(
    count: Index,
    type_: ScalarType,
    state: Sequence[Value],
    body: Callable[[Index, list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """A loop from 0 up to `count`, whose body maps the counter and a state to the next state."""
    if count == 1:
        return body(0, list(state))
    lower, upper, step = (as_value(number, type_) for number in (0, count, 1))
    return build.for_loop(lower, upper, step, state, body)
