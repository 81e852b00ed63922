"""Functions that reduce elements into the places at a tensor of indices: statistics by group."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from warpfold.fusing.session import Session
from warpfold.fusing.standins import Method
from warpfold.graph.dtypes import bounds_of, is_float
from warpfold.interop.torch.rules.common import detached, widened
from warpfold.interop.torch.rules.gathers import taken
from warpfold.interop.torch.rules.indices import (
    OutOfBoundsError,
    along_axis,
    bounded,
    corner,
    unexpanded,
    zero_indices,
)
from warpfold.interop.torch.table import Result, implements
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.grouping import Grouping
from warpfold.tracing.primitives import broadcast_to

_ALIASES = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


class _Places:
    """Where along one axis each element is sent."""

    def __init__(self, index: Any, axis: int, length: int, error: type[Exception]) -> None:
        self.labels, self.axis, self.length = bounded(index, length, error), axis, length

    def statistic(self, name: str, values: Any, **options: Any) -> Any:
        grouping = Grouping([values], self.labels, self.length, self.axis, is_known=True, **options)
        return STATISTICS[name](grouping)

    def counts(self) -> Any:
        return self.statistic("count", self.labels)


def _reduced(
    result: Result, x: Any, source: Any, places: _Places, how: str, include_self: bool
) -> Any:
    x, source = widened((x, source), result.dtype)
    how = _ALIASES.get(how, how)
    if how in ("amax", "amin"):
        found = _extreme(x, source, places, how[1:], include_self, result.needs_gradient)
    elif how == "prod":
        found = places.statistic("prod", source) * (x if include_self else 1)
    else:
        found = places.statistic("sum", source)
        found = found + x if include_self else found
    if how == "mean":
        count = places.counts() + 1 if include_self else np.maximum(places.counts(), 1)
        found = found.astype(x.dtype)
        found = found / count.astype(x.dtype) if is_float(x.dtype) else found // count
    return found if include_self else np.where(places.counts() > 0, found.astype(x.dtype), x)


def _extreme(
    x: Any, source: Any, places: _Places, name: str, include_self: bool, needs_gradient: bool
) -> Any:
    lowest, highest = bounds_of(x.dtype)
    best = places.statistic(name, source, initial=highest if name == "min" else lowest)
    keeps_own = (x >= best if name == "max" else x <= best) | (x != x)
    found = np.where(keeps_own, x, best) if include_self else best
    if not needs_gradient:
        return found
    # An old value that ties counts as one more to share the gradient, even if it is left out.
    fixed = detached(best)
    is_best = source == taken(fixed, places.axis, places.labels)
    share = 1 / (places.statistic("sum", is_best).astype(x.dtype) + 1)
    tied = fixed + (best - fixed) * (1 - share) + ((x - fixed) * share if include_self else 0)
    return np.where((x == best) & np.isfinite(x), tied, found)


@implements("scatter_reduce", prepare=zero_indices)
def scatter_reduce(
    result: Result, x: Any, dim: int, index: Any, src: Any, reduce: str, include_self: bool = True
) -> Any:
    whole, index, src = map(np.atleast_1d, (x, index, src))
    axis = dim % whole.ndim
    places = _Places(unexpanded(index, axis), axis, whole.shape[axis], RuntimeError)
    part = corner(whole, index.shape, but=axis)
    found = _reduced(result, part, corner(src, index.shape), places, reduce, include_self)
    if part.shape == whole.shape:
        return found.reshape(x.shape)
    whole = whole.copy()
    corner(whole, index.shape, but=axis)[...] = found.astype(x.dtype)
    return whole


implements("scatter_add", prepare=zero_indices)(
    lambda result, x, dim, index, src: scatter_reduce(result, x, dim, index, src, "sum")
)


@implements("index_reduce", prepare=zero_indices)
def index_reduce(
    result: Result,
    x: Any,
    dim: int,
    index: Any,
    source: Any,
    reduce: str,
    include_self: bool = True,
) -> Any:
    whole, source = np.atleast_1d(x), np.atleast_1d(source)
    axis = dim % whole.ndim
    index = along_axis(index, axis, whole.ndim)
    source = broadcast_to(source, (*whole.shape[:axis], index.size, *whole.shape[axis + 1 :]))
    places = _Places(index, axis, whole.shape[axis], OutOfBoundsError)
    return _reduced(result, whole, source, places, reduce, include_self).reshape(x.shape)


@implements("index_add", prepare=zero_indices)
def index_add(result: Result, x: Any, dim: int, index: Any, source: Any, alpha: Any = 1) -> Any:
    if alpha != 1:
        source = widened(source, result.dtype)
        source = source * source.dtype.type(alpha)
    return index_reduce(result, x, dim, index, source, "sum")


def _with_length(session: Session, input: Any, weights: Any = None, minlength: int = 0) -> Any:
    """Computes how many bins there are, and gives that as `minlength`."""
    if session.tape:
        session.tape.give_up()
    if type(minlength) is int and minlength >= 0 and not input.is_floating_point():
        minlength = max(minlength, int(session.real(session.apply(Method("max"), [input]))) + 1, 1)
    return (input, weights, minlength), {}


def _with_few_bins(x: torch.Tensor, weights: Any, minlength: int) -> Any:
    return (x, weights, min(minlength, 1)), {}


@implements("bincount", measure=_with_length, prepare=_with_few_bins)
def bincount(result: Result, x: Any, weights: Any, length: int) -> Any:
    places = _Places(x, 0, length, RuntimeError)
    if weights is None:
        return places.counts()
    return places.statistic("sum", widened(weights, result.dtype))
