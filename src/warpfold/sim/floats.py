"""Float results that are rounded once, where NumPy would round twice or has no function."""

from __future__ import annotations

import numpy as np

from warpfold.ir.types import ScalarType, bf16, f64
from warpfold.sim.lanes import Array, bits_of, dtype_of

#: Past this many binades apart, the smaller term of a sum only breaks ties, wherever it lies.
_FAR = 200
#: Half of the least float64 is two to this power.
_HALF_LEAST = -1075


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's exact product, for numbers far from overflow and underflow."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _nudged(x: Array, direction: Array, where: Array) -> Array:
    return np.where(where, np.nextafter(x, np.copysign(np.inf, direction).astype(x.dtype)), x)


def _to_odd(rounded: Array, lost: Array) -> Array:
    """Of the two neighbours of an inexact result, the odd one.

    It is never a tie in a narrower type, so a second rounding gives what a single one would.
    """
    return _nudged(rounded, lost, np.isfinite(rounded) & (lost != 0) & (bits_of(rounded) & 1 == 0))


def nearest(x: Array, target: ScalarType) -> Array:
    """Integers or floats, each rounded to the nearest number of a float type."""
    if target == bf16:
        # ml_dtypes rounds to float32 on its way.
        if x.dtype.kind in "iu" and x.itemsize == 8:
            low = x & 0xFFFFFFFF
            x = _to_odd(*_two_sum((x - low).astype(np.float64), low.astype(np.float64)))
        wide = x.astype(np.float64)
        single = wide.astype(np.float32)
        x = _to_odd(single, wide - single)
    return x.astype(dtype_of(target))


def fused_multiply_add(element: ScalarType, a: Array, b: Array, c: Array) -> Array:
    if element == f64:
        return _fused_doubles(a, b, c)
    a, b, c = (x.astype(np.float64) for x in (a, b, c))
    return nearest(_to_odd(*_two_sum(a * b, c)), element)


def _fused_doubles(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation, on operands scaled so that the product is near 1."""
    (a_digits, a_power), (b_digits, b_power), (c_digits, c_power) = map(np.frexp, (a, b, c))
    distance = np.where(c == 0, 0, c_power - (a_power + b_power))
    power = a_power + b_power + np.maximum(distance - _FAR, 0)
    product, product_lost = _two_product(a_digits, b_digits)
    head, head_lost = _two_sum(product, np.ldexp(c_digits, distance.clip(-_FAR, _FAR)))
    total, lost = _two_sum(head, _to_odd(*_two_sum(head_lost, product_lost)))
    result = np.ldexp(total, power)
    # A subnormal was just rounded again. If that looked like a tie, what was lost decides it.
    gap = total - np.ldexp(result, -power)
    is_tie = (gap != 0) & (np.abs(gap) == np.ldexp(1.0, _HALF_LEAST - power))
    result = _nudged(result, gap, is_tie & (np.sign(lost) == np.sign(gap)))
    is_plain = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    return np.where(is_plain, np.where(np.isfinite(c), result, c), a * b + c)
