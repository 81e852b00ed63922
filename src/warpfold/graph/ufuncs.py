"""Traces NumPy's ufuncs. NumPy itself resolves every dtype."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from warpfold.graph import views
from warpfold.graph.dispatch import deferring, implements
from warpfold.graph.dtypes import BOOL, FLOAT64, Array, DType, is_float, supported
from warpfold.graph.errors import cannot_compile
from warpfold.graph.libraries import Check
from warpfold.graph.nodes import Node, cast, constant, node
from warpfold.graph.trace import Trace, described
from warpfold.graph.traced import Traced, is_masked, is_weak, node_of, trace_of, traced

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LOGICAL = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}
#: The ops behind each result, where that is not just the ufunc's name.
_OPS = {
    "divmod": ("floor_divide", "remainder"),
    "modf": ("fraction", "trunc"),
    "frexp": ("mantissa", "exponent"),
    "fabs": ("absolute",),
    "conjugate": ("positive",),
    "radians": ("deg2rad",),
    "degrees": ("rad2deg",),
    "float_power": ("power",),
} | {name: (op,) for name, op in _LOGICAL.items()}


@functools.lru_cache(maxsize=4096)
def _loop_dtypes(
    ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any
) -> tuple[DType, ...]:
    name = ufunc.__name__
    if getattr(np, name, None) is not ufunc or ufunc.signature:
        raise cannot_compile(f"the ufunc {name}", "Write it with NumPy's elementwise functions.")
    if name in _LOGICAL:
        return tuple([BOOL] * ufunc.nargs)
    # NumPy mixes up the Python type and the dtype of the same name when it compares them.
    inputs = [kind[0] if isinstance(kind, tuple) else kind for kind in given]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop: tuple[DType, ...] = ufunc.resolve_dtypes(
        (*inputs, *[None] * ufunc.nout), signature=signature, casting=casting
    )
    return tuple(map(supported, loop))


def _kind(value: Any) -> Any:
    if isinstance(value, Traced):
        return value.node.dtype
    if type(value) in (int, float):
        return (type(value),)
    return supported(described(value).dtype)


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
) -> Any:
    trace = trace_of(*inputs, *(out or ()), where)
    assert trace is not None
    dtypes = _loop_dtypes(ufunc, tuple(map(_kind, inputs)), dtype, casting)
    if not trace.has_float64 and FLOAT64 in dtypes:
        trace.require_float64(f"np.{ufunc.__name__}")
    results = _results(trace, ufunc, inputs, dtypes)
    if out is None and where is True and len(results) == 1:
        return Traced(trace, results[0])
    delivered = tuple(
        _deliver(trace, result, target, where, casting)
        for result, target in zip(results, out or (None,) * ufunc.nout, strict=True)
    )
    return delivered if ufunc.nout > 1 else delivered[0]


call = implements("__call__")(deferring("ufunc")(_call))
# numpy.ma masks more for `a / b` than for np.divide.
implements("operator")(deferring("operator")(_call))


def require_deliverable(dtype: DType, out: Any, where: Any, casting: Any) -> None:
    if out is None:
        if where is not True:
            raise cannot_compile(
                "where= without out=, which leaves elements unset", "Use np.where instead."
            )
    elif not isinstance(out, Traced):
        raise cannot_compile(
            "a write to an ordinary array",
            "Use `a = a + x` for `a += x`, or make the array with np.zeros_like(x).",
        )
    elif not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {dtype} to {out.dtype} ({casting})")


def _deliver(trace: Trace, result: Node, out: Any, where: Any, casting: Any) -> Traced:
    require_deliverable(result.dtype, out, where, casting)
    if out is None:
        return Traced(trace, result)
    result = cast(result, out.node.dtype)
    if where is not True:
        result = elementwise("where", (mask_of(trace, where), result, out.node), out.dtype)
    out.store(result)
    target: Traced = out
    return target


@deferring("hand over")
def hand_over(result: Traced, out: Any, *, where: Any = True, casting: Any = "same_kind") -> Traced:
    """As NumPy would: as a new array, or stored to `out`."""
    return _deliver(result.trace, result.node, out, where, casting)


def mask_of(trace: Trace, where: Any) -> Node:
    """A `where=` argument. NumPy converts a list or a scalar to bool, but never an array."""
    if is_masked(where):
        where = traced(trace, where).filled(False)
    mask = node_of(trace, where, None if isinstance(where, Traced | np.ndarray) else BOOL)
    if mask.dtype != BOOL:
        raise TypeError(f"where must be an array of bool, not of {mask.dtype}")
    return mask


def elementwise(op: str, args: tuple[Node, ...], dtype: DType) -> Node:
    return node(op, args, dtype, views.broadcast_shapes([arg.shape for arg in args]))


def _results(
    trace: Trace, ufunc: np.ufunc, inputs: tuple[Any, ...], dtypes: tuple[DType, ...]
) -> list[Node]:
    if ufunc in _COMPARISONS and dtypes[0].kind in "iu":
        inputs, dtypes = _comparable(inputs, dtypes)
    if ufunc is np.power:
        return [_power(trace, inputs[0], inputs[1], dtypes[-1])]
    args = tuple(node_of(trace, x, dtype) for x, dtype in zip(inputs, dtypes, strict=False))
    ops = _OPS.get(ufunc.__name__, (ufunc.__name__,))
    return [
        elementwise(op, args, dtype) for op, dtype in zip(ops, dtypes[ufunc.nin :], strict=True)
    ]


def _comparable(
    inputs: tuple[Any, ...], dtypes: tuple[DType, ...]
) -> tuple[tuple[Any, ...], tuple[DType, ...]]:
    """NumPy compares integers with any Python int, even one that their dtype cannot hold."""
    limits = np.iinfo(dtypes[0])
    if all(type(x) is not int or limits.min <= x <= limits.max for x in inputs):
        return inputs, dtypes
    beyond = tuple((np.inf if x > 0 else -np.inf) if type(x) is int else x for x in inputs)
    return beyond, (FLOAT64, FLOAT64, BOOL)


def _power(trace: Trace, base: Any, exponent: Any, dtype: DType) -> Node:
    source = node_of(trace, base, dtype)
    is_scalar = is_weak(exponent) or isinstance(exponent, np.generic)
    if is_scalar and is_float(dtype) and exponent in (0.5, -1):
        return elementwise("sqrt" if exponent == 0.5 else "reciprocal", (source,), dtype)
    # Up to here, repeated multiplication in float64 stays within 2 ulp.
    if is_scalar and exponent in (0, 1, 2, 3, 4):
        wide = FLOAT64 if is_float(dtype) and exponent > 2 else dtype
        return cast(_small_power(cast(source, wide), int(exponent)), dtype)
    if dtype.kind == "i":
        _refuse_negative(trace, exponent)
    return elementwise("power", (source, node_of(trace, exponent, dtype)), dtype)


def _small_power(base: Node, exponent: int) -> Node:
    if exponent <= 1:
        return base if exponent else views.broadcast_to(constant(1, base.dtype), base.shape)
    half = exponent // 2
    factors = (_small_power(base, half), _small_power(base, exponent - half))
    return elementwise("multiply", factors, base.dtype)


def _refuse_negative(trace: Trace, exponent: Traced | Array | int) -> None:
    message = "Integers to negative integer powers are not allowed."
    if not isinstance(exponent, Traced):
        if np.any(np.less(exponent, 0)):
            raise ValueError(message)
    elif trace.can_check:
        trace.checks.append(Check((exponent < 0).any().node, message))
