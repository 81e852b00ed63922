"""Runs a named function on each group of a frame's columns, so that none is copied or cast."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warpfold.arrays.libraries import is_array, library_of
from warpfold.compound.entering import stacked
from warpfold.graph.dtypes import Array
from warpfold.interop.pandas.values import (
    as_column,
    column_values,
    loses_digits,
    may_round,
    numpy_for,
)
from warpfold.statistics.arguments import or_default
from warpfold.tracing.labels import LABEL_KINDS

# From this many rows, copying a column takes longer than a call of its own.
_LONG_COLUMN = 1 << 19


def by_column_groups(function: Callable[..., Any], frame: Any, keywords: Mapping[str, Any]) -> Any:
    """The function's result. None if the frame must be, or already is, one array."""
    if not _keeps_columns_apart(frame, keywords) or len(groups := _column_groups(frame)) < 2:
        return None
    by_column = _by_column(keywords)
    if any(x.shape[-1] != frame.shape[1] for x in by_column.values()):
        return None  # The whole call has the error for that.
    parts = []
    for at in groups:
        own = {name: x.take(at, axis=x.ndim - 1) for name, x in by_column.items()}
        parts.append(function(frame.iloc[:, at], **{**keywords, **own}))
    return _side_by_side(np.argsort(np.concatenate(groups)), frame.columns, *parts)


def _keeps_columns_apart(frame: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether the call is along axis 0, and has nothing that needs the columns' common dtype."""
    axis = keywords.get("axis")
    axis = axis[0] if isinstance(axis, tuple | list) and len(axis) == 1 else axis
    return (
        isinstance(axis, int | np.integer)
        and axis in (0, -2)
        and all(or_default(keywords.get(name), None) is None for name in ("initial", "out"))
        and all(library_of(x) in (None, library_of(frame)) for x in keywords.values())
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
        return numpy_for(parts).concatenate(parts, axis=-1)[..., order]
    values = list(map(column_values, parts))
    common = np.result_type(*(x.dtype for x in values))
    if any(may_round(x.dtype, common) and loses_digits(x) for x in values):
        return pd.concat([x.astype(object) for x in parts]).take(order).set_axis(columns)
    return pd.Series(as_column(numpy_for(values).concatenate(values)[order]), columns, copy=False)
