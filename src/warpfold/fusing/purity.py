"""Finds whether a call's Python depends on nothing but its arguments and what it loads.

A pure function stores nothing outside itself. It loads only immutable values, small arrays, NumPy's
functions of arrays, other pure functions, and modules and plain objects for their attributes. The
bytecode shows the variables, and the hooks report the attributes. Any doubt makes it impure.
"""

from __future__ import annotations

import contextvars
import dis
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.frontends import scipy
from warpfold.fusing.step import is_own
from warpfold.fusing.trust import can_follow
from warpfold.runtime.shortcuts import Writer, as_tuple

_IMMUTABLE = frozenset((int, float, complex, bool, str, type(None), type(...)))
_PURE = frozenset(
    (
        *(abs, all, any, bool, dict, divmod, enumerate, float, getattr, int, isinstance, len, list),
        *(map, max, min, pow, range, reversed, round, slice, sorted, str, sum, tuple, zip),
        *(ValueError, TypeError, AssertionError, np.ndarray, np.dtype, np.finfo, np.iinfo),
        *(np.array, np.asarray, np.asanyarray, np.arange, np.eye, np.zeros, np.ones, np.full),
        *(np.errstate, np.isscalar, np.issubdtype),
        *(x for x in vars(math).values() if type(x) is types.BuiltinFunctionType),
    )
)
#: The attributes that may be read of arguments and of what the function makes.
_ATTRIBUTES = {
    name
    for thing in (np.ndarray, np.ufunc, np.dtype, np.finfo(float), list, dict)
    for name in dir(thing)
    if not name.startswith("_")
} - {"ctypes", "dump", "tofile"}
_IMPURE_STEPS = frozenset(
    (
        *("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME"),
        "STORE_OUTER",
        *("LOAD_BUILD_CLASS", "LOAD_NAME", "LOAD_SUPER_ATTR", "LOAD_FROM_DICT_OR_GLOBALS"),
    )
)
#: They write files, follow print options, or call what they are given.
_IMPURE_IN_NUMPY = ("save", "array2", "array_str", "array_repr", "piecewise")
_UNSET = object()
#: Comparing so many bytes takes a few microseconds.
MOST_BYTES = 1 << 16


def _float_mode_variable() -> contextvars.ContextVar[Any]:
    """The one that np.errstate sets. Reading it is twenty times quicker than np.geterr."""

    def set_by_errstate() -> contextvars.Context:
        with np.errstate(all="ignore"):
            return contextvars.copy_context()

    (variable,) = contextvars.Context().run(set_by_errstate)
    return variable


float_mode = _float_mode_variable().get


class Guards:
    """All that a function loads from outside itself, and what each load gave."""

    def __init__(self, function: Any) -> None:
        self.is_pure = True
        #: Whether it uses `is`, other than to branch on None.
        self.tests_identity = False
        self._reads: list[functools.partial[Any]] = []
        self._values: list[Any] = []
        self._arrays: list[tuple[Any, Any]] = []
        #: The functions, modules and objects that have been admitted, with the attributes read.
        self._seen: dict[int, set[str]] = {}
        self._admit(function)

    def hold(self, arguments: Sequence[Any]) -> bool:
        """Whether each load would give the same, and no array that it gives is an argument too."""
        for array, state in self._arrays:
            if _state_of(array) != state or any(x is array for x in arguments):
                return False
        return all(map(operator.is_, map(operator.call, self._reads), self._values))

    def loads(self, array: Any) -> bool:
        return any(x is array for x, _ in self._arrays)

    def write(self, writer: Writer) -> None:
        """Adds the tests of `hold` to a shortcut."""
        if self._arrays:
            writer.require(f"{writer.name(self.hold)}({as_tuple(writer.arguments)})")
            return
        for read, value in zip(self._reads, self._values, strict=True):
            writer.require(f"{writer.call(read.func, *read.args)} is {writer.name(value)}")

    def note_attribute(self, holder: Any, name: str) -> None:
        if (known := self._seen.get(id(holder))) is None:
            self.is_pure &= name in _ATTRIBUTES and type(holder) is not types.FunctionType
        elif self.is_pure and name not in known:
            known.add(name)
            member = getattr(type(holder), name, None)
            self.is_pure &= name in vars(holder) and not hasattr(member, "__set__")
            if self.is_pure:
                self._admit(self._read(getattr, holder, name, _UNSET))

    def _read(self, function: Callable[..., Any], *args: Any) -> Any:
        self._reads.append(functools.partial(function, *args))
        self._values.append(function(*args))
        return self._values[-1]

    def _admit(self, value: Any, *, for_attributes: bool = False) -> None:
        """`for_attributes` says that the code does nothing with it but read those."""
        kind = type(value)
        if not self.is_pure or is_immutable(value) or _is_pure_library_function(value):
            return
        if hasattr(kind, "__fused__"):
            self._admit(value.__wrapped__)
        elif kind is np.ndarray and value.nbytes <= MOST_BYTES and value.dtype.kind in "biuf":
            self._arrays.append((value, _state_of(value)))
        elif not (
            kind is types.ModuleType
            or can_follow(value)
            or (for_attributes and _is_plain_object(value))
        ):
            self.is_pure = False
        elif id(value) not in self._seen:
            self._seen[id(value)] = set()
            if kind is types.FunctionType:
                self._admit_function(value)

    def _admit_function(self, function: Any) -> None:
        code = self._read(getattr, function, "__code__")
        steps, global_names, used_whole = _survey(code, frozenset(code.co_freevars))
        self.is_pure &= steps.isdisjoint(_IMPURE_STEPS)
        self.tests_identity |= "IS_OP" in steps
        for default in self._read(getattr, function, "__defaults__") or ():
            self._admit(default)
        for name in self._read(getattr, function, "__kwdefaults__") or ():
            self._admit(self._read(function.__kwdefaults__.get, name, _UNSET))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._admit(self._read(_content, cell), for_attributes=name not in used_whole)
        for name in global_names:
            if (value := self._read(function.__globals__.get, name, _UNSET)) is _UNSET:
                value = self._read(function.__builtins__.get, name, _UNSET)
            self._admit(value, for_attributes=name not in used_whole)


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNSET


def _is_plain_object(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__getattribute__ is object.__getattribute__ and hasattr(value, "__dict__")


def _state_of(array: Any) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype, array.tobytes()


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        return all(map(is_immutable, value))
    if kind is type:
        return value in (bool, int, float) or value in np.sctypeDict.values()
    return kind in _IMMUTABLE or isinstance(value, np.number | np.bool_ | np.dtype)


def _is_pure_library_function(value: Any) -> bool:
    kind = type(value)
    if kind is np.ufunc:
        return getattr(np, value.__name__, None) is value or bool(scipy.rule_for(value))
    if kind is type(np.sum):
        return not value.__name__.startswith(_IMPURE_IN_NUMPY)
    if kind is types.FunctionType and (is_own(value) or scipy.rule_for(value)):
        return bool(value.__name__ != "fuse")
    return kind in (type, types.FunctionType, types.BuiltinFunctionType) and value in _PURE


class _Survey(NamedTuple):
    """What is in some code, and in the code inside it."""

    #: "STORE_OUTER" stands for a change to a variable of the outermost function's closure.
    steps: set[str]
    global_names: set[str]
    #: The globals and shared variables that are loaded for more than an attribute.
    used_whole: set[str]


@functools.lru_cache(maxsize=1024)
def _survey(code: types.CodeType, outer: frozenset[str]) -> _Survey:
    found = _Survey(set(), set(), set())
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        is_outer = step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in outer
        found.steps.add("STORE_OUTER" if is_outer else step.opname)
        if step.opname == "LOAD_GLOBAL":
            found.global_names.add(step.argval)
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and following.opname != "LOAD_ATTR":
            found.used_whole.add(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more = _survey(inner, outer.intersection(inner.co_freevars))
            found = _Survey(*map(set.union, found, more))
    return found
