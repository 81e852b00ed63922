"""Rules for the steps that replace some elements: `where`, `mask`, `fillna` and `clip`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.standins import LAZY, Method
from warpfold.interop.pandas.calls import DTYPES, Call, Rule, asking_pandas, axis_number, is_scalar
from warpfold.interop.pandas.elementwise import by_column
from warpfold.interop.pandas.operands import lined_up
from warpfold.interop.pandas.tables import Table, is_number_dtype
from warpfold.interop.steps import require

_BY_VALUES = "whose dtype depends on the values"


def replaced(call: Call, x: Table, values: Any, is_replaced: Any, other: Any) -> Any:
    """Replaces some values. pandas widens a column for the new one only if it gets any."""
    if type(other) in LAZY or np.ndim(other):
        is_alike = (other.dtype.kind == "b") == (values.dtype.kind == "b")
        require(is_alike and np.can_cast(other.dtype, values.dtype), _BY_VALUES)
        return np.where(is_replaced, other, values)
    with asking_pandas():
        dtype = pd.Series(np.ones(1, values.dtype)).where(np.zeros(1, bool), other).dtype
    if dtype != values.dtype:
        require(is_number_dtype(dtype), DTYPES)
        counted = is_replaced if x.kept is None else is_replaced & x.kept
        widens = call.session.real(np.any(counted, axis=-1))
        if not widens.any():
            return values
        require(widens.all(), _BY_VALUES)
    return np.where(is_replaced, dtype.type(other), values.astype(dtype, copy=False))


def _result(call: Call, x: Table, pieces: list[tuple[Any, Any, Any]], model: Any) -> Table:
    """The table for pieces of a block, its old values and its new. An unchanged block is shared."""
    return call.like(x, model, (b if new is old else b.with_values(new) for b, old, new in pieces))


def _axis_of(x: Table, other: Any, axis: Any) -> int:
    """The axis of a frame that `other` lies along. pandas has no one default for it."""
    is_line = other.is_series if type(other) is Table else getattr(other, "ndim", 0) == 1
    require(x.is_series or not is_line or (axis is not None and type(other) is Table))
    return axis_number(axis)


def _where(call: Call, x: Table, cond: Any, other: Any = np.nan, axis: Any = None) -> Any:
    _axis_of(x, cond, None)
    pieces = lined_up(call, x, [x, cond, other], _axis_of(x, other, axis))
    require(not is_scalar(cond) and all(values[1].dtype == bool for _, values in pieces))
    model, is_mask = call.ask(), call.function.name == "mask"
    done = [
        (block, own, replaced(call, x, own, chosen if is_mask else ~chosen, new))
        for block, (own, chosen, new) in pieces
    ]
    return _result(call, x, done, model)


def _fillna(call: Call, x: Table, value: Any) -> Any:
    if type(value) is dict:
        return by_column(call, x, "fillna", value)
    require(is_scalar(value) or (type(value) is Table and value.is_series))
    require(x.is_series or is_scalar(value) or (x.columns.is_unique and x.columns.nlevels == 1))
    pieces, model = lined_up(call, x, [x, value]), call.ask()
    done = [
        (block, own, replaced(call, x, own, own != own, new) if own.dtype.kind == "f" else own)
        for block, (own, new) in pieces
    ]
    return _result(call, x, done, model)


def _clip(call: Call, x: Table, lower: Any = None, upper: Any = None, axis: Any = None) -> Any:
    """As in pandas, a bound of NaN is ignored, and scalar bounds may come in either order."""
    if is_scalar(lower) and is_scalar(upper):
        lower, upper = _in_order(lower, upper)
    tests = [(y, test) for y, test in ((lower, operator.lt), (upper, operator.gt)) if y is not None]
    along = max((_axis_of(x, y, axis) for y, _ in tests), default=0)
    pieces = lined_up(call, x, [x, *(y for y, _ in tests)], along)
    model, done = call.ask(), []
    for block, (own, *bounds) in pieces:
        require(own.dtype.kind != "b", "of bools")
        new = own
        for bound, (_, test) in zip(bounds, tests, strict=True):
            new = replaced(call, x, new, test(new, bound), bound)
        done.append((block, own, new))
    return _result(call, x, done, model)


def _in_order(lower: Any, upper: Any) -> tuple[Any, Any]:
    is_swapped = upper < lower
    if type(is_swapped) not in LAZY:
        return (upper, lower) if is_swapped else (lower, upper)
    return np.where(is_swapped, upper, lower)[()], np.where(is_swapped, lower, upper)[()]


RULES: dict[Any, Rule] = {
    Method("where"): _where,
    Method("mask"): _where,
    Method("fillna"): _fillna,
    Method("clip"): _clip,
}
