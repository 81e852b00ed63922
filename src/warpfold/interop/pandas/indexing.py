"""Rules for `[]`, `loc`, `iloc` and `dropna`. Rows that a mask selects are never stored."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from warpfold.fusing.standins import LAZY, Method
from warpfold.interop.pandas.calls import (
    Call,
    Rejected,
    Rule,
    asking_pandas,
    is_number_array,
    is_scalar,
)
from warpfold.interop.pandas.columns import are_labels, rearranged, set_column
from warpfold.interop.pandas.operands import lined_up
from warpfold.interop.pandas.pending import ILOC, LOC, indexed_by, pending_table
from warpfold.interop.pandas.tables import Table
from warpfold.interop.steps import require

_KEY = "with this key"


def _is_mask(key: Any) -> bool:
    if type(key) is Table:
        return key.is_series and key.blocks[0].dtype == np.dtype(bool)
    return is_number_array(key) and key.dtype == bool and key.ndim == 1


def adds_axis(key: Any) -> bool:
    return type(key) is tuple and any(x is None for x in key)


def _is_all(key: Any) -> bool:
    return type(key) is slice and key.start is key.stop is key.step is None


def _with_rows(call: Call, x: Table, mask: Any) -> Table:
    mask = np.copy(mask) if x.kept is None else x.kept & mask
    kept = mask if type(mask) in LAZY else call.session.stand_in(mask)
    return rearranged(call, x, operator.methodcaller("copy")).but(kept=kept)


def _masked(call: Call, x: Table, key: Any) -> Table:
    if type(key) is Table:
        call.require_same_rows(x, key)
        return _with_rows(call, x, key.blocks[0].read(call.session))
    require(x.kept is None and key.shape == (len(x.index),), _KEY)
    return _with_rows(call, x, call.session.lifted(key))


def _sliced(call: Call, x: Table, key: slice) -> Table:
    """Copies a slice of the rows. Under copy-on-write nothing tells that from pandas's view."""
    ends = (key.start, key.stop, key.step)
    require(x.kept is None and all(type(n) in (int, type(None)) for n in ends), _KEY)
    with asking_pandas():
        index = x.index[key]
    blocks = [y.with_values(np.copy(y.read(call.session)[..., key])) for y in x.blocks]
    return rearranged(call, x, operator.methodcaller("copy")).but(index=index, blocks=blocks)


def _element(call: Call, x: Table, position: Any) -> Any:
    require(x.kept is None and type(position) is int, _KEY)
    require(call.session.is_strict or not call.session.is_in_loop(), "in a loop")
    if not -len(x.index) <= position < len(x.index):
        raise Rejected
    return x.blocks[0].read(call.session)[position]


def _by_label(call: Call, x: Table, key: Any) -> Any:
    require(type(key) is str and x.index.nlevels == 1, _KEY)
    with asking_pandas():
        position = x.index.get_loc(key)
    return _element(call, x, position)


def _get(call: Call, x: Any, key: Any) -> Any:
    if type(x) is not Table:
        return _through_indexer(call, x, key)
    if adds_axis(key):
        raise Rejected
    if _is_mask(key):
        return _masked(call, x, key)
    if type(key) is Table and not (key.is_series or x.is_series):
        return call.step("where", x, key)
    if type(key) is slice:
        require(x.index.dtype.kind != "f", _KEY)
        return _sliced(call, x, key)
    if x.is_series:
        return _by_label(call, x, key)
    # pandas takes a list of bools for rows.
    require(are_labels(key) and np.asarray(key, object).size, _KEY)
    require(not any(isinstance(y, bool | np.bool_) for y in np.asarray(key, object).flat[:1]), _KEY)
    return rearranged(call, x, operator.itemgetter(key), copies=True)


def _through_indexer(call: Call, indexer: Any, key: Any) -> Any:
    require(indexer.__class__ in (LOC, ILOC), _KEY)
    x, is_loc = call.operand(indexed_by(indexer)), indexer.__class__ is LOC
    require(type(x) is Table and (type(indexer) in LAZY or indexer.axis is None), _KEY)
    has_columns = type(key) is tuple and len(key) == 2 and not x.is_series
    rows = call.operand(key[0] if has_columns else key)
    if has_columns:
        require(are_labels(key[1]) and (_is_all(rows) or _is_mask(rows) or not is_loc), _KEY)
        part = slice(None), key[1]
        x = rearranged(call, x, lambda y: (y.loc if is_loc else y.iloc)[part], copies=True)
        if _is_all(rows):
            return x
    if is_loc:
        require(_is_mask(rows) or x.is_series, _KEY)
        return _masked(call, x, rows) if _is_mask(rows) else _by_label(call, x, rows)
    require(type(rows) is slice or x.is_series, _KEY)
    return _sliced(call, x, rows) if type(rows) is slice else _element(call, x, rows)


def _set(call: Call, x: Any, key: Any, value: Any) -> None:
    if type(x) is Table:
        set_column(call, x, key, value)
        return
    require(x.__class__ is LOC and pending_table(target := indexed_by(x)), _KEY)
    x = call.operand(target)
    require(type(key) is tuple and len(key) == 2 and type(key[1]) is str and not x.is_series, _KEY)
    require(_is_mask(mask := call.operand(key[0])) and key[1] in x.columns, _KEY)
    # Any other value may be one that the column cannot hold, which is an error.
    require(is_scalar(value) and type(value) in (int, float))
    column = rearranged(call, x, operator.itemgetter(key[1]))
    require(column.is_series and column.blocks[0].dtype == np.float64, "of this dtype")
    # pandas may write in place, which such an array would see.
    require(not column.blocks[0].source.is_exposed, "of a column that an array is a view of")
    ((block, (values, chosen)),) = lined_up(call, column, [column, mask])
    require(float(value) == value or value != value)
    written = block.with_values(np.where(chosen, value, values))
    set_column(call, x, key[1], column.but(blocks=[written]))


def _head(call: Call, x: Table, n: Any = 5) -> Table:
    require(type(n) is int and n)
    return _sliced(call, x, slice(n) if call.function.name == "head" else slice(-n, None))


def _dropna(call: Call, x: Table, subset: Any = None) -> Table:
    require(are_labels(subset))
    call.ask()
    tested = x if subset is None else rearranged(call, x, operator.itemgetter(subset))
    require(tested.blocks)
    values = [y.read(call.session) for y in tested.blocks]
    are_present = [(y == y).all(0) if y.ndim > 1 else y == y for y in values]
    return _with_rows(call, x, functools.reduce(operator.and_, are_present))


RULES: dict[Any, Rule] = {
    operator.getitem: _get,
    operator.setitem: _set,
    Method("head"): _head,
    Method("tail"): _head,
    Method("dropna"): _dropna,
}
