"""Follows a function: installs the hooks in a copy of it, and decides what each of its calls runs.

Outside a fused call, as in a generator that outlives it, every hook does just what Python would.
"""

from __future__ import annotations

import abc
import functools
import time
import types
import weakref
from typing import Any

import numpy as np

from warpfold.frontends import scipy
from warpfold.fusing import attributes, operations, rewriting, standard, trust
from warpfold.fusing.dialects import dialect_of, dialect_of_class, dialect_of_package
from warpfold.fusing.fills import FILLS, filled
from warpfold.fusing.loads import Opaque
from warpfold.fusing.operations import call_step, call_unknown, resize
from warpfold.fusing.session import local
from warpfold.fusing.standins import LAZY, BoundMethod, Method
from warpfold.fusing.step import is_own
from warpfold.fusing.trust import CONTAINERS, IS_INERT

_FUNCTIONS = (types.BuiltinFunctionType, types.FunctionType, type)
_BOUND = (types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_MEMOISED = type(functools.cache(bool))
#: How to call code that is not followed, by whether it reaches arrays only through its arguments.
_CALL_OUTSIDE = {True: standard.call_self_contained, False: call_unknown}
#: NumPy's functions that only look at a class or a dtype.
_ONLY_LOOK = frozenset(
    """isscalar iterable isMaskedArray issubdtype isdtype finfo iinfo dtype errstate geterr
    promote_types""".split()  # noqa: SIM905
)


class _CallableHook:
    def __matmul__(self, function: Any) -> Any:
        return resolved(function) if local.session else function


_OF_ATTRIBUTES: dict[Any, Any] = {
    getattr: attributes.GET,
    rewriting.store_attribute: attributes.STORE,
}
_HOOKS = rewriting.Hooks(
    operation=lambda function: _OF_ATTRIBUTES.get(function) or operations.hook_for(function),
    callable=_CallableHook(),
    manager=operations.ManagerHook(),
    tested=operations.TESTED,
    read=operations.READ,
)
#: The rewritten form of each code object that is alive, by its id, and whether it stores outside.
_codes: dict[int, tuple[types.CodeType, bool]] = {}


def followed(function: Any) -> Any:
    """A copy of a function that runs with the hooks, on the same globals and closure."""
    code = function.__code__
    if rewriting.is_rewritten(code):
        return function
    if (known := _codes.get(id(code))) is None:
        known = _codes[id(code)] = rewriting.rewritten(code, _HOOKS), rewriting.stores_outside(code)
        weakref.finalize(code, _codes.pop, id(code), None)
    if known[1] and local.session:
        local.session.recording.holders.add(function)
    hooked = types.FunctionType(
        known[0],
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    hooked.__kwdefaults__ = function.__kwdefaults__
    return hooked


def resolved(function: Any) -> Any:
    """What to call, inside a fused call, in the place of this callable."""
    kind = type(function)
    if kind is types.BuiltinFunctionType and type(function.__self__) is np.ndarray:
        if function.__name__ == "resize":
            return functools.partial(resize, function)
        return functools.partial(call_step, Method(function.__name__), function.__self__)
    if kind is BoundMethod and function.args[0].name == "resize":
        return functools.partial(resize, function)
    if kind is Opaque:
        return resolved(attributes.GET @ (function, "__call__"))
    if kind is BoundMethod or not callable(function) or hasattr(kind, "__fused__"):
        return function
    if kind is Method:
        return functools.partial(call_step, function)
    if kind is functools.partial and function.func is call_step:
        return function
    if kind is functools.partial:
        return functools.partial(resolved(function.func), *function.args, **function.keywords)
    if kind is np.ufunc and function.ntypes == 1 and function.types[0].endswith("O"):
        return functools.partial(call_unknown, function)  # From np.frompyfunc.
    if kind is np.ufunc or is_own(function) or scipy.rule_for(function):
        return functools.partial(call_step, function)
    if trust.can_follow(function):
        return followed(function)
    if kind in _FUNCTIONS and function in standard.REPLACEMENTS:
        return standard.REPLACEMENTS[function]
    owner = getattr(function, "__self__", None) if kind in _BOUND else None
    if (found := _in_dialect(function, owner)) is not None:
        return found
    if owner is not None and type(owner) is not types.ModuleType:
        return _resolved_method(function, owner)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return functools.partial(_of_ndarray, function.__name__)
    if kind in _UNBOUND and function.__name__ in standard.STORING:
        return functools.partial(standard.call_storing, function)
    package = trust.package_of(function)
    if package == "_operator" and kind is types.BuiltinFunctionType:
        return functools.partial(standard.call_operator, function)
    if package == "numpy":
        return _resolved_numpy(function)
    if isinstance(function, type):
        return _resolved_class(function, package)
    if _is_users_method(kind.__call__):
        return types.MethodType(followed(kind.__call__), function)
    if trust.is_harmless(package) and not hasattr(function, "__wrapped__"):
        return _resolved_harmless(function, package)
    if kind is _MEMOISED:
        # A library memoises its look-ups by class or name. The user's may read and write globals.
        inner = function.__wrapped__
        is_contained = type(inner) is types.FunctionType and not _is_users_method(inner)
    else:
        is_contained = trust.is_self_contained(package) and function is not time.sleep
    return functools.partial(_CALL_OUTSIDE[is_contained], function)


def _in_dialect(function: Any, owner: Any) -> Any:
    """What to call for a callable of a library that has a dialect, or for a method of its array."""
    if not (session := local.session) or session.as_numpy or type(owner) in LAZY:
        return None
    if type(function) is types.MethodType and (
        _is_users_method(function.__func__) or hasattr(type(function.__func__), "__fused__")
    ):
        return None
    if dialect_of(owner) and getattr(owner, name := function.__name__, None) == function:
        return functools.partial(call_step, Method(name), owner)
    kind: Any = getattr(function, "__objclass__", type(function if owner is None else owner))
    dialect = dialect_of_class(kind) or dialect_of_package(trust.package_of(function))
    return dialect and dialect.resolved(function, followed)


def _resolved_harmless(function: Any, package: str) -> Any:
    """`eval` and logging look at their caller's frame, so they are prepared for but not wrapped."""
    if function in (exec, eval) and local.session:
        local.session.settle()
    elif package in ("logging", "warnings", "_warnings", "sys") and local.session:
        local.session.check()
    elif package in ("math", "cmath") or type(getattr(function, "__self__", None)) is str:
        return functools.partial(standard.call_reading, function)
    return function


def _is_users_method(function: Any) -> bool:
    return trust.can_follow(function) and not trust.is_installed(function.__code__)


def _resolved_method(method: Any, owner: Any) -> Any:
    if type(method) is types.MethodType and hasattr(type(method.__func__), "__fused__"):
        return method
    if type(method) is types.MethodType and _is_users_method(method.__func__):
        return types.MethodType(followed(method.__func__), owner)
    if type(owner) in LAZY:
        return method
    if isinstance(owner, np.ndarray) and type(method) is types.BuiltinFunctionType:
        return functools.partial(_of_ndarray, method.__name__, owner)
    if isinstance(owner, np.ndarray):
        return functools.partial(call_step, Method(method.__name__), owner)
    if isinstance(owner, CONTAINERS) and type(method) is not types.MethodType:
        return functools.partial(standard.call_container_method, method)
    package = trust.package_of(type(owner))
    if package == "numpy":
        return functools.partial(call_step, method)
    if type(method) is types.MethodWrapperType and method.__name__ == "__setattr__":
        return functools.partial(standard.call_storing, method.__objclass__.__setattr__, owner)
    home = trust.package_of(getattr(method, "__func__", type(owner)))
    if IS_INERT[type(owner)] and trust.is_harmless(home) and type(owner) is not bytes:
        return _resolved_harmless(method, home)
    is_native = type(method) is not types.MethodType
    is_contained = IS_INERT[type(owner)] and trust.is_self_contained(package) and is_native
    return functools.partial(_CALL_OUTSIDE[is_contained], method)


def _of_ndarray(name: str, array: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls ndarray's own method, as `super()` does in a subclass that overrides it."""
    method = getattr(np.ndarray, name)
    if isinstance(array, np.ndarray) and getattr(array.__class__, name) is not method:
        return call_unknown(method, array, *args, **keywords)
    return call_step(Method(name), array, *args, **keywords)


def _resolved_numpy(function: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name in _ONLY_LOOK:
        is_class = isinstance(function, type)
        return function if is_class else functools.partial(standard.call_on_class, function)
    if name in FILLS and function is getattr(np, name):
        return functools.partial(filled, function)
    # A wrapper of the user's function, such as np.vectorize, runs code that is not followed.
    module = str(getattr(function, "__module__", "numpy"))
    wraps = hasattr(function, "pyfunc") or not module.startswith("numpy")
    return functools.partial(call_unknown if wraps or name == "seterr" else call_step, function)


def _resolved_class(kind: type, package: str) -> Any:
    if issubclass(kind, CONTAINERS) and trust.is_harmless(package):
        return functools.partial(standard.call_iterating, kind)
    if issubclass(kind, tuple):
        return kind
    if package == "warpfold" and kind.__name__ not in ("Accumulator", "Groups"):
        return kind
    initialise = kind.__init__
    is_plain = type(kind) in (type, abc.ABCMeta) and kind.__new__ is object.__new__
    if kind is types.SimpleNamespace or (is_plain and _is_users_method(initialise)):
        return functools.partial(_construct, kind)
    needs_real_arrays = issubclass(kind, BaseException | bytes | bytearray | memoryview)
    if trust.is_harmless(package) and not needs_real_arrays:
        return kind
    return functools.partial(_CALL_OUTSIDE[trust.is_self_contained(package)], kind)


def _construct(kind: Any, /, *args: Any, **keywords: Any) -> Any:
    """Makes an object whose `__init__` is followed, and may store stand-ins in it."""
    instance = kind.__new__(kind)
    if local.session:
        local.session.recording.holders.add(instance)
    initialise = kind.__init__
    initialise = followed(initialise) if trust.can_follow(initialise) else initialise
    initialise(instance, *args, **keywords)
    return instance
