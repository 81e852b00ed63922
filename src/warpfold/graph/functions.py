"""Traces the NumPy functions that choose, round, rearrange and join elements."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from warpfold.graph import views
from warpfold.graph.dispatch import deferring, implements
from warpfold.graph.dtypes import BOOL, FLOAT32, INT64, DType, is_float, numeric, supported
from warpfold.graph.errors import cannot_compile
from warpfold.graph.nodes import node
from warpfold.graph.trace import Trace, described
from warpfold.graph.traced import Traced, converted, is_masked, is_weak, node_of, trace_of, traced
from warpfold.graph.ufuncs import call, elementwise, hand_over
from warpfold.graph.views import View

UNSET: Any = object()


def as_traced(*values: Any) -> list[Traced]:
    """All the values as traced arrays. At least one of them is traced already."""
    trace = trace_of(*values)
    assert trace is not None
    return [traced(trace, value) for value in values]


def coordinates(trace: Trace, length: int) -> Traced:
    """np.arange(length), with no array behind it."""
    return Traced(trace, node("coordinate", (), INT64, (length,)))


@implements(np.result_type)
def result_type(*values: Any) -> DType:
    return np.result_type(*(x.dtype if isinstance(x, Traced) else x for x in values))


def common_dtype(*values: Any) -> DType:
    """Of array-like values, among which Python scalars are weak."""
    typed = (
        x if is_weak(x) or isinstance(x, Traced) or type(x) is complex else described(x).dtype
        for x in values
    )
    return numeric(result_type(*typed))


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: np.size(views.stand_in(a.shape), axis))
implements(np.real)(lambda val: val.real)
implements(np.imag)(lambda val: val.imag)
implements(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
implements(np.isrealobj)(lambda x: x.dtype.kind != "c")
implements(np.iscomplex)(lambda x: x.imag != 0)
implements(np.isreal)(lambda x: x.imag == 0)
implements(np.astype)(Traced.astype)
implements(np.copy)(lambda a, order="K": a.astype(a.dtype, order))
implements(np.fix)(lambda x: call(np.trunc, x))
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)


@implements(np.angle)
def angle(z: Traced, deg: bool = False) -> Any:
    radians = call(np.arctan2, z.imag, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.where)
@deferring("where")
def where(condition: Any, x: Any = UNSET, y: Any = UNSET) -> Traced:
    if (x is UNSET) != (y is UNSET):
        raise ValueError("either both or neither of x and y should be given")
    if y is UNSET:
        raise cannot_compile(
            "np.where with one argument, whose shape depends on the data",
            "Use np.where(condition, x, y), or where= in a reduction.",
        )
    trace = trace_of(condition, x, y)
    assert trace is not None
    dtype = supported(common_dtype(x, y))
    args = (node_of(trace, condition, BOOL), node_of(trace, x, dtype), node_of(trace, y, dtype))
    return Traced(trace, elementwise("where", args, dtype))


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Traced:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    result, *_ = as_traced(a, *(x for x in (low, high, out) if isinstance(x, Traced)))
    low, high = (traced(result.trace, x) if is_masked(x) else x for x in (low, high))
    if result.dtype.kind in "iu":
        limits = np.iinfo(result.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is not None and high is not None:
        result = result.astype(common_dtype(result, low, high), copy=False)
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            result = call(ufunc, result, bound)
    return hand_over(result, out)


@implements(np.round, np.around)
def round_(a: Traced, decimals: int = 0, out: Any = None) -> Traced:
    return hand_over(a.with_each_part(lambda part: _rounded(part, decimals)), out)


def _rounded(a: Traced, decimals: int) -> Traced:
    # NumPy multiplies the scale up, a rounding at a time, until it is infinite.
    result, scale = a, math.prod([10.0] * min(abs(operator.index(decimals)), 309))
    if decimals < 0:
        result = (call(np.rint, a / scale) * scale).astype(a.dtype)
    elif a.dtype.kind not in "iu":
        result = call(np.rint, a * scale) / scale if decimals else call(np.rint, a)
    return result


@implements(np.nan_to_num)
def nan_to_num(
    x: Traced, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    result = x.with_each_part(lambda part: _finite(part, nan, posinf, neginf))
    return hand_over(result, None if copy else x)


def _finite(x: Traced, nan: float, posinf: Any, neginf: Any) -> Traced:
    result = x
    if is_float(x.dtype):
        largest = np.nextafter(np.array(np.inf, x.dtype), np.array(0, x.dtype))
        for found, value in (
            (x != x, nan),
            (x == np.inf, largest if posinf is None else posinf),
            (x == -np.inf, -largest if neginf is None else neginf),
        ):
            result = where(found, converted(x.trace, value, x.dtype), result)
    return result


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Traced:
    if not is_weak(b):
        b = as_traced(b, *(x for x in (a, rtol, atol) if isinstance(x, Traced)))[0]
    b = b * 1.0
    close: Traced = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


implements(np.allclose)(lambda *args, **keywords: isclose(*args, **keywords).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = as_traced(a1, a2)
    return a.shape == b.shape and ((a == b) | (equal_nan & (a != a) & (b != b))).all()


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Traced:
    trace = trace_of(*condlist, *choicelist, default)
    assert trace is not None
    typed = (traced(trace, x) if is_masked(x) else x for x in (*choicelist, default))
    result = converted(trace, default, common_dtype(*typed))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    trace = trace_of(dst, src, where)
    assert trace is not None
    given = converted(trace, src, common_dtype(dst, src)) if is_weak(src) else traced(trace, src)
    hand_over(given, dst, where=where, casting=casting)


def _triangle(is_kept: np.ufunc) -> Callable[..., Traced]:
    def triangle(m: Traced, k: int = 0) -> Traced:
        rows, columns = coordinates(m.trace, m.shape[-2:][0]), coordinates(m.trace, m.shape[-1])
        return where(call(is_kept, columns, rows[:, None] + k), m, np.zeros((), m.dtype))

    return triangle


implements(np.tril)(_triangle(np.less_equal))
implements(np.triu)(_triangle(np.greater_equal))


@implements(np.sinc)
def sinc(x: Traced) -> Traced:
    turn = np.pi * x
    return where(turn == 0, 1.0, call(np.sin, turn) / turn)


@implements(np.full_like)
def full_like(a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    value = converted(a.trace, fill_value, a.dtype if dtype is None else numeric(np.dtype(dtype)))
    wanted = a.shape if shape is None else np.broadcast_shapes(shape)
    if views.broadcast_shapes((value.shape, wanted)) != wanted:
        raise ValueError(f"could not broadcast an array of shape {value.shape} to shape {wanted}")
    result = value.viewed(View("broadcast", wanted)).__copy__()
    return a.with_data(result) if shape is None and is_masked(a) else result


def _filled_with(value: int) -> Callable[..., Traced]:
    return lambda a, dtype=None, *, shape=None: full_like(a, value, dtype, shape=shape)


implements(np.zeros_like, np.empty_like)(_filled_with(0))
implements(np.ones_like)(_filled_with(1))
implements(np.transpose)(lambda a, axes=None: a.transpose(axes))
implements(np.matrix_transpose)(lambda x: x.mT)
implements(np.reshape)(
    lambda a, shape, order="C", *, copy=None: a.reshape(shape, order=order, copy=copy)
)
implements(np.ravel)(lambda a, order="C": a.ravel(order))


def _like_numpy_reshape(function: Any) -> None:
    """Implement a function that only adds or drops axes of length 1."""

    @implements(function)
    def reshape(a: Traced, *args: Any, **keywords: Any) -> Traced:
        return a.reshape(function(views.stand_in(a.shape), *args, **keywords).shape)


def _like_numpy_transpose(function: Any) -> None:
    """Implement a function that only reorders axes."""

    @implements(function)
    def transpose(a: Traced, *args: Any, **keywords: Any) -> Traced:
        # Each axis is as long as its number, so the shape that comes back is the order.
        return a.transpose(function(views.stand_in(tuple(range(a.ndim))), *args, **keywords).shape)


def _like_numpy_atleast(function: Any) -> None:
    """Implement a function that gives each of its arguments some number of axes."""

    @implements(function)
    def atleast(*arrays: Any) -> Any:
        results = [x.reshape(function(views.stand_in(x.shape)).shape) for x in as_traced(*arrays)]
        return tuple(results) if len(results) > 1 else results[0]


_function: Any
for _function in (np.squeeze, np.expand_dims):
    _like_numpy_reshape(_function)
for _function in (np.swapaxes, np.moveaxis, np.rollaxis):
    _like_numpy_transpose(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _like_numpy_atleast(_function)


@implements(np.broadcast_to)
def broadcast_to(array: Traced, shape: Any) -> Traced:
    return array.viewed(
        View("broadcast", np.broadcast_to(views.stand_in(array.shape), shape).shape)
    )


@implements(np.flip)
def flip(m: Traced, axis: Any = None) -> Traced:
    flipped = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if at in flipped else 1) for at in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.concatenate)
@deferring("concatenate")
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Traced:
    pieces = as_traced(*arrays)
    if axis is None:
        pieces, axis = [piece.reshape(-1) for piece in pieces], 0
    axis = normalize_axis_index(axis, pieces[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in pieces}) > 1:
        shapes = " ".join(str(piece.shape) for piece in pieces)
        raise ValueError(f"cannot join arrays of shapes {shapes} along axis {axis}")
    dtype = supported(result_type(*pieces) if dtype is None else np.dtype(dtype))
    whole = tuple(map(range, pieces[0].shape))
    ends = [0, *itertools.accumulate(piece.shape[axis] for piece in pieces)]
    places = tuple(
        (*whole[:axis], range(*bounds), *whole[axis + 1 :]) for bounds in itertools.pairwise(ends)
    )
    shape = (*pieces[0].shape[:axis], ends[-1], *pieces[0].shape[axis + 1 :])
    args = tuple(piece.astype(dtype, casting="same_kind").node for piece in pieces)
    return Traced(pieces[0].trace, node("assemble", args, dtype, shape, places))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Traced:
    pieces: list[Any] = as_traced(*arrays)
    return concatenate([np.expand_dims(piece, axis) for piece in pieces], axis, dtype=dtype)


def fma(a: Any, b: Any, c: Any) -> Traced:
    """a * b + c with one rounding. NumPy has no such function; reducers need it."""
    first = next(x for x in (a, b, c) if isinstance(x, Traced))
    assert is_float(first.dtype) and first.itemsize >= FLOAT32.itemsize
    args = tuple(node_of(first.trace, x, first.dtype) for x in (a, b, c))
    return Traced(first.trace, elementwise("fma", args, first.dtype))
