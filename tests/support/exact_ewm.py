"""Exponentially weighted statistics from raw moments of 700 digits, and their error bounds."""

import decimal
from decimal import Decimal

import numpy as np

_DIGITS = decimal.Context(prec=700, Emin=-99999, Emax=99999)


def exact_and_sizes(x, y, alpha):
    """For each statistic of finite rows with NaN for gaps: the results, and their bounds' sizes.

    In a size, an element that lies k steps back counts `1 / alpha + k` times.
    """
    found = {name: [] for name in ("sum", "mean", "var", "std", "cov", "corr")}
    with decimal.localcontext(_DIGITS):
        decay, length = 1 - Decimal(alpha), 1 / Decimal(alpha)
        sums, aged = np.zeros((2, 7), object)
        for a, b in zip(x.tolist(), y.tolist(), strict=True):
            sums, aged = sums * decay, (aged + sums) * decay
            if a == a:
                a, b = Decimal(a), Decimal(b)
                sums = sums + np.array([1, abs(a), a, b, a * a, b * b, a * b], object)
            _, _, mx, my, xx, yy, xy = sums / sums[0]
            one, size, sx, sy, sxx, syy, _ = (aged + length * sums) / sums[0]
            vx, vy, cov = (_tidy(*z) for z in ((xx, mx * mx), (yy, my * my), (xy, mx * my)))
            wide_x = _tidy(sxx + one * mx * mx, 2 * mx * sx)
            wide_y = _tidy(syy + one * my * my, 2 * my * sy)
            found["sum"].append((sums[2], size * sums[0]))
            found["mean"].append((mx, size))
            found["var"].append((vx, wide_x))
            with decimal.localcontext(prec=40):
                found["std"].append((vx.sqrt(), wide_x / vx.sqrt() if vx else 0))
                found["cov"].append((cov, (wide_x * wide_y).sqrt()))
                corr = (cov / (vx * vy).sqrt(), wide_x / vx + wide_y / vy) if vx * vy else None
                found["corr"].append(corr)
    return found


def _tidy(a, b):
    """`a - b`, or 0 where only the rounding of the 700 digits is left."""
    return a - b if abs(a - b) > abs(a).scaleb(-680) else Decimal(0)


def worst_error(got, expected, floor=2.0**-1000):
    """In units of 2**-52 of each size, beyond the rounding to a narrow float and `floor`."""
    info, worst = np.finfo(got.dtype), 0
    for value, pair in zip(got.tolist(), expected, strict=True):
        if pair is None:
            assert value != value
            continue
        exact, size = pair
        rounding = max(abs(exact) * Decimal(float(info.eps)) / 2, Decimal(float(info.tiny)))
        error = abs(Decimal(value) - exact) - (rounding if got.itemsize < 8 else 0)
        if error > floor:
            worst = max(worst, float(error / size) * 2**52)
    return worst
