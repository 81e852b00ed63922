"""The built-in reducers by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from warpfold.graph.dtypes import DType, unsigned
from warpfold.graph.trace import ConstantTrace
from warpfold.reducers import extremes, moments, spread, sums, weighted
from warpfold.reducers.algebra import Algebra
from warpfold.reducers.base import BlockReducer, to_algebra
from warpfold.reducers.logsumexp import logsumexp


def _bitwise(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    return sums.of_integers(ufunc, unsigned(dtype.itemsize), result)


#: Each makes a reducer from the dtypes of its elements and of its result.
_FACTORIES: dict[str, Callable[[DType, DType], BlockReducer]] = {
    "sum": sums.sum_,
    "prod": sums.prod,
    "dot": sums.dot,
    "mean": sums.mean,
    "count": sums.count,
    "count_nonzero": sums.count_nonzero,
    "any": partial(sums.truth, np.bitwise_or),
    "all": partial(sums.truth, np.bitwise_and),
    "bitwise_and": partial(_bitwise, np.bitwise_and),
    "bitwise_or": partial(_bitwise, np.bitwise_or),
    "bitwise_xor": partial(_bitwise, np.bitwise_xor),
    "var": spread.var,
    "std": spread.std,
    "norm": spread.norm,
    "min": partial(extremes.extreme, np.minimum),
    "max": partial(extremes.extreme, np.maximum),
    "absmax": extremes.max_of_magnitudes,
    "argmin": partial(extremes.arg_extreme, np.minimum),
    "argmax": partial(extremes.arg_extreme, np.maximum),
    "logsumexp": logsumexp,
    "skew": moments.skew,
    "kurtosis": moments.kurtosis,
    "cov": moments.cov,
    "corr": moments.corr,
    # These take the weights as their last element.
    "weighted sum": weighted.sum_,
    "weighted mean": weighted.mean,
    "weighted norm": weighted.norm,
    "weighted var": partial(spread.var, is_weighted=True),
    "weighted std": partial(spread.std, is_weighted=True),
    "weighted skew": partial(moments.skew, is_weighted=True),
    "weighted kurtosis": partial(moments.kurtosis, is_weighted=True),
    "weighted cov": partial(moments.cov, is_weighted=True),
    "weighted corr": partial(moments.corr, is_weighted=True),
}


def builtin_reducer(name: str, dtype: DType, result: DType) -> BlockReducer:
    return _FACTORIES[name](dtype, result)


@functools.cache
def builtin_algebra(
    name: str,
    elements: tuple[DType, ...],
    parameters: tuple[DType, ...],
    result: DType,
    is_masked: bool,
    has_initial: bool,
) -> Algebra:
    """With `has_initial`, the parameters are the initial value and whether it is selected."""
    reducer = _FACTORIES[name](elements[0], result)
    if has_initial:
        reducer = reducer.with_initial()
    return to_algebra(reducer, ConstantTrace(), elements, parameters, is_masked=is_masked)
