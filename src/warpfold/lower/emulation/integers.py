"""Patterns for integer arithmetic at widths that a target lacks."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import compare, resize, select
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith
from warpfold.ir.types import i8, i16, i32, i64, index
from warpfold.ir.value import Value
from warpfold.lower.emulation import words
from warpfold.lower.emulation.routines import call_all

NARROW = (i8, i16)
#: These keep the bits above a narrow integer clear, so they can work on the i32 that holds it.
_BITWISE = ("andi", "ori", "xori")


def expand_narrow(operation: Operation) -> Value | None:
    """Leaves only what moves i8 and i16 around, extends them or truncates to them."""
    if not any(x.type in NARROW for x in (*operation.operands, *operation.results)):
        return None
    name = operation.stem
    if isinstance(operation, arith.CmpIOp):
        is_signed = operation.predicate[0] == "s"
        wide = [resize(x, i32, is_signed=is_signed) for x in operation.operands]
        return compare(operation.predicate, *wide)
    if isinstance(operation, arith.CastOp) and name not in ("bitcast", "extsi", "extui", "trunci"):
        x, target = operation.source, operation.res.element
        if target in NARROW:
            return resize(build.cast(name, x, i32), target)
        is_signed = name == "sitofp" or (target == index and name == "index_cast")
        return build.cast(name, resize(x, i32, is_signed=is_signed), target)
    if not isinstance(operation, arith.ElementwiseOp) or name in _BITWISE:
        return None
    element = operation.res.element
    wide = [resize(x, i32, is_signed=name.endswith("si")) for x in operation.operands]
    if name == "cttz":
        wide[0] |= 1 << element.bits
    result = build.apply(operation.name, *wide)
    return resize(result - (32 - element.bits) if name == "ctlz" else result, element)


def _divide(a: Value, b: Value) -> list[Value]:
    """The unsigned quotient and remainder."""

    def short() -> list[Value]:
        x, y = resize(a, i32), resize(b, i32)
        quotient = build.apply("arith.divui", x, y)
        return [resize(quotient, i64), resize(x - quotient * y, i64)]

    def next_bit(count: Value, state: list[Value]) -> list[Value]:
        quotient, rest, multiple = state
        fits = compare("uge", rest, multiple)
        rest = select(fits, rest - multiple, rest)
        return [words.sticky(quotient << 1, fits), rest, words.shift_right(multiple, 1)]

    def long() -> list[Value]:
        places = words.larger(words.leading_zeros(b | 1) - words.leading_zeros(a), 0)
        initial = [build.like(a, 0), a, b << resize(places, i64)]
        zero, one = build.like(places, 0), build.like(places, 1)
        return build.for_loop(zero, places + 1, one, initial, next_bit)[:2]

    return build.if_else(words.is_zero(words.shift_right(a | b, 32)), short, long)


def expand_i64_division(operation: Operation) -> Value | None:
    name = operation.stem
    if name not in ("divui", "remui", "divsi", "remsi") or operation.result.type != i64:
        return None
    a, b = operation.operands
    if name.endswith("ui"):
        return call_all("divide_u64", _divide, a, b)[name == "remui"]
    sizes = (build.apply("math.absi", x) for x in (a, b))
    size = build.apply(f"arith.{name[:3]}ui", *sizes)
    return select((a if name == "remsi" else a ^ b) < 0, -size, size)
