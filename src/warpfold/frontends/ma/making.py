"""Steps that make a masked array, or take one apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.compound.masked import Masked, MaskOptions, union
from warpfold.frontends.ma.elementwise import binary
from warpfold.frontends.ma.operands import (
    Linked,
    built,
    cast_options,
    decided,
    mask_array,
    operands,
    refusal,
    surely_masks,
)
from warpfold.frontends.numpy import rearranging
from warpfold.graph.dtypes import BOOL
from warpfold.tracing import primitives
from warpfold.tracing.traced import Traced, is_masked


def _typed(fill_value: Any, x: Masked) -> Any:
    if isinstance(fill_value, Traced) or np.ndim(fill_value):
        raise refusal("a fill value that is computed, or an array")
    return np.ma.MaskedArray(np.empty(0, x.dtype), fill_value=fill_value).fill_value


def array(data: Any, mask: Any = np.False_, *, fill_value: Any = None) -> Masked:
    """np.ma.array and np.ma.MaskedArray, which copy neither the data nor the mask."""
    if not isinstance(data, Traced) or isinstance(data, Masked) or isinstance(mask, Masked):
        raise refusal("this construction of a masked array")
    x, given = operands(data, False if mask is None else mask)
    options = MaskOptions(None if fill_value is None else _typed(fill_value, x))
    if mask is np.ma.nomask:
        return Masked(data, None, options)
    if not given.ndim:
        return Masked(data, primitives.full_like(x.numbers[0], given.data, BOOL), options)
    if given.shape != x.shape:
        raise refusal("a mask of another shape than its data")
    return Masked(data, given.data.astype(BOOL, copy=False), options)


def masked_where(condition: Any, a: Any) -> Masked:
    test, x = operands(condition, a)
    if test.shape not in ((), x.shape):
        raise refusal("a mask of another shape than its data")
    mask = union(test.filled(True).astype(BOOL), x.missing)
    result = built(x.data, mask, cast_options(x.options, x.dtype), None)
    if x.missing is not None and result.witnesses:
        result.witnesses = x.witnesses and (*x.witnesses, *result.witnesses)
    return result


def masked_by(ufunc: np.ufunc, x: Any, value: Any) -> Masked:
    """As np.ma.masked_less."""
    result = masked_where(binary(ufunc, x, value), x)
    if ufunc is np.equal:
        result.options = result.options._replace(fill_value=_typed(value, result))
    return result


def masked_between(is_inside: bool, x: Any, v1: Any, v2: Any) -> Masked:
    (given,), (low, high) = operands(x), (v2, v1) if v2 < v1 else (v1, v2)
    data = given.data
    if isinstance(x, Masked) and decided(x).missing is not None:
        fill_value_asked(x)
    return masked_where(
        (data >= low) & (data <= high) if is_inside else (data < low) | (data > high), x
    )


def masked_invalid(a: Any) -> Masked:
    result = masked_where(~np.isfinite(operands(a)[0].data), a)
    result.witnesses = ()
    return result


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Masked:
    """np.ma.concatenate."""
    given = operands(*arrays)
    data, mask = primitives.concatenate([x.data for x in given], axis), None
    if masks := [x.missing for x in given if x.missing is not None]:
        mask = primitives.concatenate([*map(mask_array, given)], axis)
    return built(data, mask, MaskOptions(), () if any(map(surely_masks, masks)) else None)


def joined(function: Any, arrays: Sequence[Any], *args: Any, **keywords: Any) -> Masked:
    """As np.ma.vstack."""
    given = operands(*arrays)
    if keywords.keys() - {"axis"}:
        raise refusal(f"this call of np.ma.{function.__name__}")
    parts = [x.data for x in given], [*map(mask_array, given)]
    data, mask = (function(part, *args, **keywords) for part in parts)
    return built(data, mask, MaskOptions())


def take(a: Masked, indices: Any, axis: int | None = None) -> Masked:
    if is_masked(indices):
        raise refusal("take at masked indices")
    taken = a.rearranged(lambda part: part.take(indices, axis))
    return built(taken.data, taken.missing, MaskOptions(), a.witnesses)


def roll(a: Masked, shift: Any, axis: Any = None) -> Masked:
    if a.options.is_hard:
        raise refusal("np.roll of an array with a hard mask")
    return a.rearranged(lambda part: rearranging.roll(part, shift, axis))


def astype(x: Masked, dtype: Any) -> Masked:
    data = x.data.astype(dtype)
    return built(data, x.missing, cast_options(x.options, data.dtype), x.witnesses)


def like(value: int, a: Masked, dtype: Any = None) -> Masked:
    """np.zeros_like and np.ones_like keep the mask."""
    data = primitives.full_like(a.data, value, dtype)
    return built(data, a.missing, cast_options(a.options, data.dtype), a.witnesses)


def fill_value_asked(x: Masked) -> Any:
    """From then on the default is its own, and passes to results of other dtypes."""
    if x.options.fill_value is None:
        x.options = x.options._replace(fill_value=np.array(x.fill_value), dtype=x.dtype)
    return x.fill_value


def data_if_clear(result: Any, source: Any) -> Any:
    return result if np.ma.getmask(source).any() else source.data


def filled(a: Any, fill_value: Any = None) -> Any:
    """Where nothing is masked, it gives the data themselves."""
    if not isinstance(a, Masked) or a.missing is None:
        return operands(a)[0].data
    if fill_value is None:
        fill_value = fill_value_asked(a)
        if not np.can_cast(fill_value.dtype, a.dtype, "same_kind"):
            raise refusal("filled() with a fill value of another kind")
    elif type(fill_value) is not Traced:
        fill_value = _typed(fill_value, a)
    result = a.filled(fill_value)
    return result if surely_masks(a.missing) else Linked(result, data_if_clear)


def getmask(a: Any) -> Any:
    mask = decided(*operands(a)).missing
    return np.ma.nomask if mask is None else mask


def getmaskarray(arr: Any) -> Traced:
    return mask_array(decided(*operands(arr)))
