"""xarray under `fuse`. It runs its own methods, on data whose NumPy steps are recorded.

So names, alignment and `skipna` are xarray's own. A result is a real DataArray or Dataset, whose
data is a `Duck` until it has been computed.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.computation.rolling import Coarsen, Rolling
from xarray.computation.rolling_exp import RollingExp
from xarray.computation.weighted import Weighted
from xarray.core import utils
from xarray.core.accessor_dt import TimeAccessor
from xarray.core.common import AbstractArray
from xarray.core.dataset_variables import DataVariables

from warpfold.fusing import trust
from warpfold.fusing.dialect import Dialect
from warpfold.fusing.effects import IN_PLACE, name_of
from warpfold.fusing.hooks import resolved
from warpfold.fusing.operations import call_unknown
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import Keywords, Lazy, Method, map_arguments
from warpfold.fusing.step import OUTSIDE, is_own
from warpfold.interop.steps import Refused, as_tuple, is_ndarray_method, leaves, operands_of
from warpfold.interop.xarray import groups
from warpfold.interop.xarray.ducks import LABELLED, Duck, as_duck, is_dask, recording
from warpfold.interop.xarray.groups import GROUPED, GROUPERS
from warpfold.interop.xarray.operands import PARTS, as_given, converted, entered, has_dask, owner_of
from warpfold.interop.xarray.overrides import for_ducks, keep_chunks
from warpfold.interop.xarray.steps import Kind, is_callback, kind_of, listed_kind
from warpfold.interop.xarray.watching import compute, ducks_in, variables_of, watch

#: Reading any other attribute could hand out a duck that `watch` never sees.
_HARMLESS = frozenset(
    """T attrs coords data_vars dims dtype dtypes encoding imag indexes loc name nbytes ndim real
    shape size sizes""".split()  # noqa: SIM905
)
#: Each holds a DataArray or a Dataset.
_HOLDERS = (Weighted, Coarsen, Rolling, RollingExp, *GROUPED, *PARTS)


class _Items:
    """An iterator over one of xarray's objects, which `fuse` knows to write to no array."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items

    def __iter__(self) -> _Items:
        return self

    def __next__(self) -> Any:
        with recording():
            return _watched(next(self._items))


trust.IS_INERT.update(
    dict.fromkeys((utils.Frozen, utils.FrozenMappingWarningOnValuesAccess, _Items), True)
)


class _Xarray(Dialect):
    rank, remedy = 4, OUTSIDE

    def owns(self, kind: type) -> bool:
        return issubclass(kind, (AbstractArray, xr.Dataset, TimeAccessor, *_HOLDERS))

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        name = function.name if type(function) is Method else None
        is_known = bool(args) and type(args[0]) in (*LABELLED, DataVariables)
        if function in (len, iter) and (is_known or isinstance(args[0], xr.Coordinates)):
            with recording():
                return len(args[0]) if function is len else _Items(iter(args[0]))
        if name in ("keys", "values", "items") and (is_known or isinstance(args[0], PARTS)):
            compute(session, owner_of(args[0]))  # Their items cannot be watched.
            return function(*args, **keywords)
        if name == "pipe" and is_known and len(args) > 1 and callable(args[1]):
            return session.call_back(resolved(args[1]), (args[0], *args[2:]), keywords)
        if groups.is_grouping(function, args, keywords):
            return groups.make_groups(session, function, args, keywords)
        if function is len and type(args[0]) in GROUPED:
            return len(args[0])
        if groups.has_rule(function, args):
            step = functools.partial(groups.recorded, session, function, args, keywords)
            return self._try_on_ducks(session, step, function, args, keywords)
        if not (kind := kind_of(function, args, keywords)):
            return self._in_xarray(session, function, args, keywords)
        if kind is Kind.DEMANDS:
            for duck in ducks_in(args[0]):
                session.value_of(duck.lazy)
            return session.in_library(function, args, keywords, None, is_harmless=True)
        if kind is Kind.UNWRAPS:
            if values := _values_of(session, (tuple(args), dict(keywords))):
                return session.apply(function, *values)
            return self._in_xarray(session, function, args, keywords)
        if kind is Kind.INDEXES:
            _compute_indexers(session, owner_of(args[0]), operands_of(args, keywords)[1:])
        elif name == "weighted":  # xarray checks Dask's weights for NaN in a way of its own.
            compute(session, *filter(has_dask, operands_of(args[1:], keywords)))
        return self._on_ducks(session, kind, function, args, keywords)

    def _on_ducks(
        self, session: Session, kind: Kind, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        callbacks: list[Any] = []

        def operand(value: Any) -> Any:
            if is_callback(function, value):
                callbacks.append(value)
                return functools.partial(_call_back, session, value)
            if kind in (Kind.COMPUTES, Kind.COPIES) and not (is_write and value is args[0]):
                return entered(session, value, loads=kind is Kind.COMPUTES)
            return as_given(value)

        def step() -> Any:
            given, named = converted(operand, (tuple(args), dict(keywords)))
            result = for_ducks(function)(*given, **named)
            keep_chunks(function, given, result)
            return result

        if is_write := function is operator.setitem or function in IN_PLACE:
            session.check()
        result = self._try_on_ducks(session, step, function, args, keywords, callbacks)
        if is_write:
            watch(owner_of(args[0]))
        return result

    def _try_on_ducks(
        self,
        session: Session,
        step: Callable[[], Any],
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        callbacks: Sequence[Any] = (),
    ) -> Any:
        """Records `step`. If that raises, xarray makes the call again on real arrays.

        A call with `callbacks` is never made again, since their side effects would repeat.
        """
        checks = list(session.recording.trace.checks)
        try:
            with recording():
                result = step()
        except Refused as reason:
            refusal = f"xarray's grouped {name_of(function).strip('_')} {reason}", reason.remedy
        except Exception as error:
            is_earlier = any(str(error) == check.message for check in checks)
            if session.failure or callbacks or is_earlier:
                raise
            # Either it refuses ducks, or it has the right error for the real arrays too.
            refusal = f"this call of {name_of(function)}: {error}", OUTSIDE
        else:
            return _watched(result)
        return _watched(self.after_error(session, function, args, keywords, refusal))

    def _in_xarray(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        if is_own(function):  # The session computes all else that is pending only for other code.
            compute(session, *operands_of(args, keywords))
        return _watched(self.in_library(session, function, args, keywords))

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        if name in ("values", "data") and type(holder) is xr.DataArray:
            data = holder.variable._data
            is_array = type(data) is Duck and data.lazy.__class__ is np.ndarray
            if is_array or (type(data) is Duck and name == "data" and is_dask(data)):
                return data.lazy
        member = getattr(type(holder), name, None)
        is_method = isinstance(member, types.FunctionType)
        if type(holder) not in LABELLED and isinstance(holder, LABELLED) and not is_method:
            return session.call_unknown(getattr, (holder, name))  # A subclass's own property.
        if member is not None and name not in _HARMLESS and not is_method:
            compute(session, owner_of(holder))
        with recording():
            return _watched(getattr(holder, name))

    def store_attribute(self, session: Session, holder: Any, name: str, value: Any) -> None:
        if name in ("name", "attrs", "encoding") and type(holder) in LABELLED:
            session.check()
            setattr(holder, name, value if name == "attrs" else session.real(value))
            watch(holder)
        else:
            super().store_attribute(session, holder, name, value)

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        if isinstance(owner := getattr(function, "__self__", None), Coarsen):
            # `any` and `all` have other names than those that they are found by.
            name = function.__name__.removeprefix("array_")
            return functools.partial(_call, Method(name), owner)
        if any(function is grouper for grouper in GROUPERS):
            return functools.partial(groups.make_grouper, function)
        return functools.partial(_call, function) if listed_kind(function) else None

    def is_numpy_spelling(self, function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
        """Also a number where xarray takes the name of a dimension, as in `da.sum(0)`."""
        is_elementwise = type(function) is np.ufunc and not function.signature
        if is_elementwise or any(isinstance(x, (xr.Dataset, *_HOLDERS)) for x in args):
            return False
        has_axis = len(args) > 1 and all(type(x) is int for x in as_tuple(args[1]))
        if has_axis and is_ndarray_method(function):
            return True
        return super().is_numpy_spelling(function, args, keywords)


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if local.session:
        return local.session.in_dialect(DIALECT, function, args, keywords)
    return call_unknown(function, *args, **keywords)


def _compute_indexers(session: Session, indexed: Any, indexers: Sequence[Any]) -> None:
    """xarray needs their values, and a real Dask array if it is to index one by arrays."""
    compute(session, *indexers)
    is_chunked = any(is_dask(x._data) for x in variables_of(indexed))
    if is_chunked and any(np.ndim(x) or isinstance(x, LABELLED) for x in indexers):
        compute(session, indexed)


def _watched(result: Any) -> Any:
    """Prepares xarray's result for the fused function: its ducks are watched, or unwrapped."""

    def watched(value: Any) -> Any:
        if type(value) in LABELLED:
            watch(value)
        return value.operand() if isinstance(value, Duck) else value

    return converted(watched, result)


def _call_back(session: Session, function: Any, /, *args: Any, **keywords: Any) -> Any:
    args, keywords = _watched((args, keywords))
    with recording(False):
        result = session.call_back(resolved(function), args, keywords)
    return map_arguments(as_duck, Lazy, result)


def _values_of(session: Session, operands: Any) -> Any:
    """The operands, with its data for each DataArray. None unless all are NumPy's arrays."""
    if any(isinstance(x, (xr.Dataset, *_HOLDERS)) for x in leaves(operands)):
        return None
    arrays: list[Any] = []

    def values(labelled: Any) -> Any:
        with recording():
            arrays.append(_watched(entered(session, labelled).data))
        return arrays[-1]

    found = map_arguments(values, xr.DataArray, operands)
    return found if all(x.__class__ is np.ndarray for x in arrays) else None


DIALECT = _Xarray()
