"""What a pending Series or frame can tell without its values."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.session import Session
from warpfold.fusing.standins import SMALL, Method
from warpfold.interop.pandas.pending import indexer, pending_table
from warpfold.interop.pandas.tables import Table

NEEDS_VALUES = object()


def attribute(session: Session, holder: Any, table: Table, name: str) -> Any:
    """An attribute that is no method, or `NEEDS_VALUES`."""
    match name:
        case "loc" | "iloc":
            return indexer(session, holder, name)
        case "values":
            return session.apply(Method("to_numpy"), [holder])
        case "index" if table.kept is None:
            return table.index
        case "columns" if not table.is_series:
            return table.columns
        case "name" if table.is_series:
            return table.name
        case "attrs":
            return table.attrs
        case "shape":
            return (_length(session, table), table.width)[: 2 - table.is_series]
        case "size":
            return _length(session, table) * table.width
        case "empty":
            return not (table.width and _length(session, table))
    if hasattr(holder.__class__, name):
        return getattr(table.model(), name) if name in ("dtype", "dtypes", "ndim") else NEEDS_VALUES
    if table.is_series and table.kept is not None:
        return NEEDS_VALUES  # They decide which labels it has.
    labels = table.index if table.is_series else table.columns
    if labels.dtype.kind == "O" and name in labels:
        return session.apply(operator.getitem, (holder, name))
    return NEEDS_VALUES if name.startswith("_") else getattr(table.model(), name)


def from_labels(session: Session, function: Any, holder: Any) -> Any:
    """`len` or `iter` of an object if its labels tell that, or else None."""
    if function is len:
        return _length(session, table) if (table := pending_table(holder)) else None
    labels = holder.columns if holder.__class__ is pd.DataFrame else holder
    # A loop over a list is known to write nothing.
    return iter(list(labels)) if isinstance(labels, pd.Index) and len(labels) < SMALL else None


def _length(session: Session, table: Table) -> int:
    if table.kept is None:
        return len(table.index)
    return int(session.real(np.count_nonzero(table.kept)))
