"""Functions that read the elements at a tensor of indices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from warpfold.frontends.numpy.picking import EvenlySpaced, Picking
from warpfold.graph import gathers, ops
from warpfold.interop.steps import as_tuple
from warpfold.interop.torch.rules.common import detached
from warpfold.interop.torch.rules.indices import (
    OutOfBoundsError,
    along_axis,
    bounded,
    corner,
    unexpanded,
    zero_indices,
)
from warpfold.interop.torch.rules.views import require_basic
from warpfold.interop.torch.table import Result, Rule, implements, require
from warpfold.tracing.primitives import broadcast_to
from warpfold.tracing.traced import Traced


def taken(x: Any, axis: int, index: Any) -> Any:
    """`take_along_axis`, for an index that is in bounds and broadcasts on the other axes."""
    return Traced(x.trace, gathers.gather(x[None].swapaxes(0, axis + 1).node, [index.node]))


@implements("gather", prepare=zero_indices)
def gather(result: Result, x: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    require(not (sparse_grad and result.needs_gradient), "a sparse gradient")
    x, places = np.atleast_1d(x), np.atleast_1d(index)
    axis = dim % x.ndim
    inside = bounded(unexpanded(places, axis), x.shape[axis], RuntimeError)
    return taken(corner(x, places.shape, but=axis), axis, inside).reshape(index.shape)


@functools.cache
def _wraps_around() -> bool:
    """Whether this version's `take_along_dim` takes an index modulo the length."""
    try:
        torch.take_along_dim(torch.zeros(1, device="cpu"), torch.tensor([1], device="cpu"), 0)
    except RuntimeError:
        return False
    return True


@implements("take_along_dim", prepare=zero_indices)
def take_along_dim(result: Result, x: Any, indices: Any, dim: int | None = None) -> Any:
    if dim is None:
        return gather(result, x.reshape(-1), 0, indices.reshape(-1))
    axis = dim % x.ndim
    index, length = unexpanded(indices, axis), x.shape[axis]
    found = taken(
        x, axis, bounded(index % length if _wraps_around() else index, length, RuntimeError)
    )
    return broadcast_to(found, np.broadcast_shapes(found.shape, indices.shape))


@implements("index_select", prepare=zero_indices)
def index_select(result: Result, x: Any, dim: int, index: Any) -> Any:
    table = np.atleast_1d(x)
    axis = dim % table.ndim
    inside = bounded(along_axis(index, axis, table.ndim), table.shape[axis], OutOfBoundsError)
    found = taken(table, axis, inside)
    return found if x.ndim else found.reshape(())


def _only_reading(
    index: Any, weight: Any, padding_idx: Any = None, max_norm: Any = None, *args: Any, **named: Any
) -> Any:
    require(max_norm is None, "an embedding with max_norm, which writes to its weight")
    zero_indices(index)
    return (index, weight, None, None, *args), named


@implements("functional.embedding", prepare=_only_reading, may_write=True)
def embedding(
    result: Result,
    index: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    is_plain = not (result.needs_gradient and (sparse or scale_grad_by_freq))
    require(is_plain, "a sparse gradient, or one that is scaled by frequency")
    inside = bounded(index[..., None], len(weight), IndexError)
    table = weight.reshape(len(weight), *[1] * index.ndim, -1)
    rows = Traced(weight.trace, gathers.gather(table.node, [inside.node]))
    if padding_idx is None:
        return rows
    is_padding = inside == range(len(weight))[padding_idx]
    return np.where(is_padding, detached(rows), rows) if result.needs_gradient else rows


def _with_zero_key(x: Any, key: Any) -> Any:
    def tiny(item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            require_basic(x, item)
            return slice(None) if type(item) is slice else 0 if type(item) is int else item
        require(item.dtype not in (torch.bool, torch.uint8), "indexing by a mask")
        require(item.ndim, "indexing by a tensor with no axes, which gives a view")
        zero_indices(item)
        return item

    return (x, tuple(map(tiny, as_tuple(key)))), {}


def _indexed(result: Result, x: Any, key: Any) -> Any:
    """`x[key]` with tensors. Unlike NumPy, torch applies integers first, so they move no axis."""
    items = as_tuple(key)
    x = x[tuple(slice(None) if isinstance(item, Traced) else item for item in items)]
    require(x.size, "indexing of an empty slice")
    left: list[Any] = [
        item if isinstance(item, Traced) or item is ... else slice(None)
        for item in items
        if type(item) is not int
    ]
    # A slice takes the place of the first `arange`, and the gradient then needs no table.
    for at, item in enumerate(left):
        if isinstance(item, Traced) and isinstance(item.node.op, ops.Iota):
            if len(item) <= x.shape[at - len(left) if any(y is ... for y in left[:at]) else at]:
                left[at] = EvenlySpaced(slice(len(item)), item.shape, -1 if len(item) > 1 else None)
            break
    return Traced(x.trace, Picking(x, tuple(left)).read())


#: For `x[key]` where the key has a tensor.
BY_TENSORS = Rule(_indexed, prepare=_with_zero_key)
