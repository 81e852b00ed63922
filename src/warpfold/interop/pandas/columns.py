"""Rules that pick, rename and assign columns. They copy no values that pandas would share."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.hooks import resolved
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Keywords, Method
from warpfold.fusing.trust import holds_no_array
from warpfold.interop.pandas.calls import (
    Call,
    Rule,
    asking_pandas,
    axis_number,
    is_number_array,
    is_scalar,
)
from warpfold.interop.pandas.pending import pending_table
from warpfold.interop.pandas.tables import (
    FIRST,
    Block,
    Table,
    is_number_dtype,
    new_block,
    table_of,
    take_columns,
)
from warpfold.interop.steps import require


def are_labels(value: Any) -> bool:
    """Whether it is made of labels alone, or is a method of strings such as `str.lower`."""
    if type(value) in (list, tuple, dict):
        return all(map(are_labels, value.items() if type(value) is dict else value))
    if type(value) is slice:
        return are_labels((value.start, value.stop, value.step))
    is_for_strings = getattr(value, "__objclass__", None) is str if callable(value) else False
    return (
        is_for_strings or issubclass(type(value), pd.Index | pd.Timestamp) or holds_no_array(value)
    )


def rearranged(call: Call, x: Table, step: Callable[[Any], Any], *, copies: bool = False) -> Table:
    """Applies a step that picks, moves or renames columns.

    pandas runs it on one row of positions, which shows where each column goes. With `copies`,
    columns that are not evenly spaced in their array are copied, as pandas does.
    """
    probe = x.but(blocks=[new_block(positions := np.arange(x.width), positions[:, None])])
    with asking_pandas():
        model = step(probe.to_pandas([positions[:, None]], pd.RangeIndex(1)))
    require(type(model) in (pd.Series, pd.DataFrame) and len(model) == 1)
    blocks = take_columns(x, np.asarray(model, np.intp).ravel())
    counts = collections.Counter(block.source for block in blocks)
    blocks = [
        _copied(call, y) if copies and counts[y.source] > 1 and y.source.owner is not None else y
        for y in blocks
    ]
    return x.labelled_as(model, index=x.index.view(), blocks=blocks)


def _copied(call: Call, block: Block) -> Block:
    if is_number_dtype(block.dtype):
        return block.with_values(np.copy(block.read(call.session)))
    return block.with_values(block.cut(block.source.values).copy())


def _relabel(call: Call, x: Table, **options: Any) -> Table:
    """The rule for a method that changes the labels of columns, or the name of a Series."""
    name = call.function.name
    require(are_labels(options) and not options.get("inplace"))
    if x.is_series:
        is_naming = name == "rename" and type(options.get("index")) in (str, int, type(None))
        require(is_naming or name == "to_frame")
    elif name not in ("add_prefix", "add_suffix", "filter") or "axis" in options:
        is_of_columns = "columns" in options or axis_number(options.get("axis"))
        require(is_of_columns and "index" not in options, "of rows")
    return rearranged(call, x, lambda probe: call.function(probe, **options))


def _select_dtypes(call: Call, x: Table, include: Any = None, exclude: Any = None) -> Table:
    model = call.ask()
    require(x.columns.is_unique)
    blocks = take_columns(x, x.columns.get_indexer(model.columns))
    return call.like(x, model, blocks)


def _copy(call: Call, x: Table, deep: Any = True) -> Table:
    require(type(deep) is bool)
    return call.like(x, call.ask(), [_copied(call, y) if deep else y for y in x.blocks])


def _pending_frame(call: Call, x: Any, key: Any) -> Any:
    """The stand-in of a frame whose column `key` may be set or deleted."""
    require(pending_table(target := call.given(x)), "on a Series or DataFrame that has its values")
    require(not x.is_series and type(key) in (str, int), "of rows")
    require(x.columns.is_unique and x.columns.nlevels == 1, "among these columns")
    return target


def set_column(call: Call, x: Any, key: Any, value: Any) -> None:
    target, model = _pending_frame(call, x, key), x.model()
    with asking_pandas():
        model[key] = 0
    place = model.columns.get_loc(key)
    require(type(place) is int)
    new = _column(call, x, value)._replace(places=np.array([place]))
    others = np.flatnonzero(np.arange(x.width) != place)
    blocks = x.blocks if place == x.width else take_columns(x, others, others)
    table = x.but(columns=model.columns, blocks=[*blocks, new])
    require(pending_table(target))  # A long recording may have been computed meanwhile.
    target._cell.foreign.become(table)


def _column(call: Call, x: Table, value: Any) -> Block:
    rows = len(x.index)
    if type(value) is Table:
        require(value.is_series)
        call.require_same_rows(x, value)
        return value.blocks[0]
    if type(value) in LAZY and is_scalar(value):
        return new_block(FIRST, np.copy(np.broadcast_to(value, rows)))
    if is_number_array(value):
        require(x.kept is None and value.shape == (rows,))
        return new_block(FIRST, np.copy(call.session.lifted(value)))
    is_constant = type(value) is not tuple and holds_no_array(value) and np.isscalar(value)
    require(is_constant)
    frame = pd.DataFrame(index=pd.RangeIndex(rows))
    frame[0] = value
    return table_of(frame).blocks[0]


def _delete_column(call: Call, x: Any, key: Any) -> None:
    target = _pending_frame(call, x, key)
    table = rearranged(call, x, lambda probe: probe.drop(columns=key))
    target._cell.foreign.become(x.but(columns=table.columns, blocks=table.blocks))


def assign(session: Session, frame: Any, columns: Keywords) -> Any:
    """`DataFrame.assign`, as a copy and writes. It calls the user's functions, so it is no rule."""
    result = session.apply(Method("copy"), [frame], {"deep": False})
    for label, value in columns.items():
        column = resolved(value)(result) if callable(value) else value
        session.apply(operator.setitem, (result, label, column))
    return result


_RELABELLING = "add_prefix add_suffix drop filter rename set_axis to_frame".split()  # noqa: SIM905
RULES: dict[Any, Rule] = {
    **{Method(name): _relabel for name in _RELABELLING},
    Method("select_dtypes"): _select_dtypes,
    Method("copy"): _copy,
    operator.delitem: _delete_column,
}
