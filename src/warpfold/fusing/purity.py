"""Finds, from its bytecode, whether a function's Python depends on nothing but its arguments.

A pure function stores nothing outside itself, and loads only immutable values, small arrays,
NumPy's functions of arrays and other pure functions. Any doubt makes it impure.
"""

from __future__ import annotations

import dis
import functools
import math
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.frontends import scipy
from warpfold.fusing.step import is_own
from warpfold.fusing.trust import can_follow

_IMMUTABLE = frozenset((int, float, complex, bool, str, type(None), type(...)))
_PURE = frozenset(
    (
        *(abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, len, list, map),
        *(max, min, pow, range, reversed, round, slice, sorted, str, sum, tuple, zip),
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
        *("LOAD_BUILD_CLASS", "LOAD_NAME", "LOAD_SUPER_ATTR", "LOAD_FROM_DICT_OR_GLOBALS"),
    )
)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_UNSET = object()
#: Comparing so many bytes takes a few microseconds.
MOST_BYTES = 1 << 16


class _Impure(Exception):
    pass


class _Load(NamedTuple):
    """Of a global or a closure's variable, and then of a chain of its attributes."""

    name: str
    is_global: bool
    attributes: list[str]


class Guards:
    """All that a pure function loads from outside itself, and what each load gave."""

    def __init__(self) -> None:
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._functions = set[Any]()
        self._arrays: list[tuple[Any, Any]] = []

    @staticmethod
    def of(function: Any) -> Guards | None:
        """None if it is not pure."""
        guards = Guards()
        try:
            guards._admit(function)
        except (_Impure, ValueError):  # The latter is for a closure's variable that is not set.
            return None
        return guards

    def hold(self, arguments: Sequence[Any]) -> bool:
        """Whether each load would give the same, and no array that it gives is an argument too."""
        for array, state in self._arrays:
            if _state_of(array) != state or any(x is array for x in arguments):
                return False
        return all(map(operator.is_, map(operator.call, self._reads), self._values))

    def _read(self, function: Callable[..., Any], *args: Any) -> Any:
        self._reads.append(functools.partial(function, *args))
        self._values.append(function(*args))
        return self._values[-1]

    def _admit(self, value: Any) -> None:
        if hasattr(type(value), "__fused__"):
            self._admit(value.__wrapped__)
        elif can_follow(value) and not scipy.rule_for(value):
            if value not in self._functions:
                self._functions.add(value)
                self._admit_function(value)
        elif (
            type(value) is np.ndarray and value.nbytes <= MOST_BYTES and value.dtype.kind in "biuf"
        ):
            self._arrays.append((value, _state_of(value)))
        elif not (is_immutable(value) or _is_pure_library_function(value)):
            raise _Impure

    def _admit_function(self, function: Any) -> None:
        code = self._read(getattr, function, "__code__")
        if (loads := _loads(code)) is None:
            raise _Impure
        self._admit(self._read(getattr, function, "__defaults__"))
        for name in self._read(getattr, function, "__kwdefaults__") or ():
            self._admit(self._read(function.__kwdefaults__.get, name, _UNSET))
        for name, is_global, attributes in loads:
            if not is_global:
                cell = function.__closure__[code.co_freevars.index(name)]
                value = self._read(getattr, cell, "cell_contents")
            elif (value := self._read(function.__globals__.get, name, _UNSET)) is _UNSET:
                value = self._read(function.__builtins__.get, name, _UNSET)
            for attribute in attributes:
                if type(value) is types.ModuleType:
                    value = self._read(vars(value).get, attribute, _UNSET)
                elif attribute not in _ATTRIBUTES or can_follow(value):
                    raise _Impure
            self._admit(value)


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
        return not value.__name__.startswith(("save", "empty", "array2", "array_str", "array_repr"))
    if kind is types.FunctionType and (is_own(value) or scipy.rule_for(value)):
        return bool(value.__name__ != "fuse")
    return kind in (type, types.FunctionType, types.BuiltinFunctionType) and value in _PURE


@functools.lru_cache(maxsize=1024)
def _loads(code: types.CodeType) -> list[_Load] | None:
    """None if the code is impure whatever those give."""
    try:
        found = list(_each_load(code, set(code.co_freevars)))
    except _Impure:
        return None
    return list({(x.name, x.is_global, *x.attributes): x for x in found}.values())


def _each_load(code: types.CodeType, outer: set[str]) -> Iterator[_Load]:
    """`outer` names the variables of the outermost function's closure."""
    load = None
    for step in dis.get_instructions(code):
        name, is_outer = step.opname, step.opname.endswith("_DEREF") and step.argval in outer
        load = None if step.is_jump_target else load
        if name in _IMPURE_STEPS or (is_outer and name != "LOAD_DEREF"):
            raise _Impure
        if name == "LOAD_GLOBAL" or is_outer:
            yield (load := _Load(step.argval, not is_outer, []))
        elif name in _ATTRIBUTE_LOADS and load:
            load.attributes.append(step.argval)
        elif name in _ATTRIBUTE_LOADS and step.argval not in _ATTRIBUTES:
            raise _Impure
        elif name != "EXTENDED_ARG":
            load = None
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _each_load(inner, outer & set(inner.co_freevars))
