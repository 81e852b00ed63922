"""Dask's arrays under `fuse`. Their steps mean what NumPy's do, but none writes or is a view."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from warpfold.fusing.dialect import Dialect
from warpfold.fusing.dialects import dialect_of
from warpfold.fusing.effects import IN_PLACE, name_of, written
from warpfold.fusing.operations import call_step, call_unknown
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Keywords, Method, map_arguments
from warpfold.fusing.step import OUTSIDE, Step, is_own
from warpfold.graph.dtypes import is_numeric
from warpfold.interop.dask.tasks import foreign_chunk
from warpfold.tracing.traced import is_masked


class _Dask(Dialect):
    rank, remedy = 1, OUTSIDE

    def owns(self, kind: type) -> bool:
        return kind is da.Array

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        if function is len:
            return len(args[0])
        if function in IN_PLACE and dialect_of(args[0]):
            function = IN_PLACE[function]
        operands: list[Any] = []
        map_arguments(operands.append, object, (tuple(args), dict(keywords)))
        is_lazy = is_own(function) or _stays_lazy(function)
        if not (is_lazy and all(map(_can_be_read, operands))) or written(function, args, keywords):
            return self.in_library(session, function, args, keywords)
        if function is operator.getitem and not dialect_of(args[0]):
            return self.in_library(session, function, args, keywords)  # NumPy computes the index.
        session.enter(self)
        return session.take(Step(session, function, args, keywords, session.lifted))

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        name = name_of(function)
        if name and getattr(da, name, None) is function and _stays_lazy(getattr(np, name, None)):
            return functools.partial(_as_numpys, function, getattr(np, name))
        return None


def _as_numpys(own: Any, numpys: Any, /, *args: Any, **keywords: Any) -> Any:
    """`da.exp` of a Dask array is `np.exp` of it."""
    is_alike = args and dialect_of(args[0]) is DIALECT and keywords.keys() <= _SHARED_KEYWORDS
    if is_alike and (len(args) <= 2 or numpys in (np.where, np.clip)):
        return call_step(numpys, *args, **keywords)
    return call_unknown(own, *args, **keywords)


_SHARED_KEYWORDS = {"axis", "keepdims", "ddof", "dtype"}


def _stays_lazy(function: Any) -> bool:
    """Whether Dask has the step. Any other function computes its array, and gives NumPy's."""
    if type(function) is Method or type(function) is np.ufunc or function is getattr:
        return True
    module, name = str(getattr(function, "__module__", "")), name_of(function)
    if type(function) is type(np.sum):
        return hasattr(da.linalg if "linalg" in module else da, name)
    return module == "_operator" or function is divmod


def _can_be_read(value: Any) -> bool:
    array = value._cell.value if type(value) in LAZY else value
    if type(array) is da.Array:
        return is_numeric(array.dtype) and not foreign_chunk(array._meta)
    return dialect_of(value) in (None, DIALECT) and not is_masked(array)


DIALECT = _Dask()
