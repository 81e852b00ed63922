"""The figures of an array's slices, from one read of its elements."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from warpfold.api.reduction import Selection
from warpfold.graph.dtypes import FLOAT64, Array, Shape, is_float
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call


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
    """All but `nan_count`, for a selection that skips NaN.

    Names would not do: they give no float64 mean of float32, and no count of infinities.
    """
    x = Traced(numbers.trace, numbers.x)
    shown = FLOAT64 if is_float(x.dtype) else np.uint8 if x.dtype == np.bool_ else x.dtype
    infinities = copy.copy(numbers)
    infinities.x = call(np.isinf, x).node
    return (
        numbers.plain("count"),
        numbers.extreme("min").astype(shown),
        numbers.extreme("max").astype(shown),
        numbers.mean(FLOAT64),
        numbers.spread("std", FLOAT64),
        infinities.plain("count_nonzero"),
    )
