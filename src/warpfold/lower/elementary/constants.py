"""Mathematical constants to many bits, as integers that count units of 2^-FRACTION_BITS."""

from __future__ import annotations

import math

#: Enough to reduce the largest f64 by multiples of pi/2.
FRACTION_BITS = 1280
_ONE = 1 << FRACTION_BITS


def _odd_series(n: int, sign: int) -> int:
    """atanh(1/n) for a sign of 1, and atan(1/n) for -1."""
    total, power, divisor = 0, _ONE // n, 1
    while abs(power) > 1:
        total += power // divisor
        power //= sign * n * n
        divisor += 2
    return total


def _reciprocal(constant: int) -> int:
    return _ONE * _ONE // constant


HALF_PI = 8 * _odd_series(5, -1) - 2 * _odd_series(239, -1)
TWO_OVER_PI = _reciprocal(HALF_PI)
LN2 = 2 * _odd_series(3, 1)
LOG2_E = _reciprocal(LN2)
LOG10_E = _reciprocal(3 * LN2 + 2 * _odd_series(9, 1))
LOG10_2 = LN2 * LOG10_E // _ONE
TWO_THIRDS = 2 * _ONE // 3


def split(constant: int, *widths: int) -> list[float]:
    """Floats with these numbers of significant bits, whose sum is nearest to the constant."""
    parts = []
    for width in widths:
        dropped = constant.bit_length() - width
        kept = (constant + (1 << dropped - 1)) >> dropped
        parts.append(math.ldexp(kept, dropped - FRACTION_BITS))
        constant -= kept << dropped
    return parts
