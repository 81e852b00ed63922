"""Traces NumPy's differences and its integral."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.graph.dtypes import BOOL
from warpfold.statistics.arguments import NO_VALUE
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import along, as_traced, broadcast_to, concatenate, resized
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements


@implements(np.diff)
def diff(
    a: Any, n: int = 1, axis: int = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE
) -> Traced:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    operands = as_traced(*(x for x in (prepend, a, append) if x is not NO_VALUE))
    result = operands[prepend is not NO_VALUE]
    if not result.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, result.ndim)
    if n and len(operands) > 1:
        operands = [x if x.ndim else broadcast_to(x, resized(result, axis, 1)) for x in operands]
        result, n = _differences_of_joined(operands, axis), n - 1
    for _ in range(n):
        result = _differences(result, axis)
    return result


def _difference(later: Traced, earlier: Traced) -> Traced:
    return later != earlier if later.dtype == BOOL else later - earlier


def _differences(x: Traced, axis: int) -> Traced:
    return _difference(along(x, axis, 1, None), along(x, axis, 0, -1))


def _differences_of_joined(operands: list[Traced], axis: int) -> Traced:
    """Joins the differences: an array that is read at two shifts could not be held in bands."""
    joined = concatenate(operands, axis)
    operands = [x.astype(joined.dtype) for x in operands if x.shape[axis]] or [joined]
    steps = [_differences(operands[0], axis)]
    for before, x in itertools.pairwise(operands):
        seam = _difference(along(x, axis, 0, 1), along(before, axis, -1, None))
        steps += seam, _differences(x, axis)
    return concatenate(steps, axis)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Traced:
    operands = as_traced(*(x for x in (to_begin, ary, to_end) if x is not None))
    flat = operands[to_begin is not None].ravel()
    operands[to_begin is not None] = steps = flat[1:] - flat[:-1]
    return concatenate(operands, None, dtype=flat.dtype) if len(operands) > 1 else steps


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, *given = as_traced(y, *([] if x is None else [x]))
    at = normalize_axis_index(axis, y.ndim)
    if given and given[0].ndim == 1:
        dx = diff(given[0]).reshape(-1, *[1] * (y.ndim - at - 1))
    elif given:
        dx = diff(given[0], axis=axis)
    return (dx * (along(y, at, 1, None) + along(y, at, 0, -1)) / 2.0).sum(axis)
