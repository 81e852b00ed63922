"""The edges of a histogram's bins, as NumPy makes them, and the bin of each element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.groups import require_few_groups
from warpfold.frontends.numpy.searching import rank_in
from warpfold.graph.dtypes import FLOAT64, INT32, Array, DType, is_float, working_dtype
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.primitives import coordinates, fail_if, full_like, result_type, where
from warpfold.tracing.trace import described
from warpfold.tracing.traced import Traced, is_masked, traced

#: Gives the edges with these numbers, which are whole floats.
EdgeFormula = Callable[[Any], Any]


class Bins(NamedTuple):
    #: A NumPy array if they are known while tracing.
    edges: Any
    #: What evenly spaced edges were computed from. None for those that the caller gave.
    ends: tuple[Any, Any] | None = None

    @property
    def size(self) -> int:
        return max(len(self.edges) - 1, 0)


def bins_of(x: Traced, bins: Any, limits: Any, *, is_alone: bool = True) -> Bins:
    """The bins for x. Unless it `is_alone`, they follow `np.histogramdd`: no cast, no check."""
    if isinstance(bins, str):
        raise cannot_compile(
            f"a histogram with bins={bins!r}",
            "Pass a number, or the edges from np.histogram_bin_edges.",
        )
    if x.dtype.kind == "c":
        raise cannot_compile("a histogram of complex numbers", "Take it of abs(z) or z.real.")
    if np.ndim(bins) if isinstance(bins, list | tuple | range) else getattr(bins, "ndim", 0):
        return Bins(_given_edges(x, bins))
    if (count := operator.index(bins)) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    require_few_groups(count, x.size, "bins")
    first, last = _ends(x, limits)
    dtype = _inexact(first, last, *[x] * is_alone)
    if traced_leaves((first, last)):
        numbers = coordinates(x.trace, count + 1)
        spaced = _formula(first, last, count, _inexact(first, last), dtype)(numbers)
        edges: Any = where(numbers == count, traced(x.trace, last).astype(dtype), spaced)
    else:
        edges = np.linspace(first, last, count + 1, dtype=dtype)
    if is_alone:
        message = f"Too many bins for data range. Cannot create {count} finite-sized bins."
        fail_if(edges[:-1] >= edges[1:], message)
    return Bins(edges, (first, last) if is_alone or type(edges) is np.ndarray else None)


def _given_edges(x: Traced, bins: Any) -> Any:
    edges = bins if isinstance(bins, Traced) else described(bins)
    edges = edges if isinstance(edges, np.ndarray) else traced(x.trace, bins)
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    fail_if(edges[:-1] > edges[1:], "`bins` must increase monotonically, when an array")
    return edges


def _ends(x: Traced, limits: Any) -> tuple[Any, Any]:
    first, last = limits if limits is not None else (x.min(), x.max()) if x.size else (0, 1)
    first, last = map(_unmasked, (first, last))
    fail_if(first > last, "max must be larger than min in range parameter.")
    origin = "autodetected" if limits is None else "supplied"
    fail_if(~(np.isfinite(first) & np.isfinite(last)), f"the {origin} range is not finite")
    if not traced_leaves((first, last)):
        return (first - 0.5, last + 0.5) if first == last else (first, last)
    return where(first == last, first - 0.5, first), where(first == last, last + 0.5, last)


def _unmasked(end: Any) -> Any:
    return end.filled(0) if is_masked(end) else end


def _inexact(*values: Any) -> DType:
    dtype = result_type(*values)
    return dtype if is_float(dtype) else FLOAT64


def _formula(first: Any, last: Any, count: int, within: DType, dtype: DType) -> EdgeFormula:
    """The arithmetic of `np.linspace`, whose last element is `last` whatever this gives."""
    start, stop = (x.astype(within) if type(x) is Traced else within.type(x) for x in (first, last))
    step = (stop - start) / count
    return lambda number: (number.astype(within) * step + start).astype(dtype)


def labels_in(bins: Bins, x: Traced) -> Traced:
    """The int32 bin of each element, or -1. Only the last bin holds its right edge."""
    edges, x = bins.edges, x.numbers[0]
    if not (count := bins.size):
        return full_like(x, -1, INT32)
    dtype = result_type(x, edges)
    # float64 orders narrow integers among any edges.
    dtype = FLOAT64 if not is_float(dtype) and x.itemsize < 8 and x.trace.has_float64 else dtype
    x, edges = x.astype(dtype), edges.astype(dtype)
    if type(edges) is Traced and bins.ends:
        label = _corrected_twice(x, bins.ends, count)
    elif type(edges) is not Traced and (rule := _arithmetic(edges, bins.ends, x.trace.has_float64)):
        label = rule(x)
    else:
        label = rank_in(traced(x.trace, edges)[1:-1], x, "right")
    return where((x >= edges[0]) & (x <= edges[-1]), label, -1)


def _corrected_twice(x: Traced, ends: tuple[Any, Any], count: int) -> Any:
    """An estimate, moved by a bin if x is not between its edges."""
    first, last = ends
    edge = _formula(first, last, count, _inexact(first, last), x.dtype)
    work = working_dtype(x.dtype)
    low, high = (traced(x.trace, end).astype(work) for end in ends)
    number = np.minimum(np.floor((x.astype(work) - low) / (high - low) * count), count - 1)
    label = number.astype(INT32) - (x < edge(number)) + (x >= edge(number + 1))
    return np.clip(label, 0, count - 1)


def _arithmetic(
    edges: Array, ends: tuple[Any, Any] | None, has_float64: bool
) -> Callable[[Any], Any] | None:
    """The cheapest rule that finds each bin with no load. None if the edges are uneven.

    No rule's bin falls as x rises. So one that is right at both ends of each bin is exact.
    """
    if edges.dtype.kind != "f":
        return None
    count, work = len(edges) - 1, working_dtype(edges.dtype)
    first, last = ends or (edges[0], edges[-1])
    with np.errstate(all="ignore"):
        low = work.type(edges[0])
        scale = count / (work.type(edges[-1]) - low)
        if not 0 < scale < np.inf:
            return None
        precisions = dict.fromkeys([work, *[FLOAT64] * has_float64])
        formulas = (_formula(first, last, count, x, edges.dtype) for x in precisions)
        probes = np.stack([edges[:-1], np.nextafter(edges[1:], -np.inf, dtype=edges.dtype)])
        for formula in (None, *formulas):
            rule = functools.partial(_scaled, low=low, scale=scale, count=count, edge=formula)
            if (rule(probes) == np.arange(count)).all():
                return rule
    return None


def _scaled(x: Any, low: Any, scale: Any, count: int, edge: EdgeFormula | None) -> Any:
    """The bin of x, real or traced, by scaling. With `edge`, the nearest edge decides."""
    position = (x.astype(scale.dtype) - low) * scale
    if edge is None:
        return np.minimum(position.astype(INT32), count - 1)
    nearest = np.rint(position)
    return np.minimum(nearest.astype(INT32) - (x < edge(nearest)), count - 1)
