"""The partial derivatives of the elementwise ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.statistics.reduced import Where, over

#: From an op's result and its arguments to the derivative by each: an array, a number or a `Where`.
Derivative = Callable[..., Sequence[Any]]

_LN2, _LN10 = math.log(2), math.log(10)


def product(a: Any, b: Any) -> Any:
    """`a * b`, but 0 where either is 0, even if the other is NaN or infinite."""
    return np.where((a == 0) | (b == 0), 0, a * b)


def _choice(loses: Callable[[Any, Any], Any]) -> Derivative:
    """The derivative of a function that picks one of two arguments. A tie gives half to each."""

    def rule(y: Any, a: Any, b: Any) -> Sequence[Any]:
        each = np.where(a == b, y.dtype.type(0.5), 1)
        return Where(~loses(a, b), each), Where(~loses(b, a), each)

    return rule


def _either(takes_first: Any) -> Sequence[Any]:
    return Where(takes_first, 1), Where(~takes_first, 1)


def _shares(a: Any, b: Any, exp: np.ufunc) -> Sequence[Any]:
    """The derivatives of `logaddexp`. That by a term of -inf is 0, even if both are -inf."""
    return [Where(own != -np.inf, 1 / (1 + exp(other - own))) for own, other in ((a, b), (b, a))]


def _power(y: Any, base: Any, exponent: Any) -> Sequence[Any]:
    by_base = Where(exponent != 0, exponent * base ** (exponent - 1))
    return by_base, y * np.log(np.where((base == 0) & (exponent >= 0), 1, base))


def _arctan2(y: Any, a: Any, b: Any) -> Sequence[Any]:
    radius = np.hypot(a, b)
    return over(over(b, radius), radius), -over(over(a, radius), radius)


_UNARY: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign", "spacing"), lambda y, x: 0),
    **dict.fromkeys(("positive", "fraction"), lambda y, x: 1),
    "negative": lambda y, x: -1,
    "deg2rad": lambda y, x: math.pi / 180,
    "rad2deg": lambda y, x: 180 / math.pi,
    "absolute": lambda y, x: Where(y > 0, np.copysign(1, x)),
    "square": lambda y, x: 2 * x,
    "reciprocal": lambda y, x: -y * y,
    "sqrt": lambda y, x: 0.5 / y,
    "cbrt": lambda y, x: 1 / (3 * y * y),
    "mantissa": lambda y, x: np.ldexp(np.ones_like(x), -np.frexp(x)[1]),
    "exp": lambda y, x: y,
    "exp2": lambda y, x: y * _LN2,
    "expm1": lambda y, x: np.exp(x),
    "log": lambda y, x: 1 / x,
    "log2": lambda y, x: 1 / _LN2 / x,
    "log10": lambda y, x: 1 / _LN10 / x,
    "log1p": lambda y, x: 1 / (1 + x),
    "sin": lambda y, x: np.cos(x),
    "cos": lambda y, x: -np.sin(x),
    "tan": lambda y, x: 1 + y * y,
    "sinh": lambda y, x: np.cosh(x),
    "cosh": lambda y, x: np.sinh(x),
    "tanh": lambda y, x: (1 - y) * (1 + y),
    "arcsin": lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)),
    "arccos": lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)),
    "arctan": lambda y, x: 1 / (1 + x * x),
    "arcsinh": lambda y, x: 1 / np.hypot(x, 1),
    "arccosh": lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    "arctanh": lambda y, x: 1 / ((1 - x) * (1 + x)),
    "erf": lambda y, x: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    "erfc": lambda y, x: -2 / math.sqrt(math.pi) * np.exp(-x * x),
}


def _of_one(derivative: Callable[[Any, Any], Any]) -> Derivative:
    return lambda y, x: (derivative(y, x),)


RULES: dict[str, Derivative] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "fma": lambda y, a, b, c: (b, a, 1),
    "power": _power,
    "floor_divide": lambda y, a, b: (0, 0),
    "remainder": lambda y, a, b: (1, -(a // b)),
    "fmod": lambda y, a, b: (1, np.rint((y - a) / b)),
    "maximum": _choice(lambda a, b: a < b),
    "minimum": _choice(lambda a, b: a > b),
    "fmax": lambda y, a, b: _either((a >= b) | (b != b)),
    "fmin": lambda y, a, b: _either((a <= b) | (b != b)),
    "copysign": lambda y, a, b: (np.sign(a) * np.sign(y), 0),
    "heaviside": lambda y, x, at_zero: (0, Where(x == 0, 1)),
    "nextafter": lambda y, a, b: (1, 0),
    "ldexp": lambda y, x, exponent: (np.ldexp(np.ones_like(x), exponent), 0),
    "hypot": lambda y, a, b: (over(a, y), over(b, y)),
    "arctan2": _arctan2,
    "logaddexp": lambda y, a, b: _shares(a, b, np.exp),
    "logaddexp2": lambda y, a, b: _shares(a, b, np.exp2),
}
RULES |= {op: _of_one(derivative) for op, derivative in _UNARY.items()}
