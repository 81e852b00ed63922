"""The `Kind` of masked arrays. Each primitive step works on the data, and then on the masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.compound import nullable
from warpfold.compound.masked import Masked, MaskOptions
from warpfold.graph.dtypes import BOOL, FLOAT64, DType, is_complex, is_float, real_of
from warpfold.tracing import primitives, ufuncs
from warpfold.tracing import traced as tracing
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import UfuncCall
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, is_masked

_SCALARS = (int, float, complex, np.generic)
DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
#: As operators, these mask any result that is not finite. As ufuncs they do not.
_STRICT_OPERATORS = (np.divide, np.floor_divide, np.power)
#: Where numpy.ma masks the argument of a function.
OUTSIDE_DOMAIN: dict[np.ufunc, Callable[[Any], Any]] = {
    np.sqrt: lambda x: x < 0,
    **dict.fromkeys((np.log, np.log2, np.log10), lambda x: x <= 0),
    **dict.fromkeys((np.arcsin, np.arccos), lambda x: (x < -1) | (x > 1)),
    np.arccosh: lambda x: x < 1,
    np.arctanh: lambda x: (x < -1 + 1e-15) | (x > 1 - 1e-15),
}


class _Operands:
    """Values with their masks taken off. Scalars stay as they are, unless all are scalars."""

    def __init__(self, trace: Trace, values: Sequence[Any]) -> None:
        stays = not all(isinstance(x, _SCALARS) for x in values)
        given = [
            x if stays and isinstance(x, _SCALARS) else tracing.traced(trace, x) for x in values
        ]
        self.data: list[Any] = [x.data if isinstance(x, Masked) else x for x in given]
        self.masks = [x.missing if isinstance(x, Masked) else None for x in given]
        #: None if no value is a masked array.
        self.options: MaskOptions | None = next(
            (x.options for x in given if isinstance(x, Masked)), None
        )

    def result(self, data: Traced, *masks: Traced | None) -> Traced:
        return data if self.options is None else Masked.of(data, *masks, options=self.options)


def converted(trace: Trace, value: Any, dtype: DType) -> Traced:
    given = _Operands(trace, [value])
    return given.result(tracing.converted(trace, given.data[0], dtype), *given.masks)


def cannot_divide(result: Traced, *operands: Any) -> Any:
    """Where the divisor is 0, or the quotient is beyond 2**1022."""
    trace, dtype = result.trace, result.dtype
    a, b = (tracing.converted(trace, x, dtype) for x in operands)
    if not (is_float(dtype) or is_complex(dtype)):
        return b == 0
    most = 2.0**1022 if real_of(dtype) == FLOAT64 else np.inf
    return (abs(a) >= abs(b) * most) | ((b == 0) & (a == a))


def _is_invalid(ufunc: np.ufunc, data: Sequence[Any], result: Traced) -> Any:
    if ufunc in DIVISIONS:
        return cannot_divide(result, *data)
    if ufunc not in OUTSIDE_DOMAIN:
        return None
    if is_complex(result.dtype):
        return None if ufunc is np.sqrt else data[0] == 0
    return OUTSIDE_DOMAIN[ufunc](data[0])


def ufunc(trace: Trace, call: UfuncCall) -> list[Traced]:
    ufunc, inputs, dtype, casting, is_operator = call
    given = _Operands(trace, inputs)
    data, is_nullable = given.data, nullable.has_na(trace, given.masks)
    if ufunc is np.power and isinstance(data[1], Traced) and data[1].dtype.kind == "i":
        # A negative exponent is an error, but not where the result is masked.
        for mask in given.masks:
            if mask is not None:
                data[1] = primitives.where(
                    mask & (data[1] < 0) if is_nullable else mask, 1, data[1]
                )

    def masked(result: Traced) -> Traced:
        if is_nullable:
            by_zero = ufunc in DIVISIONS and result.dtype.kind in "iu"
            undefined = cannot_divide(result, *data) if by_zero else None
            return given.result(result, nullable.na_of(ufunc, data, given.masks, result), undefined)
        masks = [*given.masks, _is_invalid(ufunc, data, result)]
        if is_operator and ufunc in _STRICT_OPERATORS and result.dtype.kind not in "biu":
            masks.append(~np.isfinite(result))
        return given.result(result, *masks)

    results = ufuncs.call(ufunc, *data, dtype=dtype, casting=casting)
    return list(map(masked, results if ufunc.nout > 1 else [results]))


def where(trace: Trace, condition: Any, x: Any, y: Any) -> Traced:
    given = _Operands(trace, (tracing.traced(trace, condition), x, y))
    unknown, *masks = given.masks
    chosen = None
    if any(mask is not None for mask in masks):
        chosen = primitives.where(given.data[0], *(False if x is None else x for x in masks))
    return Masked.of(primitives.where(*given.data), unknown, chosen)


def concatenate(arrays: Sequence[Any], axis: int | None, dtype: Any) -> Traced:
    given = _Operands(arrays[0].trace, arrays)
    data = primitives.concatenate(given.data, axis, dtype=dtype)
    if all(mask is None for mask in given.masks):
        return Masked.of(data)
    masks = [
        primitives.full_like(x, False, BOOL) if mask is None else mask
        for x, mask in zip(given.data, given.masks, strict=True)
    ]
    return Masked.of(data, primitives.concatenate(masks, axis))


def assign(target: Traced, key: Any, value: Any) -> None:
    trace = target.trace
    if is_masked(key) and key.dtype == BOOL:
        key = tracing.traced(trace, key).filled(False)
    elif any(map(is_masked, key if isinstance(key, tuple) else (key,))):
        raise cannot_compile("a masked array as an index", "Use index.filled(position).")
    if value is np.ma.masked and isinstance(target, Masked):
        target.write_mask(key, True)
        return
    data, mask = value, None
    if not isinstance(value, _SCALARS):
        given = _Operands(trace, [value])
        (data,), (mask,) = given.data, given.masks
    if isinstance(target, Masked):
        target.data[key] = data
        target.write_mask(key, False if mask is None else mask)
    elif mask is None:
        target[key] = data
    else:
        raise cannot_compile(
            "a write of masked values to a plain array, which would drop the mask",
            "Make the array a masked one, write x.filled(value), or use "
            "np.where(condition, np.ma.masked, x).",
        )
