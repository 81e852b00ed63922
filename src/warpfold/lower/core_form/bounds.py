"""The least and the greatest that an integer can be, as a signed number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.ir.core import Operation
from warpfold.ir.literals import signed_value
from warpfold.ir.types import ScalarType


class Bounds(NamedTuple):
    low: int
    high: int


def anything(type_: ScalarType) -> Bounds:
    half = 1 << type_.bits - 1
    return Bounds(-half, half - 1)


def exactly(number: int, type_: ScalarType) -> Bounds:
    return Bounds(*[signed_value(number, type_)] * 2)


def around(*numbers: int) -> Bounds:
    return Bounds(min(numbers), max(numbers))


def of_result(operation: Operation, operands: Sequence[Bounds]) -> Bounds:
    """The bounds of an integer op's result. One that may wrap could be anything."""
    widest, found = anything(operation.result.element), _unwrapped(operation, operands)
    return found if found and widest.low <= found.low and found.high <= widest.high else widest


def _unwrapped(operation: Operation, operands: Sequence[Bounds]) -> Bounds | None:
    a, b, bits = operands[0], operands[-1], operation.operands[0].element.bits
    is_shift = 0 <= b.low <= b.high < bits
    match operation.stem:
        case "select":
            return around(*operands[1], *b)
        case "extsi" | "trunci" | "index_cast":
            return a
        case "extui":
            return a if a.low >= 0 else Bounds(0, (1 << bits) - 1)
        case "addi":
            return Bounds(a.low + b.low, a.high + b.high)
        case "subi":
            return Bounds(a.low - b.high, a.high - b.low)
        case "muli":
            return around(*(x * y for x in a for y in b))
        case "shli" if is_shift:
            return around(*(x << y for x in a for y in b))
        case "shrsi" if is_shift:
            return around(*(x >> y for x in a for y in b))
        case "shrui" if is_shift:
            return Bounds(0, (a.high if a.low >= 0 else (1 << bits) - 1) >> b.low)
        case "divsi" | "divui" if a.low >= 0 and b.low >= 0:
            return Bounds(a.low // max(b.high, 1), a.high // max(b.low, 1))
        case "remsi":
            largest = max(-b.low, b.high, 1) - 1
            return Bounds(max(min(a.low, 0), -largest), min(max(a.high, 0), largest))
        case "remui" if b.low >= 0:
            return Bounds(0, max(b.high - 1, 0))
        case "andi" if a.low >= 0 or b.low >= 0:
            return Bounds(0, min(x.high for x in (a, b) if x.low >= 0))
        case "ori" | "xori" if a.low >= 0 and b.low >= 0:
            return Bounds(0, (1 << max(a.high, b.high).bit_length()) - 1)
        case "minsi":
            return Bounds(min(a.low, b.low), min(a.high, b.high))
        case "maxsi":
            return Bounds(max(a.low, b.low), max(a.high, b.high))
        case "ctlz" | "cttz" | "ctpop":
            return Bounds(0, bits)
    return None


def decide(predicate: str, a: Bounds, b: Bounds) -> bool | None:
    """The outcome of `arith.cmpi`, if the bounds leave only one."""
    if predicate in ("eq", "ne"):
        return predicate == "ne" if a.high < b.low or b.high < a.low else None
    if predicate[0] == "u" and min(a.low, b.low) < 0:
        return None
    if predicate[1] == "g":
        a, b = b, a
    slack = predicate[2] == "e"
    if a.high < b.low + slack:
        return True
    return False if a.low >= b.high + slack else None
