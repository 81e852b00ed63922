"""Decides, by where code comes from, whether to follow it and whether it can touch arrays."""

from __future__ import annotations

import builtins
import collections
import enum
import functools
import gc
import os
import sys
import types
from typing import Any

import numpy as np

from warpfold.arrays.groups import Groups
from warpfold.fusing.rewriting import is_rewritten
from warpfold.fusing.standins import LAZY
from warpfold.tracing.nesting import PLAIN

#: Libraries with arrays or a compiler of their own. Their code is called, and never followed.
_NEVER_FOLLOWED = frozenset(
    "warpfold numpy torch dask xarray pandas jax cupy polars pyarrow numba matplotlib".split()  # noqa: SIM905
)
#: Modules of the standard library that write to no array, and take a stand-in as it is.
_HARMLESS = frozenset(
    """builtins abc _abc cmath collections _collections copy dataclasses enum inspect itertools
    logging math numbers re string sys textwrap types typing warnings _warnings""".split()  # noqa: SIM905
)
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, types.MappingProxyType)
#: Of the standard library's classes, these can hold an array's memory or run other code.
_ACTIVE = (memoryview, bytearray, types.GeneratorType, functools.partial)
#: These modules reach memory by address, or wait for another thread or process that may write.
_REACHING = frozenset(
    """ctypes _ctypes mmap _thread threading queue _queue multiprocessing _multiprocessing
    concurrent subprocess select""".split()  # noqa: SIM905
)
_ACTIVE_MODULES = _REACHING | {"array", "_io", "io", "contextlib"}
_BUILTIN_CLASSES = {x for home in (builtins, types) for x in vars(home).values() if type(x) is type}


def package_of(thing: Any) -> str:
    """The top-level package that defines a function or a class, or the class of anything else."""
    if type(thing) is types.FunctionType:
        return str(thing.__globals__.get("__name__")).partition(".")[0]
    kind = thing if isinstance(thing, type) else type(thing)
    module = getattr(thing, "__module__", None) or kind.__module__
    # Native code that names no module, as f2py's and PyO3's may, passes for a builtin.
    if module == "builtins" and kind is types.BuiltinFunctionType:
        return "builtins" if thing.__module__ else ""
    is_of_container = kind.__name__.endswith(("iterator", "_keys", "_values", "_items"))
    if module == "builtins" and not (kind in _BUILTIN_CLASSES or is_of_container):
        return ""
    return str(module).partition(".")[0]


def is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names


def is_self_contained(package: str) -> bool:
    """Whether its code can reach an array only through an argument."""
    return is_standard(package) and package not in _REACHING


def is_harmless(package: str) -> bool:
    return package in _HARMLESS


def can_follow(function: Any) -> bool:
    if type(function) is not types.FunctionType:
        return False
    return (package := package_of(function)) not in _NEVER_FOLLOWED and not is_standard(package)


def may_do_anything(method: Any) -> bool:
    """Whether a class's `__getattr__` or `__setattr__` is Python code that is not known."""
    if type(method) is not types.FunctionType:
        return False
    # It looks in the module's tables of parameters, buffers and modules.
    return (package_of(method), method.__qualname__) != ("torch", "Module.__getattr__")


def is_installed(code: types.CodeType) -> bool:
    """Whether it is a library's code, whose functions are followed but whose methods are not."""
    return "site-packages" in code.co_filename or "dist-packages" in code.co_filename


class _InertClasses(dict[type, bool]):
    def __missing__(self, kind: type) -> bool:
        if issubclass(kind, np.generic | np.dtype | type | enum.Enum | types.ModuleType):
            found = not issubclass(kind, np.void)
        else:
            package = package_of(kind)
            is_active = issubclass(kind, (*_ACTIVE, *CONTAINERS)) or package in _ACTIVE_MODULES
            found = is_standard(package) and not is_active and not hasattr(kind, "__next__")
        if len(self) < _MOST_CLASSES:
            self[kind] = found
        return found


# A class that is made anew in each call must not stay alive for ever.
_MOST_CLASSES = 4096
#: Whether the operators of a class have nothing to do with arrays, as those of int and str.
IS_INERT = _InertClasses()


def holds_no_array(value: Any) -> bool:
    """Whether a call that gets this value can reach no array and no other code through it."""
    if type(value) is tuple:
        return all(map(holds_no_array, value))
    return IS_INERT[type(value)] and (isinstance(value, type) or not callable(value))


def is_plain_data(value: Any) -> bool:
    """Whether reading it runs no code that might write to an array."""
    kind: Any = type(value)
    is_ours = kind in LAZY or kind is Groups
    return is_ours or IS_INERT[kind] or issubclass(kind, np.ndarray) or is_container(kind)


def may_run_code(value: Any) -> bool:
    """Whether a NumPy function that is given this value may call back into Python."""
    is_callback = isinstance(value, types.FunctionType | types.MethodType)
    return is_callback or not (is_plain_data(value) or type(value) is np.ufunc)


@functools.lru_cache(maxsize=_MOST_CLASSES)
def is_container(kind: Any) -> bool:
    """Whether it is a standard one, or a subclass that leaves access to its items as it is."""
    own = {name for x in kind.__mro__ if not is_standard(package_of(x)) for name in vars(x)}
    return issubclass(kind, CONTAINERS) and own.isdisjoint(_ITEM_ACCESS)


_ITEM_ACCESS = ("__getitem__", "__setitem__", "__missing__", "__iter__")


TRUTH = ("__bool__", "__len__")
#: What Python and its builtins may call on any object that they are given.
IMPLICIT: tuple[str, ...] = (*TRUTH, "__str__", "__repr__", "__format__", "__hash__")
IMPLICIT += ("__eq__", "__lt__", "__gt__")
IMPLICIT += ("__index__", "__int__", "__float__", "__complex__", "__round__", "__add__", "__radd__")


def has_own_code(value: Any, methods: tuple[str, ...]) -> bool:
    """Whether one of these methods is a user's code. Except for `TRUTH`, items count too."""
    waiting, seen = [value], set[int]()
    while waiting:
        kind: Any = type(value := waiting.pop())
        if kind is slice:
            waiting += value.start, value.stop, value.step
        elif _defines(kind, methods):
            return True
        elif methods is not TRUTH and issubclass(kind, CONTAINERS) and id(value) not in seen:
            seen.add(id(value))
            items = (*value, *value.values()) if issubclass(kind, dict) else value
            waiting += () if PLAIN.issuperset(map(type, items)) else items
    return False


@functools.lru_cache(maxsize=_MOST_CLASSES)
def _defines(kind: type, methods: tuple[str, ...]) -> bool:
    if kind in LAZY or IS_INERT[kind]:
        return False
    found = (getattr(kind, name, None) for name in methods)
    return any(can_follow(x) for x in found)


def iterates_harmlessly(value: Any) -> bool:
    """Whether taking its items runs only code that is followed, or that writes to no array."""
    kind = type(value)
    if is_plain_data(value):
        return True
    if kind is types.GeneratorType:
        code = value.gi_code
        return is_rewritten(code) or code.co_filename.startswith(_OUR_FOLDER)
    if kind.__module__ not in ("builtins", "itertools", "collections") or kind in _ACTIVE:
        return False
    # An iterator such as zip is as harmless as the iterators that it reads.
    held = (
        y
        for x in gc.get_referents(value)
        for y in (x if kind in (zip, map) and type(x) is tuple else [x])
    )
    return all(iterates_harmlessly(x) for x in held if hasattr(type(x), "__next__"))


_OUR_FOLDER = os.path.dirname(__file__)
