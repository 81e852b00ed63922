"""Rules for what NumPy never hands to a stand-in: its conversions, and Python's builtins."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from warpfold.frontends.numpy import filtered
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.frontends.numpy.rearranging import stack
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.primitives import full_like, result_type, where
from warpfold.tracing.traced import Traced, is_masked

RULES = Rules()
implements = RULES.implements


def _stacked(value: Any) -> Traced:
    """Nested lists with traced values in them, as one array."""
    if not isinstance(value, list | tuple):
        result: Traced = value
        return result
    # In a list, Python's numbers have their default dtypes.
    items = [_stacked(x) if traced_leaves(x) else np.asarray(x) for x in value]
    return stack(items)


def _conversion(*, copies: bool | None, keeps_mask: bool) -> Any:
    def convert(
        a: Any,
        dtype: Any = None,
        order: str | None = None,
        *,
        copy: bool | None = copies,
        device: Any = None,
        subok: bool = keeps_mask,
        ndmin: int = 0,
    ) -> Traced:
        x = _stacked(a)
        if isinstance(copy, enum.Enum):  # array-api-compat passes NumPy's `_CopyMode`.
            copy = None if copy.name == "IF_NEEDED" else bool(copy)
        may_need_copy = order not in (None, "K", "A") and not copy
        if x.trace.held or device not in (None, "cpu") or may_need_copy:
            raise cannot_compile(
                "a conversion to another library, device or layout", "Leave it out."
            )
        x = x.data if is_masked(x) and not subok else x
        is_other_dtype = dtype is not None and np.dtype(dtype) != x.dtype
        if is_other_dtype and copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        if copy or is_other_dtype:
            x = x.astype(x.dtype if dtype is None else dtype, order or "K")
        return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)

    return convert


implements(np.asarray)(_conversion(copies=None, keeps_mask=False))
implements(np.asanyarray)(_conversion(copies=None, keeps_mask=True))
implements(np.array)(_conversion(copies=True, keeps_mask=False))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    return full_like(fill_value, fill_value, dtype, shape=shape)


def _cast_to(kind: type, x: Traced) -> Traced:
    return x.astype(kind, copy=False)


for _code in "?bhilqBHILQefdFD":
    implements(np.dtype(_code).type)(functools.partial(_cast_to, np.dtype(_code).type))


def _require_elements(name: str, x: Any, most_axes: int = 1) -> None:
    if not 1 <= x.ndim <= most_axes or is_masked(x) or (isinstance(x, Traced) and not len(x)):
        raise cannot_compile(f"{name}() of this array", f"Use np.{name}.")


@implements(sum)
def builtin_sum(x: Any, /, start: Any = 0) -> Any:
    _require_elements("sum", x, most_axes=64)
    dtype = np.result_type(x.dtype, result_type(start) if isinstance(start, Traced) else start)
    total = _reduction("sum", x, axis=0, dtype=dtype)
    return total if type(start) is int and not start else start + total


def _reduction(name: str, x: Any, **keywords: Any) -> Any:
    function = getattr(np, name)
    if isinstance(x, Filtered):
        return filtered.apply(function, name, [x], keywords)
    return function(x, **keywords)


def _truth(name: str, x: Any, /) -> Any:
    _require_elements(name, x)
    return _reduction(name, x)


def _extreme(name: str, x: Any, /, *others: Any) -> Any:
    """Python keeps the earlier of two values unless the later one beats it, so also a NaN."""
    if others:
        for other in others:
            x = where(other < x if name == "min" else other > x, other, x)
        return x
    _require_elements(name, x)
    if isinstance(x, Filtered):
        raise x.refusal
    return where(x[0] != x[0], x[0], _reduction(f"nan{name}", x))


#: These take a `Filtered` too.
BUILTINS = (sum, any, all, min, max)
for _builtin, _rule in ((any, _truth), (all, _truth), (min, _extreme), (max, _extreme)):
    implements(_builtin)(functools.partial(_rule, _builtin.__name__))
