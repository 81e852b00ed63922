"""The deferring steps, where an operand or a dtype is complex and nothing is masked."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.graph import functions, ufuncs
from warpfold.graph.dtypes import BOOL, DType, is_complex, numeric, real_of
from warpfold.graph.errors import cannot_compile
from warpfold.graph.kinds import complex_math
from warpfold.graph.kinds.complex import Complex
from warpfold.graph.kinds.compound import hand_over, hand_over_all
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced, converted, trace_of, traced

_WEAK = (int, float, complex)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
# NumPy multiplies powers out up to here too.
_MOST_FACTORS = 100


def _converted(trace: Trace, value: Any, dtype: DType) -> Traced:
    if type(value) in _WEAK and is_complex(dtype):
        return Complex(*(converted(trace, x, real_of(dtype)) for x in (value.real, value.imag)))
    if type(value) is complex:
        if dtype != BOOL:
            raise TypeError(f"cannot convert the complex number {value} to {dtype}")
        return converted(trace, bool(value), BOOL)
    z = traced(trace, value)
    if is_complex(dtype):
        return Complex(*(converted(trace, x, real_of(dtype)) for x in (z.real, z.imag)))
    if dtype == BOOL:
        is_nonzero: Traced = z.real.astype(BOOL) | z.imag.astype(BOOL)
        return is_nonzero
    message = "Casting complex values to real discards the imaginary part"
    warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
    return z.real.astype(dtype)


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
    if ufunc in _LOGICAL:
        result = ufuncs.call(ufunc, *(converted(trace, x, BOOL) for x in inputs))
    else:
        result = _result(trace, ufunc, inputs, dtype, casting)
    return hand_over_all(result, out, where, casting)


def _result(trace: Trace, ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> Any:
    operands = [x if type(x) in _WEAK else traced(trace, x) for x in inputs]
    given = [type(x) if type(x) in _WEAK else x.dtype for x in operands]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop = ufunc.resolve_dtypes(
        (*given, *[None] * ufunc.nout), signature=signature, casting=casting
    )
    if not is_complex(loop[0]):
        return ufunc(*(converted(trace, x, own) for x, own in zip(operands, loop, strict=False)))
    if ufunc not in complex_math.UFUNCS:
        raise cannot_compile(
            f"np.{ufunc.__name__} of complex numbers",
            "Apply it to abs(z), z.real or z.imag, or to the fused function's result.",
        )
    working = numeric(loop[0])
    first = converted(trace, operands[0], working)
    if ufunc is np.power and isinstance(inputs[1], int | float | np.integer | np.floating):
        exponent = float(inputs[1])
        assert isinstance(first, Complex)
        if exponent == 0.5:
            return complex_math.sqrt(first)
        if abs(exponent) < _MOST_FACTORS and exponent == int(exponent):
            return complex_math.integer_power(first, int(exponent))
    are_complex = [np.dtype(kind).kind == "c" for kind in given]
    return complex_math.UFUNCS[ufunc](
        *(
            converted(trace, x, working if own or not any(are_complex) else real_of(working))
            for x, own in zip(operands, are_complex, strict=True)
        )
    )


def _where(condition: Any, x: Any, y: Any) -> Traced:
    trace = trace_of(condition, x, y)
    assert trace is not None
    dtype = functions.common_dtype(x, y)
    condition = converted(trace, condition, BOOL)
    x, y = (converted(trace, choice, dtype) for choice in (x, y))
    if not is_complex(dtype):
        return functions.where(condition, x, y)
    return Complex(
        functions.where(condition, x.real, y.real), functions.where(condition, x.imag, y.imag)
    )


def _concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Traced:
    pieces = functions.as_traced(*arrays)
    dtype = functions.result_type(*pieces) if dtype is None else dtype
    pieces = [piece.astype(dtype, casting="same_kind") for piece in pieces]
    sides = zip(*((piece.real, piece.imag) for piece in pieces), strict=True)
    return Complex(*(functions.concatenate(side, axis) for side in sides))


def _setitem(target: Traced, key: Any, value: Any) -> None:
    if not isinstance(target, Complex):
        raise TypeError(
            f"cannot write complex values to an array of {target.dtype}: make the array complex, "
            "or write their .real"
        )
    # A view of the target is passed on as it is, to be known for one.
    is_ready = isinstance(value, Complex)
    given = value if is_ready else converted(target.trace, value, target.dtype)
    target.real[key], target.imag[key] = given.real, given.imag


STEPS: dict[str, Callable[..., Any]] = {
    "converted": _converted,
    "ufunc": _call,
    "operator": _call,
    "where": _where,
    "concatenate": _concatenate,
    "setitem": _setitem,
    "hand over": hand_over,
}
