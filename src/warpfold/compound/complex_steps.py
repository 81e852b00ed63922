"""The `Kind` of complex arrays: the primitive steps, where an operand or a dtype is complex."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.compound import complex_math
from warpfold.compound.complex import Complex
from warpfold.graph.dtypes import BOOL, DType, is_complex, numeric, real_of
from warpfold.tracing import primitives, ufuncs
from warpfold.tracing import traced as tracing
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import UfuncCall
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced

_WEAK = (int, float, complex)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
# NumPy multiplies powers out up to here too.
_MOST_FACTORS = 100


def converted(trace: Trace, value: Any, dtype: DType) -> Traced:
    if type(value) in _WEAK and is_complex(dtype):
        return Complex(
            *(tracing.converted(trace, x, real_of(dtype)) for x in (value.real, value.imag))
        )
    if type(value) is complex:
        if dtype != BOOL:
            raise TypeError(f"cannot convert the complex number {value} to {dtype}")
        return tracing.converted(trace, bool(value), BOOL)
    z = tracing.traced(trace, value)
    if is_complex(dtype):
        return Complex(*(tracing.converted(trace, x, real_of(dtype)) for x in (z.real, z.imag)))
    if dtype == BOOL:
        is_nonzero: Traced = z.real.astype(BOOL) | z.imag.astype(BOOL)
        return is_nonzero
    message = "Casting complex values to real discards the imaginary part"
    warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
    return z.real.astype(dtype)


def ufunc(trace: Trace, call: UfuncCall) -> list[Traced]:
    if call.ufunc in _LOGICAL:
        return [ufuncs.call(call.ufunc, *(tracing.converted(trace, x, BOOL) for x in call.inputs))]
    results = _result(trace, *call[:4])
    return list(results) if call.ufunc.nout > 1 else [results]


def _result(trace: Trace, ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> Any:
    operands = [x if type(x) in _WEAK else tracing.traced(trace, x) for x in inputs]
    given = [type(x) if type(x) in _WEAK else x.dtype for x in operands]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop = ufunc.resolve_dtypes(
        (*given, *[None] * ufunc.nout), signature=signature, casting=casting
    )
    if not is_complex(loop[0]):
        return ufunc(
            *(tracing.converted(trace, x, own) for x, own in zip(operands, loop, strict=False))
        )
    if ufunc not in complex_math.UFUNCS:
        raise cannot_compile(
            f"np.{ufunc.__name__} of complex numbers",
            "Apply it to abs(z), z.real or z.imag, or to the fused function's result.",
        )
    working = numeric(loop[0])
    first = tracing.converted(trace, operands[0], working)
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
            tracing.converted(
                trace, x, working if own or not any(are_complex) else real_of(working)
            )
            for x, own in zip(operands, are_complex, strict=True)
        )
    )


def where(trace: Trace, condition: Any, x: Any, y: Any) -> Traced:
    dtype = primitives.common_dtype(x, y)
    condition = tracing.converted(trace, condition, BOOL)
    x, y = (tracing.converted(trace, choice, dtype) for choice in (x, y))
    if not is_complex(dtype):
        return primitives.where(condition, x, y)
    return Complex(
        primitives.where(condition, x.real, y.real), primitives.where(condition, x.imag, y.imag)
    )


def concatenate(arrays: Sequence[Any], axis: int | None, dtype: Any) -> Traced:
    dtype = primitives.result_type(*arrays) if dtype is None else dtype
    arrays = [x.astype(dtype, casting="same_kind") for x in arrays]
    sides = zip(*((x.real, x.imag) for x in arrays), strict=True)
    return Complex(*(primitives.concatenate(side, axis) for side in sides))


def assign(target: Traced, key: Any, value: Any) -> None:
    if not isinstance(target, Complex):
        raise TypeError(
            f"cannot write complex values to an array of {target.dtype}: make the array complex, "
            "or write their .real"
        )
    # A view of the target is passed on as it is, to be known for one.
    is_ready = isinstance(value, Complex)
    given = value if is_ready else tracing.converted(target.trace, value, target.dtype)
    target.real[key], target.imag[key] = given.real, given.imag
