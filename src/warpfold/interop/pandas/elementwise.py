"""Rules for operators, ufuncs and other steps that work element by element."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.effects import IN_PLACE
from warpfold.fusing.standins import LAZY, Method
from warpfold.interop.pandas.calls import DTYPES, Call, Rule, axis_number, is_scalar, number_dtypes
from warpfold.interop.pandas.operands import lined_up
from warpfold.interop.pandas.pending import pending_table
from warpfold.interop.pandas.tables import Table
from warpfold.interop.steps import Refused, require

_ARITHMETIC = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
}
_COMPARISONS = {
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
_LOGIC = {operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor}
_UNARY: dict[Any, Any] = {
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
}
#: pandas hands each of these ufuncs to the operator.
_BINARY: dict[Any, Any] = {**_ARITHMETIC, **_COMPARISONS, **_LOGIC}


def mapped(call: Call, function: Callable[..., Any], operands: Sequence[Any], axis: int = 1) -> Any:
    """Applies NumPy's function to each block. Refuses if pandas gives other dtypes."""
    tables = [x for x in operands if type(x) is Table]
    require(tables)
    x = min(tables, key=lambda table: table.is_series)
    pieces = lined_up(call, x, operands, axis)
    model = call.ask()
    require(type(model) is (pd.Series if x.is_series else pd.DataFrame))
    dtypes, blocks = number_dtypes(model), []
    for block, values in pieces:
        values = _as_operands(call, function, values, x.kept)
        require(set(dtypes[block.places]) == {_dtype_of(function, values)}, DTYPES)
        result = function(*values)
        is_same = result is values[0] and len(operands) == 1
        blocks.append(block if is_same else block.with_values(result))
    return call.like(x, model, blocks)


def _dtype_of(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    try:
        return function(*(np.ones(1, x.dtype) if hasattr(x, "dtype") else x for x in values)).dtype
    except (TypeError, ValueError, OverflowError):
        raise Refused(DTYPES) from None


def _as_operands(call: Call, function: Any, values: list[Any], kept: Any) -> list[Any]:
    """Follows pandas where its arithmetic is not NumPy's, or else refuses."""
    if function not in _ARITHMETIC:
        return values
    left, right = _weak(*values), _weak(*values[::-1])
    dtype = _dtype_of(function, [left, right])
    if function is operator.pow and dtype.kind == "i" and type(right) in LAZY:
        require(kept is None, "of selected integers")  # Its check would see all the rows.
    gives_float64 = function is operator.floordiv and dtype != np.float64
    if gives_float64 or (function is operator.mod and dtype.kind != "f"):
        require(call.holds(np.all(right != 0)), "by zero, which changes the dtype")
    return [left, right]


def _weak(value: Any, beside: Any) -> Any:
    """Types a NumPy scalar as pandas does in arithmetic: weakly, like a Python number."""
    if not (is_scalar(value) and hasattr(value, "dtype")) or value.dtype.kind == "b":
        return value
    if type(value) not in LAZY:
        return value.item()
    dtype = np.result_type(beside.dtype, value.dtype.type(0).item())
    require(
        dtype.kind == "f" or np.can_cast(value.dtype, dtype), "with an integer that may not fit"
    )
    return value.astype(dtype)


def _unary(function: Callable[[Any], Any]) -> Rule:
    return lambda call, obj: mapped(call, function, [obj])


def _binary(function: Any) -> Rule:
    return lambda call, left, right, /: mapped(call, function, (left, right))


def ufunc(call: Call, *operands: Any) -> Any:
    require(call.function.nout == 1 and len(operands) == call.function.nin)
    require(not call.function.signature)
    return mapped(call, call.function, operands)


def _flexible(function: Any, *, is_reflected: bool = False) -> Rule:
    def rule(call: Call, x: Table, other: Any, axis: Any = 1) -> Any:
        require(type(other) is not Table or other.is_series >= x.is_series)
        operands = (other, x) if is_reflected else (x, other)
        return mapped(call, function, operands, 1 if axis is None else axis_number(axis))

    return rule


def _in_place(call: Call, x: Any, other: Any) -> Any:
    """`x += y` and its kin. pandas gives `x` new arrays, and writes to none."""
    target = call.given(x)
    require(pending_table(target), "on a Series or DataFrame that has its values")
    require(type(other) is not Table or other.is_series >= x.is_series)
    call.function = IN_PLACE[call.function]
    result = mapped(call, call.function, (x, other))
    require(pending_table(target))
    target._cell.foreign.become(x.but(blocks=result.blocks))
    return target


def _round(call: Call, x: Table, decimals: Any = 0) -> Any:
    if type(decimals) is dict:
        return by_column(call, x, "round", decimals)
    require(type(decimals) is int)

    def rounded(values: Any) -> Any:
        is_whole = values.dtype.kind == "b" or (values.dtype.kind != "f" and decimals >= 0)
        return values if is_whole else np.round(values, decimals)

    return mapped(call, rounded, [x])


def _astype(call: Call, x: Table, dtype: Any) -> Any:
    if type(dtype) is dict:
        return by_column(call, x, "astype", dtype)
    model = call.ask()
    dtype, *others = set(number_dtypes(model))
    require(not others, DTYPES)
    blocks = []
    for block, (values,) in lined_up(call, x, [x]):
        if values.dtype.kind == "f" and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            fits = (values >= float(limits.min)) & (values < float(limits.max + 1))
            is_valid = np.all(fits if x.kept is None else fits | ~x.kept)
            require(call.holds(is_valid), "of floats that the integers cannot hold")
        blocks.append(block if values.dtype == dtype else block.with_values(values.astype(dtype)))
    return call.like(x, model, blocks)


def by_column(call: Call, x: Table, name: str, options: dict[Any, Any]) -> Any:
    """Calls a method of each column that has an argument in `options`."""
    require(not x.is_series and x.columns.is_unique and x.columns.nlevels == 1)
    require(all(label in x.columns for label in options))
    call.ask()
    result = call.step("copy", x, deep=False)
    for label, option in options.items():
        column = call.step(name, call.step(operator.getitem, x, label), option)
        call.step(operator.setitem, result, label, column)
    return result


def _between(call: Call, x: Table, left: Any, right: Any, inclusive: Any = "both") -> Any:
    require(type(inclusive) is str and inclusive in ("both", "neither", "left", "right"))
    above = call.step(operator.ge if inclusive in ("both", "left") else operator.gt, x, left)
    below = call.step(operator.le if inclusive in ("both", "right") else operator.lt, x, right)
    return call.step(operator.and_, above, below)


_is_missing, _is_present = _unary(lambda x: x != x), _unary(lambda x: x == x)
_FLEXIBLE = {x.__name__: x for x in (*_ARITHMETIC, *_COMPARISONS)}
_FLEXIBLE |= {"div": operator.truediv, "divide": operator.truediv}
_FLEXIBLE |= {"subtract": operator.sub, "multiply": operator.mul}
_REFLECTED = {f"r{x.__name__}": x for x in _ARITHMETIC} | {"rdiv": operator.truediv}

RULES: dict[Any, Rule] = {
    **{x: _binary(plain) for plain, own in _BINARY.items() for x in (plain, own)},
    **{x: _unary(plain) for plain, own in _UNARY.items() for x in (plain, own)},
    **{x: _in_place for x, plain in IN_PLACE.items() if plain in _BINARY},
    **{Method(name): _flexible(x) for name, x in _FLEXIBLE.items()},
    **{Method(name): _flexible(x, is_reflected=True) for name, x in _REFLECTED.items()},
    **dict.fromkeys((Method("isna"), Method("isnull"), pd.isna), _is_missing),
    **dict.fromkeys((Method("notna"), Method("notnull"), pd.notna), _is_present),
    **dict.fromkeys((Method("round"), round, np.round, np.around), _round),
    operator.invert: _unary(operator.invert),
    Method("abs"): _unary(np.abs),
    Method("astype"): _astype,
    Method("between"): _between,
}
