"""The stand-ins for a Series, a DataFrame and their indexers, and how they become real."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Cell, Foreign, Lazy, LazyForeign
from warpfold.interop.pandas.tables import Table
from warpfold.interop.steps import known

LABELLED = (pd.Series, pd.DataFrame)
LOC, ILOC = (type(getattr(pd.Series([0]), name)) for name in ("loc", "iloc"))


class Pending(Foreign):
    def __init__(self, table: Table) -> None:
        self.become(table)

    def become(self, table: Table) -> None:
        self.table = table
        self.parts = [x.source.values for x in table.blocks], table.kept

    def finished(self, computed: Any) -> Any:
        arrays, kept = computed
        whole = self.table.assembled(arrays)
        del self.table  # Its sources would make the first write copy.
        return whole if kept is None else whole[kept]


class _Indexer(Foreign):
    def __init__(self, holder: Lazy, name: str) -> None:
        self.parts, self._take = holder, operator.attrgetter(name)

    def finished(self, computed: Any) -> Any:
        return self._take(computed)


def stand_in(session: Session, table: Table) -> Any:
    return foreign_stand_in(session, pd.Series if table.is_series else pd.DataFrame, Pending(table))


def indexer(session: Session, holder: Lazy, name: str) -> Any:
    return foreign_stand_in(session, LOC if name == "loc" else ILOC, _Indexer(holder, name))


def foreign_stand_in(session: Session, kind: type, foreign: Foreign) -> Lazy:
    cell = Cell(session, kind, np.dtype(object), 2 if kind is pd.DataFrame else 1)
    cell.foreign = foreign
    return session.recording.add(cell)


def pending_table(value: Any) -> Table | None:
    """The table of a pending Series or DataFrame. None for anything else."""
    return getattr(value._cell.foreign, "table", None) if type(value) is LazyForeign else None


def indexed_by(indexer: Any) -> Any:
    """The Series or DataFrame whose `loc` or `iloc` this is."""
    indexer = known(indexer)
    return indexer._cell.foreign.parts if type(indexer) in LAZY else indexer.obj
