"""Traces the NumPy functions that take, put and convert indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.frontends.numpy.picking import (
    EvenlySpaced,
    as_positions,
    checked_index,
    elements_of,
    is_affordable,
)
from warpfold.frontends.numpy.rearranging import flat_or_along
from warpfold.frontends.numpy.searching import loaded, rank_in
from warpfold.graph.dtypes import INTP, Shape
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced
from warpfold.tracing.traced import Traced, is_weak, traced

RULES = Rules()
implements = RULES.implements


def _brought_in_bounds(index: Any, length: int, mode: str) -> Any:
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    index = index.astype(INTP, casting="same_kind")
    return index % length if mode == "wrap" else np.clip(index, 0, length - 1)


@implements(np.take)
def take(a: Traced, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    if indices is None or indices is Ellipsis or isinstance(indices, slice):
        raise TypeError(f"np.take needs integer indices, not {indices!r}")
    a, axis = flat_or_along(a, axis)
    if mode != "raise":
        indices = _brought_in_bounds(as_positions(a.trace, indices), a.shape[axis], mode)
    return a[(*[slice(None)] * axis, indices)].copy()


def _key_along(shape: Shape, indices: Traced, axis: int) -> tuple[Any, ...]:
    rank, axis = len(shape), normalize_axis_index(axis, len(shape))
    if indices.ndim != rank:
        raise ValueError(f"the indices have {indices.ndim} dimensions, and the array has {rank}")
    return tuple(
        indices
        if at == axis
        else EvenlySpaced(
            slice(None), (extent, *[1] * (rank - at - 1)), None if extent == 1 else at - rank
        )
        for at, extent in enumerate(shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, indices = as_traced(arr, indices)
    arr, axis = flat_or_along(arr, axis)
    return arr[_key_along(arr.shape, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if not isinstance(arr, Traced):
        raise cannot_compile("a write to an ordinary array", "Make it with np.zeros_like(x).")
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    arr[_key_along(arr.shape, traced(arr.trace, indices), axis)] = values


@implements(np.fill_diagonal)
def fill_diagonal(a: Traced, val: Any) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"an array of shape {a.shape} has no main diagonal")
    length = min(a.shape)
    if not is_weak(val) and (val := traced(a.trace, val).ravel()).size not in (1, length):
        if not val.size:
            return
        val = np.tile(val, math.ceil(length / val.size))[:length]
    a[(np.arange(length),) * a.ndim] = val


def _suits_search(element: Traced, tests: Traced) -> bool:
    """NumPy looks integers up in a table, which is quicker. uint64 and int64 have no one order."""
    kinds = element.dtype.kind + tests.dtype.kind
    is_exact = np.result_type(element.dtype, tests.dtype).kind != "f"
    return "f" in kinds or (is_exact and not element.trace.has_fallback)


@implements(np.isin)
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    element, tests = as_traced(element, test_elements)
    known = elements_of(tests)
    are_numbers = type(element) is type(tests) is Traced
    if is_affordable(element.size, tests.size):
        found = (element[..., None] == tests.ravel()).any(-1)
    elif are_numbers and known is not None and _suits_search(element, tests):
        table = traced(tests.trace, np.unique(known))
        found = loaded(table, rank_in(table[:-1], element, "left")) == element
    else:
        raise cannot_compile(
            f"np.isin of {element.size:,} elements among {tests.size:,}",
            "Sort the candidates before the call, and use np.searchsorted.",
        )
    return ~found if invert else found


def _slowest_first(values: Sequence[Any], order: str) -> Sequence[Any]:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return values if order == "C" else values[::-1]


@implements(np.unravel_index)
def unravel_index(indices: Traced, shape: Any, order: str = "C") -> tuple[Traced, ...]:
    if indices.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    extents = _slowest_first(np.broadcast_shapes(shape), order)
    rest: Any = checked_index(indices, 0, math.prod(extents), ValueError, "an array")
    found = []
    for extent in extents[:0:-1]:
        rest, position = divmod(rest, extent)
        found.append(position)
    return tuple(_slowest_first([rest.copy(), *found[::-1]], order)) if extents else ()


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    indices, extents = as_traced(*multi_index), np.broadcast_shapes(dims)
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(indices) == len(extents) == len(modes):
        raise ValueError(f"{len(indices)} indices and {len(modes)} modes for the shape {extents}")
    flat: Any = 0
    axes = list(zip(indices, extents, modes, strict=True))
    for index, extent, own in _slowest_first(axes, order):
        if own == "raise":
            index = index.astype(INTP, casting="same_kind")
            index = checked_index(index, 0, extent, ValueError, "an axis")
        else:
            index = _brought_in_bounds(index, extent, own)
        flat = flat * extent + index
    return flat
