"""Traces NumPy's ufuncs. NumPy itself resolves every dtype."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, DType, NotPlain, is_float, supported
from warpfold.graph.functions import ARITY, Function
from warpfold.graph.nodes import cast, constant, elementwise
from warpfold.graph.ops import Node
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Frontend, Rules, UfuncCall
from warpfold.tracing.primitives import fail_if, hand_over
from warpfold.tracing.trace import ConstantTrace, Trace, described
from warpfold.tracing.traced import Traced, is_weak, node_of, trace_of

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LOGICAL: dict[str, Function] = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}
#: For each ufunc, the graph's function behind each of its results.
_FUNCTIONS: dict[str, tuple[Function, ...]] = {
    **{name: (name,) for name in ARITY},
    **{name: (function,) for name, function in _LOGICAL.items()},
    "divmod": ("floor_divide", "remainder"),
    "modf": ("fraction", "trunc"),
    "frexp": ("mantissa", "exponent"),
    "fabs": ("absolute",),
    "conjugate": ("positive",),
    "radians": ("deg2rad",),
    "degrees": ("rad2deg",),
    "float_power": ("power",),
}


@functools.lru_cache(maxsize=4096)
def _loop_dtypes(
    ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any
) -> tuple[DType, ...]:
    name = ufunc.__name__
    if getattr(np, name, None) is not ufunc or name not in _FUNCTIONS:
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


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    is_operator: bool = False,
) -> Any:
    """Traces `ufunc(*inputs, ...)`."""
    trace = trace_of(*inputs, *(out or ()), where)
    assert trace is not None
    results = None
    try:
        dtypes = _loop_dtypes(ufunc, tuple(map(_kind, inputs)), dtype, casting)
        if not trace.has_float64 and FLOAT64 in dtypes:
            trace.require_float64(f"np.{ufunc.__name__}")
        results = [Traced(trace, x) for x in _results(trace, ufunc, inputs, dtypes)]
    except NotPlain:
        pass
    if results is None:
        given = UfuncCall(ufunc, inputs, dtype, casting, is_operator)
        results = trace.frontend.kind_of(*inputs).ufunc(trace, given)
    if out is not None or where is not True:
        targets = zip(results, out or (None,) * ufunc.nout, strict=True)
        results = [hand_over(x, target, mask=where, casting=casting) for x, target in targets]
    return tuple(results) if ufunc.nout > 1 else results[0]


def constant_trace() -> ConstantTrace:
    """A trace for warpfold's own scalar code, which calls ufuncs and no other NumPy function."""
    return ConstantTrace(Frontend(call, Rules()))


def _results(
    trace: Trace, ufunc: np.ufunc, inputs: tuple[Any, ...], dtypes: tuple[DType, ...]
) -> list[Node]:
    if ufunc in _COMPARISONS and dtypes[0].kind in "iu":
        inputs, dtypes = _comparable(inputs, dtypes)
    if ufunc is np.power:
        return [_power(trace, inputs[0], inputs[1], dtypes[-1])]
    args = tuple(node_of(trace, x, dtype) for x, dtype in zip(inputs, dtypes, strict=False))
    return [elementwise(function, *args) for function in _FUNCTIONS[ufunc.__name__]]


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
        return elementwise("sqrt" if exponent == 0.5 else "reciprocal", source)
    # Up to here, repeated multiplication in float64 stays within 2 ulp.
    if is_scalar and exponent in (0, 1, 2, 3, 4):
        return small_power(source, int(exponent))
    if dtype.kind == "i" and (trace.can_check or not isinstance(exponent, Traced)):
        message = "Integers to negative integer powers are not allowed."
        fail_if(np.any(np.less(exponent, 0)), message)
    return elementwise("power", source, node_of(trace, exponent, dtype))


def small_power(base: Node, exponent: int) -> Node:
    wide = FLOAT64 if is_float(base.dtype) and exponent > 2 else base.dtype
    return cast(_multiplied(cast(base, wide), exponent), base.dtype)


def _multiplied(base: Node, exponent: int) -> Node:
    if exponent == 0:
        # The base stays an operand, so that its gradient is 0 rather than missing.
        return elementwise("where", constant(True, BOOL), constant(1, base.dtype), base)
    if exponent == 1:
        return base
    half = exponent // 2
    factors = (_multiplied(base, half), _multiplied(base, exponent - half))
    return elementwise("multiply", *factors)
