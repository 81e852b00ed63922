"""`ufunc.reduce` and `ufunc.outer`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.frontends.numpy import reductions
from warpfold.frontends.numpy.scans import loop_dtype
from warpfold.graph.dtypes import BOOL
from warpfold.statistics.arguments import Axes
from warpfold.statistics.builtin.norm import NORM
from warpfold.statistics.selection import Selection
from warpfold.tracing import primitives
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, dtype, **keywords: function(
        a if dtype is None else a.astype(dtype), **keywords
    )


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(a: Traced, dtype: Any, **keywords: Any) -> Any:
        if dtype is not None and np.dtype(dtype) != BOOL:
            raise cannot_compile(f"a logical reduction in {np.dtype(dtype)}", "Leave dtype out.")
        return function(a.astype(BOOL), dtype=BOOL, **keywords)

    return reduce


def _logaddexp(a: Traced, dtype: Any, **keywords: Any) -> Any:
    return reductions.logsumexp(a, dtype=loop_dtype(np.logaddexp, a, dtype), **keywords)


def _hypot(
    a: Traced, dtype: Any, axis: Axes, out: Any, keepdims: bool, initial: Any, where: Any
) -> Traced:
    dtype = loop_dtype(np.hypot, a, dtype)
    selection = Selection([a], axis, keepdims, where, dtype=dtype, initial=initial, out=out)
    norm = NORM(selection)
    # Here infinity wins over NaN, which it does not in a norm.
    is_infinite = reductions.any(np.isinf(a), axis, keepdims=keepdims, where=where)
    return selection.delivered(primitives.where(is_infinite, np.inf, norm))


_UFUNC_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.minimum: _extreme(reductions.min),
    np.maximum: _extreme(reductions.max),
    np.fmin: _extreme(reductions.nanmin),
    np.fmax: _extreme(reductions.nanmax),
    np.bitwise_and: reductions.bitwise_and,
    np.bitwise_or: reductions.bitwise_or,
    np.bitwise_xor: reductions.bitwise_xor,
    np.logical_and: _logical(reductions.bitwise_and),
    np.logical_or: _logical(reductions.bitwise_or),
    np.logical_xor: _logical(reductions.bitwise_xor),
    np.logaddexp: _logaddexp,
    np.hypot: _hypot,
}


@implements(np.ufunc.reduce)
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


@implements(np.ufunc.outer)
def _ufunc_outer(ufunc: np.ufunc, a: Any, b: Any, **keywords: Any) -> Any:
    a, b = as_traced(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **keywords)
