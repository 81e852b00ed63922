"""pandas: a Series, DataFrame, Index or extension array is its values, and results get labels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warpfold.arrays.libraries import Labeller
from warpfold.interop.axes import Axis, Line, Outline
from warpfold.interop.labelling import Labelling, common_name, time_dtype, zone_of
from warpfold.interop.pandas.columnwise import by_column_groups
from warpfold.interop.pandas.values import as_column, column_values, frame_values, in_zone


class _Pandas(Labelling):
    name = "pandas"
    how_to_align = (
        "align or reindex them first, or pass x.to_numpy() for one whose labels do not count"
    )

    def unwrap(self, value: Any) -> Any:
        return frame_values(value) if isinstance(value, pd.DataFrame) else column_values(value)

    def in_parts(
        self, function: Callable[..., Any], value: Any, keywords: Mapping[str, Any]
    ) -> Any:
        is_frame = isinstance(value, pd.DataFrame)
        return by_column_groups(function, value, keywords) if is_frame else None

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


def _with_times(labeller: Labeller, zone: Any, result: Any) -> Any:
    result = in_zone(zone, labeller(result))
    if isinstance(result, np.datetime64):
        return pd.Timestamp(result)
    return pd.Timedelta(result) if isinstance(result, np.timedelta64) else result


def _index(axis: Axis) -> Any:
    """The labels of a result's axis. None stands for pandas's default, 0 to n - 1."""
    labelled = (x for x in axis if x.line.labels is not None and x.window is not None)
    return next((x.line.labels[x.window] for x in labelled), None)


def _labelled(indexes: list[Any], name: Hashable, result: Any) -> Any:
    """A result as a scalar, Series or DataFrame. Three axes, or a foreign array, stay as is."""
    if not isinstance(result, np.ndarray) or result.ndim > 2:
        return result
    if result.ndim == 0:
        return _scalar(result)
    if result.ndim == 1:
        return pd.Series(as_column(result), *indexes, name=name, copy=False)
    if not isinstance(result, np.ma.MaskedArray):
        return pd.DataFrame(result, *indexes, copy=False)
    index, columns = indexes
    index = range(len(result)) if index is None else index
    frame = pd.DataFrame(dict(enumerate(map(as_column, result.T))), index, copy=False)
    return frame if columns is None else frame.set_axis(columns, axis=1)


def _bare(is_index: bool, name: Hashable, result: Any) -> Any:
    """A result of a call with no Series or DataFrame, as an Index or an extension array."""
    if not isinstance(result, np.ndarray) or result.ndim > 1:
        return result
    if result.ndim == 0:
        return _scalar(result)
    column = as_column(result)
    if is_index and column.dtype != np.float16:  # An Index cannot hold those.
        return pd.Index(column, name=name, copy=False)
    return column


def _scalar(result: Any) -> Any:
    return pd.NA if np.ma.is_masked(result) else result[()]
