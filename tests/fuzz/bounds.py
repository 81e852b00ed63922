"""What a result that rounds may be."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

#: With 11 more bits than float64, and range for the fourth power of any.
WIDE = np.longdouble


def wide(x):
    """64-bit integers round to float64 first, as they do in a statistic."""
    return np.asarray(x).astype(np.float64).astype(WIDE)


def ulp(size, dtype):
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(abs(size), WIDE(float(info.tiny))))[1] - 1
    return np.ldexp(WIDE(1), exponent - int(info.nmant))


class Near(NamedTuple):
    """Within `slack` of `exact`. With none it is `exact` rounded, down to the sign of a zero."""

    exact: np.ndarray
    #: Infinite where nothing is promised.
    slack: np.ndarray
    dtype: np.dtype

    @classmethod
    def within(cls, ulps, exact, dtype, size=None):
        slack = ulps * ulp(exact if size is None else size, dtype)
        return cls(exact, np.where(np.isfinite(exact), slack, 0), dtype)

    def moved(self, move):
        return Near(move(self.exact), move(self.slack), self.dtype)

    def rounded(self):
        return np.asarray(self.exact).astype(np.float64).astype(self.dtype)

    def admits(self, got):
        # Infinity stands for every number from the first power of two that is out of range.
        beyond = np.ldexp(WIDE(1), int(ml_dtypes.finfo(self.dtype).maxexp))
        error = abs(np.clip(wide(got), -beyond, beyond) - np.clip(self.exact, -beyond, beyond))
        is_near = (error <= self.slack) | np.isinf(self.slack)
        return np.where(self.slack == 0, same(got, self.rounded()), is_near)


def nominal(result):
    with np.errstate(all="ignore"):
        return result.rounded() if isinstance(result, Near) else result


def same(a, b):
    """The same bits, but for those of a NaN."""
    bits = f"u{a.dtype.itemsize}"
    return (a.view(bits) == b.view(bits)) | ((a != a) & (b != b))
