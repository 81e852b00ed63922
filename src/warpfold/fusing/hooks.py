"""Follows a function: decides what to call for each of its calls, and how to reach each attribute.

Outside a fused call, as in a generator that outlives it, every hook does just what Python would.
"""

from __future__ import annotations

import abc
import copy
import functools
import itertools
import math
import operator
import time
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.frontends import scipy
from warpfold.frontends.numpy import conversions
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import rewriting, trust
from warpfold.fusing.dialects import dialect_of, dialect_of_class, dialect_of_package
from warpfold.fusing.fills import FILLS, filled
from warpfold.fusing.loads import Opaque
from warpfold.fusing.operations import (
    READ,
    TESTED,
    Handler,
    ManagerHook,
    Operation,
    Unconditional,
    as_held,
    assign_item,
    call_step,
    call_unknown,
    compare_identity,
    delete,
    find_member,
    guard_iterable,
    is_array,
    note_store,
    operate,
    resize,
    take_item,
)
from warpfold.fusing.rewriting import enter, is_in, iterable, store_attribute, store_item
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, BoundMethod, Method
from warpfold.fusing.step import is_own
from warpfold.fusing.taping import TapedSession
from warpfold.fusing.trust import CONTAINERS, IS_INERT
from warpfold.tracing.nesting import PLAIN


def _custom_access(holder: Any, name: str, *methods: str) -> Any:
    """The property, or else True, if Python code of the holder's class handles this attribute."""
    kind = type(holder)
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    if any(trust.may_do_anything(getattr(kind, method, None)) for method in methods):
        return member is None or type(member) is property or "__setattr__" in methods
    return type(member) is functools.cached_property or (type(member) is property and member)


def _classified(value: Any) -> Any:
    """The same, computed if its class depends on the data."""
    if type(value) in LAZY and value._cell.may_be_masked:
        owner: Any = value._cell.owner
        owner.real(value)
    return value


def _of_class(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(_classified, args), **keywords)


def _get_attribute(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    holder, name = operands
    if type(session) is TapedSession:
        if type(holder) is Opaque:
            return session.loads.attribute(holder, name, resolved)
        session.loads.note_attribute(holder, name)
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
        holder = _classified(holder)
    if (
        type(holder) in LAZY
        or isinstance(holder, np.ndarray)
        or not (custom := _custom_access(holder, name, "__getattr__"))
    ):
        return getattr(holder, name)
    if custom is True and name in getattr(holder, "__dict__", ()):
        return getattr(holder, name)
    if custom is not True and trust.can_follow(custom.fget):
        return followed(custom.fget)(holder)
    return session.call_unknown(getattr, operands)


def _store_attribute(session: Session, function: Any, operands: Sequence[Any]) -> None:
    value, holder, name = operands
    if session.dialect_of(holder):
        session.store_attribute(holder, name, value)
    elif is_array(session, holder):
        session.apply(setattr, (holder, name, value))
    elif _custom_access(holder, name, "__setattr__"):
        # As an argument, a tuple that holds stand-ins would be copied.
        session.call_unknown(functools.partial(setattr, holder), (name, value))
    else:
        note_store(session, holder)
        setattr(holder, name, value)


_HANDLERS: dict[Any, Handler] = {
    getattr: _get_attribute,
    store_attribute: _store_attribute,
    store_item: assign_item,
    operator.getitem: take_item,
    operator.is_: compare_identity,
    operator.is_not: compare_identity,
    iterable: guard_iterable,
    is_in: find_member,
    # Its handlers must not get the error of an earlier step, nor its stores happen after one.
    enter: lambda session, *_: session.check(),
    operator.delitem: delete,
    delattr: delete,
}


class _CallableHook:
    def __matmul__(self, function: Any) -> Any:
        return resolved(function) if local.session else function


@functools.cache
def _hook_for(function: Any) -> Operation:
    always = (getattr, store_attribute, delattr, enter, operator.is_, operator.is_not)
    kind = Unconditional if function in always else Operation
    return kind(function, _HANDLERS.get(function, operate))


_HOOKS = rewriting.Hooks(_hook_for, _CallableHook(), ManagerHook(), TESTED, READ)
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
        return resolved(_hook_for(getattr) @ (function, "__call__"))
    if kind is BoundMethod or not callable(function):
        return function
    if hasattr(kind, "__fused__"):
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
    if kind in (types.BuiltinFunctionType, types.FunctionType, type) and function in _BUILTINS:
        return _BUILTINS[function]
    owner = getattr(function, "__self__", None) if kind in _BOUND else None
    if (found := _in_dialect(function, owner)) is not None:
        return found
    if owner is not None and type(owner) is not types.ModuleType:
        return _resolved_method(function, owner)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return functools.partial(_of_ndarray, function.__name__)
    if kind in _UNBOUND and function.__name__ in _STORING:
        return functools.partial(_storing, function)
    package = trust.package_of(function)
    if package == "_operator" and kind is types.BuiltinFunctionType:
        return functools.partial(_operator, function)
    if package == "numpy":
        return _resolved_numpy(function)
    if isinstance(function, type):
        return _resolved_class(function, package)
    if _is_users_method(kind.__call__):
        return types.MethodType(followed(kind.__call__), function)
    if trust.is_harmless(package) and not hasattr(function, "__wrapped__"):
        return _after_checks(function, package)
    # A library memoises its look-ups by class or name. The user's own may read and write globals.
    inner = function.__wrapped__ if kind is type(functools.cache(bool)) else None
    is_memoised = type(inner) is types.FunctionType and not _is_users_method(inner)
    is_standard = (
        is_memoised if inner else trust.is_self_contained(package) and function is not time.sleep
    )
    return functools.partial(_standard if is_standard else call_unknown, function)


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


def _after_checks(function: Any, package: str) -> Any:
    """These look at their caller's frame, so they are not wrapped."""
    if function in (exec, eval) and local.session:
        local.session.settle()
    elif package in ("logging", "warnings", "_warnings", "sys") and local.session:
        local.session.check()
    elif package in ("math", "cmath") or type(getattr(function, "__self__", None)) is str:
        return functools.partial(_reading, function)
    return function


def _reading(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls native code that may convert, compare or format its arguments."""
    if keywords or not PLAIN.issuperset(map(type, args)):
        is_numeric = function in (int, float) or getattr(function, "__self__", None) is math
        if is_numeric and not keywords and type(local.session) is TapedSession:
            return local.session.converted(function, args)
        READ @ (args, keywords)
    return function(*args, **keywords)


def _storing(method: Any, holder: Any, /, *args: Any) -> Any:
    """As `object.__setattr__(holder, name, value)`."""
    if local.session:
        note_store(local.session, holder)
    return method(holder, *args)


_BOUND = (types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)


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
        return functools.partial(_of_container, method)
    package = trust.package_of(type(owner))
    if package == "numpy":
        return functools.partial(call_step, method)
    if type(method) is types.MethodWrapperType and method.__name__ == "__setattr__":
        return functools.partial(_storing, method.__objclass__.__setattr__, owner)
    home = trust.package_of(getattr(method, "__func__", type(owner)))
    if IS_INERT[type(owner)] and trust.is_harmless(home) and type(owner) is not bytes:
        return _after_checks(method, home)
    is_native = type(method) is not types.MethodType
    is_standard = IS_INERT[type(owner)] and trust.is_self_contained(package) and is_native
    return functools.partial(_standard if is_standard else call_unknown, method)


def _of_ndarray(name: str, array: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls ndarray's own method, as `super()` does in a subclass that overrides it."""
    method = getattr(np.ndarray, name)
    if isinstance(array, np.ndarray) and getattr(array.__class__, name) is not method:
        return call_unknown(method, array, *args, **keywords)
    return call_step(Method(name), array, *args, **keywords)


def _resolved_numpy(function: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name in _ONLY_LOOK:
        return function if isinstance(function, type) else functools.partial(_of_class, function)
    if name in FILLS and function is getattr(np, name):
        return functools.partial(filled, function)
    # What wraps a function of the user's, as np.vectorize does, runs code that is not followed.
    module = str(getattr(function, "__module__", "numpy"))
    wraps = hasattr(function, "pyfunc") or not module.startswith("numpy")
    return functools.partial(call_unknown if wraps or name == "seterr" else call_step, function)


def _resolved_class(kind: type, package: str) -> Any:
    if issubclass(kind, CONTAINERS) and trust.is_harmless(package):
        return functools.partial(_builtin, kind)
    if issubclass(kind, tuple):
        return kind
    if package == "warpfold" and kind.__name__ not in ("Accumulator", "Groups"):
        return kind
    initialise = kind.__init__
    is_plain = type(kind) in (type, abc.ABCMeta) and kind.__new__ is object.__new__
    if kind is types.SimpleNamespace or (is_plain and _is_users_method(initialise)):
        return functools.partial(_construct, kind)
    if trust.is_harmless(package) and not issubclass(
        kind, (BaseException, bytes, bytearray, memoryview)
    ):
        return kind
    return functools.partial(_standard if trust.is_self_contained(package) else call_unknown, kind)


def _construct(kind: Any, /, *args: Any, **keywords: Any) -> Any:
    instance = kind.__new__(kind)
    if local.session:
        local.session.recording.holders.add(instance)
    initialise = kind.__init__
    initialise = followed(initialise) if trust.can_follow(initialise) else initialise
    initialise(instance, *args, **keywords)
    return instance


def _operator(function: Any, /, *args: Any) -> Any:
    if function in (operator.index, operator.truth, operator.not_, operator.contains) or not args:
        return function(*args)
    return _hook_for(function) @ args


def _standard(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls code that can reach arrays only through its arguments."""
    if local.session and trust.holds_no_array((*args, *keywords.values())):
        local.session.check()
        return function(*args, **keywords)
    return call_unknown(function, *args, **keywords)


def _of_container(method: Any, /, *args: Any, **keywords: Any) -> Any:
    name, container = method.__name__, method.__self__
    if local.session and name in _STORING:
        note_store(local.session, container, at_end=name in ("append", "extend"))
    elif local.session:
        local.session.check()
    if name in ("index", "count", "remove") and args:
        return method(as_held(container, args[0]), *args[1:])
    return _builtin(method, *args, **keywords) if name in _DRAWING else method(*args, **keywords)


_STORING = frozenset("add append appendleft extend extendleft insert update setdefault".split())  # noqa: SIM905
_STORING |= {"__setitem__", "__setattr__"}
#: The methods of containers that iterate over their arguments, or call them.
_DRAWING = frozenset(("sort", "extend", "extendleft", "update", "union", "fromkeys"))


def _builtin(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a builtin that iterates over its arguments, or calls one."""
    given = list(args)
    for at, value in enumerate(args[: 1 if function is sum else None]):
        if at == _CALLED.get(function):
            given[at] = resolved(value)
        elif hasattr(type(value), "__next__") or (local.session and is_array(local.session, value)):
            given[at] = _hook_for(iterable) @ (value,)
    if "key" in keywords and function.__name__ in ("sorted", "sort", "min", "max", "groupby"):
        keywords["key"] = resolved(keywords["key"])
    if function.__name__ in ("sorted", "sort", "set", "frozenset"):
        READ @ (given, getattr(function, "__self__", None))
    return function(*given, **keywords)


#: Which argument each of these calls.
_CALLED: dict[Any, int] = {
    **dict.fromkeys((map, filter, functools.reduce, itertools.starmap, itertools.filterfalse), 0),
    **dict.fromkeys((itertools.takewhile, itertools.dropwhile), 0),
    **dict.fromkeys((itertools.accumulate, itertools.groupby), 1),
}


def _of_object(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a builtin such as `len`, which runs its argument's own code."""
    session = local.session
    if session and len(args) == 1 and not keywords and session.dialect_of(args[0]):
        if function is len:
            return session.apply(len, args)
        if function in (bool, int, float) and type(args[0]) not in LAZY:
            return function(*args)
    if all(map(trust.is_plain_data, (*args, *keywords.values()))):
        if function is print and local.session:
            local.session.check()
        return (
            function(*args)
            if function in (len, bool) and not keywords
            else _reading(function, *args, **keywords)
        )
    return call_unknown(function, *args, **keywords)


def _next(iterator: Any, /, *default: Any) -> Any:
    is_harmless = trust.iterates_harmlessly(iterator)
    return next(iterator, *default) if is_harmless else call_unknown(next, iterator, *default)


def _iter(first: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(resolved(first), *sentinel)
    return iter(first if hasattr(type(first), "__next__") else _hook_for(iterable) @ (first,))


def _chained(iterables: Any, /) -> Any:
    hook = _hook_for(iterable)
    return itertools.chain.from_iterable(hook @ (x,) for x in hook @ (iterables,))


def _id(value: Any, /) -> int:
    is_passed_in = type(value) in LAZY and not value._cell.is_computed
    return id(value._cell.value if is_passed_in and value._cell.value is not None else value)


def _reducing(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """sum, min, max, any or all."""
    session = local.session
    if session and args and not keywords.keys() - {"start"}:
        if len(args) == 1 or function is sum:
            is_step = type(args[0]) in LAZY or session.is_lifted(args[0])
        else:
            # The winner keeps its own type, which a kernel could not give it.
            kinds = {x.__class__ for x in args} - ({int, float} if session.is_strict else set())
            is_step = len(kinds) == 1 and issubclass(kinds.pop(), np.generic)
        if is_step:
            is_selection = type(args[0]) in LAZY and type(args[0]._cell.inner) is Filtered
            result = session.apply(function, args, keywords)
            if (
                function is sum
                and is_selection
                and session.recording.is_numpys
                and not len(args[0])
            ):
                return sum((), *args[1:], **keywords)
            return result
        if function is sum and type(args[0]) in (list, tuple, types.GeneratorType):
            items = iter(_hook_for(iterable) @ args[:1])
            head = list(itertools.islice(items, 1))
            if head and type(head[0]) not in LAZY and session.dialect_of(head[0]):
                add = functools.partial(_operator, operator.add)  # `sum` would bypass the hooks.
                start = keywords.get("start", args[1] if len(args) > 1 else 0)
                return functools.reduce(add, itertools.chain(head, items), start)
            if type(args[0]) is types.GeneratorType:
                args = itertools.chain(head, items), *args[1:]
        if function is sum and type(args[0]) in (list, tuple) and session.arguments:
            args = [session.arguments.get(id(x), x) for x in args[0]], *args[1:]
    READ @ args
    return _builtin(function, *args, **keywords)


#: NumPy's functions that only look at a class or a dtype.
_ONLY_LOOK = frozenset(
    """isscalar iterable isMaskedArray issubdtype isdtype finfo iinfo dtype errstate geterr
    promote_types""".split()  # noqa: SIM905
)


def _type(*args: Any, **keywords: Any) -> Any:
    is_lazy = len(args) == 1 and type(args[0]) in LAZY
    return _classified(args[0]).__class__ if is_lazy else type(*args, **keywords)


def _builtin_getattr(holder: Any, name: str, *default: Any) -> Any:
    try:
        if local.session and local.session.dialect_of(holder) and type(local.session) is Session:
            return (
                getattr(holder, name)
                if type(holder) in LAZY
                else local.session.attribute(holder, name)
            )
        return _hook_for(getattr) @ (holder, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _hasattr(holder: Any, name: str) -> bool:
    """A stand-in answers without computing anything."""
    if type(holder) in LAZY and issubclass(_type(holder), np.ndarray | np.generic):
        kind = holder.__class__
        return hasattr(kind([]) if hasattr(kind, "filled") and holder.ndim else kind, name)
    return hasattr(holder, name)


_ITERATING = (*_CALLED, zip, enumerate, sorted, reversed, itertools.chain, itertools.islice)
_ITERATING += (itertools.zip_longest, itertools.pairwise, itertools.product, itertools.tee)
_BUILTINS: dict[Any, Callable[..., Any]] = {
    **{x: functools.partial(_builtin, x) for x in _ITERATING},
    **{x: functools.partial(_of_object, x) for x in (copy.copy, copy.deepcopy)},
    itertools.chain.from_iterable: _chained,
    **{x: functools.partial(_of_object, x) for x in (len, bool, int, float, str, format, print)},
    **{x: functools.partial(_reducing, x) for x in conversions.BUILTINS},
    **{x: functools.partial(_reading, x) for x in (repr, ascii, hash, range, round, complex)},
    functools.partial: functools.partial,
    abs: functools.partial(_operator, operator.abs),
    type: _type,
    isinstance: functools.partial(_of_class, isinstance),
    id: _id,
    iter: _iter,
    next: _next,
    getattr: _builtin_getattr,
    hasattr: _hasattr,
    setattr: lambda holder, name, value: _hook_for(store_attribute) @ (value, holder, name),
}
