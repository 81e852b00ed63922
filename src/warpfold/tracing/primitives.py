"""The steps beside ufuncs and views that front ends, statistics and reducers are written with."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.arrays.libraries import Check
from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, FLOAT32, DType, NotPlain, is_float, numeric, supported
from warpfold.graph.nodes import elementwise, node
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes, stand_in
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.trace import Trace, described
from warpfold.tracing.traced import Traced, converted, is_masked, is_weak, node_of, trace_of, traced


def as_traced(*values: Any) -> list[Traced]:
    """All the values as traced arrays. At least one of them is traced already."""
    trace = trace_of(*values)
    assert trace is not None
    return [traced(trace, value) for value in values]


def coordinates(trace: Trace, length: int) -> Traced:
    """np.arange(length), with no array behind it."""
    return Traced(trace, node(ops.Iota(length)))


def result_type(*values: Any) -> DType:
    return np.result_type(*(x.dtype if isinstance(x, Traced) else x for x in values))


def common_dtype(*values: Any) -> DType:
    """Of array-like values, among which Python scalars are weak."""
    typed = (
        x if is_weak(x) or isinstance(x, Traced) or type(x) is complex else described(x).dtype
        for x in values
    )
    return numeric(result_type(*typed))


def where(condition: Any, x: Any, y: Any) -> Traced:
    trace = trace_of(condition, x, y)
    assert trace is not None
    try:
        dtype = supported(common_dtype(x, y))
        args = node_of(trace, condition, BOOL), node_of(trace, x, dtype), node_of(trace, y, dtype)
        return Traced(trace, elementwise("where", *args))
    except NotPlain:
        pass
    compound: Traced = trace.frontend.kind_of(condition, x, y).where(trace, condition, x, y)
    return compound


def fail_if(condition: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raises if the condition holds anywhere: now, or for a traced one once the call has run."""
    if isinstance(condition, Traced):
        flag = condition.any() if condition.ndim else condition
        condition.trace.checks.append(Check(flag.node, message, error))
    elif np.any(condition):
        raise error(message)


def fma(a: Any, b: Any, c: Any) -> Traced:
    """a * b + c with one rounding. NumPy has no such function; reducers need it."""
    first = next(x for x in (a, b, c) if isinstance(x, Traced))
    assert is_float(first.dtype) and first.itemsize >= FLOAT32.itemsize
    args = (node_of(first.trace, x, first.dtype) for x in (a, b, c))
    return Traced(first.trace, elementwise("fma", *args))


def broadcast_to(array: Traced, shape: Any) -> Traced:
    return array.viewed(ops.Broadcast(np.broadcast_to(stand_in(array.shape), shape).shape))


def full_like(a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    if isinstance(dtype, Traced):
        raise TypeError("Cannot construct a dtype from an array")
    value = converted(a.trace, fill_value, a.dtype if dtype is None else numeric(np.dtype(dtype)))
    wanted = a.shape if shape is None else np.broadcast_shapes(shape)
    if broadcast_shapes((value.shape, wanted)) != wanted:
        raise ValueError(f"could not broadcast an array of shape {value.shape} to shape {wanted}")
    result = value.viewed(ops.Broadcast(wanted)).__copy__()
    return a.with_data(result) if shape is None and is_masked(a) else result


def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Traced:
    arrays = as_traced(*arrays)
    with contextlib.suppress(NotPlain):
        return _joined(arrays, axis, dtype)
    compound: Traced = arrays[0].trace.frontend.kind_of(*arrays).concatenate(arrays, axis, dtype)
    return compound


def _joined(arrays: Sequence[Traced], axis: int | None, dtype: Any) -> Traced:
    if axis is None:
        arrays, axis = [x.reshape(-1) for x in arrays], 0
    axis = normalize_axis_index(axis, arrays[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}) > 1:
        shapes = " ".join(str(x.shape) for x in arrays)
        raise ValueError(f"cannot join arrays of shapes {shapes} along axis {axis}")
    dtype = supported(result_type(*arrays) if dtype is None else np.dtype(dtype))
    whole = tuple(map(range, arrays[0].shape))
    ends = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
    places = tuple(
        (*whole[:axis], range(*bounds), *whole[axis + 1 :]) for bounds in itertools.pairwise(ends)
    )
    args = (x.astype(dtype, casting="same_kind").node for x in arrays)
    joined = ops.Assemble(resized(arrays[0], axis, ends[-1]), places)
    return Traced(arrays[0].trace, node(joined, *args))


def along(x: Traced, axis: int, start: int | None, stop: int | None) -> Traced:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def resized(x: Traced, axis: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


def mask_of(trace: Trace, where: Any) -> Node:
    """A `where=` argument. NumPy converts a list or a scalar to bool, but never an array."""
    if is_masked(where):
        where = traced(trace, where).filled(False)
    mask = node_of(trace, where, None if isinstance(where, Traced | np.ndarray) else BOOL)
    if mask.dtype != BOOL:
        raise TypeError(f"where must be an array of bool, not of {mask.dtype}")
    return mask


def hand_over(result: Traced, out: Any, *, mask: Any = True, casting: Any = "same_kind") -> Traced:
    """Delivers a result as NumPy would: as a new array, or stored to `out` under a mask."""
    if out is None:
        if mask is not True:
            raise cannot_compile(
                "where= without out=, which leaves elements unset", "Use np.where instead."
            )
        return result.__copy__()
    if not isinstance(out, Traced):
        raise cannot_compile(
            "a write to an ordinary array",
            "Use `a = a + x` for `a += x`, or make the array with np.zeros_like(x).",
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {result.dtype} to {out.dtype} ({casting})")
    value = converted(out.trace, result, out.dtype)
    if mask is not True:
        value = where(Traced(out.trace, mask_of(out.trace, mask)), value, out)
    if type(out) is type(value) is Traced:
        out.store(value.node)
    else:
        out[...] = value
    return out
