"""Medians, quantiles and the k best. To torch, NaN is larger than any number."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from warpfold.frontends.numpy.quantiles import best_positions
from warpfold.graph import ops
from warpfold.graph.dtypes import FLOAT64, INT64
from warpfold.graph.gathers import along
from warpfold.graph.nodes import constant
from warpfold.graph.ops import Node, Ranking
from warpfold.interop.torch.rules.common import axes_of, detached
from warpfold.interop.torch.table import Result, implements
from warpfold.reducers.keys import of_integer_key, ordering_key
from warpfold.reducers.ranking import given_rank, ranking
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import fail_if
from warpfold.tracing.traced import Traced, node_of

# torch refuses longer slices.
_LONGEST_FOR_QUANTILES = 1 << 24


def _selected(
    name: str, own: Ranking, x: Any, q: Node, dim: Any, keepdim: bool, *, skipna: bool = False
) -> Any:
    selection = Selection([x], axes_of(x, dim), keepdim, skipna=skipna)
    op = ops.Select(name, own, selection.domain, selection.axes)
    return Traced(x.trace, selection.selected(op, (selection.mask, x.node, q, constant(1, INT64))))


def _with_index(result: Result, x: Any, value: Any, dim: int, keepdim: bool) -> Any:
    """Pairs a value, given with `keepdim`, with its first index, which gets all its gradient."""
    line: Any = np.atleast_1d(x)
    index: Any = np.argmax(
        (line == value) | ((line != line) & (value != value)), dim, keepdims=True
    )
    if result.needs_gradient:
        value = Traced(x.trace, along(line.node, index.node, dim % line.ndim))
    return [y if keepdim and x.ndim else y.squeeze(dim) for y in (value, index)]


def _median(name: str, result: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    lower, half = ranking("lower", x.dtype, FLOAT64, 1, x.dtype, False), constant(0.5, FLOAT64)
    median = functools.partial(_selected, name, lower, skipna=name == "nanmedian")
    if dim is None:
        return median(np.atleast_1d(x), half, None, False)
    return _with_index(result, x, median(np.atleast_1d(detached(x)), half, dim, True), dim, keepdim)


def _quantile(
    name: str,
    result: Result,
    x: Any,
    q: Any,
    dim: Any = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Any:
    if math.prod(x.shape[at] for at in axes_of(x, dim)) > _LONGEST_FOR_QUANTILES:
        raise ValueError("the input is too large")
    if isinstance(q, Traced):
        message = f"{name}() q values must be in the range [0, 1]"
        fail_if(~((q >= 0) & (q <= 1)), message, RuntimeError)
        q = q if interpolation == "linear" else detached(q)
    shares = node_of(x.trace, q, x.dtype)
    # Only in float32 does 0.1 of the way through 11 elements fall on one, as it does for torch.
    own = ranking(interpolation, x.dtype, x.dtype, 1, x.dtype, False, real=x.dtype)
    line, keeps = np.atleast_1d(x), keepdim and x.ndim > 0
    return _selected(name, own, line, shares, dim, keeps, skipna=name == "nanquantile")


for _prefix in ("", "nan"):
    for _name, _function in ((f"{_prefix}median", _median), (f"{_prefix}quantile", _quantile)):
        implements(_name)(functools.partial(_function, _name))


def _with_small_k(x: Any, k: Any, *args: Any, **keywords: Any) -> Any:
    return (x, min(k, 2), *args), keywords


@implements("kthvalue", prepare=_with_small_k)
def kthvalue(result: Result, x: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    keys = ordering_key(detached(x).reshape(x.shape or 1))
    if k > keys.shape[dim]:
        raise ValueError("k is out of range")
    rank = node_of(x.trace, k - 1, INT64)
    key = _selected("kthvalue", given_rank(keys.dtype), keys, rank, dim, True)
    return _with_index(result, x, of_integer_key(key, x.dtype), dim, keepdim)


@implements("topk", prepare=_with_small_k)
def topk(
    result: Result, x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    line: Any = np.atleast_1d(x)
    keys, axis = ordering_key(detached(line)), dim % line.ndim
    index = best_positions(keys if largest else ~keys, k, axis)
    both = Traced(x.trace, along(line.node, index.node, axis)), index
    return [y if x.ndim else y.reshape(()) for y in both]
