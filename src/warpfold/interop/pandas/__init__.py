"""pandas: a Series, DataFrame, Index or extension array is its values, and results get labels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warpfold.arrays.libraries import Labeller, Unsuitable, is_array, library_of
from warpfold.compound.entering import stacked
from warpfold.graph.dtypes import FLOAT64, Array, DType
from warpfold.interop.axes import Axis, Line, Outline
from warpfold.interop.labelling import Labelling, common_name, time_dtype, zone_of
from warpfold.statistics.arguments import or_default
from warpfold.tracing.labels import LABEL_KINDS

_NULLABLE = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}
# From this many rows, copying a column takes longer than a call of its own.
_LONG_COLUMN = 1 << 19


class _Pandas(Labelling):
    name = "pandas"
    how_to_align = (
        "align or reindex them first, or pass x.to_numpy() for one whose labels do not count"
    )

    def unwrap(self, value: Any) -> Any:
        return _frame_values(value) if isinstance(value, pd.DataFrame) else column_values(value)

    def in_parts(
        self, function: Callable[..., Any], value: Any, keywords: Mapping[str, Any]
    ) -> Any:
        if not isinstance(value, pd.DataFrame) or not _keeps_columns_apart(value, keywords):
            return None
        if len(groups := _column_groups(value)) < 2:
            return None
        by_column = _by_column(keywords)
        if any(x.shape[-1] != value.shape[1] for x in by_column.values()):
            return None  # The whole call has the error for that.
        parts = []
        for at in groups:
            own = {name: x.take(at, axis=x.ndim - 1) for name, x in by_column.items()}
            parts.append(function(value.iloc[:, at], **{**keywords, **own}))
        return _side_by_side(np.argsort(np.concatenate(groups)), value.columns, *parts)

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
    numpys = {dtype: _numpy_dtype(dtype) for dtype in set(dtypes)}
    common = np.result_type(*numpys.values()) if dtypes else FLOAT64
    for at, dtype in enumerate(dtypes):
        if _may_round(numpys[dtype], common) and _rounds(column_values(frame.iloc[:, at])):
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
    is_masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
    return (np.ma if is_masked else np).stack(columns).T


def _numpy_dtype(dtype: Any) -> DType:
    """Nullable and Arrow dtypes have the one attribute, and sparse ones the other."""
    own: DType = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return own


def _may_round(dtype: DType, common: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8 and common.kind in "fc"


def _rounds(integers: Array) -> bool:
    """Whether float64 lacks one of them. It has those within 53 bits of their lowest set bit."""
    known = np.ma.filled(integers, 0)
    if known.min(initial=0) >= -(2**53) and known.max(initial=0) <= 2**53:
        return False
    sizes = np.abs(known).astype(np.uint64)
    return bool((sizes >> 53 >= np.maximum(sizes & -sizes, 1)).any())


def _keeps_columns_apart(frame: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether the call is along axis 0, and has nothing that needs the columns' common dtype."""
    axis = keywords.get("axis")
    axis = axis[0] if isinstance(axis, tuple | list) and len(axis) == 1 else axis
    return (
        isinstance(axis, int | np.integer)
        and axis in (0, -2)
        and all(or_default(keywords.get(name), None) is None for name in ("initial", "out"))
        and all(library_of(x) in (None, _PANDAS) for x in keywords.values())
        and not any(dtype.kind in LABEL_KINDS for dtype in frame.dtypes)
    )


def _column_groups(frame: Any) -> list[Array]:
    """The positions of columns that have one dtype, and in a long frame lie in one array."""
    # pandas has no public way to tell which columns share an array.
    keys = frame._mgr.blknos if len(frame) >= _LONG_COLUMN else pd.factorize(frame.dtypes)[0]
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _by_column(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that differ from one column to the next. 1-D weights lie along the rows."""
    found = {}
    for name, least_rank in ("where", 1), ("mean", 1), ("weights", 2):
        value: Any = keywords.get(name)
        value = stacked(value) if isinstance(value, list | tuple) else value
        if is_array(value) and value.ndim >= least_rank and value.shape[-1] != 1:
            found[name] = value
    return found


def _side_by_side(order: Array, columns: Any, *parts: Any) -> Any:
    """Joins the results for groups of columns, and takes them in this order."""
    if isinstance(parts[0], tuple):
        joined = [_side_by_side(order, columns, *own) for own in zip(*parts, strict=True)]
        return getattr(parts[0], "_make", tuple)(joined)
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, axis=1).take(order, axis=1).set_axis(columns, axis=1)
    if isinstance(parts[0], np.ndarray):  # Quantiles may have more axes than pandas can hold.
        library = np.ma if any(isinstance(x, np.ma.MaskedArray) for x in parts) else np
        return library.concatenate(parts, axis=-1)[..., order]
    values = list(map(column_values, parts))
    common = np.result_type(*(x.dtype for x in values))
    if any(_may_round(x.dtype, common) and _rounds(x) for x in values):
        return pd.concat([x.astype(object) for x in parts]).take(order).set_axis(columns)
    library = np.ma if any(isinstance(x, np.ma.MaskedArray) for x in values) else np
    return pd.Series(_column(library.concatenate(values)[order]), columns, copy=False)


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
