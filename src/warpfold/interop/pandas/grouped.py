"""What `groupby`, `resample`, `rolling` and `ewm` give. For real data it is pandas's own object.

For pending data it is a stand-in, around an object of pandas's that has only the keys.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, ExponentialMovingWindow, Rolling, SeriesGroupBy
from pandas.core.resample import DatetimeIndexResampler

from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Foreign, Keywords, Method
from warpfold.interop.pandas.calls import Call
from warpfold.interop.pandas.columns import are_labels, rearranged
from warpfold.interop.pandas.pending import LABELLED, foreign_stand_in, pending_table
from warpfold.interop.pandas.tables import Table, is_number_dtype, new_block, table_of
from warpfold.interop.steps import known, operands_of, require

WINDOWS = (ExponentialMovingWindow, Rolling)
GROUPED = (SeriesGroupBy, DataFrameGroupBy, DatetimeIndexResampler, *WINDOWS)
GROUPING = (Method("groupby"), Method("resample"), Method("ewm"), Method("rolling"))


class _Grouped(Foreign):
    def __init__(self, shell: Any, holder: Any) -> None:
        self.shell, self.parts = shell, holder

    def finished(self, computed: Any) -> Any:
        return with_data(self.shell, computed)


def with_data(shell: Any, data: Any) -> Any:
    """A copy of a group or window object, with another Series or frame as its data."""
    grouped = object.__new__(type(shell))
    vars(grouped).update(vars(shell), obj=data, _cache={})
    return grouped


def parts_of(session: Session, grouped: Any) -> tuple[Any, Any]:
    """pandas's own group or window object, and the real or pending Series or frame under it."""
    if type(known(grouped)) in LAZY and pending_table(holder := grouped._cell.foreign.parts):
        return grouped._cell.foreign.shell, holder
    real = session.real(grouped)
    return real, real.obj


def unpacked(call: Call, grouped: Any, selection: str) -> tuple[Any, Table]:
    """pandas's own group or window object, and a table of its attribute named `selection`."""
    shell, holder = parts_of(call.session, grouped)
    require(holder.__class__ in LABELLED, "of a subclass")
    if whole := pending_table(holder):
        return shell, rearranged(call, whole, lambda x: getattr(with_data(shell, x), selection))
    return shell, table_of(getattr(shell, selection))


def skeleton(table: Table) -> Any:
    """A real Series or frame, with zeros that take no memory for the columns that are pending."""
    blocks = [
        new_block(x.places, np.broadcast_to(x.dtype.type(0), (len(x.places), len(table.index))))
        if type(known(x.source.values)) in LAZY
        else x
        for x in table.blocks
    ]
    return table.but(blocks=blocks).assembled([known(x.source.values) for x in blocks])


def of_pending(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """Groups or windows of pending data, of which only the keys are computed.

    None if pandas must have all the values.
    """
    table, given = pending_table(args[0]), operands_of(args[1:], keywords)
    arrays = (pd.Series, pd.Categorical, np.ndarray)
    if not table or table.kept is not None:
        return None
    if not all(x.__class__ in arrays or are_labels(x) for x in given):
        return None
    others, named = session.real((tuple(args[1:]), dict(keywords)))
    if not (table := pending_table(args[0])):
        return None
    shell = function(data := skeleton(table), *others, **named)
    if type(shell) is Rolling and shell.on is not None and is_number_dtype(shell._on.dtype):
        return None  # It has kept that column, which may be one of the zeros.
    if shell.exclusions and not table.is_series:  # pandas has now said which columns are keys.
        if table.columns.nlevels > 1:
            return None
        are_keys = table.columns.isin(shell.exclusions)
        session.real([x.source.values for x in table.blocks if are_keys[x.places].any()])
        shell = function(data := skeleton(table), *others, **named)
    is_in_order = type(shell) in GROUPED and shell.obj is data
    return foreign_stand_in(session, type(shell), _Grouped(shell, args[0])) if is_in_order else None


def selected(session: Session, grouped: Any, key: Any) -> Any:
    """`grouped[key]`"""
    shell, holder = parts_of(session, grouped)
    if not (table := pending_table(holder)):
        return shell[key]
    # A window is made anew by a selection, and keeps what it finds of the rows.
    model = skeleton(table) if type(shell) in WINDOWS else table.model()
    shell = with_data(shell, model)[key]
    if shell.obj is not model:
        holder = session.apply(operator.getitem, (holder, key))
    if not pending_table(holder):
        return with_data(shell, known(holder))
    return foreign_stand_in(session, type(shell), _Grouped(shell, holder))


def has_column(session: Session, grouped: Any, name: str) -> bool:
    """Whether the attribute of this name selects a column."""
    shell, holder = parts_of(session, grouped)
    is_own = hasattr(type(shell), name) or name in (
        *vars(shell),
        *getattr(shell, "_attributes", ()),
    )
    return not is_own and holder.__class__ is pd.DataFrame and name in holder.columns
