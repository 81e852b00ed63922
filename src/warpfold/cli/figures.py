"""The figures of an array's slices, from one read of its elements."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import FLOAT64, Array, Shape, is_float
from warpfold.statistics.builtin.counts import COUNT_NONZERO
from warpfold.statistics.builtin.extrema import MAX, MIN
from warpfold.statistics.builtin.mean import MEAN
from warpfold.statistics.builtin.variance import STD
from warpfold.statistics.selection import Selection
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call


class Figures(NamedTuple):
    """Arrays of one shape. Where `values` is 0, min, max, mean and std mean nothing."""

    #: How many elements are not NaN.
    values: Array
    min: Array
    max: Array
    mean: Array
    std: Array
    inf_count: Array
    nan_count: Array

    def map(self, function: Callable[[Array], Array]) -> "Figures":
        return Figures(*map(function, self))


def no_figures(shape: Shape) -> Figures:
    """The figures of empty slices."""
    return Figures(*[np.zeros(shape, np.int64)] * len(Figures._fields))


def figures_of(numbers: Selection) -> tuple[Any, ...]:
    """The fields of `Figures` but `nan_count`, for a selection that skips NaN.

    `wf.reduce` would not do: it has no float64 mean of float32, and no count of infinities.
    """
    x = Traced(numbers.trace, numbers.x)
    shown = FLOAT64 if is_float(x.dtype) else np.uint8 if x.dtype == np.bool_ else x.dtype
    return (
        numbers.count(),
        MIN(numbers).astype(shown),
        MAX(numbers).astype(shown),
        MEAN(numbers.but(dtype=FLOAT64)),
        STD(numbers.but(dtype=FLOAT64)),
        COUNT_NONZERO(numbers.over(call(np.isinf, x))),
    )
