"""Order statistics by a sort and exact arithmetic, and data that would mislead a sample."""

import math
from fractions import Fraction

import numpy as np

from support.exact import is_float

METHODS = [
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"),
    *("lower", "higher", "midpoint", "nearest"),
]


def quantile_of(values, q, method="linear"):
    """Of one slice, as the nearest float64, or the element itself if it falls on one."""
    if not len(values) or (values != values).any():
        return math.nan
    ordered = np.sort(values.astype("f8") if is_float(values.dtype) else values)
    # Among 0, 1, 2, ... a quantile is its own place.
    place = float(np.quantile(np.arange(len(values), dtype="f8"), float(q), method=method))
    low, high = ordered[math.floor(place)].item(), ordered[math.ceil(place)].item()
    if low == high or math.isinf(low) or math.isinf(high):
        return low if low == high else low + high
    share = Fraction(place) % 1
    return float(Fraction(low) * (1 - share) + Fraction(high) * share)


def assert_quantiles(found, x, q, axis=None, method="linear", where=True, skipna=False):
    """Each is within an ulp of the larger of its dtype's and float64's."""
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis) % x.ndim)
    taken = np.broadcast_to(where, x.shape) & (x == x if skipna else True)
    last, length = range(-len(axes), 0), math.prod(x.shape[at] for at in axes)
    rows, masks = (np.moveaxis(y, axes, last).reshape(-1, length) for y in (x, taken))
    found = np.asarray(found).reshape(np.size(q), len(rows))
    checked = np.unique(np.r_[np.linspace(0, len(rows) - 1, 40).astype(int), -2:0] % len(rows))
    for share, results in zip(np.ravel(q), found, strict=True):
        wanted = [quantile_of(rows[at][masks[at]], share, method) for at in checked]
        if not is_float(found.dtype):
            assert results[checked].tolist() == wanted
            continue
        with np.errstate(over="ignore"):
            wanted = np.array(wanted, "f8").astype(found.dtype).astype("f8")
        eps = 2.0**-7 if found.dtype.kind != "f" else np.finfo(found.dtype).eps
        np.testing.assert_allclose(results[checked].astype("f8"), wanted, rtol=eps, atol=0)


def pattern(name, length, dtype="f4"):
    at = np.arange(length)
    return {
        "random": lambda: np.random.default_rng(length).normal(0, 1000, length),
        "sorted": lambda: at,
        "reversed": lambda: -at,
        "constant": lambda: at * 0 + 7,
        "two values": lambda: at % 2,
        "organ pipe": lambda: np.minimum(at, length - at),
        "periodic": lambda: at % 64,
        "lumps": lambda: at // 1000 * 7919 % 101,
    }[name]().astype(dtype)


PATTERNS = [
    *("random", "sorted", "reversed", "constant"),
    *("two values", "organ pipe", "periodic", "lumps"),
]


def best_of(x, k, axis=-1, largest=True):
    """The indices that top_k should give."""
    numbers = x.astype("f8") if is_float(x.dtype) else x
    keys = numbers if not largest else -numbers if is_float(x.dtype) else ~numbers
    return np.take(np.argsort(keys, axis, kind="stable"), np.arange(k), axis)
