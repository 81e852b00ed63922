"""Binary search in a sorted table, and the NumPy functions that are made of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.frontends.numpy.picking import checked_index
from warpfold.graph.dtypes import FLOAT64, INT32, INTP
from warpfold.graph.gathers import gather
from warpfold.graph.nodes import constant
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced, fail_if, full_like, result_type, where
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements


def loaded(table: Traced, position: Traced) -> Traced:
    """`table[position]`, for positions that are known to be in bounds."""
    spread = table.reshape(len(table), *[1] * position.ndim)
    return Traced(table.trace, gather(spread.node, [position.node]))


def rank_in(table: Traced, x: Traced, side: str) -> Traced:
    """How many of the table's elements sort before x, or for "right" not after it. NaN is last.

    Every element takes the same steps, so the search vectorises. It stays inside any table.
    """
    common, left = result_type(table, x), len(table)
    dtype = INT32 if left <= np.iinfo(INT32).max else INTP
    x = x.astype(common)
    if not left:
        return full_like(x, 0, dtype)

    def is_before(position: Traced) -> Traced:
        entry = loaded(table, position).astype(common)
        return (entry <= x) | (x != x) if side == "right" else ~(entry >= x) & (entry == entry)

    start = Traced(x.trace, constant(0, dtype))
    while half := left // 2:
        middle = start + half
        start, left = where(is_before(middle), middle, start), left - half
    return start + is_before(start)


def _require_line(name: str, table: Traced) -> None:
    if table.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not {table.ndim}")


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Traced:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v, *order = as_traced(a, v, *([] if sorter is None else [sorter]))
    _require_line("a", a)
    for positions in order:
        if positions.dtype.kind not in "iu" or positions.ndim != 1:
            raise TypeError("sorter must be a line of integers")
        if positions.shape != a.shape:
            raise ValueError("sorter.size must equal a.size")
        a = a[np.clip(checked_index(positions, 0, len(a), ValueError, "a sorter"), 0, len(a) - 1)]
    return rank_in(a, v, side).astype(INTP)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Traced:
    x, bins = as_traced(x, bins)
    if x.dtype.kind == "c":
        raise TypeError("x may not be complex")
    _require_line("bins", bins)
    falls, rises = (bins[:-1] > bins[1:]).any(), (bins[:-1] < bins[1:]).any()
    fail_if(falls & rises, "bins must be monotonically increasing or decreasing")
    rank = rank_in(where(falls, bins[::-1], bins), x, "left" if right else "right")
    return where(falls, len(bins) - rank, rank).astype(INTP)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        raise cannot_compile("np.interp with period=", "Sort xp % period, and pass x % period.")
    x, xp, fp, *_ = as_traced(x, xp, fp, *(y for y in (left, right) if y is not None))
    if fp.dtype.kind == "c":
        raise cannot_compile("np.interp of complex values", "Interpolate each part by itself.")
    x, xp, fp = (y.astype(FLOAT64, casting="safe") for y in (x, xp, fp))
    _require_line("xp", xp)
    if fp.shape != xp.shape:
        raise ValueError("fp and xp are not of the same length")
    if not len(xp):
        if x.size:
            raise ValueError("array of sample points is empty")
        return x
    value = fp[0] if len(xp) == 1 else _between(x, xp, fp)
    for is_beyond, given, end in ((x < xp[0], left, fp[0]), (x > xp[-1], right, fp[-1])):
        value = where(is_beyond, end if given is None else given, value)
    return value


def _between(x: Traced, xp: Traced, fp: Traced) -> Traced:
    """Beside an infinite value, the line is drawn from whichever end gives a number."""
    segment = rank_in(xp[1:-1], x, "right")
    x0, x1, y0, y1 = (loaded(y[part], segment) for y in (xp, fp) for part in np.s_[:-1, 1:])
    slope = (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    backward = where((backward != backward) & (y0 == y1) & (x == x), y0, backward)
    return where(x == x1, y1, where(x == x0, y0, where(forward == forward, forward, backward)))
