"""Rules for the steps that follow the order of the rows: scans, shifts and differences."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.fusing.standins import Method
from warpfold.interop.pandas.calls import Call, Rule, axis_number, require
from warpfold.interop.pandas.operands import matrix
from warpfold.interop.pandas.tables import Table, is_number_dtype, new_block

_SCANS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


def _scan(call: Call, x: Table, axis: Any = 0, skipna: Any = True) -> Any:
    model, ufunc = call.ask(), _SCANS[call.function.name]
    require(type(skipna) is bool)

    def scanned(values: Any, along: int, kept: Any) -> Any:
        skips = skipna and values.dtype.kind == "f"
        neutral = _neutral(ufunc, values.dtype)
        counted = np.where(values != values, neutral, values) if skips else values
        counted = counted if kept is None else np.where(kept, counted, neutral)
        result = ufunc.accumulate(counted, along)
        return np.where(values != values, values, result) if skips else result

    if axis_number(axis):
        blocks = [new_block(np.arange(x.width), scanned(matrix(call, x), 0, None))]
    else:
        blocks = [y.holding(scanned(y.read(call.session), -1, x.kept)) for y in x.blocks]
    return call.like(x, model, blocks)


def _neutral(ufunc: np.ufunc, dtype: Any) -> Any:
    if ufunc.identity is not None:
        return dtype.type(ufunc.identity)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if ufunc is np.maximum else np.iinfo(dtype).max)
    ends = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return dtype.type(ends[ufunc is np.minimum])


def _along_rows(call: Call, x: Table, periods: Any, axis: Any) -> tuple[Any, Any]:
    """pandas's model, and the dtype of each column in it."""
    require(type(periods) is int and 0 < abs(periods) < len(x.index) and not axis_number(axis))
    require(x.kept is None, "of selected rows")
    model = call.ask()
    dtypes = np.array([model.dtype] if x.is_series else model.dtypes)
    require(all(map(is_number_dtype, set(dtypes))), "of these dtypes")
    return model, dtypes


def _earlier(values: Any, periods: int) -> Any:
    """The elements that are this many places before another."""
    return values[..., :-periods] if periods > 0 else values[..., -periods:]


def _padded(values: Any, periods: int, dtype: Any, fill: Any) -> Any:
    widths = [(0, 0)] * (values.ndim - 1) + [(max(periods, 0), max(-periods, 0))]
    return np.pad(values.astype(dtype, copy=False), widths, constant_values=fill)


def _shift(call: Call, x: Table, periods: Any = 1, axis: Any = 0, fill_value: Any = np.nan) -> Any:
    require(type(fill_value) in (bool, int, float))
    (model, dtypes), blocks = _along_rows(call, x, periods, axis), []
    for block in x.blocks:
        values = _earlier(block.read(call.session), periods)
        blocks.append(block.holding(_padded(values, periods, dtypes[block.places[0]], fill_value)))
    return call.like(x, model, blocks)


def _diff(call: Call, x: Table, periods: Any = 1, axis: Any = 0) -> Any:
    (model, dtypes), blocks = _along_rows(call, x, periods, axis), []
    for block in x.blocks:
        values = block.read(call.session)
        # Whether pandas wraps their differences depends on the width.
        require(values.dtype.kind == "f" or values.dtype == np.int64, "of narrow integers")
        steps = _earlier(values, -periods) - _earlier(values, periods)
        blocks.append(block.holding(_padded(steps, periods, dtypes[block.places[0]], np.nan)))
    return call.like(x, model, blocks)


def _pct_change(call: Call, x: Table, periods: Any = 1, fill_method: Any = None) -> Any:
    require(fill_method is None)
    (model, dtypes), blocks = _along_rows(call, x, periods, 0), []
    for block in x.blocks:
        dtype = dtypes[block.places[0]]
        values = block.read(call.session).astype(dtype, copy=False)
        ratios = _earlier(values, -periods) / _earlier(values, periods)
        blocks.append(block.holding(_padded(ratios - 1, periods, dtype, np.nan)))
    return call.like(x, model, blocks)


RULES: dict[Any, Rule] = {
    **{Method(name): _scan for name in _SCANS},
    Method("shift"): _shift,
    Method("diff"): _diff,
    Method("pct_change"): _pct_change,
}
