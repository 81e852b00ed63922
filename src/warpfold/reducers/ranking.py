"""Which two elements a quantile lies between, by each of NumPy's methods, and the value there."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, INT64, DType, is_float
from warpfold.graph.nodes import leaf
from warpfold.graph.ops import Node, Ranking
from warpfold.reducers.base import arguments_of
from warpfold.reducers.block import as_state
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call, constant_trace

#: (count, q) -> a place among the sorted elements, counted from 0. It may lie between two.
Place = Callable[[Traced, Traced], Traced]


def _plotted(alpha: float, beta: float) -> Place:
    """Hyndman and Fan's: element k stands at (k - alpha) / (n + 1 - alpha - beta)."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _rounded(rounding: np.ufunc) -> Place:
    return lambda n, q: call(rounding, (n - 1) * q)


def _between_steps(n: Traced, q: Traced) -> Traced:
    place: Traced = (call(np.ceil, n * q) + call(np.floor, n * q) - 1) / 2
    return place


#: These give an element itself, so they keep its dtype.
PICKING: dict[str, Place] = {
    "inverted_cdf": lambda n, q: call(np.ceil, n * q) - 1,
    "closest_observation": lambda n, q: call(np.rint, n * q) - 1,
    "lower": _rounded(np.floor),
    "higher": _rounded(np.ceil),
    "nearest": _rounded(np.rint),
}
METHODS: dict[str, Place] = PICKING | {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (PICKING["lower"](n, q) + PICKING["higher"](n, q)) / 2,
    "averaged_inverted_cdf": _between_steps,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(1 / 2, 1 / 2),
    "weibull": _plotted(0, 0),
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
}


def found_leaves(dtype: DType) -> tuple[Node, Node, Node, Node]:
    """The leaves of a `Ranking` for the two elements, the count, and whether there is a NaN."""
    low, high = leaf("left", dtype, 0), leaf("left", dtype, 1)
    return low, high, leaf("left", INT64, 2), leaf("left", BOOL, 3)


def _between(low: Traced, high: Traced, share: Traced) -> Traced:
    """A weighted mean of the two, since their difference could overflow."""
    rest = 1 - share
    part = rest * low
    rounding = fma((1 - rest) - share, low, fma(rest, low, -part))
    value = fma(share, high, part) + where(np.isfinite(part), rounding, 0)
    value = where(value < low, low, where(value > high, high, value))
    return where(share == 0, low, value)


@functools.cache
def ranking(
    method: str,
    dtype: DType,
    q_dtype: DType,
    whole: int,
    result: DType,
    is_weighted: bool,
    real: DType = FLOAT64,
) -> Ranking:
    """q counts parts of `whole`, which is 1 or 100. The place is worked out in `real`."""
    trace = constant_trace()
    *_, q, least = arguments_of(trace, (dtype, q_dtype, INT64))
    low, high, count, has_nan = as_state(trace, found_leaves(dtype))
    q, n = q.astype(real), count.astype(real)
    place = METHODS[method](n, q if whole == 1 else q / whole)
    # A q that is out of range, or NaN, fails the call only after its kernels have run.
    place = where(place < n - 1, place, n - 1)
    place = where(place > 0, place, 0)
    rank = call(np.floor, place)
    share = (place - rank).astype(FLOAT64)
    if is_weighted:
        share = where(low == high, 0.0, 0.0 if method in PICKING else 0.5)
    # Without AVX-512's conversions, this is five times as quick as a cast.
    rank = (rank.astype(FLOAT64) + 2.0**52).view(INT64) & (1 << 52) - 1
    value = low.astype(result)
    is_picked = method in PICKING or not is_float(result)
    if not is_picked:
        value = _between(low.astype(FLOAT64), high.astype(FLOAT64), share).astype(result)
    if is_float(result):
        # Which zero a sort leaves in which place would depend on the method and the device.
        value = where(has_nan | (count < least), np.array(np.nan, result), value + result.type(0))
    following = rank if is_picked else rank + (share > 0)
    if real != FLOAT64:  # It may have rounded the count up.
        last = where(count > 0, count - 1, 0)
        rank, following = (where(x < last, x, last) for x in (rank, following))
    return Ranking(rank.node, following.node, share.node, value.node)


@functools.cache
def given_rank(dtype: DType) -> Ranking:
    """The element whose rank is the int64 q."""
    rank = leaf("argument", INT64, 2)
    return Ranking(rank, rank, rank, found_leaves(dtype)[0])
