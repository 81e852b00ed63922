"""What compiling a kernel has read from outside it. While that is unchanged, so is the kernel."""

from __future__ import annotations

import builtins
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from warpfold.fusing import purity
from warpfold.fusing.trust import package_of
from warpfold.gpu.snapshots import (
    LIBRARIES,
    Snapshot,
    Untrackable,
    is_scalar,
    is_users_function,
    parts,
)
from warpfold.reducers.custom import Reducer

#: Gives an attribute of an object, or a global of a function.
Look = Callable[[Any, str], Any]

#: Functions that read only an object's class or length.
_CLASS_OR_LENGTH = (isinstance, issubclass, type, len, callable)
_PURE = (print, functools.reduce, np.dtype, Reducer, *_CLASS_OR_LENGTH, *vars(itertools).values())
#: Functions that read attributes whose names are in strings, or write files.
_IMPURE_NAMES = ("getattr", "format", "format_map", "tofile", "dump")


def _global(function: types.FunctionType, name: str) -> Any:
    for namespace in (function.__globals__, vars(builtins)):
        if name in namespace:
            return namespace[name]
    raise NameError(f"'{name}' is not defined")


def _attribute_if_any(owner: Any, name: str) -> tuple[Any, ...]:
    try:
        return (getattr(owner, name),)
    except AttributeError:
        return ()


def _is_ours(value: Any) -> bool:
    """Whether it is a function or a value of the kernel language."""
    is_named = isinstance(value, types.FunctionType | type)
    module = (value if is_named else type(value)).__module__
    return str(module).startswith(("warpfold.gpu.", "warpfold.vector"))


def _is_pure(function: Any) -> bool:
    """Whether a library's function or class depends on nothing but its arguments."""
    name, package = getattr(function, "__name__", ""), package_of(function)
    if name in _IMPURE_NAMES:
        return False
    if type(function) is not type and package in ("_operator", "collections"):
        return type(function) in (types.FunctionType, types.BuiltinFunctionType)
    is_listed = any(function is x for x in _PURE)
    return is_listed or purity.is_immutable(function) or purity.is_pure_library_function(function)


def _require_pure_method(method: Any) -> None:
    owner = method.__self__
    is_data = is_scalar(owner) or type(owner) in (tuple, list, dict, set, np.ndarray, np.ufunc)
    if not is_data or method.__name__ in _IMPURE_NAMES:
        raise Untrackable


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*inner)


class _Read(NamedTuple):
    look: Look
    #: The object's number in the snapshot, so that an object like it can take its place.
    owner: int
    name: str
    state: object


class Record(NamedTuple):
    """The reads that a compiled kernel depends on."""

    reads: list[_Read]
    #: The objects that the states name by id, which no other object may take.
    kept_alive: list[Any]

    def holds(self, start: Snapshot) -> bool:
        """Whether each read gives what it gave. `start` has the same states as it had then."""
        snapshot = start.copy()
        try:
            for look, owner, name, state in self.reads:
                if snapshot.state(look(snapshot.objects[owner], name)) != state:
                    return False
        except Exception:  # Compiling meets it again, and says where.
            return False
        return True


class Reads:
    """Looks up globals and attributes for one compilation, and records what it finds."""

    def __init__(self, start: Snapshot | None) -> None:
        """`start` has the kernel's function and constant arguments. With None, nothing is kept."""
        self._snapshot = start and start.copy()
        self._reads: list[_Read] = []
        self._latest: dict[tuple[Look, int, str], Any] = {}
        #: What code that is not inlined can reach, by id, and those of them that have attributes.
        self._exposed: dict[int, Any] = {}
        self._owners: list[Any] = []
        #: The attributes that it may ask for. NumPy asks anything for its dtype.
        self._names = {"dtype"}

    def record(self) -> Record | None:
        """What was read, or None if the kernel may depend on more than that."""
        return Record(self._reads, self._snapshot.kept_alive) if self._snapshot else None

    def global_of(self, function: types.FunctionType, name: str) -> Any:
        return self._read(_global, function, name)

    def attribute(self, owner: Any, name: str) -> Any:
        return self._read(getattr, owner, name)

    def _read(self, look: Look, owner: Any, name: str) -> Any:
        value = look(owner, name)
        if not (snapshot := self._snapshot):
            return value
        if (number := snapshot.numbers.get(id(owner))) is None:
            # The kernel has made it, of values that are known. A user's code or class is not.
            is_field = isinstance(owner, tuple) and name in getattr(owner, "_fields", ())
            is_absent = look is _attribute_if_any and not value
            if not (is_field or is_absent) and package_of(owner) not in LIBRARIES:
                self._snapshot = None
        elif self._latest.get((look, number, name), self) is not value:
            self._latest[look, number, name] = value
            try:
                self._reads.append(_Read(look, number, name, snapshot.state(value)))
            except (Untrackable, RecursionError):
                self._snapshot = None
        return value

    def before_call(self, function: Any, *arguments: Any) -> None:
        """Record what a function that is not inlined could read of its arguments."""
        if not any(function is x for x in _CLASS_OR_LENGTH):
            self.expose((function, *arguments))

    def expose(self, value: Any) -> None:
        """Record all that code which is not inlined could read through this value."""
        try:
            self._expose(value)
        except Exception:
            self._snapshot = None

    def _expose(self, value: Any) -> None:
        if not self._snapshot or is_scalar(value) or _is_ours(value) or id(value) in self._exposed:
            return
        self._exposed[id(value)], inside, kind = value, parts(value), type(value)
        if is_users_function(value):
            self._expose_function(value)
        elif kind is types.BuiltinMethodType and inside is not None:
            _require_pure_method(value)
        elif inside is None and callable(value) and package_of(kind) in LIBRARIES:
            if not _is_pure(value):
                raise Untrackable
        elif inside is None and kind is not np.ndarray and id(value) not in self._snapshot.numbers:
            raise Untrackable
        elif callable(value) and package_of(kind) not in LIBRARIES:
            self._expose(self.attribute(kind, "__call__"))
        if isinstance(value, types.ModuleType | types.SimpleNamespace) or (
            package_of(value) not in LIBRARIES
        ):
            self._owners.append(value)
            self._expose_attributes([value], [*self._names])
        for part in inside or ():
            self._expose(part)

    def _expose_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        found = purity.survey(code, frozenset(code.co_freevars))
        if found.is_impure:
            raise Untrackable
        names = _names_in(code) - self._names
        self._names |= names
        self._expose_attributes([*self._owners], [*names])
        for name in found.global_names:
            self._expose(self.global_of(function, name))

    def _expose_attributes(self, owners: list[Any], names: list[str]) -> None:
        for owner, name in itertools.product(owners, names):
            self._expose(self._read(_attribute_if_any, owner, name))
