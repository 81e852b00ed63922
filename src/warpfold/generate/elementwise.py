"""Each elementwise node as IR, with NumPy's meaning for its dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

from warpfold.generate import casts, division
from warpfold.graph import ops
from warpfold.graph.dtypes import is_float
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import bf16, i1, i8, i16, i32, integer, shaped
from warpfold.ir.value import Value
from warpfold.lower import elementary

Rule = Callable[..., Value]

_PREDICATES = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}


def _op(name: str) -> Rule:
    return partial(build.apply, name)


def _identity(x: Value) -> Value:
    return x


def _always(truth: bool, x: Value) -> Value:
    return build.constant(int(truth), shaped(x.shape, i1))


def _magnitude(x: Value) -> Value:
    return build.apply("math.absf", x)


def _float_sign(x: Value) -> Value:
    unit = build.apply("math.copysign", 1.0, x)
    return build.select(build.compare("one", x, 0), unit, _magnitude(x))


def _heaviside(x: Value, at_zero: Value) -> Value:
    elsewhere = build.select(x > 0, 1.0, build.select(x < 0, 0.0, x))
    return build.select(build.compare("eq", x, 0), at_zero, elsewhere)


def _fraction(x: Value) -> Value:
    rest = build.select(_is_infinite(x), 0.0, x - build.apply("math.trunc", x))
    return build.apply("math.copysign", rest, x)


def _is_infinite(x: Value) -> Value:
    return build.compare("eq", _magnitude(x), math.inf)


def _ignoring_nan(name: str, a: Value, b: Value) -> Value:
    """fmin or fmax. Unlike `minnumf` and `maxnumf`, it orders the two zeros."""
    either = build.select(build.is_nan(b), a, build.apply(name, a, b))
    return build.select(build.is_nan(a), b, either)


def _rad2deg(x: Value) -> Value:
    """NumPy rounds pi to the loop's precision before it divides by it."""
    return x * (build.like(x, 180.0) / math.pi)


def _spacing(x: Value) -> Value:
    if x.element != bf16:
        return elementary.spacing(x)
    # The bits after a float's are its neighbour away from zero, and those after infinity's a NaN.
    neighbour = build.bitcast(build.bitcast(x, i16) + 1, bf16)
    return casts.resize_float(casts.widened(neighbour) - casts.widened(x), bf16)


def _ldexp(x: Value, exponent: Value) -> Value:
    exponent = build.apply("arith.maxsi", build.apply("arith.minsi", exponent, 9999), -9999)
    return elementary.ldexp(x, casts.resize_integer(exponent, i32, is_signed=True))


_MATH_NAMES = "sqrt cbrt floor ceil trunc exp exp2 expm1 log log2 log10 log1p copysign fma"
_MATH_NAMES += " sin cos tan sinh cosh tanh erf erfc"
_FLOAT_RULES: dict[str, Rule] = {
    **{name: _op(f"math.{name}") for name in _MATH_NAMES.split()},
    **{f"arc{x}": _op(f"math.a{x}") for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: partial(build.compare, predicate) for name, predicate in _PREDICATES.items()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": _identity,
    "detach": _identity,
    "absolute": _magnitude,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "power": _op("math.powf"),
    "rint": _op("math.roundeven"),
    "fmod": operator.mod,
    "floor_divide": division.float_floor_divide,
    "remainder": division.float_remainder,
    "maximum": _op("arith.maximumf"),
    "minimum": _op("arith.minimumf"),
    "fmax": partial(_ignoring_nan, "arith.maximumf"),
    "fmin": partial(_ignoring_nan, "arith.minimumf"),
    "sign": _float_sign,
    "heaviside": _heaviside,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": _rad2deg,
    "isnan": build.is_nan,
    "isinf": _is_infinite,
    "isfinite": lambda x: _magnitude(x) < math.inf,
    "signbit": lambda x: build.bitcast(x, integer(x.element.bits)) < 0,
    "fraction": _fraction,
    "mantissa": lambda x: elementary.frexp(x)[0],
    "exponent": lambda x: elementary.frexp(x)[1],
    "ldexp": _ldexp,
    "hypot": elementary.hypot,
    "logaddexp": elementary.logaddexp,
    "logaddexp2": elementary.logaddexp2,
}

#: What is done on the bits of any float, half floats included, without widening.
_BIT_RULES: dict[str, Rule] = {"nextafter": elementary.nextafter, "spacing": _spacing}
_HALF_RULES: dict[str, Rule] = {
    "absolute": lambda x: build.bitcast(build.bitcast(x, i16) & 0x7FFF, x.element),
    "negative": lambda x: build.bitcast(build.bitcast(x, i16) ^ 0x8000, x.element),
}


def _shift(name: str, x: Value, count: Value) -> Value:
    """NumPy shifts every bit out when the count is too large or negative."""
    top = x.element.bits - 1
    shifted = build.apply(name, x, build.apply("arith.minui", count, top))
    if name == "arith.shrsi":
        return shifted
    return build.select(build.compare("ule", count, top), shifted, 0)


def _integer_power(base: Value, exponent: Value) -> Value:
    def square_and_multiply(values: list[Value]) -> list[Value]:
        result, factor, rest = values
        result = build.select(build.compare("ne", rest & 1, 0), result * factor, result)
        return [result, factor * factor, build.apply("arith.shrui", rest, 1)]

    return build.while_loop(
        [build.like(base, 1), base, exponent],
        lambda values: build.any_lane(build.compare("ne", values[2], 0)),
        square_and_multiply,
    )[0]


def _integer_rules(*, is_signed: bool) -> dict[str, Rule]:
    sign = "s" if is_signed else "u"
    magnitude = _op("math.absi") if is_signed else _identity
    larger, smaller = _op(f"arith.max{sign}i"), _op(f"arith.min{sign}i")
    return {
        **{
            name: partial(build.compare, predicate if "eq" in name[:6] else sign + predicate)
            for name, predicate in _PREDICATES.items()
        },
        **dict.fromkeys(("positive", "floor", "ceil", "trunc"), _identity),
        **dict.fromkeys(("maximum", "fmax"), larger),
        **dict.fromkeys(("minimum", "fmin"), smaller),
        **dict.fromkeys(("isnan", "isinf"), partial(_always, False)),
        "isfinite": partial(_always, True),
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "negative": operator.neg,
        "bitwise_and": operator.and_,
        "bitwise_or": operator.or_,
        "bitwise_xor": operator.xor,
        "invert": operator.invert,
        "absolute": magnitude,
        "square": lambda x: x * x,
        "sign": lambda x: smaller(larger(x, -1) if is_signed else x, 1),
        "power": _integer_power,
        "left_shift": partial(_shift, "arith.shli"),
        "right_shift": partial(_shift, f"arith.shr{sign}i"),
        "bitwise_count": lambda x: casts.resize_integer(
            build.apply("math.ctpop", magnitude(x)), i8, is_signed=False
        ),
        "floor_divide": partial(division.integer_floor_divide, is_signed=is_signed),
        "remainder": partial(division.integer_remainder, is_signed=is_signed),
        "fmod": lambda a, b: division.truncating(a, b, is_signed=is_signed)[1],
        "reciprocal": lambda x: division.truncating(build.like(x, 1), x, is_signed=is_signed)[0],
        "gcd": lambda a, b: division.gcd(magnitude(a), magnitude(b)),
        "lcm": lambda a, b: division.lcm(magnitude(a), magnitude(b)),
    }


_UNSIGNED_RULES = _integer_rules(is_signed=False)
_INTEGER_RULES = {
    "i": _integer_rules(is_signed=True),
    "u": _UNSIGNED_RULES,
    "b": _UNSIGNED_RULES | {"add": operator.or_, "multiply": operator.and_},
}


def emit_elementwise(source: Node, args: Sequence[Value]) -> Value:
    match source.op:
        case ops.UnlessShort():
            return args[0]
        case ops.Cast(dtype):
            return casts.convert(args[0], source.args[0].dtype, dtype)
        case ops.Bitcast(dtype):
            return build.bitcast(args[0], casts.element_type(dtype))
    op, dtype = source.expect(ops.Elementwise).function, source.args[0].dtype
    if op == "where":
        return build.select(*args)
    if not is_float(dtype):
        if {arg.dtype.kind for arg in source.args} == {"i", "u"}:
            return _compare_across_signs(source, *args)
        return _INTEGER_RULES[dtype.kind][op](*args)
    rule = _BIT_RULES.get(op) or (_HALF_RULES.get(op) if dtype.itemsize == 2 else None)
    if rule:
        return rule(*args)
    result = _FLOAT_RULES[op](*map(casts.widened, args))
    return casts.resize_float(result, args[0].element) if result.element.is_float else result


def _compare_across_signs(source: Node, left: Value, right: Value) -> Value:
    """Compares an int64 with a uint64, for which there is no common wider type."""
    compare = _UNSIGNED_RULES[source.expect(ops.Elementwise).function]
    is_left_signed = source.args[0].dtype.kind == "i"
    below, above = build.like(left, 0), build.like(left, 1)
    if_negative = compare(below, above) if is_left_signed else compare(above, below)
    return build.select((left if is_left_signed else right) < 0, if_negative, compare(left, right))
