"""What reading and setting an attribute do in a fused call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing import loads, rewriting, trust
from warpfold.fusing.operations import Unconditional, call_step, is_array, note_store
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, Method
from warpfold.fusing.trust import IS_INERT


def with_known_class(value: Any) -> Any:
    """Computes a stand-in whose class depends on the data, and returns it."""
    if type(value) in LAZY and value._cell.may_be_masked:
        value._cell.owner.real(value)
    return value


def _custom_access(holder: Any, name: str, method: str) -> Any:
    """The property, or else True, if Python code of the holder's class handles this attribute."""
    kind = type(holder)
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    if trust.may_do_anything(getattr(kind, method, None)):
        return member is None or type(member) is property or method == "__setattr__"
    return type(member) is functools.cached_property or (type(member) is property and member)


def _get(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    holder, name = operands
    if session.tape:
        if type(holder) is loads.Opaque:
            return loads.attribute_of(holder, name, session.resolve)
        if not loads.is_readable(holder, name):
            session.tape.give_up()
    if IS_INERT[type(holder)]:
        return getattr(holder, name)
    holder = session.arguments.get(id(holder), holder)
    if session.dialect_of(holder) and (type(holder) not in LAZY or holder._cell.foreign):
        try:
            return session.attribute(holder, name)
        except AttributeError:
            if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
                raise
            return functools.partial(call_step, Method(name), holder)  # It keeps NumPy's meaning.
    if name not in ("shape", "ndim", "size"):
        holder = with_known_class(holder)
    if (
        type(holder) in LAZY
        or isinstance(holder, np.ndarray)
        or not (custom := _custom_access(holder, name, "__getattr__"))
    ):
        return getattr(holder, name)
    if custom is True and name in getattr(holder, "__dict__", ()):
        return getattr(holder, name)
    if custom is not True and trust.can_follow(custom.fget):
        return session.resolve(custom.fget)(holder)
    return session.call_unknown(getattr, operands)


def _store(session: Session, function: Any, operands: Sequence[Any]) -> None:
    value, holder, name = operands
    if session.tape:
        if type(holder) is not loads.Opaque:
            session.tape.give_up()
        loads.store_again(holder, name, value)
    elif session.dialect_of(holder):
        session.store_attribute(holder, name, value)
    elif is_array(session, holder):
        session.apply(setattr, (holder, name, value))
    elif _custom_access(holder, name, "__setattr__"):
        # As an argument, a tuple that holds stand-ins would be copied.
        session.call_unknown(functools.partial(setattr, holder), (name, value))
    else:
        note_store(session, holder)
        setattr(holder, name, value)


GET, STORE = Unconditional(getattr, _get), Unconditional(rewriting.store_attribute, _store)


def builtin_getattr(holder: Any, name: str, *default: Any) -> Any:
    """Unlike `holder.name`, it gives another library's array none of NumPy's methods."""
    try:
        if not (local.session and local.session.dialect_of(holder)):
            return GET @ (holder, name)
        if type(holder) in LAZY:
            return getattr(holder, name)
        return local.session.attribute(holder, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def builtin_hasattr(holder: Any, name: str) -> bool:
    """Answers for a stand-in by its class, so that no attribute is computed."""
    if type(holder) in LAZY:
        kind = with_known_class(holder).__class__
        if issubclass(kind, np.ndarray | np.generic):
            return hasattr(kind([]) if hasattr(kind, "filled") and holder.ndim else kind, name)
    return hasattr(holder, name)


def builtin_setattr(holder: Any, name: str, value: Any) -> None:
    STORE @ (value, holder, name)
