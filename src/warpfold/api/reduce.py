"""`wf.reduce`, and `ufunc.reduce` inside `fuse`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.api import numpy_named
from warpfold.api.arguments import Axes
from warpfold.api.entry import Inputs, entry
from warpfold.api.reduction import Selection, select
from warpfold.api.statistics import evaluate, inputs_of
from warpfold.graph.dispatch import implements
from warpfold.graph.dtypes import BOOL
from warpfold.graph.errors import cannot_compile
from warpfold.graph.functions import as_traced
from warpfold.graph.functions import where as choose
from warpfold.graph.traced import Traced
from warpfold.reducers.custom import Reducer


def reduce(
    x: Any,
    statistics: str | Sequence[str] | Reducer,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
    min_count: int = 0,
    ddof: float = 0,
) -> Any:
    """Several statistics, or a `Reducer`, from one read of the data.

    Args:
        x: An array. For cov and corr a tuple of two that broadcast together, and for a `Reducer`
            of any number.
        statistics: A name gives an array, and a list of names a named tuple of arrays. The names:
            sum, prod, mean, var, std, skew, kurtosis, cov, corr, min, max, ptp, argmin, argmax,
            any, all, count, count_nonzero, absmax, norm, logsumexp, bitwise_and, bitwise_or,
            bitwise_xor.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs. They broadcast to `x`, may be fractional and must
            not be negative. An element of weight 0 is left out, and count is the total weight.
        skipna: Whether to leave out positions where an array or the weight is NaN.
        min_count: A slice with fewer elements left gives NaN, or -1 for argmin and argmax. If it
            is not 0, integer results other than those and the counts become float64.
        ddof: What var, std and cov subtract from the count.

    Where no element of a slice is left, argmin and argmax give -1, and min and max give NaN
    (or, for integers without `min_count`, raise ValueError).
    """
    if isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistics))
    return _reduce(x, statistics, axis, keepdims, where, weights, skipna, min_count, ddof)


@entry()
def _reduce(
    x: Any,
    statistics: Any,
    axis: Axes,
    keepdims: bool,
    where: Any,
    weights: Any,
    skipna: bool,
    min_count: int,
    ddof: float,
) -> Any:
    inputs = x if isinstance(x, Inputs) else [x]
    selection = Selection(
        inputs, axis, keepdims, where, skipna=skipna, weights=weights, min_count=min_count
    )
    return evaluate(selection, statistics, ddof)


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, dtype, **keywords: function(
        a if dtype is None else a.astype(dtype), **keywords
    )


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, dtype, **keywords: function(a.astype(BOOL), dtype=BOOL, **keywords)


def _loop_dtype(ufunc: np.ufunc, a: Traced, dtype: Any) -> Any:
    """Unlike a mean, a ufunc of floats takes integers in the narrowest float that holds them."""
    return ufunc.resolve_dtypes((a.dtype, a.dtype, None))[-1] if dtype is None else dtype


def _logaddexp(a: Traced, dtype: Any, **keywords: Any) -> Any:
    return numpy_named.logsumexp(a, dtype=_loop_dtype(np.logaddexp, a, dtype), **keywords)


def _hypot(
    a: Traced, dtype: Any, axis: Axes, out: Any, keepdims: bool, initial: Any, where: Any
) -> Traced:
    selection = select([a], axis, keepdims, where, out=out)
    norm = selection.real("norm", _loop_dtype(np.hypot, a, dtype), initial)
    # Here infinity wins over NaN, which it does not in a norm.
    is_infinite = numpy_named.any(np.isinf(a), axis, keepdims=keepdims, where=where)
    return selection.delivered(choose(is_infinite, np.inf, norm))


_UFUNC_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: numpy_named.sum,
    np.multiply: numpy_named.prod,
    np.minimum: _extreme(numpy_named.min),
    np.maximum: _extreme(numpy_named.max),
    np.fmin: _extreme(numpy_named.nanmin),
    np.fmax: _extreme(numpy_named.nanmax),
    np.bitwise_and: numpy_named.bitwise_and,
    np.bitwise_or: numpy_named.bitwise_or,
    np.bitwise_xor: numpy_named.bitwise_xor,
    np.logical_and: _logical(numpy_named.bitwise_and),
    np.logical_or: _logical(numpy_named.bitwise_or),
    np.logical_xor: _logical(numpy_named.bitwise_xor),
    np.logaddexp: _logaddexp,
    np.hypot: _hypot,
}


@implements("reduce")
def _ufunc_reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Axes = 0,
    dtype: Any = None,
    out: tuple[Any] | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if ufunc not in _UFUNC_REDUCTIONS:
        raise cannot_compile(f"np.{ufunc.__name__}.reduce", "Write it as a wf.Reducer.")
    target = out[0] if out else None
    array, *_ = as_traced(array, *(x for x in (target, where) if isinstance(x, Traced)))
    return _UFUNC_REDUCTIONS[ufunc](
        array, dtype=dtype, axis=axis, out=target, keepdims=keepdims, initial=initial, where=where
    )


@implements("outer")
def _ufunc_outer(ufunc: np.ufunc, a: Any, b: Any, **keywords: Any) -> Any:
    a, b = as_traced(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **keywords)
