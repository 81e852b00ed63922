"""Runs a function under `fuse`, from its arguments to its real results."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import Unsuitable, is_array
from warpfold.fusing import hooks, rewriting, trust
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, Keywords, Lazy
from warpfold.staging.mixing import by_parameter
from warpfold.staging.staged import named_error
from warpfold.tracing.labels import labels_in
from warpfold.tracing.nesting import PLAIN, map_leaves


def call(function: Any, args: Sequence[Any], keywords: Keywords, *, is_strict: bool) -> Any:
    if not rewriting.IS_SUPPORTED:
        return function(*args, **keywords)
    if (session := local.session) is None:
        return run(
            new_session(function, args, keywords, is_strict=is_strict), function, args, keywords
        )
    # Inside another fused function, its steps join that one's.
    was_strict, session.is_strict = session.is_strict, session.is_strict or is_strict
    try:
        return _entry(function)(
            *_entered(session, args),
            **dict(zip(keywords, _entered(session, keywords.values()), strict=True)),
        )
    finally:
        session.is_strict = was_strict


def new_session(function: Any, args: Sequence[Any], keywords: Keywords, **options: Any) -> Session:
    return Session(functools.partial(by_parameter, function, args, keywords), **options)


def run(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    outer, local.session = local.session, session
    recording = session.recording
    try:
        try:
            given = _entered(session, (*args, *keywords.values()))
            result = _entry(function)(
                *given[: len(args)], **dict(zip(keywords, given[len(args) :], strict=True))
            )
            del given
        except Exception:
            if session.failure:
                raise session.failure from None
            recording.check()  # Without `fuse`, its error would have come first.
            raise
        if session.failure:
            raise session.failure
        session.settle(is_last=True)
        result = recording.holders.replaced(result, _value)
    except Unsuitable as refusal:
        raise named_error(refusal, recording.names) from None
    finally:
        local.session, session.is_open = outer, False
        session.arguments.clear()
        if recording.stand_ins and not session.failure:
            recording.holders.replace_all(session.real, lambda: not recording.stand_ins)
        session.failure = None
    return result


def _value(lazy: Lazy) -> Any:
    owner: Any = lazy._cell.owner
    return owner.real(lazy) if lazy._cell.value is None else lazy._cell.value


def _entry(function: Any) -> Any:
    """The fused function itself is followed wherever it is installed."""
    if type(function) is types.MethodType and trust.can_follow(function.__func__):
        return types.MethodType(hooks.followed(function.__func__), function.__self__)
    return hooks.resolved(function)


def _entered(session: Session, values: Iterable[Any]) -> list[Any]:
    """Gives every array a stand-in, which the hooks use for those that lie in containers."""
    values, arrays = list(values), list[Any]()

    def note(leaf: Any) -> Any:
        if type(leaf) is np.ndarray or (type(leaf) not in _NO_ARRAYS and is_array(leaf)):
            arrays.append(leaf)
        return leaf

    for value in values:
        map_leaves(note, value)
    # NumPy looks labels up itself, but for another library it would lose laziness or axis names.
    takes_labels = session.is_strict or any(not isinstance(x, np.ndarray) for x in arrays)
    for array in arrays:
        if id(array) not in session.arguments and (takes_labels or labels_in(array) is None):
            try:
                session.recording.traced(array)
            except (TypeError, Unsuitable):
                if session.is_strict:
                    raise
            else:
                session.arguments[id(array)] = session.stand_in(array)
    return [session.arguments.get(id(x), x) for x in values]


_NO_ARRAYS = PLAIN | LAZY
