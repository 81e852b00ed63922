"""Rules for the statistics of a Series, and of a frame along either axis or both."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.api.reduce import reduce
from warpfold.fusing.standins import Method
from warpfold.interop.pandas.calls import (
    DTYPES,
    Call,
    Rejected,
    Rule,
    axis_number,
    is_number_array,
    number_dtypes,
)
from warpfold.interop.pandas.operands import lined_up, matrix
from warpfold.interop.pandas.statistics import STATISTICS, Sample
from warpfold.interop.pandas.tables import (
    FIRST,
    Table,
    is_number_dtype,
    new_block,
    table_like,
    take_columns,
)
from warpfold.interop.steps import require

#: What they give does not depend on the columns' common dtype, so bools may stand beside numbers.
_OF_TRUTH = ("any", "all", "count")


def _statistic(
    call: Call,
    x: Table,
    axis: Any = 0,
    skipna: Any = True,
    ddof: Any = 1,
    min_count: Any = 0,
    numeric_only: Any = False,
) -> Any:
    # Too few elements would give the model another dtype.
    model, name = call.ask(**({"min_count": 0} if min_count else {})), call.function.name
    require(type(skipna) is bool and all(type(n) is int and n >= 0 for n in (ddof, min_count)))
    require(is_number_dtype(getattr(model, "dtype", None)), DTYPES)
    numbers = numeric(x, numeric_only)
    sample = Sample(call, None, -1, x.kept, skipna, ddof, min_count)

    def statistic(own: Sample) -> Any:
        return _cast(STATISTICS[name](own), model.dtype)

    if x.is_series:
        return statistic(sample.of(x.blocks[0].read(call.session)))
    if model.ndim and not axis_number(axis):
        return table_like(model, [new_block(FIRST, _of_columns(numbers, sample, statistic))])
    sample = sample.of(matrix(call, numbers, np.float64 if _mixes_bools(numbers, name) else None))
    if not model.ndim:
        return statistic(sample._replace(axis=None))
    return call.like(x, model, [new_block(FIRST, statistic(sample._replace(axis=0, kept=None)))])


def _mixes_bools(x: Table, name: str) -> bool:
    return name in _OF_TRUTH and len({block.dtype.kind == "b" for block in x.blocks}) > 1


def numeric(x: Table, numeric_only: Any) -> Table:
    """The columns that `numeric_only` leaves."""
    require(type(numeric_only) is bool)
    if x.is_series or not numeric_only:
        return x
    places = [y.places for y in x.blocks if pd.api.types.is_numeric_dtype(y.dtype)]
    if not places:
        raise Rejected
    positions = np.sort(np.concatenate(places))
    return x.but(columns=x.columns[positions], blocks=take_columns(x, positions))


def _cast(values: Any, dtype: Any) -> Any:
    return values if values.dtype == dtype else values.astype(dtype)


def _of_columns(x: Table, sample: Sample, statistic: Callable[[Sample], Any]) -> Any:
    session = sample.call.session
    return in_column_order(x, [statistic(sample.of(block.read(session))) for block in x.blocks])


def in_column_order(x: Table, parts: Sequence[Any]) -> Any:
    """One array with an element for each column, from one for each block."""
    order = np.argsort(np.concatenate([block.places for block in x.blocks]))
    joined = parts[0] if len(parts) == 1 and parts[0].ndim else np.hstack(parts)
    return joined if (order[1:] > order[:-1]).all() else joined[order]


def _label_of_extreme(
    call: Call, x: Table, axis: Any = 0, skipna: Any = True, numeric_only: Any = False
) -> Any:
    """`idxmin` or `idxmax`. A label may be of any class, so the positions are computed now."""
    model, name = call.ask(), call.function.name.replace("idx", "arg")
    x, across = numeric(x, numeric_only), axis_number(axis)
    require(type(skipna) is bool and axis is not None and not (across and x.kept is not None))

    def position(own: Sample) -> Any:
        found = own.numbers.reduced(name, skipna=True)
        return found if skipna else np.where(own.of(np.isnan(own.values)).reduced("any"), -1, found)

    if across:
        found = position(Sample(call, matrix(call, x), 0, None))
    else:
        found = _of_columns(x, Sample(call, None, -1, x.kept), position)
    if ((found := call.session.real(found)) < 0).any():
        raise Rejected
    if x.is_series:
        return x.index[found[0]]
    labels = (x.columns if across else x.index).take(found)._values
    result = pd.Series(labels, x.index.view() if across else model.index)
    return result.__finalize__(model)


def _aggregate(call: Call, x: Table, func: Any, axis: Any = 0) -> Any:
    require(axis is not None)
    if type(func) is str and func in STATISTICS:
        return call.step(func, x, **({"axis": axis} if axis != 0 else {}))
    require(type(func) is list and func and not axis_number(axis))
    require(all(type(name) is str and name in STATISTICS for name in func))
    model, blocks = call.ask(), []
    require(x.is_series or x.columns.is_unique)
    dtypes = number_dtypes(model)
    for block in x.blocks:
        sample = Sample(call, block.read(call.session), -1, x.kept)
        results = [_cast(STATISTICS[name](sample), dtypes[block.places[0]]) for name in func]
        blocks.append(block.with_values(np.stack(results, axis=-1)))
    return table_like(model, blocks)


def _of_pair(
    call: Call,
    x: Table,
    other: Any,
    min_periods: Any = None,
    ddof: Any = 1,
    method: Any = "pearson",
) -> Any:
    require(x.is_series and type(other) is Table and other.is_series and method == "pearson")
    require(type(ddof) is int and ddof in (0, 1) and type(min_periods) in (int, type(None)))
    ((_, pair),) = lined_up(call, x, [x, other])
    options = {"skipna": True, "ddof": ddof, "min_count": max(min_periods or 0, ddof + 1)}
    options |= {} if x.kept is None else {"where": x.kept}
    floats = tuple(_cast(values, np.float64) for values in pair)
    return call.session.apply(reduce, (floats, call.function.name), options)


def _dot(call: Call, x: Any, other: Any) -> Any:
    require(type(x) is Table)
    require(other.is_series if type(other) is Table else is_number_array(other) and other.ndim == 1)
    pieces = lined_up(call, x, [x, other])
    model = call.ask()
    require(is_number_dtype(model.dtype) and model.dtype.kind != "b", DTYPES)
    if x.is_series:
        products = operator.mul(*(_cast(values, model.dtype) for values in pieces[0][1]))
        return np.sum(products, dtype=model.dtype, **({} if x.kept is None else {"where": x.kept}))
    weights = other.blocks[0].read(call.session) if type(other) is Table else other
    products = matrix(call, x, model.dtype) * _cast(weights, model.dtype)[:, None]
    return call.like(x, model, [new_block(FIRST, products.sum(0, dtype=model.dtype))])


RULES: dict[Any, Rule] = {
    **{Method(name): _statistic for name in STATISTICS},
    **{Method(name): _label_of_extreme for name in ("idxmin", "idxmax")},
    **{Method(name): _aggregate for name in ("agg", "aggregate")},
    **{Method(name): _of_pair for name in ("cov", "corr")},
    **dict.fromkeys((Method("dot"), operator.matmul), _dot),
}
