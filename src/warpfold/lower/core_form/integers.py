"""Integers of every width and sign, held in the five widths that targets have.

One of an odd width is held sign-extended in the next wider type. That keeps both its signed and
its unsigned order, so only a few ops have to look at it otherwise.
"""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir import build
from warpfold.ir.literals import signed_value
from warpfold.ir.types import ScalarType, i1, i8, i32, i64, integer
from warpfold.ir.value import Value

_ON_BOOLEANS = {
    **dict.fromkeys(("addi", "subi", "xori"), "arith.xori"),
    **dict.fromkeys(("muli", "andi", "minui", "maxsi"), "arith.andi"),
    **dict.fromkeys(("ori", "maxui", "minsi"), "arith.ori"),
}
_UNSIGNED = ("divui", "remui", "ceildivui", "shrui", "ctlz", "ctpop")
#: These cannot carry into the bits above an odd width.
_CLOSED = ("andi", "ori", "xori", "shrsi", "remsi", "minsi", "maxsi", "minui", "maxui")


def holder(element: ScalarType) -> ScalarType:
    """The type that holds a float, or an integer that is not an `index`."""
    if element.is_float:
        return element
    return i1 if element.bits == 1 else integer(8 * element.bytes)


def constant(number: float, element: ScalarType) -> Value:
    if not element.is_float:
        number = int(number) & 1 if element.bits == 1 else signed_value(int(number), element)
    return build.constant(number, holder(element))


def resized(x: Value, target: ScalarType) -> Value:
    return build.resize(x, target, is_signed=True)


def wrapped(x: Value, element: ScalarType) -> Value:
    """The low bits of any integer, as `element` is held."""
    x = resized(x, holder(element))
    spare = x.element.bits - element.bits
    return x << spare >> spare if spare else x


def unsigned(x: Value, element: ScalarType, target: ScalarType) -> Value:
    """The bits of an `element`, with zeros above them."""
    if x.element.bits > element.bits:
        x &= (1 << element.bits) - 1
    return build.resize(x, target)


def apply(name: str, element: ScalarType, compute: Callable[..., Value], *operands: Value) -> Value:
    """An elementwise op, given how to `compute` it at a width that targets have."""
    stem, bits = name.partition(".")[2], element.bits
    if bits == 1 and stem in _ON_BOOLEANS:
        return build.apply(_ON_BOOLEANS[stem], *operands)
    wide = i8 if bits == 1 else holder(element)
    if wide.bits == bits:
        return compute(*operands)
    given = [
        unsigned(x, element, wide) if stem in _UNSIGNED else resized(x, wide) for x in operands
    ]
    result = compute(*given)
    if stem == "ctlz":
        result -= wide.bits - bits
    elif stem == "cttz":
        result = build.apply("arith.minsi", result, bits)
    return result if stem in _CLOSED and bits > 1 else wrapped(result, element)


def compare(predicate: str, left: Value, right: Value) -> Value:
    if left.type == i1 and predicate not in ("eq", "ne"):
        left, right = resized(left, i32), resized(right, i32)
    return build.compare(predicate, left, right)


def convert(name: str, x: Value, source: ScalarType, target: ScalarType) -> Value:
    """An `arith` cast, by its name without the dialect."""
    if name in ("extui", "index_castui") and source.bits < target.bits:
        return unsigned(x, source, holder(target))
    if name in ("extsi", "index_cast") and source.bits < target.bits:
        return resized(x, holder(target))
    if name in ("trunci", "index_cast", "index_castui"):
        return wrapped(x, target)
    if name == "bitcast":
        return build.bitcast(x, holder(target))
    if name in ("sitofp", "uitofp"):
        wide = i32 if x.type == i1 else x.element
        x = resized(x, wide) if name == "sitofp" else unsigned(x, source, wide)
    elif name in ("fptosi", "fptoui"):
        return wrapped(build.cast(name, x, i32 if target.bits == 1 else holder(target)), target)
    return build.cast(name, x, target)


def high_product(a: Value, b: Value, element: ScalarType, *, is_signed: bool) -> Value:
    """The upper half of a product of twice the operands' width."""
    bits = element.bits
    wide = i32 if bits <= 16 else i64
    x, y = (resized(n, wide) if is_signed else unsigned(n, element, wide) for n in (a, b))
    if bits <= 32:
        return wrapped(x * y >> bits, element)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    carry, middle = _halves(x_high * y_low + _halves(x_low * y_low)[0])
    high = x_high * y_high + carry + _halves(middle + x_low * y_high)[0]
    if is_signed:
        high = high - (x >> 63 & y) - (y >> 63 & x)
    if bits == 64:
        return high
    return wrapped(high << 64 - bits | build.apply("arith.shrui", x * y, bits), element)


def _halves(x: Value) -> tuple[Value, Value]:
    return build.apply("arith.shrui", x, 32), x & 0xFFFFFFFF
