"""Runs a function under `fuse`, from its arguments to its real results."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import Unsuitable, holds_times, is_array
from warpfold.fusing import hooks, trust
from warpfold.fusing.dialects import dialect_of
from warpfold.fusing.recording import Recording
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, Keywords, Lazy, as_call
from warpfold.staging.mixing import by_parameter
from warpfold.staging.staged import named_error
from warpfold.tracing.labels import labels_in
from warpfold.tracing.nesting import PLAIN

#: Such a function's body runs after the call has ended.
_RUNS_LATER = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def join(
    session: Session,
    function: Any,
    args: Sequence[Any],
    keywords: Keywords,
    *,
    is_strict: bool,
    as_numpy: bool,
) -> Any:
    """Calls a fused function inside another, whose recording takes its steps if it can."""
    if as_numpy != session.as_numpy:

        def alone(*args: Any, **keywords: Any) -> Any:
            own = new_session(function, args, keywords, is_strict=is_strict, as_numpy=as_numpy)
            return run(own, function, args, keywords)

        session.settle()
        return session.in_library(alone, args, keywords, None, is_harmless=False)
    was_strict, session.is_strict = session.is_strict, session.is_strict or is_strict
    try:
        return _call(session, function, args, keywords)
    finally:
        session.is_strict = was_strict


def _call(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    if not getattr(getattr(function, "__code__", None), "co_flags", 0) & _RUNS_LATER:
        args, keywords = as_call(_entered(session, (*args, *keywords.values())), keywords)
    return entry(function)(*args, **keywords)


def new_session(
    function: Any, args: Sequence[Any], keywords: Keywords, has_float64: bool = True, **options: Any
) -> Session:
    names = functools.partial(by_parameter, function, args, keywords)
    return Session(Recording(names, has_float64=has_float64), hooks.resolved, **options)


def run(
    session: Session,
    function: Any,
    args: Sequence[Any],
    keywords: Keywords,
    body: Callable[[], Any] | None = None,
    on_return: Callable[[Any], None] | None = None,
) -> Any:
    """`body` runs in the function's place. `on_return` sees the result before the last kernels."""
    outer, local.session = local.session, session
    recording = session.recording
    try:
        try:
            if body:
                _entered(session, (*args, *keywords.values()))
            result = body() if body else _call(session, function, args, keywords)
        except Exception:
            if session.failure:
                raise session.failure from None
            if recording.has_own_meaning and not session.observer:
                # The error of a check would have come first, and the traceback holds stand-ins.
                session.settle()
            raise
        if session.failure:
            raise session.failure
        if on_return:
            on_return(result)
        session.settle(is_last=True)
        result = recording.holders.replaced(result, _value)
    except Unsuitable as refusal:
        raise named_error(refusal, recording.names) from None
    except BaseException:
        result = None  # Nobody will get it, so it need not be computed.
        raise
    finally:
        local.session, session.is_open = outer, False
        session.arguments.clear()
        session.foreign_arguments.clear()
        if recording.stand_ins and not session.failure:
            recording.holders.replace_all(session.real, lambda: not recording.stand_ins)
        if recording.stand_ins:
            _compute_awaited(session)
        session.failure = None
    return result


def _compute_awaited(session: Session) -> None:
    """After an error, fills in the data of another library's objects that the function stored."""
    if awaited := [x.handle() for x in session.recording.pending() if x.listeners]:
        session.recording.trace.checks = []
        with contextlib.suppress(Exception):  # The first error is the one to raise.
            session.real(awaited)


def _value(lazy: Lazy) -> Any:
    return lazy._cell.owner.real(lazy) if lazy._cell.value is None else lazy._cell.value


def entry(function: Any) -> Any:
    """What to call for the fused function. It is followed even if it is a library's method."""
    if type(function) is types.MethodType and trust.can_follow(function.__func__):
        return types.MethodType(hooks.followed(function.__func__), function.__self__)
    return hooks.resolved(function)


def _entered(session: Session, values: Iterable[Any]) -> list[Any]:
    """Gives each array that has no dialect a stand-in. The hooks use it for one in a container."""
    values = list(values)
    arrays: list[Any] = []
    for array in _arrays_in(values):
        (session.foreign_arguments if session.dialect_of(array) else arrays).append(array)
    # NumPy looks labels up itself, but for another library it would lose laziness or axis names.
    takes_labels = session.is_strict or any(not isinstance(x, np.ndarray) for x in arrays)
    for array in arrays:
        is_taken = takes_labels or holds_times(array) or labels_in(array) is None
        if id(array) not in session.arguments and is_taken:
            session.enter(None)
            try:
                session.recording.traced(array)
            except (TypeError, Unsuitable):
                if session.is_strict:
                    raise
            else:
                session.arguments[id(array)] = session.stand_in(array)
    return [session.arguments.get(id(x), x) for x in values]


def _arrays_in(values: Iterable[Any]) -> Iterator[Any]:
    """The arrays in nested tuples, lists, dicts and dataclasses, which may form cycles."""
    waiting, seen = collections.deque(values), set[int]()
    while waiting:
        kind = type(value := waiting.popleft())
        if kind is np.ndarray:
            yield value
        elif kind in LAZY:
            value._cell.is_shadow &= not value.ndim  # The real array would get a stand-in here.
        elif kind not in PLAIN and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, tuple | list | dict):
                items = value.values() if isinstance(value, dict) else value
                waiting += () if PLAIN.issuperset(map(type, items)) else items
            elif dataclasses.is_dataclass(kind):
                waiting += [getattr(value, x.name, None) for x in dataclasses.fields(value)]
            elif is_array(value) or dialect_of(value):
                yield value
