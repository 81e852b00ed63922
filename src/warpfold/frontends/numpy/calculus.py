"""Traces NumPy's differences and its integral."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from warpfold.graph.dtypes import BOOL, FLOAT64
from warpfold.statistics.arguments import NO_VALUE
from warpfold.tracing.errors import cannot_compile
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


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if any(map(np.ndim, varargs)) or edge_order not in (1, 2):
        raise cannot_compile(
            "np.gradient with coordinates, or with an edge_order other than 1 or 2",
            "Give one spacing for each axis.",
        )
    f = as_traced(f, *(x for x in varargs if isinstance(x, Traced)))[0]
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"np.gradient takes 0, 1 or {len(axes)} spacings, not {len(varargs)}")
    if any(f.shape[at] <= edge_order for at in axes):
        raise ValueError(f"np.gradient needs at least {edge_order + 1} elements along each axis")
    f = f.astype(FLOAT64) if f.dtype.kind in "iu" else f
    dtype = f.dtype if np.issubdtype(f.dtype, np.inexact) else FLOAT64
    results = [
        concatenate([x.astype(dtype) for x in _slopes(f, at, dx, edge_order)], at)
        for at, dx in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)


def _slopes(f: Traced, axis: int, dx: Any, edge_order: int) -> list[Traced]:
    """At the first position, the inner ones and the last, each rounded as in NumPy."""

    def at(position: int) -> Traced:
        return along(f, axis, position, position + 1 or None)

    inner = (along(f, axis, 2, None) - along(f, axis, 0, -2)) / (2.0 * dx)
    if edge_order == 1:
        return [(at(1) - at(0)) / dx, inner, (at(-1) - at(-2)) / dx]
    first = -1.5 / dx * at(0) + 2.0 / dx * at(1) + -0.5 / dx * at(2)
    return [first, inner, 0.5 / dx * at(-3) + -2.0 / dx * at(-2) + 1.5 / dx * at(-1)]


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, *given = as_traced(y, *([] if x is None else [x]))
    at = normalize_axis_index(axis, y.ndim)
    if given and given[0].ndim == 1:
        dx = diff(given[0]).reshape(-1, *[1] * (y.ndim - at - 1))
    elif given:
        dx = diff(given[0], axis=axis)
    return (dx * (along(y, at, 1, None) + along(y, at, 0, -1)) / 2.0).sum(axis)
