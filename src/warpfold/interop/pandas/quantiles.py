"""The rule for `quantile` of a Series, and of a frame along either axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.api.order import nanquantile
from warpfold.fusing.standins import Method
from warpfold.interop.pandas.calls import Call, Rule, axis_number, is_number_array
from warpfold.interop.pandas.operands import matrix
from warpfold.interop.pandas.reductions import in_column_order, numeric
from warpfold.interop.pandas.statistics import Sample
from warpfold.interop.pandas.tables import FIRST, Table, new_block, table_like
from warpfold.interop.steps import require
from warpfold.reducers.ranking import METHODS, PICKING


def _quantile(
    call: Call,
    x: Table,
    q: Any = 0.5,
    axis: Any = 0,
    numeric_only: Any = False,
    interpolation: Any = "linear",
    method: Any = "single",
) -> Any:
    if is_number_array(q):
        require(q.ndim == 1)
        q = call.session.real(q).tolist()
    is_listed = type(q) in (list, tuple)
    model, given = call.ask(q=q), q if is_listed else [q]
    require(len(given) and all(type(share) in (int, float, np.float64) for share in given))
    require(method == "single" and interpolation in METHODS)
    numbers, across = numeric(x, numeric_only), axis_number(axis)
    require(all(block.dtype.kind != "b" for block in numbers.blocks), "of bools")
    require(not (across and is_listed) or x.kept is None, "of selected rows")
    arrays = [matrix(call, numbers)] if across else [y.read(call.session) for y in numbers.blocks]
    dtypes = _dtypes(call, arrays, x.kept, interpolation)
    options = {"axis": 0 if across else -1, "method": interpolation}
    options |= {} if across or x.kept is None else {"where": x.kept}
    found = [
        call.session.apply(nanquantile, (values, [*map(float, given)]), options).astype(dtype).T
        for values, dtype in zip(arrays, dtypes, strict=True)
    ]
    if is_listed and across:
        block = new_block(np.arange(len(x.index)), found[0])
        return Table(model.index, x.index.view(), None, model.attrs, [block])
    if is_listed:
        blocks = [block.with_values(y) for block, y in zip(numbers.blocks, found, strict=True)]
    elif x.is_series:
        return found[0][0]
    elif across:
        return call.like(x, model, [new_block(FIRST, found[0][:, 0])])
    else:
        blocks = [new_block(FIRST, in_column_order(numbers, [y[..., 0] for y in found]))]
    return table_like(model, blocks)


def _dtypes(call: Call, arrays: Sequence[Any], kept: Any, interpolation: str) -> list[Any]:
    """The dtype of each block's quantiles. Interpolated float32 is float64 unless it has a NaN."""
    if kept is not None and any(x.dtype != np.float64 for x in arrays):
        Sample(call, None, -1, kept).require_count(1)
    if interpolation in PICKING:
        return [x.dtype for x in arrays]
    gaps = [np.isnan(x) for x in arrays if x.dtype == np.float32]
    have_nan = call.session.real([(x if kept is None else x & kept).any() for x in gaps])
    # pandas may hold in one block what here lies in several.
    require(all(have_nan) or not any(have_nan), "of float32 columns of which only some have NaN")
    return [x.dtype if x.dtype == np.float32 and any(have_nan) else np.float64 for x in arrays]


RULES: dict[Any, Rule] = {Method("quantile"): _quantile}
