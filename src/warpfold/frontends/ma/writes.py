"""Writes to masked arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.compound.masked import Masked, union
from warpfold.compound.masked_steps import DIVISIONS, cannot_divide
from warpfold.frontends.ma.operands import (
    built,
    data_of,
    decided,
    mask_array,
    operands,
    refusal,
)
from warpfold.graph.dtypes import BOOL, FLOAT64
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, converted, is_masked
from warpfold.tracing.ufuncs import call


def _store(x: Masked, data: Traced, mask: Traced | None) -> None:
    """Comes last, so that a step that fails has written nothing."""
    if mask is not None:
        x.replace_mask(mask)
    x.data[...] = data


def in_place(ufunc: np.ufunc, x: Masked, value: Any) -> Masked:
    """As `x += value`, which leaves the data under the mask."""
    other = operands(decided(x), value)[1]
    data, mask = other.data, union(x.missing, other.missing)
    if ufunc in DIVISIONS:
        wide = converted(x.trace, 0, np.result_type(x.dtype, other.dtype, FLOAT64))
        mask = union(mask, cannot_divide(wide, x.data, data))
    if mask is not None:
        unit = int(ufunc not in (np.add, np.subtract))
        data = where(mask, converted(x.trace, unit, data.dtype), data)
    result = built(call(ufunc, x.data, data, out=(x.data.__copy__(),)), mask, x.options, None)
    witnesses = result.witnesses if x.missing is None else ()
    _store(x, result.data, result.missing)
    x.witnesses = witnesses
    return x


def assign(x: Masked, key: Any, value: Any) -> None:
    hidden_key = key.missing if isinstance(key, Masked) else None
    is_masked_key, is_masked_value = is_masked(key), is_masked(value)
    key = tuple(map(data_of, key)) if type(key) is tuple else data_of(key)
    data, mask = x.data.__copy__(), mask_array(decided(x)).__copy__()
    hidden = decided(*operands(x, value)[1:]).missing if is_masked_value else None
    if value is np.ma.masked:
        mask[key] = True
    elif x.missing is not None and x.options.is_hard and getattr(key, "dtype", None) == BOOL:
        data[key & union(~x.missing, hidden_key)] = data_of(value)
    elif x.missing is not None and x.options.is_hard:
        data[key], mask[key] = data_of(value), False if hidden is None else hidden
        mask |= x.missing
        data = where(mask, x.data, data)
    else:
        data[key] = data_of(value)
        if is_masked_value or not is_masked_key:
            mask[key] = False if hidden is None else hidden
    _store(x, data, None if x.missing is None and hidden is None else mask)


def set_mask(x: Masked, value: Any) -> None:
    given = operands(decided(x), value)[1]
    if is_masked(value) or given.shape not in ((), x.shape):
        raise refusal("this assignment to a mask")
    if value is not np.ma.nomask or x.missing is not None:
        mask = given.data.astype(BOOL)
        x.replace_mask(mask | mask_array(x) if x.options.is_hard else mask)
