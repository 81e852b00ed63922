"""Traces NumPy's differences and its integral."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.graph.dispatch import implements
from warpfold.graph.dtypes import BOOL
from warpfold.graph.functions import UNSET, as_traced, broadcast_to, concatenate
from warpfold.graph.rearranging import along, resized
from warpfold.graph.traced import Traced


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = UNSET, append: Any = UNSET) -> Traced:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    pieces = as_traced(*(x for x in (prepend, a, append) if x is not UNSET))
    result = pieces[prepend is not UNSET]
    if not result.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, result.ndim)
    if n and len(pieces) > 1:
        pieces = [x if x.ndim else broadcast_to(x, resized(result, axis, 1)) for x in pieces]
        result, n = _differences_of_joined(pieces, axis), n - 1
    for _ in range(n):
        result = _differences(result, axis)
    return result


def _difference(later: Traced, earlier: Traced) -> Traced:
    return later != earlier if later.dtype == BOOL else later - earlier


def _differences(x: Traced, axis: int) -> Traced:
    return _difference(along(x, axis, 1, None), along(x, axis, 0, -1))


def _differences_of_joined(pieces: list[Traced], axis: int) -> Traced:
    """Joins the differences: an array that is read at two shifts could not be held in bands."""
    joined = concatenate(pieces, axis)
    pieces = [x.astype(joined.dtype) for x in pieces if x.shape[axis]] or [joined]
    parts = [_differences(pieces[0], axis)]
    for before, piece in itertools.pairwise(pieces):
        seam = _difference(along(piece, axis, 0, 1), along(before, axis, -1, None))
        parts += seam, _differences(piece, axis)
    return concatenate(parts, axis)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Traced:
    pieces = as_traced(*(x for x in (to_begin, ary, to_end) if x is not None))
    flat = pieces[to_begin is not None].ravel()
    pieces[to_begin is not None] = steps = flat[1:] - flat[:-1]
    return concatenate(pieces, None, dtype=flat.dtype) if len(pieces) > 1 else steps


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, *given = as_traced(y, *([] if x is None else [x]))
    at = normalize_axis_index(axis, y.ndim)
    if given and given[0].ndim == 1:
        dx = diff(given[0]).reshape(-1, *[1] * (y.ndim - at - 1))
    elif given:
        dx = diff(given[0], axis=axis)
    return (dx * (along(y, at, 1, None) + along(y, at, 0, -1)) / 2.0).sum(axis)
