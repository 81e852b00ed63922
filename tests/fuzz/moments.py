"""The reference for weighted sums and moments, with the bounds of docs/accuracy.md."""

import numpy as np

from fuzz.bounds import WIDE, Complex, Near, wide
from fuzz.running import CANCELLATION, cumsum

#: In ulp, for float64. Narrower floats have 1.
BOUNDS = {"sum": 2, "mean": 2, "var": 8, "std": 8, "norm": 8, "cov": 8, "corr": 8}
BOUNDS |= {"skew": 16, "kurtosis": 16}


def _total(terms):
    return cumsum(np.pad(terms, [(0, 0), (1, 0)]))[:, -1]


def _centred(x, w):
    """Taken first from the heaviest element, so that no offset costs precision."""
    if x.size:
        x = x - np.take_along_axis(x, w.argmax(1)[:, None], 1)
    for _ in range(2):
        x = np.where(w == 0, 0, x - (_total(w * x) / _total(w))[:, None])
    return x


def _value_and_size(name, x, y, w, freedom):
    """The size is that in whose last place the error is measured."""
    count = _total(w)
    if name in ("sum", "mean"):
        total, over = _total(w * x), count if name == "mean" else 1
        return total / over, np.maximum(abs(total), _total(abs(w * x)) / CANCELLATION) / over
    if name == "norm":
        return (np.sqrt(_total(w * x * x)),) * 2
    dx = _centred(x, w)
    dy = dx if y is x else _centred(y, w)
    xx = _total(w * dx * dx)
    if name in ("var", "std"):
        return (xx / freedom if name == "var" else np.sqrt(xx / freedom),) * 2
    if name == "skew":
        cubes = w * dx * dx * dx
        return [_total(terms) / xx * np.sqrt(count / xx) for terms in (cubes, abs(cubes))]
    if name == "kurtosis":
        ratio = _total(w * np.square(dx * dx)) / xx * count / xx
        return ratio - 3, np.maximum(ratio, 3)
    xy, product = _total(w * dx * dy), np.sqrt(xx * _total(w * dy * dy))
    return (xy / freedom, product / freedom) if name == "cov" else (xy / product, np.ones_like(xy))


def _of_parts(name, real, imag):
    if name in ("sum", "mean"):
        return Complex(real, imag)
    a, b = real.exact, imag.exact
    ulps = BOUNDS[name] if real.dtype == np.float64 else 1
    near = Near.within(ulps, a + b if name == "var" else np.sqrt(a * a + b * b), real.dtype)
    near.slack[np.isinf(real.slack)] = np.inf
    return near


def moment(name, inputs, taken, weights, dtype, ddof=0, skips_nan=False):
    """Of each row. `inputs` has one array of rows, or two for cov and corr."""
    if (z := inputs[0]).dtype.kind == "c":
        options = taken, weights, dtype, ddof, skips_nan
        return _of_parts(name, *(moment(name, [x], *options) for x in (z.real, z.imag)))
    w = np.where(taken, WIDE(1) if weights is None else wide(weights), 0)
    # Central moments use all the bits of a 64-bit integer.
    is_central = name not in ("sum", "mean", "norm")
    exact = (x.astype(WIDE) if is_central and x.dtype.kind in "iu" else wide(x) for x in inputs)
    x, *others = (np.where(taken, rows, 0) for rows in exact)
    count = _total(w)
    freedom = np.where(count > ddof, count - ddof, np.nan if skips_nan else 0)
    value, size = _value_and_size(name, x, others[0] if others else x, w, freedom)
    ulps = BOUNDS[name] if dtype == np.float64 else 1
    if name in ("sum", "mean") and weights is not None and dtype == np.float64:
        # The reference rounds each product, which tells where they cancel.
        ulps += CANCELLATION * 2**-11 * (size > 10 * abs(value)) + 0.1
    near = Near.within(ulps, value, dtype, size)
    near.slack[np.isinf(w).any(1)] = np.inf
    if dtype == np.float64:
        is_negligible = taken & (w < w.max(1, keepdims=True, initial=0) * WIDE(2.0**-800))
        near.slack[is_negligible.any(1)] = np.inf
    return near
