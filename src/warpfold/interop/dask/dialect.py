"""Dask's arrays under `fuse`.

Dask builds its own graph for each step, which computes nothing. That *twin* gives the step's errors
and its result's dtype, shape and chunks. NumPy's rule gives the values.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing.dialect import Dialect
from warpfold.fusing.dialects import dialect_among, dialect_of
from warpfold.fusing.effects import IN_PLACE, name_of, written
from warpfold.fusing.operations import call_unknown
from warpfold.fusing.session import Session, local, suspended
from warpfold.fusing.standins import LAZY, Foreign, Keywords, Lazy, Method, map_arguments
from warpfold.fusing.step import OUTSIDE, Step, is_own
from warpfold.graph.dtypes import is_numeric, is_time
from warpfold.interop.dask.tasks import foreign_chunk
from warpfold.interop.steps import is_ndarray_method, is_pending, operands_of

#: The attributes that a pending array shares with its twin.
_DESCRIBING = frozenset(
    "chunks chunksize dtype itemsize nbytes ndim npartitions numblocks shape size".split()  # noqa: SIM905
)
#: Kernels need no lengths for these.
_TAKING_UNKNOWN_SIZES = frozenset(
    prefix + name
    for prefix in ("", "nan")
    for name in ("all", "any", "max", "mean", "min", "prod", "std", "sum", "var")
)
#: They ask for a Dask array's values, or for its place in memory. No kernel could do that.
_RUNNING = (Method("compute"), Method("persist"), Method("rechunk"), iter)


class _Twinned(Foreign):
    def __init__(self, twin: da.Array) -> None:
        self.twin = twin

    def take_chunks_of(self, other: Lazy) -> None:
        self.twin = self.twin.rechunk(_twin_of(other).chunks)

    def finished(self, computed: Any) -> Any:
        if type(computed) is tuple:
            return computed[0][computed[1]]
        # A write changes a Dask array's graph in place, so each result must be its own object.
        chunks = self.twin.chunks
        return (computed if computed.chunks == chunks else computed.rechunk(chunks)).copy()


class _Dask(Dialect):
    rank, remedy = 1, OUTSIDE

    def owns(self, kind: type) -> bool:
        return issubclass(kind, da.Array)

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        if function in (len, np.ndim, np.shape, np.result_type):
            return function(*map(_twin_of, args), **keywords)
        if function is getattr and args[1] not in ("T", "real", "imag"):
            return getattr(session.real(args[0]), args[1])
        if function in IN_PLACE and dialect_of(args[0]):
            function = IN_PLACE[function]
        if function in _RUNNING:
            if function == Method("compute") and type(args[0]) in LAZY:
                session.value_of(args[0])
            return session.in_library(function, args, keywords, None, is_harmless=False)
        operands = operands_of(args, keywords)
        numpys = function if is_own(function) else _numpys_for(function, args, keywords)
        is_read = all(_can_be_read(x, name_of(function)) for x in operands)
        if not (numpys and is_read) or written(numpys, args, keywords):
            return self.in_library(session, function, args, keywords)
        session.enter(self)
        try:
            twin = suspended(function, *map_arguments(_twin_of, Lazy, (args, dict(keywords))))
        except Exception as error:
            refusal = f"this call of {name_of(function)}: {error}", OUTSIDE
        else:
            if (result := _recorded(session, numpys, args, keywords, twin, operands)) is None:
                return self.in_library(session, function, args, keywords)
            return result
        return self.after_error(session, function, args, keywords, refusal)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        return getattr(_twin_of(holder) if name in _DESCRIBING else holder, name)

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        is_dasks = name_of(function) and getattr(da, name_of(function), None) is function
        return functools.partial(_call, function) if is_dasks else None

    def is_numpy_spelling(self, function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
        """Also a method that lacks one of NumPy's keywords, and an index that Dask cannot take."""
        lacks_keyword = is_ndarray_method(function) and keywords.keys() & {"where", "initial"}
        if lacks_keyword or function is operator.getitem:
            return True
        is_dasks = name_of(function).endswith(("median", "quantile", "percentile"))
        return not is_dasks and super().is_numpy_spelling(function, args, keywords)


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    session = local.session
    if session and dialect_among(args) is DIALECT and _numpys_for(function, args, keywords):
        return session.in_dialect(DIALECT, function, args, keywords)
    return call_unknown(function, *args, **keywords)


def _differs(name: str, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether Dask's function does something else with these arguments than NumPy's."""
    if name in ("median", "nanmedian"):
        return len(args) > 2  # Its third is `keepdims`.
    # Its percentiles are approximate, and it hands all the weights to each chunk.
    return name == "percentile" or (
        name.endswith(("quantile", "percentile")) and "weights" in keywords
    )


def _numpys_for(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """NumPy's function for a step that Dask takes lazily and with the same meaning. Or None."""
    module, name = str(getattr(function, "__module__", "")), name_of(function)
    if _differs(name, args, keywords):
        return None
    if type(function) is Method:
        return function if is_ndarray_method(function) else None
    if type(function) is np.ufunc or function in (getattr, divmod):
        return function
    if module == "_operator":
        # NumPy computes an index of its own array.
        return None if function is operator.getitem and not dialect_of(args[0]) else function
    if type(function) is type(np.sum):
        return function if hasattr(da.linalg if "linalg" in module else da, name) else None
    numpys = getattr(np, name, None) if getattr(da, name, None) is function else None
    return numpys if type(numpys) in (np.ufunc, type(np.sum)) else None


def _can_be_read(value: Any, step: str) -> bool:
    """Whether the step of this name can be recorded with this operand."""
    if dialect_of(value) is not DIALECT:
        is_other = hasattr(value.__class__, "__array_ufunc__") and value.__class__ is not np.ndarray
        is_callback = callable(value) and not isinstance(value, type)
        return not (dialect_of(value) or is_other or is_callback)
    array = _twin_of(value)
    has_sizes = is_pending(value) or not math.isnan(array.size) or step in _TAKING_UNKNOWN_SIZES
    is_plain = type(array) is da.Array and not foreign_chunk(array._meta)
    return is_plain and (is_numeric(array.dtype) or is_time(array.dtype)) and has_sizes


def _twin_of(value: Any) -> Any:
    """What Dask's own step gets for an operand."""
    if type(value) not in LAZY:
        return value
    cell = value._cell
    is_twinned = cell.value is None and isinstance(cell.foreign, _Twinned)
    return cell.foreign.twin if is_twinned else cell.owner.real(value)


def _recorded(
    session: Session,
    function: Any,
    args: Sequence[Any],
    keywords: Keywords,
    twin: Any,
    operands: Sequence[Any],
) -> Any:
    """Records a step by NumPy's rule. None if that gives another kind of result than Dask."""
    if not all(type(x) is da.Array for x in _as_list(twin)):
        return None
    for operand in operands:
        if dialect_of(operand) and _twin_of(operand) is twin:
            return operand
    result = session.take(Step(session, function, args, keywords, session.lifted))
    if any(result is x for x in operands):
        result = session.take(Step(session, Method("copy"), [result], {}, session.lifted))
    is_paired = _paired(_as_list(result), _as_list(twin))
    # Every result of a run waits for its checks, and only this one may raise for them.
    if is_paired and session.recording.trace.checks:
        session.real(result)
    session.recording.trace.checks = []
    if not is_paired:
        return None
    return type(twin)(result) if type(twin) in (list, tuple) else result


def _as_list(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple | list) else [results]


def _paired(results: Sequence[Any], twins: Sequence[da.Array]) -> bool:
    """Gives each result its twin. False if NumPy's rule gives another kind of array."""
    if len(results) != len(twins):
        return False
    for result, twin in zip(results, twins, strict=True):
        if type(result) not in LAZY:
            continue  # Dask has run the step.
        cell = result._cell
        if cell.value is not None or cell.foreign or cell.dtype != twin.dtype:
            return False
        if type(cell.inner) is not Filtered and cell.inner.shape != twin.shape:
            return False
        cell.foreign, cell.kind = _Twinned(twin), da.Array
    return True


DIALECT = _Dask()
