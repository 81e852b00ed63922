"""The reference for what can be scanned. Each function runs along the last axis."""

import numpy as np
from support.exact import is_float

from fuzz.bounds import WIDE, Complex, Near, is_inexact, ulp, wide

#: A sum's bound is in ulp of the result, until its terms cancel by more than this.
CANCELLATION = 10_000


def cumsum(terms):
    """In twice the precision of WIDE: each addition's error is found, and added in turn."""
    sums = np.cumsum(terms, -1)
    before, after = sums[..., :-1], sums[..., 1:]
    added = after - before
    errors = np.cumsum((before - (after - added)) + (terms[..., 1:] - added), -1)
    np.add(after, errors, after, where=np.isfinite(after) & (errors != 0))
    return sums


def _sum(x):
    if x.dtype.kind == "c":
        return Complex(_sum(x.real), _sum(x.imag))
    if not is_float(x.dtype):
        return np.cumsum(x, -1, x.dtype)
    terms, is_double = wide(x), x.dtype == np.float64
    sums, sizes = cumsum(terms), np.cumsum(abs(terms), -1)
    near = Near.within(1 + is_double, sums, x.dtype, np.maximum(abs(sums), sizes / CANCELLATION))
    # Small whole numbers add up exactly, in any order.
    is_whole = np.logical_and.accumulate(terms == np.rint(terms), -1)
    near.slack[is_whole & (sizes < 2 ** (53 if is_double else 24))] = 0
    return near


def _complex_prod(x):
    """It is worked out in complex128, whose range any of its partial products may leave."""
    factors = x.astype(np.clongdouble)
    is_in_range = np.cumsum(abs(np.log2(abs(factors) + (x == 0))), -1) < 900
    ulps = 1 + np.arange(x.shape[-1]) * (3 if x.dtype == np.complex128 else 2**-27)
    return Complex.within(ulps, np.cumprod(factors, -1), x.dtype, is_in_range)


def _prod(x):
    if x.dtype.kind == "c":
        return _complex_prod(x)
    if not is_float(x.dtype):
        return np.cumprod(x, -1, x.dtype)
    logs = np.nan_to_num(np.log2(abs(x.astype(np.float64))), posinf=0, neginf=0)
    exponents = np.rint(np.cumsum(logs, -1)).astype(np.int64)
    mantissas = np.cumprod(np.ldexp(wide(x), -np.diff(exponents, prepend=0)), -1)
    products = np.ldexp(mantissas, exponents.clip(-2000, 2000))
    factors = np.arange(x.shape[-1]) * WIDE(2**-53)
    slack = ulp(products, x.dtype) + abs(products) * factors
    return Near(products, np.where(np.isfinite(products), slack, 0), x.dtype)


def _logsumexp(x):
    terms = wide(x)
    exact = np.logaddexp.accumulate(terms, -1)
    size = np.maximum(abs(exact), abs(np.maximum.accumulate(terms, -1)))
    # The reference itself rounds at each element.
    own = np.arange(x.shape[-1]) * float(np.finfo(WIDE).eps) / float(ulp(WIDE(1), x.dtype))
    return Near.within(4 + own / 2, exact, x.dtype, size)


def _ordered(bits):
    """The bits of a float64 as an integer of the same order, -0 below +0, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _extreme(ufunc):
    def running(x):
        if not is_float(x.dtype):
            return ufunc.accumulate(x, -1)
        keys = ufunc.accumulate(_ordered(x.astype(np.float64).view(np.int64)), -1)
        has_nan = np.logical_or.accumulate(x != x, -1)
        return np.where(has_nan, np.nan, _ordered(keys).view(np.float64)).astype(x.dtype)

    return running


def _plain(ufunc):
    return lambda x: ufunc.accumulate(x, -1, x.dtype)


RUNNING = {
    "sum": _sum,
    "prod": _prod,
    "logsumexp": _logsumexp,
    "min": _extreme(np.minimum),
    "max": _extreme(np.maximum),
    "any": _plain(np.logical_or),
    "all": _plain(np.logical_and),
    "bitwise_and": _plain(np.bitwise_and),
    "bitwise_or": _plain(np.bitwise_or),
    "bitwise_xor": _plain(np.bitwise_xor),
}


def result_dtype(name, dtype):
    if name in ("any", "all"):
        return np.dtype(bool)
    if is_float(dtype) and name.startswith("bitwise"):
        raise TypeError("bitwise statistics take no floats")
    if dtype.kind == "c" and name not in ("sum", "prod"):
        raise TypeError(f"{name} takes no complex numbers")
    if is_inexact(dtype) or name not in ("sum", "prod", "logsumexp"):
        return dtype
    return np.dtype("f8" if name == "logsumexp" else "u8" if dtype.kind == "u" else "i8")


def identity(name, dtype):
    if name not in ("min", "max", "logsumexp"):
        return np.array({"prod": 1, "all": 1, "bitwise_and": -1}.get(name, 0)).astype(dtype)
    if is_float(dtype):
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(high if name == "min" else low, dtype)


def prefixes(name, rows, taken, initial=None, dtype=None):
    """The statistic of the first 0, 1, 2 and so on of each row's elements, of those taken."""
    dtype = result_dtype(name, rows.dtype) if dtype is None else np.dtype(dtype)
    nothing = identity(name, dtype)
    start = np.full((len(rows), 1), nothing if initial is None else initial, dtype)
    return RUNNING[name](np.concatenate([start, np.where(taken, rows.astype(dtype), nothing)], 1))
