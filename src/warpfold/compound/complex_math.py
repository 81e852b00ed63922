"""NumPy's ufuncs of complex numbers, in real arithmetic.

An operand may be real. It is then not given an imaginary part, whose 0 would turn an infinite
factor into NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.compound.complex import Complex
from warpfold.tracing.primitives import fma, full_like, where

# Scaling by this brings a subnormal number of either width into the normal range, and back exactly.
_LIFT = 2.0**64


def multiply(z: Any, w: Any) -> Complex:
    if not isinstance(z, Complex):
        z, w = w, z
    if not isinstance(w, Complex):
        return Complex.of(z.real * w, z.imag * w)
    return Complex.of(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _largest(z: Any) -> Any:
    return np.maximum(abs(z.real), abs(z.imag))


def _is_huge(size: Any) -> Any:
    """Whether the sum of a few such numbers could overflow."""
    return size > float(np.finfo(size.dtype).max) / 4


def divide(z: Any, w: Any) -> Complex:
    """By Smith's method, which never squares the divisor."""
    if not isinstance(w, Complex):
        w = w + 0  # NumPy divides by -0 as by +0.
        return Complex.of(z.real / w, z.imag / w)
    is_huge = _is_huge(np.maximum(_largest(z), _largest(w)))
    a, b, c, d = (where(is_huge, x * 0.5, x) for x in (z.real, z.imag, w.real, w.imag))
    is_flat = abs(c) >= abs(d)
    big, small = where(is_flat, c, d), where(is_flat, d, c)
    ratio = where(big == 0, 0, small / big)
    divisor = where(big == 0, 0, big + small * ratio)
    real = where(is_flat, a + b * ratio, a * ratio + b)
    imag = where(is_flat, b - a * ratio, b * ratio - a)
    return Complex.of(real / divisor, imag / divisor)


def reciprocal(z: Any) -> Complex:
    return divide(full_like(z.real, 1, shape=()), z)


def absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


def _in_range(z: Any) -> tuple[Any, Any, Any]:
    """The parts times a power of four, and that factor. Their modulus is then a normal number."""
    size = _largest(z)
    is_tiny = size < 4 * float(np.finfo(size.dtype).smallest_normal)
    one = full_like(size, 1, shape=())
    factor = where(_is_huge(size), 1 / 16, where(is_tiny, _LIFT, one))
    return z.real * factor, z.imag * factor, factor


def sqrt(z: Any) -> Complex:
    a, b, factor = _in_range(z)
    root = np.sqrt((abs(a) + np.hypot(a, b)) * 0.5) / np.sqrt(factor)
    # The other part is found by dividing, since subtracting would cancel.
    other = where(root == 0, 0, abs(z.imag) / (2 * root))
    root, other = (where(np.isinf(b), np.inf, x) for x in (root, other))
    is_left = a < 0
    return Complex.of(where(is_left, other, root), np.copysign(where(is_left, root, other), b))


def exp(z: Any) -> Complex:
    a = z.real
    angle = where((a == -np.inf) & ~np.isfinite(z.imag), 0, z.imag)
    # In two factors where one would overflow before the cosine or sine brings it down.
    is_huge = a > math.floor(math.log(np.finfo(a.dtype).max))
    first = np.exp(where(is_huge, a * 0.5, a))
    second = where(is_huge, first, 1)
    real = where((a == np.inf) & ~np.isfinite(angle), a, first * np.cos(angle) * second)
    return Complex.of(real, where(angle == 0, angle, first * np.sin(angle) * second))


def log(z: Any) -> Complex:
    a, b, factor = _in_range(z)
    modulus = np.hypot(a, b)
    # Near the unit circle, rounding the modulus would lose the whole logarithm.
    big, small = _largest(z), np.minimum(abs(z.real), abs(z.imag))
    square = big * big
    excess = fma(small, small, square - 1) + fma(big, big, -square)
    is_near_one = (modulus > 0.75) & (modulus < 1.4)
    real = where(is_near_one, 0.5 * np.log1p(excess), np.log(modulus) - np.log(factor))
    return Complex.of(real, np.arctan2(z.imag, z.real))


def integer_power(z: Complex, exponent: int) -> Any:
    if exponent < 0:
        return reciprocal(integer_power(z, -exponent))
    if exponent <= 1:
        return z.__copy__() if exponent else Complex.of(z.real**0, full_like(z.imag, 0))
    half = integer_power(z, exponent // 2)
    square = multiply(half, half)
    return multiply(square, z) if exponent % 2 else square


def power(z: Any, w: Any) -> Any:
    at_zero = where(w.real > 0, 0, full_like(z.real, np.nan, shape=()))
    return where(w == 0, 1, where(z == 0, Complex.of(at_zero, at_zero), exp(multiply(log(z), w))))


def _by_parts(function: Callable[..., Any]) -> Callable[..., Complex]:
    return lambda *operands: Complex.of(
        function(*(x.real for x in operands)), function(*(x.imag for x in operands))
    )


UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    **{x: _by_parts(x) for x in (np.add, np.subtract, np.negative, np.positive, np.rint)},
    np.multiply: multiply,
    np.divide: divide,
    np.reciprocal: reciprocal,
    np.square: lambda z: multiply(z, z),
    np.power: power,
    np.conjugate: operator.methodcaller("conj"),
    np.absolute: absolute,
    np.sqrt: sqrt,
    np.exp: exp,
    np.log: log,
    np.log2: lambda z: log(z) / math.log(2),
    np.log10: lambda z: log(z) / math.log(10),
    np.equal: lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    np.not_equal: lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    np.isnan: lambda z: np.isnan(z.real) | np.isnan(z.imag),
    np.isinf: lambda z: np.isinf(z.real) | np.isinf(z.imag),
    np.isfinite: lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}
