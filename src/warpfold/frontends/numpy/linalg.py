"""Norms, and products of vectors."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from warpfold.graph.dtypes import FLOAT64, float_or_default
from warpfold.statistics.arguments import Axes
from warpfold.statistics.builtin.dot import DOT
from warpfold.statistics.builtin.extrema import MAX, MIN
from warpfold.statistics.builtin.norm import NORM
from warpfold.statistics.selection import Selection
from warpfold.tracing import primitives
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced
from warpfold.tracing.replay import replayed
from warpfold.tracing.traced import Traced, is_masked

RULES = Rules()
implements = RULES.implements


def norm(
    x: Any,
    ord: float | str | None = None,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    out: Any = None,
) -> Any:
    """A vector or matrix norm. Takes the arguments of `numpy.linalg.norm`.

    With no `ord` it is the Euclidean norm over any axes. Matrix norms that need singular values
    are refused.
    """
    selection = Selection([x], axis, keepdims, where, out=out)
    rank = len(selection.axes)
    if ord is None or (rank == 2 and ord in ("fro", "f")):
        return selection.delivered(NORM(selection))
    if rank == 1:
        return selection.delivered(
            vector_norm(x, axis=axis, keepdims=keepdims, ord=ord, where=where)
        )
    if rank != 2:
        raise ValueError(f"a norm of order {ord!r} is over one axis or two, not {rank}")
    if ord in (2, -2, "nuc"):
        raise cannot_compile(
            f"the matrix norm of order {ord!r}", "Use np.linalg.norm on the array."
        )
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"invalid norm order {ord!r} for matrices")
    rows, columns = normalize_axis_tuple((0, 1) if axis is None else axis, x.ndim)
    summed = rows if ord in (1, -1) else columns
    sums = _magnitudes(x).sum(summed, keepdims=True, where=selection.where)
    if ord in (1, np.inf):
        extreme = sums.max(axis, keepdims=keepdims, initial=0)
    else:
        extreme = sums.min(axis, keepdims=keepdims)
    return selection.delivered(selection.as_result(extreme))


implements(np.linalg.norm)(replayed(norm))


def _magnitudes(x: Traced) -> Any:
    """The absolute values in floats, as a plain array even if `x` is masked."""
    x = x.data if is_masked(x) else x
    return abs(x if x.dtype.kind == "c" else x.astype(float_or_default(x.dtype)))


@implements(np.linalg.vector_norm)
def vector_norm(
    x: Traced, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2, where: Any = True
) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    selection = Selection([x], axis, keepdims, where)
    if ord == 2:
        return NORM(selection)
    return selection.as_result(_other_norm(_magnitudes(x), axis, keepdims, ord, selection.where))


def _other_norm(size: Any, axis: Axes, keepdims: bool, ord: Any, where: Any) -> Any:
    if ord in (np.inf, -np.inf):
        selection = Selection([size], axis, keepdims, where)
        may_be_empty = selection.is_empty or selection.has_mask or selection.has_unknown_length
        if ord > 0:
            return MAX(selection.but(initial=0 if may_be_empty else None))
        return MIN(selection)
    if ord in (0, 1):
        terms = size if ord else primitives.where(size != 0, size**0, 0)
        return terms.sum(axis, keepdims=keepdims, where=where)
    # In units of the magnitude that dominates, no power overflows.
    wide = size.astype(FLOAT64)
    extreme, initial = (MAX, 0) if ord > 0 else (MIN, np.inf)
    unit = extreme(Selection([wide], axis, True, where, initial=initial))
    unit = primitives.where((unit > 0) & (unit < np.inf), unit, 1)
    total = ((wide / unit) ** ord).sum(axis, keepdims=keepdims, where=where)
    root = total ** (1 / ord)
    if ord > 0:
        # The same value, with a gradient of 0 and not NaN.
        root = primitives.where(total == 0, 0, root)
    return (root * unit.reshape(total.shape)).astype(size.dtype)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(
    x1: Any, x2: Any, *, axis: int = -1, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Traced:
    a, b = as_traced(x1, x2)
    return _inner(a.conj(), b, axis, keepdims, dtype, out)


def _inner(
    a: Traced, b: Traced, axis: int = -1, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Traced:
    if not (a.ndim and b.ndim):
        raise ValueError("an inner product needs operands of at least one dimension")
    factors: list[Any] = [a, b]
    if a.ndim != b.ndim and axis != -1:
        # Each operand counts the axis by its own rank, and the others broadcast.
        factors = [np.moveaxis(x, axis, -1) for x in factors]
    along = axis if a.ndim == b.ndim else -1
    lengths = [x.shape[normalize_axis_index(along, x.ndim)] for x in factors]
    if lengths[0] != lengths[1]:
        raise ValueError(f"an inner product needs vectors of one length, not {lengths}")
    selection = Selection(factors, along, dtype=dtype, out=out[0] if out else None)
    result: Any = DOT(selection)
    if keepdims:
        result = np.expand_dims(result, axis)
    return selection.delivered(result)


@implements(np.dot)
def dot(a: Any, b: Any) -> Traced:
    a, b = as_traced(a, b)
    product: Traced = matmul(a, b) if a.ndim and b.ndim else a * b
    return product


def refuse_matrix_product() -> NoReturn:
    raise cannot_compile(
        "a product of matrices, which is work for BLAS",
        "Multiply them outside the fused function. A product with a vector can stay inside, and so "
        "can a narrow one written as (a[:, :, None] * b).sum(1).",
    )


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Traced:
    a, b = as_traced(a, b)
    if a.ndim > 1 and b.ndim > 1:
        refuse_matrix_product()
    if b.ndim <= 1 or not a.ndim:
        return _inner(a, b)
    return _inner(a.reshape(*[1] * (b.ndim - 2), len(a), 1), b, axis=-2)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Traced:
    return vecdot(*(x.reshape(-1) for x in as_traced(a, b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Traced:
    a, b = as_traced(a, b)
    product: Traced = a.reshape(a.size, 1) * b.reshape(-1)
    return product


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    given: list[Any] = as_traced(a, b)
    dtype = primitives.result_type(*given)
    u, v = (
        np.moveaxis(x.astype(dtype), normalize_axis_index(at, x.ndim), -1)
        for x, at in zip(given, (axisa, axisb), strict=True)
    )
    if (u.shape[-1], v.shape[-1]) != (3, 3):
        raise cannot_compile("np.cross of vectors that are not of length 3", "Pad them with 0.")
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axisc)
