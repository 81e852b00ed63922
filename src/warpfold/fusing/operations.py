"""What a followed function's operators, loops and `with` blocks do in a fused call."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.fusing import rewriting, trust
from warpfold.fusing.effects import IN_PLACE
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import COMPARISONS, LAZY, BoundMethod, Lazy, LazyScalar, map_arguments
from warpfold.fusing.trust import CONTAINERS, IS_INERT
from warpfold.tracing.nesting import PLAIN
from warpfold.tracing.traced import is_masked

_WRITES = frozenset((operator.setitem, *IN_PLACE))
_COMPARISONS = frozenset(getattr(operator, x) for x in COMPARISONS)

#: Takes the session, the operator and its operands.
Handler = Callable[[Session, Any, Sequence[Any]], Any]


class Operation:
    """The hook for an operator. Operands that have nothing to do with arrays skip its handler."""

    __slots__ = ("_function", "_handle")

    def __init__(self, function: Callable[..., Any], handle: Handler) -> None:
        self._function, self._handle = function, handle

    def __matmul__(self, operands: tuple[Any, ...]) -> Any:
        for operand in operands:
            if not IS_INERT[type(operand)] and (session := local.session):
                return self._handle(session, self._function, operands)
        return self._function(*operands)


class Unconditional(Operation):
    """A hook whose handler always runs, as for a store that must wait for earlier checks."""

    __slots__ = ()

    def __matmul__(self, operands: tuple[Any, ...]) -> Any:
        if session := local.session:
            return self._handle(session, self._function, operands)
        return self._function(*operands)


class Exposing:
    """Computes all that is pending before Python runs a user's special method with no hook."""

    __slots__ = ("_methods",)

    def __init__(self, methods: tuple[str, ...]) -> None:
        self._methods = methods

    def __matmul__(self, value: Any) -> Any:
        session = None if type(value) in PLAIN else local.session
        if session and trust.has_own_code(value, self._methods):
            session.settle()
        return value


TESTED, READ = Exposing(trust.TRUTH), Exposing(trust.IMPLICIT)


def is_array(session: Session, value: Any) -> bool:
    return type(value) in LAZY or isinstance(value, np.ndarray) or id(value) in session.arguments


def _operate(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    """Hands an operator to the session if it works on recorded arrays, and else runs it."""
    first, last = operands[0], operands[-1]
    if function not in _WRITES and session.are_unrecorded(operands):
        return function(*operands)
    if function in IN_PLACE and np.isscalar(first):
        function = IN_PLACE[function]
    is_write = function in _WRITES
    is_indexing = function is operator.getitem or function is operator.setitem
    if function in (operator.mul, operator.imul) and _repeats_sequence(first, last):
        return function(*(session.value_of(x) if type(x) in LAZY else x for x in operands))
    # A list beside an array is an array. Any other step on a container is Python's own.
    is_beside_array = not is_indexing and is_array(session, last) and last.ndim
    kind: Any = type(first)
    is_container = trust.is_container(kind) and not is_beside_array
    if is_container or kind in (str, bytes) or (is_indexing and IS_INERT[kind]):
        if is_write:
            note_store(session, first)
        is_pair = is_container and isinstance(last, CONTAINERS) and first is not last
        if function in _COMPARISONS and is_pair and len(first) == len(last):
            # Containers compare the identities of their items first.
            return function(*map_arguments(session.known, Lazy, READ @ operands))
        if is_indexing or function is operator.mod:
            READ @ operands[1]
        return function(*operands)
    key = operands[1] if is_indexing and type(operands[1]) is tuple else ()
    if any(map(session.dialect_of, (*operands, *key))):
        return session.apply(function, operands)
    is_held = kind is np.ndarray and id(first) not in session.arguments
    if is_held and function is operator.getitem and trust.holds_no_array(last):
        return first[last]
    if any(type(x) in LAZY or session.is_lifted(x) for x in operands):
        is_known = is_array(session, first) or IS_INERT[kind] or kind in CONTAINERS
        if is_known or (not is_write and not is_indexing and library_of(first)):
            return session.apply(function, operands)
    if isinstance(first, CONTAINERS) and is_write:
        note_store(session, first)
    if not all(type(x) not in LAZY and trust.is_plain_data(x) for x in operands):
        return session.call_unknown(function, operands)
    if is_write and isinstance(first, np.ndarray):
        session.recording.protect([first])
    return function(*operands)


def _repeats_sequence(one: Any, other: Any) -> bool:
    """Whether a product is that of a list, a tuple or a string and a scalar stand-in."""
    kinds = {type(one), type(other)}
    return LazyScalar in kinds and not kinds.isdisjoint((list, tuple, str, bytes))


def note_store(session: Session, holder: Any, *, at_end: bool = False) -> None:
    """Prepares for a store to a container or an object, which may then hold a stand-in."""
    session.check()
    session.recording.holders.add(holder, at_end=at_end)


def _assign_item(session: Session, function: Any, operands: Sequence[Any]) -> None:
    value, target, key = operands
    may_be_direct = IS_INERT[type(value)] and not (session.is_strict or session.observer)
    if may_be_direct and session.is_direct(target, key):
        session.set_directly(target, key, value)
    else:
        _operate(session, operator.setitem, (target, key, value))


def _take_item(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    target, key = operands
    if type(target) in (list, tuple, dict):
        return target[READ @ key]
    if session.is_direct(target, key):
        return session.get_directly(target, key)
    return _operate(session, function, operands)


def _compare_identity(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    def itself(value: Any) -> Any:
        if type(value) not in LAZY:
            return value
        # Whether a scalar is one of these depends on the data.
        singletons = [np.ma.masked] if is_masked(value._cell.inner) else [np.True_, np.False_]
        if not value.ndim and any(x is y for x in operands for y in singletons):
            return session.value_of(value)
        return value

    return session.are_identical(*map(itself, operands)) == (function is operator.is_)


def _delete(session: Session, function: Any, operands: Sequence[Any]) -> None:
    session.check()
    if trust.is_plain_data(operands[0]):
        function(*operands)
    else:
        session.call_unknown(function, operands)


def _find_member(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    value, container = operands
    if id(container) in session.arguments:
        return session.demand(operator.contains, (session.arguments[id(container)], value))
    if dialect := session.dialect_of(container):
        return dialect.contains(session, container, value)
    if trust.is_plain_data(container):
        READ @ (operands if isinstance(container, list | tuple) else value)
        return as_held(container, value) in container
    return session.call_unknown(function, operands)


def as_held(container: Any, value: Any) -> Any:
    """The real array behind a stand-in, if the list holds that. Lists search by identity first."""
    if type(value) in LAZY and isinstance(container, list | tuple):
        real = value._cell.value
        return real if real is not None and any(x is real for x in container) else value
    return value


def _guard_iterable(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    (value,) = operands
    if id(value) in session.arguments:
        return session.arguments[id(value)]
    if trust.iterates_harmlessly(value):
        return value
    if session.dialect_of(value):
        value = session.apply(iter, [value])
        if trust.iterates_harmlessly(value):
            return value
    return _guarded(session.call_unknown(iter, [value]))


def _guarded(iterator: Iterator[Any]) -> Iterator[Any]:
    """Takes each item as an unknown call, since the iterator may refill one buffer each time."""
    end = object()
    while (item := call_unknown(next, iterator, end)) is not end:
        yield item


_HOOKS: dict[Any, Operation] = {
    **{x: Unconditional(x, _compare_identity) for x in (operator.is_, operator.is_not)},
    operator.getitem: Operation(operator.getitem, _take_item),
    operator.delitem: Operation(operator.delitem, _delete),
    delattr: Unconditional(delattr, _delete),
    rewriting.store_item: Operation(rewriting.store_item, _assign_item),
    rewriting.iterable: Operation(rewriting.iterable, _guard_iterable),
    rewriting.is_in: Operation(rewriting.is_in, _find_member),
    # Its handlers must not get the error of an earlier step, nor its stores happen after one.
    rewriting.enter: Unconditional(rewriting.enter, lambda session, *_: session.check()),
}


@functools.cache
def hook_for(function: Any) -> Operation:
    """The hook for a function of `operator`, or for one of the markers in `rewriting`."""
    return _HOOKS.get(function) or Operation(function, _operate)


def call_unknown(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls code that needs real arrays, and may write to any."""
    if session := local.session:
        return session.call_unknown(function, args, keywords)
    return function(*args, **keywords)


def call_step(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a function of arrays, as a step that may be recorded."""
    session = local.session
    return session.apply(function, args, keywords) if session else function(*args, **keywords)


def resize(method: Any, /, *args: Any, **keywords: Any) -> None:
    """Calls `ndarray.resize`, whose count of references must leave the session's own out."""
    if not (session := local.session):
        method(*args, **keywords)
        return
    is_lazy, args = type(method) is BoundMethod, session.real(args)
    if is_lazy:
        session.value_of(method.args[1])
    session.settle()
    # One is the variable's, one the method's, and one getrefcount's.
    is_alone = sys.getrefcount(method.args[1] if is_lazy else method.__self__) <= 3
    if is_lazy:
        is_alone &= sys.getrefcount(method.args[1]._cell.value) <= 2
    array = method.args[1]._cell.value if is_lazy else method.__self__
    array.resize(*args, **({"refcheck": not is_alone} | keywords))


class _Managing:
    """Wraps a context manager whose entry or exit may change a mode, or write to an array."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return self._call(type(self._manager).__enter__)

    def __exit__(self, *error: Any) -> Any:
        return self._call(type(self._manager).__exit__, *error)

    def _call(self, method: Any, *args: Any) -> Any:
        if type(self._manager) is not np.errstate:
            return call_unknown(method, self._manager, *args)
        result = method(self._manager, *args)
        if local.session:
            local.session.read_float_mode()
        return result


class ManagerHook:
    def __matmul__(self, manager: Any) -> Any:
        kind = type(manager)
        is_harmless = kind in (contextlib.nullcontext, contextlib.suppress) or IS_INERT[kind]
        return manager if is_harmless or not hasattr(kind, "__exit__") else _Managing(manager)
