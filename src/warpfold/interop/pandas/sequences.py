"""Rules for the steps that follow the order of the rows: scans, shifts and differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.fusing.standins import Method
from warpfold.graph.dtypes import bounds_of
from warpfold.interop.pandas.calls import Call, Rule, axis_number, number_dtypes
from warpfold.interop.pandas.operands import matrix
from warpfold.interop.pandas.tables import Block, Table, new_block
from warpfold.interop.steps import require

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
        blocks = [y.with_values(scanned(y.read(call.session), -1, x.kept)) for y in x.blocks]
    return call.like(x, model, blocks)


def _neutral(ufunc: np.ufunc, dtype: Any) -> Any:
    if ufunc.identity is not None:
        return dtype.type(ufunc.identity)
    lowest, highest = bounds_of(dtype)
    return dtype.type(lowest if ufunc is np.maximum else highest)


def _lagged(
    call: Call, x: Table, periods: Any, axis: Any, fill: Any, compute: Callable[[Any, Any], Any]
) -> Table:
    """Runs `compute` on each block's values and result dtype, and fills the rows that it lacks."""
    require(type(periods) is int and 0 < abs(periods) < len(x.index) and not axis_number(axis))
    require(x.kept is None, "of selected rows")
    dtypes = number_dtypes(model := call.ask())

    def result(block: Block) -> Block:
        dtype = dtypes[block.places[0]]
        values = compute(block.read(call.session), dtype).astype(dtype, copy=False)
        widths = [(0, 0)] * (values.ndim - 1) + [(max(periods, 0), max(-periods, 0))]
        return block.with_values(np.pad(values, widths, constant_values=fill))

    return call.like(x, model, map(result, x.blocks))


def _earlier(values: Any, periods: int) -> Any:
    """The elements that are this many places before another."""
    return values[..., :-periods] if periods > 0 else values[..., -periods:]


def _shift(call: Call, x: Table, periods: Any = 1, axis: Any = 0, fill_value: Any = np.nan) -> Any:
    require(type(fill_value) in (bool, int, float))
    return _lagged(call, x, periods, axis, fill_value, lambda values, _: _earlier(values, periods))


def _diff(call: Call, x: Table, periods: Any = 1, axis: Any = 0) -> Any:
    def differences(values: Any, dtype: Any) -> Any:
        # Whether pandas wraps their differences depends on the width.
        require(values.dtype.kind == "f" or values.dtype == np.int64, "of narrow integers")
        return _earlier(values, -periods) - _earlier(values, periods)

    return _lagged(call, x, periods, axis, np.nan, differences)


def _pct_change(call: Call, x: Table, periods: Any = 1, fill_method: Any = None) -> Any:
    def changes(values: Any, dtype: Any) -> Any:
        values = values.astype(dtype, copy=False)
        return _earlier(values, -periods) / _earlier(values, periods) - 1

    require(fill_method is None)
    return _lagged(call, x, periods, 0, np.nan, changes)


RULES: dict[Any, Rule] = {
    **{Method(name): _scan for name in _SCANS},
    Method("shift"): _shift,
    Method("diff"): _diff,
    Method("pct_change"): _pct_change,
}
