"""The state of a kernel's constants, in a form that can be compared with their state later on."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.trust import package_of

#: The packages whose functions are called, and not inlined.
LIBRARIES = sys.stdlib_module_names | {"numpy", "warpfold", "ml_dtypes"}
#: Beyond these, comparing would save little of the time that compiling takes.
_MOST_PARTS, _MOST_BYTES = 4096, 1 << 20

_ATOMS = frozenset((int, bool, str, bytes, type(None), type(...)))
_SEQUENCES = (tuple, list, set, frozenset)
_FIXED = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum))
#: The operators of these see only an object's identity, or its `parts`.
_PLAIN_BASES = (object, tuple, types.SimpleNamespace)
#: These run only where an object is made, called or asked for an attribute, which is recorded.
_RECORDED_METHODS = frozenset(
    f"__{name}__"
    for name in ("new", "init", "post_init", "init_subclass", "call", "getattr", "setattr")
) | {"__annotate_func__"}


class Untrackable(Exception):
    """A value could change without its state showing it, so the kernel is not cached."""


class Token:
    """A subclass's instances are hashable and never change, so each is its own state."""


def is_scalar(value: Any) -> bool:
    is_numpys = isinstance(value, np.generic | np.dtype) and not isinstance(value, np.void)
    return is_numpys or type(value) in _ATOMS or type(value) in (float, complex, range)


def is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and package_of(value) not in LIBRARIES


def _contents(cell: types.CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # The variable is not set.
        return ()


def parts(value: Any) -> Sequence[Any] | None:
    """What can be got out of a value without naming an attribute, if anything can."""
    kind = type(value)
    if kind in _SEQUENCES or isinstance(value, tuple):
        return [*value]
    if kind is dict:
        return [*value, *value.values()]
    if kind is slice:
        return value.start, value.stop, value.step
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is types.BuiltinMethodType and not isinstance(value.__self__, types.ModuleType | None):
        return value.__name__, value.__self__
    if kind is functools.partial:
        return value.func, value.args, value.keywords
    if is_users_function(value):
        return value.__defaults__, value.__kwdefaults__, *map(_contents, value.__closure__ or ())
    if kind is types.SimpleNamespace:
        return [*vars(value), *vars(value).values()]
    if dataclasses.is_dataclass(kind):
        return [getattr(value, field.name, None) for field in dataclasses.fields(kind)]
    return None


def _is_generated(method: Any, owner: type) -> bool:
    """Whether Python wrote it for a dataclass, a named tuple or an enum."""
    is_record = "__dataclass_fields__" in vars(owner) or "_fields" in vars(owner)
    if not (is_record or issubclass(owner, enum.Enum)):
        return False
    return not is_users_function(method) or method.__code__.co_filename == "<string>"


def _has_operators(kind: type) -> bool:
    """Whether indexing, arithmetic or the like on one of its objects runs code that is not seen."""
    is_enum = issubclass(kind, enum.Enum)
    return any(
        name.startswith("__")
        and name not in _RECORDED_METHODS
        and callable(method := getattr(member, "__func__", member))
        and not _is_generated(method, base)
        for base in kind.__mro__
        if base not in _PLAIN_BASES and not (is_enum and package_of(base) in LIBRARIES)
        for name, member in vars(base).items()
    )


class Snapshot:
    """Takes the states of values, one after another.

    An object's state is its class and its `parts`, so a new object that is like the last one has
    the same. Its attributes are states of their own. One that comes again is given by its number.
    """

    def __init__(self) -> None:
        #: The objects seen so far that may change, or that have attributes which may.
        self.objects: list[Any] = []
        #: The place of each among them, by its id.
        self.numbers: dict[int, int] = {}
        #: What the states name by id. They hold only while these are alive.
        self.kept_alive: list[Any] = []
        self._parts_left = _MOST_PARTS

    def copy(self) -> Snapshot:
        copy = Snapshot()
        copy.objects, copy.numbers = self.objects.copy(), self.numbers.copy()
        copy.kept_alive, copy._parts_left = self.kept_alive.copy(), self._parts_left
        return copy

    def state(self, value: Any) -> object:
        kind = type(value)
        if kind in _ATOMS or isinstance(value, np.dtype | Token):
            return kind, value
        if kind is tuple:
            return self._states(value)
        if kind is float or kind is complex:  # By bits, since -0.0 == 0.0.
            return kind, struct.pack("dd", value.real, value.imag)
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        if is_scalar(value):
            return kind, repr(value) if kind is range else (value.dtype, value.tobytes())
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return self._new_state(value)

    def _states(self, values: Sequence[Any]) -> object:
        self._parts_left -= len(values)
        if self._parts_left < 0:
            raise Untrackable
        return tuple, *map(self.state, values)

    def _identity(self, value: Any) -> object:
        self.kept_alive.append(value)
        return id, id(value)

    def _new_state(self, value: Any) -> object:
        kind, inside = type(value), parts(value)
        if inside is None and (kind in _FIXED or kind in (np.finfo, np.iinfo)):
            return self._identity(value)
        if isinstance(value, type):
            is_known = package_of(value) in LIBRARIES
            if not is_known and package_of(kind) not in LIBRARIES and _has_operators(kind):
                raise Untrackable
            if not is_known and _has_operators(value):
                raise Untrackable
            return self._identity(value)
        if kind is np.ndarray and value.nbytes <= _MOST_BYTES and not value.dtype.hasobject:
            return kind, value.dtype, value.shape, value.strides, value.tobytes()
        if kind is types.FunctionType:
            own = self._identity(value.__code__), self._identity(value.__globals__)
            return own, self._states(inside or ())
        is_container = inside is not None and package_of(kind) in ("builtins", "functools")
        if not is_container and package_of(kind) in LIBRARIES and _has_operators(kind):
            raise Untrackable
        member = self._identity(value) if isinstance(value, enum.Enum) else None
        return self.state(kind), member, self._states(inside or ())
