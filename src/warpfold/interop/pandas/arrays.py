"""Rules for NumPy's functions of a Series or frame, and for the ways to and from its arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.dialects import dialect_among
from warpfold.fusing.standins import LAZY, Method
from warpfold.interop.pandas.calls import Call, Rule, asking_pandas, is_number_array, is_scalar
from warpfold.interop.pandas.operands import matrix
from warpfold.interop.pandas.tables import FIRST, Table, is_number_dtype, new_block
from warpfold.interop.steps import require

#: For these, NumPy calls pandas's method of the same name, with NumPy's defaults.
_BY_METHOD = "sum prod mean min max any all cumsum cumprod".split()  # noqa: SIM905
#: NumPy takes the values of their operands, by position.
_ON_VALUES = (
    *(np.where, np.select, np.count_nonzero, np.average, np.dot, np.linalg.norm),
    *(np.nansum, np.nanmean, np.nanmin, np.nanmax, np.nanvar, np.nanstd),
    *(np.median, np.nanmedian, np.quantile, np.nanquantile, np.percentile, np.nanpercentile),
)


def _values(call: Call, x: Table) -> Any:
    require(x.kept is None, "of selected rows")
    return x.blocks[0].read(call.session) if x.is_series else matrix(call, x).T


def _to_numpy(call: Call, x: Any, dtype: Any = None, copy: Any = False) -> Any:
    """As in pandas, the result is read-only if it shares memory with the Series or frame."""
    require(type(x) is Table and type(copy) is bool and len(x.blocks) == 1)
    with asking_pandas():
        dtype = x.blocks[0].dtype if dtype is None else np.dtype(dtype)
    require(is_number_dtype(dtype), "of this dtype")
    values = _values(call, x)
    if copy or values.dtype != dtype:
        return values.astype(dtype)
    x.blocks[0].source.is_exposed = True
    view: Any = np.broadcast_to(values, values.shape)
    if type(view) in LAZY:
        view._cell.is_writeable = False  # Also if it is computed without the array under it.
    return view


def _on_values(call: Call, *args: Any, **keywords: Any) -> Any:
    def values(operand: Any) -> Any:
        if type(operand) is list:
            return [values(call.operand(x)) for x in operand]
        return _values(call, operand) if type(operand) is Table else operand

    require(
        keywords.keys().isdisjoint(("out", "overwrite_input"))
        and len(args) <= (3 if call.function in (np.where, np.select) else 2)
    )
    given, named = [*map(values, args)], {name: values(x) for name, x in keywords.items()}
    require(not dialect_among([*given, *named.values()]))
    return call.session.apply(call.function, given, named)


def _require_numbers(x: Any) -> None:
    """Refuses other dtypes, for which NumPy may catch the method's error and go on."""
    require(type(x) is Table and all(is_number_dtype(block.dtype) for block in x.blocks))


def _by_method(name: str) -> Rule:
    def rule(call: Call, a: Any, axis: Any = None) -> Any:
        _require_numbers(a)
        call.ask()
        return call.step(name, a, axis=axis)

    return rule


def _spread(call: Call, a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    _require_numbers(a)
    call.ask()
    return call.step(call.function.__name__, a, axis=axis, ddof=ddof)


def _clip(call: Call, a: Any, a_min: Any, a_max: Any) -> Any:
    _require_numbers(a)
    require(all(x is None or is_scalar(x) for x in (a_min, a_max)))
    return call.step("clip", a, a_min, a_max)


def _series(call: Call, data: Any, index: Any = None, *, name: Any = None) -> Table:
    require(is_number_array(data) and data.ndim == 1 and (name is None or type(name) is str))
    index = pd.RangeIndex(len(data)) if index is None else index
    require(isinstance(index, pd.Index) and len(index) == len(data))
    return Table(index, None, name, {}, [new_block(FIRST, np.copy(data))])


RULES: dict[Any, Rule] = {
    **{getattr(np, name): _by_method(name) for name in _BY_METHOD},
    **dict.fromkeys(_ON_VALUES, _on_values),
    **dict.fromkeys((np.var, np.std), _spread),
    Method("to_numpy"): _to_numpy,
    np.asarray: lambda call, a, dtype=None: _to_numpy(call, a, dtype),
    np.array: lambda call, a, dtype=None: _to_numpy(call, a, dtype, copy=True),
    np.clip: _clip,
    pd.Series: _series,
}
