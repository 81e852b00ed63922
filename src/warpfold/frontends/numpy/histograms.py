"""`np.bincount` and the histograms: a count, or a sum of weights, by group."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from warpfold.arrays.groups import require_few_groups
from warpfold.frontends.numpy.binning import Bins, bins_of, labels_in
from warpfold.graph.dtypes import BOOL, FLOAT64
from warpfold.statistics.arguments import Axes, checked_axes
from warpfold.statistics.builtin.counts import COUNT
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.grouping import Grouping, counted_groups
from warpfold.tracing.frontend import Rules
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.primitives import as_traced, where
from warpfold.tracing.traced import Traced, traced

RULES = Rules()
implements = RULES.implements


def _entered(x: Any, *others: Any) -> Traced:
    """x as a stand-in, where only one of the other arguments may be one yet."""
    return as_traced(x, *traced_leaves(others))[0]


def _totals(
    x: Traced, labels: Traced, groups: int, weights: Any, axis: Axes, **options: Any
) -> Any:
    """Masked elements and masked weights are left out, and an empty bin holds 0."""
    terms = x if weights is None else traced(x.trace, weights)
    if terms.shape != x.shape:
        raise ValueError(f"weights have shape {terms.shape}, but the data have {x.shape}")
    is_taken = True if x.missing is None else ~x.missing
    if not x.ndim:
        terms, labels = terms.reshape(1), labels.reshape(1)
    grouping = Grouping([terms], labels, groups, axis, where=is_taken, **options)
    return (COUNT if weights is None else SUM)(grouping.but(gives_masked=False))


def bin_counts(x: Traced, weights: Any, minlength: int, axis: Axes, *, found: int) -> Any:
    """`found` is what `counted_groups` says of x."""
    if x.dtype.kind not in "biu" and x.size:
        raise TypeError(f"bincount takes integers, not {x.dtype}")
    if x.ndim != 1 and axis is None:
        raise ValueError(f"bincount takes an array of one dimension, not {x.ndim}")
    if found < 0:
        raise ValueError("bincount takes no negative elements")
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None:
        weights = traced(x.trace, weights).astype(FLOAT64, casting="safe")
    x = x if x.size else x.astype(np.uint8)
    # NumPy's sums of no weights are integers.
    weights = weights if x.size or weights is None else weights.astype(int)
    return _totals(x, x, max(found, minlength), weights, axis, is_counted=True)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    labels = _entered(x, weights)
    found = counted_groups(x if type(x) is Traced else np.asarray(x), is_strict=True)
    return bin_counts(labels, weights, minlength, None, found=found)


def _returned(bins: Bins, given: Any, x: Traced) -> Any:
    """Edges that the caller gave are returned as they are. Others are new at each call."""
    return given if bins.edges is given else traced(x.trace, bins.edges).copy()


def _widths(bins: Bins, x: Traced) -> Any:
    return np.diff(traced(x.trace, bins.edges))


def _numbers(a: Traced) -> Traced:
    return a.astype(np.uint8) if a.dtype == BOOL else a


def histogram_along(
    a: Traced, bins: Any, limits: Any, density: Any, weights: Any, axis: Axes
) -> tuple[Any, Any]:
    a = _numbers(a)
    made = bins_of(a, bins, limits)
    totals = _totals(a, labels_in(made, a), made.size, weights, axis, is_known=True)
    if density:
        place = min(checked_axes(axis, a.ndim), default=0)
        widths = _widths(made, a).astype(FLOAT64).reshape(-1, *[1] * (totals.ndim - place - 1))
        totals = totals / widths / totals.sum(place, keepdims=True)
    return totals, _returned(made, bins, a)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    return histogram_along(_entered(a, bins, weights), bins, range, density, weights, None)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    a = _numbers(_entered(a, bins, weights))
    if weights is not None and traced(a.trace, weights).shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    return _returned(bins_of(a, bins, range), bins, a)


def _columns(sample: Any, *others: Any) -> list[Traced]:
    """The sample as one array for each dimension, in their common dtype."""
    if hasattr(sample, "shape"):
        sample = _entered(sample, *others)
        columns = [sample] if sample.ndim < 2 else list(sample.T)
    else:
        columns = [_entered(x, sample, *others) for x in sample]
    if {x.shape for x in columns} != {(columns[0].size,)}:
        raise ValueError("the sample must be a matrix, or lines of one length")
    dtype = np.result_type(*(x.dtype for x in columns))
    return [x.astype(dtype) for x in columns]


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    columns = _columns(sample, bins, weights)
    first, rank = columns[0], len(columns)
    each = list(bins) if _length(bins) is not None else [bins] * rank
    limits = [None] * rank if range is None else range
    if not len(each) == len(limits) == rank:
        raise ValueError(f"bins and range need an entry for each of {rank} dimensions")
    made = [bins_of(*x, is_alone=False) for x in zip(columns, each, limits, strict=True)]
    shape = [x.size for x in made]
    require_few_groups(math.prod(shape), first.size, "bins")
    cell = labels_in(made[0], first)
    for own, x in zip(made[1:], columns[1:], strict=True):
        label = labels_in(own, x)
        cell = where((cell | label) < 0, -1, cell * own.size + label)
    if weights is not None:
        weights = traced(first.trace, weights).astype(FLOAT64, casting="safe")
    totals = _totals(first, cell, math.prod(shape), weights, None, is_known=True)
    totals = totals.astype(FLOAT64).reshape(shape)
    if density:
        total = totals.sum()
        for at, own in enumerate(made):
            totals = totals / _widths(own, first).reshape(-1, *[1] * (rank - at - 1))
        totals = totals / total
    return totals, [_returned(*pair, first) for pair in zip(made, each, strict=True)]


def _length(bins: Any) -> int | None:
    return len(bins) if getattr(bins, "ndim", hasattr(bins, "__len__")) else None


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    each = bins if _length(bins) in (None, 1, 2) else [bins, bins]
    totals, edges = histogramdd([x, y], each, range, density, weights)
    return totals, *edges
