"""What each `arith` and `math` op computes, on arrays as `lanes` holds them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.ir.dialects.kinds import kinds_for
from warpfold.ir.types import ScalarType
from warpfold.sim import floats
from warpfold.sim.lanes import Array, as_signed, as_unsigned, bits_of, dtype_of, wrap

Function = Callable[..., Any]


def _truncating_division(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def _ceiling_division(a: Array, b: Array) -> Array:
    quotient: Array = a // b + (a % b != 0)
    return quotient


def _leading_zeros(x: Array, bits: int) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | (x >> shift)
    return bits - np.bitwise_count(x)


def _integer_power(base: Array, power: Array) -> Array:
    """A negative power is a division, which leaves nothing of any base but 1 and -1."""
    result = np.power(base, np.where(power < 0, power & 1, power))
    return np.where((power < 0) & (np.abs(base) != 1), 0, result)


#: Ops on two's complement numbers, and ops on unsigned ones.
_SIGNED: dict[str, Function] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "divsi": _truncating_division,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": _ceiling_division,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "absi": np.abs,
    "ipowi": _integer_power,
}
_UNSIGNED: dict[str, Function] = {
    "divui": np.floor_divide,
    "remui": np.remainder,
    "ceildivui": _ceiling_division,
    "shrui": np.right_shift,
    "minui": np.minimum,
    "maxui": np.maximum,
    "ctpop": np.bitwise_count,
}
_BIT_COUNTS: dict[str, Function] = {
    "ctlz": _leading_zeros,
    "cttz": lambda x, bits: np.minimum(np.bitwise_count(~x & (x - 1)), bits),
}
DIVISIONS = frozenset(f"arith.{x}" for x in (*_SIGNED, *_UNSIGNED) if "div" in x or "rem" in x)


def _maximum(a: Array, b: Array) -> Array:
    return np.where((a > b) | (a != a) | ((a == b) & np.signbit(b)), a, b)


def _minimum(a: Array, b: Array) -> Array:
    return np.where((a < b) | (a != a) | ((a == b) & np.signbit(a)), a, b)


def _preferring_numbers(pick: Function) -> Function:
    return lambda a, b: np.where(a != a, b, np.where(b != b, a, pick(a, b)))


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


#: Ops that are exact, or rounded once, in the operands' own dtype.
_FLOAT: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "negf": np.negative,
    "maximumf": _maximum,
    "minimumf": _minimum,
    "maxnumf": _preferring_numbers(_maximum),
    "minnumf": _preferring_numbers(_minimum),
    "absf": np.abs,
    "round": _round_half_away,
    "roundeven": np.rint,
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
}
_ELEMENTARY_NAMES = "cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
#: Ops that are worked out in float64 and then rounded.
_ELEMENTARY: dict[str, Function] = {
    **{name: getattr(np, name) for name in _ELEMENTARY_NAMES.split()},
    **{f"a{x}": getattr(np, f"arc{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "atan2": np.arctan2,
    "powf": np.power,
    "fpowi": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **{name: np.vectorize(getattr(math, name), [np.float64]) for name in ("erf", "erfc")},
}


def apply(name: str, element: ScalarType, *operands: Array) -> Array:
    """An elementwise op by its MLIR name. An integer divided by zero is 0."""
    stem = name.partition(".")[2]
    result: Array
    if stem in _FLOAT:
        result = _FLOAT[stem](*operands)
    elif stem == "fma":
        result = floats.fused_multiply_add(element, *operands)
    elif stem in _ELEMENTARY:
        wide = (x.astype(np.float64) for x in operands)
        result = floats.nearest(_ELEMENTARY[stem](*wide), element)
    elif stem in _SIGNED:
        result = wrap(_SIGNED[stem](*(as_signed(x, element) for x in operands)), element)
    elif stem in _UNSIGNED:
        result = wrap(_UNSIGNED[stem](*(as_unsigned(x, element) for x in operands)), element)
    else:
        result = wrap(_BIT_COUNTS[stem](as_unsigned(operands[0], element), element.bits), element)
    return result


def classify(name: str, x: Array) -> Array:
    """`math.isnan` or one of its kin."""
    if name != "math.isnormal":
        found: Array = getattr(np, name.removeprefix("math."))(x)
        return found
    exponent = bits_of(x) & bits_of(np.array(np.inf, x.dtype))
    return np.asarray(np.isfinite(x) & (exponent != 0))


def high_product(element: ScalarType, a: Array, b: Array, *, is_signed: bool) -> Array:
    """The upper half of a product of twice the operands' width."""
    x, y = (as_unsigned(operand, element).astype(np.uint64) for operand in (a, b))
    (x_high, x_low), (y_high, y_low) = np.divmod(x, 1 << 32), np.divmod(y, 1 << 32)
    middle = x_high * y_low + (x_low * y_low >> 32)
    above_64 = x_high * y_high + (middle >> 32) + ((middle & 0xFFFFFFFF) + x_low * y_high >> 32)
    high = above_64 << (64 - element.bits) | x * y >> element.bits
    if is_signed:
        high = high - y * (as_signed(a, element) < 0) - x * (as_signed(b, element) < 0)
    return wrap(high, element)


def combine(kind: str, element: ScalarType, earlier: Array, later: Array) -> Array:
    return apply(kinds_for(element)[kind], element, earlier, later)


_ORDERS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def compare(predicate: str, element: ScalarType, a: Array, b: Array) -> Array:
    order = _ORDERS.get(predicate[-2:])
    if element.is_float:
        if_ordered = order(a, b) if order else predicate in ("ord", "true")
        return np.where((a != a) | (b != b), predicate[0] in "ut", if_ordered)
    assert order
    view = as_unsigned if predicate[0] == "u" else as_signed
    result: Array = order(view(a, element), view(b, element))
    return result


def convert(name: str, source: ScalarType, target: ScalarType, x: Array) -> Array:
    """An `arith` cast by its MLIR name. A float out of an integer's range gives some integer."""
    if name == "arith.bitcast":
        return x.view(dtype_of(target))
    if not source.is_float:
        is_unsigned = name in ("arith.extui", "arith.uitofp", "arith.index_castui")
        x = (as_unsigned if is_unsigned else as_signed)(x, source)
    elif not target.is_float:
        x = x.astype(np.float64).astype(np.uint64 if name == "arith.fptoui" else np.int64)
    return floats.nearest(x, target) if target.is_float else wrap(x, target)
