"""Views, and the copies that are spelled like them."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np
import torch

from warpfold.interop.steps import as_tuple
from warpfold.interop.torch.table import PROPERTIES, Result, implements, require
from warpfold.tracing.primitives import along, broadcast_to
from warpfold.tracing.traced import Traced


@implements(
    "reshape view flatten unflatten ravel squeeze unsqueeze contiguous detach", is_view=True
)
def reshape(result: Result, x: Traced, *args: Any, **keywords: Any) -> Traced:
    require(result.dtype == x.dtype, "a view as another dtype")
    return x.reshape(result.shapes[0])


@implements("expand broadcast_to", is_view=True)
def expand(result: Result, x: Traced, *args: Any, **keywords: Any) -> Traced:
    return broadcast_to(x, result.shapes[0])


@implements(
    "t transpose swapaxes swapdims permute movedim moveaxis", *PROPERTIES.values(), is_view=True
)
def permute(result: Result, x: Traced, *args: Any, **keywords: Any) -> Traced:
    # Each axis is as long as its number, so the shape that comes back is the order.
    numbered = torch.empty(tuple(range(x.ndim)), device="meta")
    return x.transpose(tuple(result.function(numbered, *args, **keywords).shape))


def require_basic(x: Any, key: Any) -> None:
    """Refuses an index that has anything but integers, forward slices, None and `...`."""
    for item in as_tuple(key):
        is_slice = type(item) is slice and (item.step is None or item.step > 0)
        require(
            is_slice or type(item) is int or item is None or item is ...,
            "indexing by a list, or an assignment at indices",
        )


implements("", operator.getitem, is_view=True, prepare=require_basic)(lambda r, x, key: x[key])


@implements("select", is_view=True)
def select(result: Result, x: Traced, dim: int, index: int) -> Traced:
    return x[(*[slice(None)] * (dim % x.ndim), operator.index(index))]


@implements("narrow", is_view=True)
def narrow(result: Result, x: Traced, dim: int, start: int, length: int) -> Traced:
    start += x.shape[dim] * (start < 0)
    return along(x, dim % x.ndim, start, start + length)


@implements("split split_with_sizes chunk tensor_split", is_view=True)
def split(result: Result, x: Traced, parts: Any = None, dim: int = 0, **named: Any) -> list[Traced]:
    ends = [0, *itertools.accumulate(shape[dim] for shape in result.shapes)]
    require(ends[-1] == x.shape[dim], "a split into parts that overlap")
    return [along(x, dim % x.ndim, *bounds) for bounds in itertools.pairwise(ends)]


implements("unbind", is_view=True)(lambda result, x, dim=0: np.unstack(x, axis=dim))
