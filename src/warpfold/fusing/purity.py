"""Says what a pure function may load and do: nothing that reaches outside the call."""

from __future__ import annotations

import builtins
import collections
import dis
import functools
import inspect
import math
import types
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.libraries import is_array
from warpfold.frontends import scipy
from warpfold.fusing.dialects import dialect_of_class, dialect_of_package
from warpfold.fusing.step import is_own
from warpfold.fusing.trust import can_follow, package_of

_IMMUTABLE = frozenset((int, float, complex, bool, str, range, type(None), type(...)))
_PURE = frozenset(
    (
        *(abs, all, any, bool, complex, dict, divmod, enumerate, filter, float, getattr, int),
        *(isinstance, iter, len, list, map, max, min, next, pow, range, reversed, round, slice),
        *(sorted, str, sum, zip, np.ndarray, np.dtype, np.finfo, np.iinfo, np.errstate),
        *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.isscalar, np.issubdtype),
        *(np.arange, np.eye, np.identity, np.empty, np.zeros, np.ones, np.full, np.asfortranarray),
        *(np.indices, np.triu_indices, np.tril_indices, np.diag_indices, np.tri, functools.partial),
        *(np.hanning, np.hamming, np.blackman, np.bartlett, np.kaiser),
        *(x for x in vars(math).values() if type(x) is types.BuiltinFunctionType),
        *(x for x in vars(builtins).values() if type(x) is type and issubclass(x, BaseException)),
    )
)
#: The attributes that may be read of arrays, of containers and of what the function makes.
ATTRIBUTES = {
    name
    for thing in (np.ndarray, np.ufunc, np.dtype, np.finfo(float), list, dict, str, float)
    for name in dir(thing)
    if not name.startswith("_")
} - {"base", "ctypes", "dump", "tofile"}
_IMPURE_STEPS = frozenset(
    (
        *("STORE_GLOBAL", "DELETE_GLOBAL", "DELETE_ATTR", "IMPORT_NAME"),
        *("LOAD_BUILD_CLASS", "LOAD_NAME", "LOAD_SUPER_ATTR", "LOAD_FROM_DICT_OR_GLOBALS"),
        *("MATCH_MAPPING", "MATCH_SEQUENCE"),  # They read the flags of a class, with no hook.
    )
)
#: NumPy's functions with these prefixes write files, read print options, or call an argument.
_IMPURE_IN_NUMPY = ("save", "array2", "array_str", "array_repr", "piecewise")


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind is type:
        return value in (bool, int, float) or issubclass(value, np.generic)
    if kind in _IMMUTABLE or issubclass(kind, np.number | np.bool_ | np.dtype):
        return True
    return not (callable(value) or is_array(value)) and _is_pure_in_dialect(value)


def is_record(kind: type) -> bool:
    """Whether it is a named tuple with no code of its own, whose loads would not be tested."""
    if tuple not in kind.__bases__ or not hasattr(kind, "_make"):
        return False
    members = (x for name, x in vars(kind).items() if name not in ("__new__", "__annotate_func__"))
    return not any(
        type(x) is property or hasattr(x, "__fused__") or can_follow(getattr(x, "__func__", x))
        for x in members
    )


def is_pure_library_function(value: Any) -> bool:
    kind = type(value)
    if kind is np.ufunc:
        return not all("O" in loop for loop in value.types)  # np.frompyfunc has only those.
    if kind is type(np.sum):
        return not value.__name__.startswith(_IMPURE_IN_NUMPY)
    if kind is types.FunctionType and (is_own(value) or scipy.rule_for(value)):
        return bool(value.__name__ != "fuse")
    if _is_pure_in_dialect(value):
        return True
    if kind is type and issubclass(value, tuple):
        return value is tuple or is_record(value)
    if kind is types.FunctionType and value.__module__ == "numpy.fft":
        return True
    return kind in (type, types.FunctionType, types.BuiltinFunctionType) and value in _PURE


def _is_pure_in_dialect(value: Any) -> bool:
    kind: Any = type(value)
    is_function = kind in (type, types.FunctionType, types.BuiltinFunctionType)
    dialect = dialect_of_package(package_of(value)) if is_function else dialect_of_class(kind)
    return dialect is not None and dialect.is_pure(value)


class Survey(NamedTuple):
    """What a code object and its nested ones do, as far as purity goes."""

    #: Whether it sets an outside variable, loads in a way that is not seen, or cannot be stopped.
    is_impure: bool
    global_names: tuple[str, ...]
    #: Whether it might tell a copy from the real thing: by `is`, a store or a special attribute.
    needs_hooks: bool
    #: Whether it has a `try` or a `with`.
    has_handlers: bool


@functools.lru_cache(maxsize=1024)
def survey(code: types.CodeType, outer: frozenset[str]) -> Survey:
    """`outer` names the variables that it shares with code outside the call."""
    names = dict[str, None]()
    needs_hooks = any(name.startswith("__") for name in code.co_names)
    steps = list(dis.get_instructions(code))
    handlers = [x.opname for at, x in enumerate(steps[1:]) if steps[at].opname == "PUSH_EXC_INFO"]
    has_handlers = bool(handlers)
    # A bare `except` would catch the end of a taping, and a generator's handler may run after it.
    is_impure = "POP_TOP" in handlers
    is_impure |= has_handlers and bool(code.co_flags & inspect.CO_GENERATOR)
    for step in steps:
        is_outer = step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in outer
        is_impure |= is_outer or step.opname in _IMPURE_STEPS
        needs_hooks |= step.opname in ("IS_OP", "STORE_ATTR")
        if step.opname == "LOAD_GLOBAL":
            names[step.argval] = None
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more = survey(inner, outer.intersection(inner.co_freevars))
            is_impure |= more.is_impure
            needs_hooks |= more.needs_hooks
            has_handlers |= more.has_handlers
            names |= dict.fromkeys(more.global_names)
    return Survey(is_impure, tuple(names), needs_hooks, has_handlers)


def needs_no_hooks(value: Any, callers: tuple[Any, ...] = ()) -> bool:
    """Whether a tape's tests cover all that can be read of a reducer's part, which has no hooks.

    That leaves numbers, tuples, NumPy, `math`, and Python functions that use only those.
    """
    kind = type(value)
    if kind is tuple:
        return all(needs_no_hooks(x, callers) for x in value)
    if is_immutable(value) or any(value is x for x in (np, math, *callers)):
        return True
    if is_pure_library_function(value):
        return not (value in (getattr, functools.partial) or (kind is type and is_record(value)))
    if not can_follow(value):
        return False
    found = survey(value.__code__, frozenset(value.__code__.co_freevars))
    spaces = collections.ChainMap(value.__globals__, value.__builtins__)
    try:
        held = [x.cell_contents for x in value.__closure__ or ()]
    except ValueError:  # A variable is not set.
        return False
    held += [*map(spaces.get, found.global_names), value.__defaults__, value.__kwdefaults__]
    return not found.needs_hooks and needs_no_hooks(tuple(held), (*callers, value))
