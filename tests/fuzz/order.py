"""The reference for quantiles: a sort, and exact arithmetic at the place that NumPy gives."""

from fractions import Fraction

import numpy as np
from support.exact import is_float

from fuzz.bounds import WIDE, Near, wide

PICKING = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")


def _places(counts, q, method):
    """Among 0, 1, 2 and so on, a quantile is its own place."""
    different, which = np.unique(np.maximum(counts, 1), return_inverse=True)
    return np.array([np.quantile(np.arange(float(n)), q, method=method) for n in different])[which]


def _weighted_places(weights, q, method):
    """Where the running share reaches q, or halfway from there to where it exceeds q."""
    if not np.isfinite(weights.sum(1).astype("f8")).all():
        raise ValueError("the total weight is not finite")
    running = np.cumsum(weights, 1)
    shares = (running / running[:, -1:]).astype("f8")
    is_exact = (weights == np.rint(weights)).all(1) & (running[:, -1] < 2**24)
    if 0 < q < 1 and (abs(shares - q) < 1e-9)[~is_exact].any():
        raise ValueError("rounding decides")
    if q == 1:
        return np.maximum((weights > 0).sum(1) - 1.0, 0)
    reaches, exceeds = (shares < q).sum(1), (shares <= q).sum(1)
    return reaches + (exceeds - reaches) * (0.0 if method in PICKING else 0.5)


def _between(low, high, share):
    value = low * (1 - share) + high * share
    cancels = np.isfinite(value) & (abs(value) * 64 < abs(low * (1 - share)))
    for at in np.flatnonzero(cancels):
        a, b, part = (Fraction(float(x[at])) for x in (low, high, share))
        value[at] = float(a + (b - a) * part)
    return np.where(low == high, low, value)


def quantile(x, taken, weights, q, method, dtype):
    """Of each row."""
    if x.dtype.kind == "c":
        raise TypeError("complex numbers have no order")
    x, taken = (np.hstack([y, np.zeros((len(y), 1), y.dtype)]) for y in (x, taken))
    x = x.astype("f8") if is_float(x.dtype) else x
    order, counts = np.lexsort((x, ~taken)), taken.sum(1)
    if weights is None:
        place = _places(counts, q, method)
    else:
        weights = np.where(taken, np.pad(wide(weights), [(0, 0), (0, 1)]), 0)
        place = _weighted_places(np.take_along_axis(weights, order, 1), q, method)
    rows = np.arange(len(x))
    low, high = (x[rows, order[rows, f(place).astype(int)]] for f in (np.floor, np.ceil))
    if not is_float(dtype):
        if not counts.all():
            raise ValueError("there is no NaN to give")
        return low
    value = _between(wide(low), wide(high), (place % 1).astype(WIDE)) + 0
    value[(counts == 0) | (taken & (x != x)).any(1)] = np.nan
    near = Near.within(1, value, dtype)
    near.slack[(low == high) | (value == 0)] = 0
    return near
