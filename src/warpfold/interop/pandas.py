"""pandas: a Series, DataFrame, Index or extension array is its values, and results get labels."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warpfold.arrays.libraries import Labeller, Unsuitable
from warpfold.graph.dtypes import Array, DType
from warpfold.interop.axes import Axis, Line, Outline
from warpfold.interop.labelling import Labelling, common_name, time_dtype, zone_of
from warpfold.tracing.labels import LABEL_KINDS

_NULLABLE = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


class _Pandas(Labelling):
    name = "pandas"
    how_to_align = (
        "align or reindex them first, or pass x.to_numpy() for one whose labels do not count"
    )

    def unwrap(self, value: Any) -> Any:
        return _frame_values(value) if isinstance(value, pd.DataFrame) else column_values(value)

    def lines(self, value: Any) -> list[Line]:
        if isinstance(value, pd.Series | pd.DataFrame):
            return [Line(None, index, len(index)) for index in value.axes]
        return [Line(None, None, extent) for extent in value.shape]

    def labeller(self, outline: Outline, held: Mapping[int, Any]) -> Labeller:
        labeller = self._of_axes(outline, held)
        if (dtype := time_dtype(outline, held)) is None:
            return labeller
        return functools.partial(_with_times, labeller, zone_of(dtype))

    def _of_axes(self, outline: Outline, held: Mapping[int, Any]) -> Labeller:
        subjects = (held[slot] for slot in outline.subjects)
        name = common_name(x.name for x in subjects if isinstance(x, pd.Series | pd.Index))
        if any(isinstance(x, pd.Series | pd.DataFrame) for x in held.values()):
            return functools.partial(_labelled, list(map(_index, outline.axes)), name)
        is_index = any(isinstance(x, pd.Index) for x in held.values())
        return functools.partial(_bare, is_index, name)

    def agreed(self, one: Any, other: Any) -> Any:
        is_named = isinstance(one, pd.Series | pd.Index)
        return one.rename(None) if is_named and one.name != getattr(other, "name", None) else one


def library(kind: type) -> Labelling:
    return _PANDAS


_PANDAS = _Pandas()


def column_values(column: Any) -> Array:
    """A masked array if the dtype is nullable, whether or not anything is missing."""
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


def in_zone(zone: Any, result: Any) -> Any:
    """A result in UTC, as a Timestamp, Series or Index in this zone. Others stay as they are."""
    if zone is None or result.dtype.kind != "M":
        return result
    if isinstance(result, pd.Series):
        return result.dt.tz_localize("UTC").dt.tz_convert(zone)
    if not result.ndim:
        return pd.Timestamp(result).tz_localize("UTC").tz_convert(zone)
    return pd.DatetimeIndex(result).tz_localize("UTC").tz_convert(zone)


def _with_times(labeller: Labeller, zone: Any, result: Any) -> Any:
    result = in_zone(zone, labeller(result))
    if isinstance(result, np.datetime64):
        return pd.Timestamp(result)
    return pd.Timedelta(result) if isinstance(result, np.timedelta64) else result


def _frame_values(frame: Any) -> Any:
    """In the columns' common dtype. It is a copy unless they lie in one NumPy array."""
    dtypes = list(frame.dtypes)
    for label, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype.kind in LABEL_KINDS:
            problem = (
                f"has a column {label!r} of dtype {dtype}, and a DataFrame must hold only numbers: "
                'pass frame.select_dtypes(["number", "bool"]), or its columns one by one'
            )
            raise Unsuitable(TypeError, problem, lambda given: given is frame)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(*set(dtypes)) if dtypes else float)
    columns = [column_values(column) for _, column in frame.items()]
    is_masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
    return (np.ma if is_masked else np).stack(columns).T


def _index(axis: Axis) -> Any:
    """None gets pandas's default, 0 to n - 1."""
    labelled = (x for x in axis if x.line.labels is not None and x.window is not None)
    return next((x.line.labels[x.window] for x in labelled), None)


def _column(values: Array) -> Any:
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.kind == "c":
        return values.filled(np.nan)  # pandas has no nullable complex numbers.
    dtype = _nullable_dtype(values.dtype)
    return _NULLABLE[dtype.kind](values.data.astype(dtype, copy=False), np.ma.getmaskarray(values))


def _nullable_dtype(dtype: DType) -> DType:
    """pandas has no nullable half floats."""
    return dtype if dtype.kind in "biu" or dtype.itemsize > 2 else np.dtype(np.float32)


def _labelled(indexes: list[Any], name: Hashable, result: Any) -> Any:
    """pandas has no type for three axes, nor for another library's arrays."""
    if not isinstance(result, np.ndarray) or result.ndim > 2:
        return result
    if result.ndim == 0:
        return _scalar(result)
    if result.ndim == 1:
        return pd.Series(_column(result), *indexes, name=name, copy=False)
    if not isinstance(result, np.ma.MaskedArray):
        return pd.DataFrame(result, *indexes, copy=False)
    index, columns = indexes
    index = range(len(result)) if index is None else index
    frame = pd.DataFrame(dict(enumerate(map(_column, result.T))), index, copy=False)
    return frame if columns is None else frame.set_axis(columns, axis=1)


def _bare(is_index: bool, name: Hashable, result: Any) -> Any:
    """For a call with no Series or DataFrame. An Index cannot hold half floats."""
    if not isinstance(result, np.ndarray) or result.ndim > 1:
        return result
    if result.ndim == 0:
        return _scalar(result)
    column = _column(result)
    if is_index and column.dtype != np.float16:
        return pd.Index(column, name=name, copy=False)
    return column


def _scalar(result: Any) -> Any:
    return pd.NA if np.ma.is_masked(result) else result[()]
