"""Converts between pandas's columns and NumPy's arrays, without a copy where that is possible."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.arrays.libraries import Unsuitable
from warpfold.graph.dtypes import FLOAT64, Array, DType, working_dtype
from warpfold.interop.labelling import zone_of
from warpfold.tracing.labels import LABEL_KINDS

_NULLABLE = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


def column_values(column: Any) -> Array:
    """The values of a Series, Index or extension array. A nullable dtype gives a masked array."""
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    values = column.array if isinstance(column, pd.Series | pd.Index) else column
    if isinstance(values, _NULLABLE.get(values.dtype.kind, ())):
        # pandas has no public way to its two arrays that does not copy them.
        return np.ma.MaskedArray(values._data, values._mask)
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in _NULLABLE:
        dtype = values.dtype.numpy_dtype
        return np.ma.MaskedArray(values.to_numpy(dtype, na_value=dtype.type(0)), values.isna())
    if zone_of(values.dtype) is not None:
        return np.asarray(pd.DatetimeIndex(values, copy=False).tz_convert(None))
    # Categories are labels even if they are numbers: pandas refuses to add them up too.
    return np.asarray(values, object if isinstance(values.dtype, pd.CategoricalDtype) else None)


def frame_values(frame: Any) -> Any:
    """The values in the columns' common dtype: a copy, unless they lie in one NumPy array."""
    dtypes = list(frame.dtypes)
    for label, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype.kind in LABEL_KINDS:
            problem = (
                f"has a column {label!r} of dtype {dtype}, and a DataFrame must hold only numbers: "
                'pass frame.select_dtypes(["number", "bool"]), or its columns one by one'
            )
            raise Unsuitable(TypeError, problem, lambda given: given is frame)
    numpys = {dtype: _numpy_dtype(dtype) for dtype in set(dtypes)}
    common = np.result_type(*numpys.values()) if dtypes else FLOAT64
    for at, dtype in enumerate(dtypes):
        if may_round(numpys[dtype], common) and loses_digits(column_values(frame.iloc[:, at])):
            raise ValueError(
                f"the column {frame.columns[at]!r} has integers that {common}, the common dtype of "
                "its DataFrame, would round: reduce along axis 0, pass the columns one by one, or "
                "round them with frame.astype(float)"
            )
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(common)
    columns = [column_values(column) for _, column in frame.items()]
    if len(columns) == 1:
        return columns[0][:, None]
    return numpy_for(columns).stack(columns).T


def numpy_for(arrays: Sequence[Any]) -> Any:
    """The module that joins these arrays: `np.ma` if one is masked."""
    return np.ma if any(isinstance(x, np.ma.MaskedArray) for x in arrays) else np


def _numpy_dtype(dtype: Any) -> DType:
    """The NumPy dtype under a nullable, Arrow or sparse one."""
    own: DType = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return own


def may_round(dtype: DType, common: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8 and common.kind in "fc"


def loses_digits(integers: Array) -> bool:
    """Whether float64 would round one of them: it spans over 53 bits from its lowest set one."""
    known = np.ma.filled(integers, 0)
    if known.min(initial=0) >= -(2**53) and known.max(initial=0) <= 2**53:
        return False
    sizes = np.abs(known).astype(np.uint64)
    return bool((sizes >> 53 >= np.maximum(sizes & -sizes, 1)).any())


def as_column(values: Array) -> Any:
    """The reverse of `column_values`: a masked array becomes a nullable one."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.kind == "c":
        return values.filled(np.nan)  # pandas has no nullable complex numbers.
    dtype = working_dtype(values.dtype)  # Nor has it nullable half floats.
    return _NULLABLE[dtype.kind](values.data.astype(dtype, copy=False), np.ma.getmaskarray(values))


def in_zone(zone: Any, result: Any) -> Any:
    """A result in UTC, as a Timestamp, Series or Index in this zone. Others stay as they are."""
    if zone is None or result.dtype.kind != "M":
        return result
    if isinstance(result, pd.Series):
        return result.dt.tz_localize("UTC").dt.tz_convert(zone)
    if not result.ndim:
        return pd.Timestamp(result).tz_localize("UTC").tz_convert(zone)
    return pd.DatetimeIndex(result).tz_localize("UTC").tz_convert(zone)
