"""What a result may be, where it has no one right answer."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
from support.exact import is_float

#: With 11 more bits than float64, and range for the fourth power of any.
WIDE = np.longdouble


def wide(x):
    """64-bit integers round to float64 first, as they do in a statistic."""
    return np.asarray(x).astype(np.float64).astype(WIDE)


def is_inexact(dtype):
    return is_float(dtype) or dtype.kind == "c"


def part_dtype(dtype):
    return np.empty(0, dtype).real.dtype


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


class Complex(NamedTuple):
    """Each part is an array or a `Near`."""

    real: object
    imag: object

    @classmethod
    def within(cls, ulps, exact, dtype, is_promised):
        """In ulp of the modulus."""
        dtype = part_dtype(dtype)
        slack = np.where(is_promised, ulps * ulp(abs(exact), dtype), np.inf)
        return cls(Near(exact.real, slack, dtype), Near(exact.imag, slack, dtype))


class Masked(NamedTuple):
    """Anything may lie under the mask."""

    data: object
    mask: np.ndarray


def each_part(result, change):
    """Changes each array or `Near` in a result, or in a tuple of them."""
    if isinstance(result, Near) or not isinstance(result, tuple):
        return change(result)
    parts = [each_part(part, change) for part in result]
    return tuple(parts) if type(result) is tuple else result._make(parts)


def masked(result, mask):
    if type(result) is tuple:
        return tuple(masked(part, mask) for part in result)
    return Masked(result, np.broadcast_to(mask, nominal(result).shape))


def is_open(result):
    """Whether more than one answer is right."""
    if isinstance(result, Complex):
        return any(map(is_open, result))
    return isinstance(result, Masked) or (isinstance(result, Near) and result.slack.any())


def nominal(result):
    """One of the right answers, as an array."""
    if isinstance(result, Masked):
        return np.ma.array(nominal(result.data), mask=result.mask.copy())
    if isinstance(result, Complex):
        pairs = np.stack([nominal(part) for part in result], -1)
        return np.ascontiguousarray(pairs).view(f"c{2 * pairs.itemsize}")[..., 0]
    with np.errstate(all="ignore"):
        return result.rounded() if isinstance(result, Near) else result


def same(a, b):
    """The same bits, but for those of a NaN."""
    bits = f"u{a.dtype.itemsize}"
    return (a.view(bits) == b.view(bits)) | ((a != a) & (b != b))
