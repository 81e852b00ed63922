"""What a followed function's operators and calls do, in the place of Python's own.

Outside a fused call, as in a generator that outlives it, every hook does just what Python would.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import dis
import functools
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.frontends import scipy
from warpfold.frontends.numpy import conversions
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import rewriting, trust
from warpfold.fusing.effects import IN_PLACE
from warpfold.fusing.rewriting import iterable, store_attribute, store_item
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, BoundMethod, Cell, Fill, Method
from warpfold.fusing.step import is_own
from warpfold.fusing.trust import CONTAINERS, IS_INERT
from warpfold.graph.dtypes import is_numeric
from warpfold.tracing.traced import is_masked


class _Operation:
    """Stands for an operator in rewritten code."""

    __slots__ = ("_function", "_handle")

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._handle = function, _HANDLERS.get(function, _operate)

    def __matmul__(self, operands: tuple[Any, ...]) -> Any:
        for operand in operands:
            if not IS_INERT[type(operand)] and (session := local.session):
                return self._handle(session, self._function, operands)
        return self._function(*operands)


def _is_array(session: Session, value: Any) -> bool:
    return type(value) in LAZY or isinstance(value, np.ndarray) or id(value) in session.arguments


def _operate(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    first = operands[0]
    is_write = function is operator.setitem or function in IN_PLACE
    is_indexing = function is operator.getitem or function is operator.setitem
    if issubclass(type(first), (*CONTAINERS, str, bytes)) or (
        is_indexing and IS_INERT[type(first)]
    ):
        # A list times an integer repeats. Otherwise, a list beside an array is an array.
        other = operands[-1]
        if (
            is_indexing
            or type(first) in (str, bytes)
            or not (_is_array(session, other) and other.ndim)
        ):
            if is_write:
                _note_store(session, first)
            if function in (operator.mul, operator.imul) and type(other) in LAZY:
                return function(first, session.demand(lambda x: x, [other]))
            return function(*operands)
    if (
        type(first) is np.ndarray
        and function is operator.getitem
        and id(first) not in session.arguments
    ):
        key = operands[1]
        if all(IS_INERT[type(x)] for x in (key if type(key) is tuple else [key])):
            return first[key]
    for operand in operands:
        if type(operand) in LAZY or session.is_lifted(operand):
            is_known = (
                _is_array(session, first) or IS_INERT[type(first)] or type(first) in CONTAINERS
            )
            if is_known or (not is_write and not is_indexing and library_of(first)):
                return session.apply(function, operands)
            break
    if not all(isinstance(x, (np.ndarray, *CONTAINERS)) or IS_INERT[type(x)] for x in operands):
        return session.call_unknown(function, operands)
    if is_write and isinstance(first, np.ndarray):
        session.recording.protect([first])
    return function(*operands)


def _note_store(session: Session, holder: Any) -> None:
    session.recording.check()  # An error that has already happened must prevent the store.
    session.recording.holders.add(holder)


def _store_item(session: Session, function: Any, operands: Sequence[Any]) -> None:
    _operate(session, operator.setitem, (*operands[1:], operands[0]))


def _custom_access(holder: Any, name: str, *methods: str) -> Any:
    """The property, or else True, if Python code of the holder's class handles this attribute."""
    kind = type(holder)
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    if any(type(getattr(kind, method, None)) is types.FunctionType for method in methods):
        return member is None or type(member) is property or "__setattr__" in methods
    return type(member) is property and member


def _get_attribute(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    holder, name = operands
    if id(holder) in session.arguments:
        return getattr(session.arguments[id(holder)], name)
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
    if _is_array(session, holder):
        session.apply(setattr, (holder, name, value))
    elif _custom_access(holder, name, "__setattr__"):
        session.call_unknown(setattr, (holder, name, value))
    else:
        _note_store(session, holder)
        setattr(holder, name, value)


def _compare_identity(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    def itself(value: Any) -> Any:
        if type(value) not in LAZY:
            return value
        # Whether a masked scalar is `np.ma.masked` depends on the data.
        if (
            is_masked(value._cell.inner)
            and not value.ndim
            and any(x is np.ma.masked for x in operands)
        ):
            return session.demand(lambda x: x, [value])
        return value if value._cell.value is None else value._cell.value

    return function(*map(itself, operands))


def _iterable(session: Session, function: Any, operands: Sequence[Any]) -> Any:
    (value,) = operands
    if id(value) in session.arguments:
        return session.arguments[id(value)]
    if trust.iterates_harmlessly(value):
        return value
    return _guarded(session.call_unknown(iter, [value]))


def _guarded(iterator: Iterator[Any]) -> Iterator[Any]:
    """Such an iterator may fill one buffer again and again."""
    end = object()
    while (item := _unknown(next, iterator, end)) is not end:
        yield item


def _unknown(function: Any, /, *args: Any, **keywords: Any) -> Any:
    session = local.session
    return (
        session.call_unknown(function, args, keywords) if session else function(*args, **keywords)
    )


_HANDLERS: dict[Any, Callable[[Session, Any, Sequence[Any]], Any]] = {
    getattr: _get_attribute,
    store_attribute: _store_attribute,
    store_item: _store_item,
    operator.is_: _compare_identity,
    operator.is_not: _compare_identity,
    iterable: _iterable,
}


class _Managing:
    """Stands for a context manager whose entry or exit may change a mode, or write to an array."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return self._call(type(self._manager).__enter__)

    def __exit__(self, *error: Any) -> Any:
        return self._call(type(self._manager).__exit__, *error)

    def _call(self, method: Any, *args: Any) -> Any:
        if type(self._manager) is not np.errstate:
            return _unknown(method, self._manager, *args)
        result = method(self._manager, *args)
        if local.session:
            local.session.read_float_mode()
        return result


class _ManagerHook:
    def __matmul__(self, manager: Any) -> Any:
        kind = type(manager)
        is_harmless = kind in (contextlib.nullcontext, contextlib.suppress) or IS_INERT[kind]
        return manager if is_harmless or not hasattr(kind, "__exit__") else _Managing(manager)


class _CallableHook:
    def __matmul__(self, function: Any) -> Any:
        return resolved(function) if local.session else function


_HOOKS = rewriting.Hooks(functools.cache(_Operation), _CallableHook(), _ManagerHook())
#: The rewritten form of each code object that is alive, by its id, and whether it stores outside.
_codes: dict[int, tuple[types.CodeType, bool]] = {}


def followed(function: Any) -> Any:
    """A copy of a function that runs with the hooks, on the same globals and closure."""
    code = function.__code__
    if rewriting.is_rewritten(code):
        return function
    if (known := _codes.get(id(code))) is None:
        stores = any(
            x.opname in ("STORE_GLOBAL", "STORE_DEREF") for x in dis.get_instructions(code)
        )
        known = _codes[id(code)] = rewriting.rewritten(code, _HOOKS), stores
        weakref.finalize(code, _codes.pop, id(code), None)
    if known[1] and local.session:
        local.session.recording.holders.add(function)
    copy = types.FunctionType(
        known[0],
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def resolved(function: Any) -> Any:
    """What to call, inside a fused call, in the place of this callable."""
    kind = type(function)
    if kind is BoundMethod or not callable(function):
        return function
    if hasattr(kind, "__fused__"):
        return function
    if kind is functools.partial:
        return functools.partial(resolved(function.func), *function.args, **function.keywords)
    if kind is np.ufunc or is_own(function) or scipy.rule_for(function):
        return functools.partial(_step, function)
    if trust.can_follow(function):
        return followed(function)
    if kind in (types.BuiltinFunctionType, type) and function in _BUILTINS:
        return _BUILTINS[function]
    owner = getattr(function, "__self__", None) if kind in _BOUND else None
    if owner is not None and type(owner) is not types.ModuleType:
        return _resolved_method(function, owner)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return functools.partial(_step, Method(function.__name__))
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
        return function
    is_memoised = kind is type(functools.cache(bool))
    return functools.partial(
        _standard if trust.is_standard(package) or is_memoised else _unknown, function
    )


_BOUND = (types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType)


def _is_users_method(function: Any) -> bool:
    return trust.can_follow(function) and not trust.is_installed(function.__code__)


def _resolved_method(method: Any, owner: Any) -> Any:
    if type(method) is types.MethodType and hasattr(type(method.__func__), "__fused__"):
        return method
    if type(method) is types.MethodType and _is_users_method(method.__func__):
        return types.MethodType(followed(method.__func__), owner)
    if isinstance(owner, np.ndarray):
        return functools.partial(_step, Method(method.__name__), owner)
    if isinstance(owner, CONTAINERS) and type(method) is not types.MethodType:
        return functools.partial(_of_container, method)
    package = trust.package_of(type(owner))
    if package == "numpy":
        return functools.partial(_step, method)
    if IS_INERT[type(owner)] and trust.is_harmless(
        trust.package_of(getattr(method, "__func__", type(owner)))
    ):
        return method
    return functools.partial(
        _standard
        if IS_INERT[type(owner)]
        and trust.is_standard(package)
        and type(method) is not types.MethodType
        else _unknown,
        method,
    )


def _resolved_numpy(function: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name in _ONLY_LOOK:
        return function
    if name in _FILLS and function is getattr(np, name):
        return functools.partial(_filled, function)
    # What wraps a function of the user's, as np.vectorize does, runs code that is not followed.
    wraps = hasattr(function, "pyfunc") or not str(
        getattr(function, "__module__", "numpy")
    ).startswith("numpy")
    return functools.partial(_unknown if wraps or name == "seterr" else _step, function)


def _resolved_class(kind: type, package: str) -> Any:
    if issubclass(kind, CONTAINERS) and (issubclass(kind, tuple) or trust.is_harmless(package)):
        return functools.partial(_builtin, kind)
    if package == "warpfold" and kind.__name__ != "Accumulator":
        return kind
    initialise = kind.__init__  # type: ignore[misc]
    is_plain = type(kind) in (type, abc.ABCMeta) and kind.__new__ is object.__new__
    if kind is types.SimpleNamespace or (is_plain and _is_users_method(initialise)):
        return functools.partial(_construct, kind)
    if trust.is_harmless(package) and not issubclass(
        kind, (BaseException, bytes, bytearray, memoryview)
    ):
        return kind
    return functools.partial(_standard if trust.is_standard(package) else _unknown, kind)


def _construct(kind: Any, /, *args: Any, **keywords: Any) -> Any:
    instance = kind.__new__(kind)
    if local.session:
        local.session.recording.holders.add(instance)
    initialise = kind.__init__
    (followed(initialise) if trust.can_follow(initialise) else initialise)(
        instance, *args, **keywords
    )
    return instance


def _step(function: Any, /, *args: Any, **keywords: Any) -> Any:
    session = local.session
    return session.apply(function, args, keywords) if session else function(*args, **keywords)


def _operator(function: Any, /, *args: Any) -> Any:
    if function in (operator.index, operator.truth, operator.not_, operator.contains) or not args:
        return function(*args)
    return _HOOKS.operation(function) @ args


def _standard(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls code that can reach arrays only through its arguments."""
    if trust.holds_no_array((*args, *keywords.values())):
        return function(*args, **keywords)
    return _unknown(function, *args, **keywords)


def _of_container(method: Any, /, *args: Any, **keywords: Any) -> Any:
    if local.session and method.__name__ in _STORING:
        _note_store(local.session, method.__self__)
    if method.__name__ in ("sort", "extend", "update"):
        return _builtin(method, *args, **keywords)
    return method(*args, **keywords)


_STORING = frozenset("append appendleft extend insert update setdefault __setitem__".split())  # noqa: SIM905


def _builtin(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a builtin that iterates over its arguments, or calls them."""

    def hooked(value: Any) -> Any:
        if callable(value) and function not in (dict, collections.defaultdict):
            return resolved(value)
        is_iterator = hasattr(type(value), "__next__") or (
            local.session and id(value) in local.session.arguments
        )
        return _HOOKS.operation(iterable) @ (value,) if is_iterator else value

    named = {name: hooked(x) if name == "key" else x for name, x in keywords.items()}
    count = 1 if function in (next, sum) else len(args)
    return function(*map(hooked, args[:count]), *args[count:], **named)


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
            return session.apply(function, args, keywords)
    return _builtin(function, *args, **keywords)


#: NumPy's functions that only look at a class or a dtype.
_ONLY_LOOK = frozenset(
    """isscalar iterable isMaskedArray issubdtype isdtype finfo iinfo dtype errstate geterr
    promote_types""".split()  # noqa: SIM905
)
_FILLS = {"zeros": 0, "empty": 0, "ones": 1, "full": None}
_FILLS |= {f"{name}_like": value for name, value in _FILLS.items()}


def _filled(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """np.zeros and its kin give a pending array, so that what is written to it is fused."""
    session, name = local.session, function.__name__
    if not (session and args) or not trust.holds_no_array((*args[1:], *keywords.values())):
        return _step(function, *args, **keywords)
    first, *rest = args
    if keywords.keys() - {"dtype", "fill_value", "device"} or len(rest) > 1 + name.startswith(
        "full"
    ):
        return _step(function, *args, **keywords)
    if name.endswith("_like"):
        is_pending = type(first) in LAZY and first._cell.value is None
        is_plain = (
            type(first) in LAZY and first.__class__ is np.ndarray and session.recording.is_numpys
        )
        if (
            not is_plain
            or not (is_pending or first._cell.value.flags.c_contiguous)
            or type(first._cell.inner) is Filtered
        ):
            return _step(function, *args, **keywords)
        model: Any = np.zeros((), first.dtype)
        shape = first.shape
    else:
        if not trust.holds_no_array(tuple(first) if type(first) is list else first):
            return _step(function, *args, **keywords)
        shape, model = np.empty(first, "V0").shape, ()
    value = getattr(np, name.replace("empty", "zeros"))(model, *rest, **keywords)
    if not (shape and is_numeric(value.dtype) and value.dtype.isnative):
        return _step(function, *args, **keywords)
    cell = Cell(session, np.ndarray, value.dtype, len(shape))
    cell.fill, cell.is_c_order = Fill(value, shape), True
    return session.recording.add(cell)


def _type(*args: Any, **keywords: Any) -> Any:
    return (
        args[0].__class__ if len(args) == 1 and type(args[0]) in LAZY else type(*args, **keywords)
    )


def _builtin_getattr(holder: Any, name: str, *default: Any) -> Any:
    try:
        return _HOOKS.operation(getattr) @ (holder, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _hasattr(holder: Any, name: str) -> bool:
    """A stand-in answers without computing anything."""
    if type(holder) in LAZY and issubclass(holder.__class__, np.ndarray | np.generic):
        return hasattr(holder.__class__, name)
    return hasattr(holder, name)


_ITERATING = (map, filter, zip, enumerate, sorted, iter, next, reversed, functools.reduce)
_BUILTINS: dict[Any, Callable[..., Any]] = {
    **{
        x: functools.partial(_builtin, x)
        for x in (*_ITERATING, itertools.starmap, itertools.accumulate)
    },
    **{x: functools.partial(_reducing, x) for x in conversions.BUILTINS},
    functools.partial: functools.partial,
    abs: functools.partial(_operator, operator.abs),
    type: _type,
    getattr: _builtin_getattr,
    hasattr: _hasattr,
    setattr: lambda holder, name, value: _HOOKS.operation(store_attribute) @ (value, holder, name),
}
