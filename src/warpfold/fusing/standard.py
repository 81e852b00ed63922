"""What Python's builtins, its containers' methods and its standard library do in a fused call.

They are native code, which no hook sees into. Each wrapper here does what the hooks would have.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.frontends.numpy import conversions
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import attributes, rewriting, trust
from warpfold.fusing.attributes import with_known_class
from warpfold.fusing.operations import READ, as_held, call_unknown, hook_for, is_array, note_store
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY
from warpfold.tracing.nesting import PLAIN

_ITERATE = hook_for(rewriting.iterable)
#: The methods that keep a reference to an argument.
STORING = frozenset("add append appendleft extend extendleft insert update setdefault".split())  # noqa: SIM905
STORING |= {"__setitem__", "__setattr__"}
#: The methods of containers that iterate over their arguments, or call them.
_ITERATING_METHODS = frozenset(("sort", "extend", "extendleft", "update", "union", "fromkeys"))
#: The position of the argument that each of these calls.
_CALLED: dict[Any, int] = {
    **dict.fromkeys((map, filter, functools.reduce, itertools.starmap, itertools.filterfalse), 0),
    **dict.fromkeys((itertools.takewhile, itertools.dropwhile), 0),
    **dict.fromkeys((itertools.accumulate, itertools.groupby), 1),
}


def call_self_contained(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls code that can reach arrays only through its arguments."""
    if local.session and trust.holds_no_array((*args, *keywords.values())):
        local.session.check()
        return function(*args, **keywords)
    return call_unknown(function, *args, **keywords)


def call_reading(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls native code that may convert, compare or format its arguments."""
    if keywords or not PLAIN.issuperset(map(type, args)):
        READ @ (args, keywords)
        is_numeric = function in (int, float) or getattr(function, "__self__", None) is math
        if is_numeric and not keywords and local.session:
            return local.session.converted(function, args)
    return function(*args, **keywords)


def call_storing(method: Any, holder: Any, /, *args: Any) -> Any:
    """Calls an unbound method that stores to its holder, such as `object.__setattr__`."""
    if local.session:
        note_store(local.session, holder)
    return method(holder, *args)


def call_on_class(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a function that only looks at its arguments' classes or dtypes."""
    return function(*map(with_known_class, args), **keywords)


def call_operator(function: Any, /, *args: Any) -> Any:
    """Calls a function of `operator`, through the hook of its operator if there is one."""
    if function in (operator.index, operator.truth, operator.not_, operator.contains) or not args:
        return function(*args)
    return hook_for(function) @ args


def call_container_method(method: Any, /, *args: Any, **keywords: Any) -> Any:
    name, container = method.__name__, method.__self__
    if local.session and name in STORING:
        note_store(local.session, container, at_end=name in ("append", "extend"))
    elif local.session:
        local.session.check()
    if name in ("index", "count", "remove") and args:
        return method(as_held(container, args[0]), *args[1:])
    if name in _ITERATING_METHODS:
        return call_iterating(method, *args, **keywords)
    return method(*args, **keywords)


def call_iterating(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a builtin that iterates over its arguments, or calls one."""
    if not (session := local.session):
        return function(*args, **keywords)
    given = list(args)
    for at, value in enumerate(args[: 1 if function is sum else None]):
        if at == _CALLED.get(function):
            given[at] = session.resolve(value)
        elif hasattr(type(value), "__next__") or is_array(session, value):
            given[at] = _ITERATE @ (value,)
    if "key" in keywords and function.__name__ in ("sorted", "sort", "min", "max", "groupby"):
        keywords["key"] = session.resolve(keywords["key"])
    if function.__name__ in ("sorted", "sort", "set", "frozenset"):
        READ @ (given, getattr(function, "__self__", None))
    return function(*given, **keywords)


def _call_delegating(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls a builtin such as `len`, which runs a special method of its argument."""
    session = local.session
    if session and len(args) == 1 and not keywords and session.dialect_of(args[0]):
        if function is len:
            return session.apply(len, args)
        if function in (bool, int, float) and type(args[0]) not in LAZY:
            return function(*args)
    if not all(map(trust.is_plain_data, (*args, *keywords.values()))):
        return call_unknown(function, *args, **keywords)
    if function is print and session:
        session.check()
    if function in (len, bool) and not keywords:
        return function(*args)
    return call_reading(function, *args, **keywords)


def _call_reducing(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls sum, min, max, any or all, as one step if that gives the same result."""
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
            may_be_empty = function is sum and is_selection and session.recording.is_numpys
            return sum((), *args[1:], **keywords) if may_be_empty and not len(args[0]) else result
        if function is sum and type(args[0]) in (list, tuple, types.GeneratorType):
            return _sum_of_items(session, *args, **keywords)
    READ @ args
    return call_iterating(function, *args, **keywords)


def _sum_of_items(session: Session, given: Any, /, *args: Any, **keywords: Any) -> Any:
    """`sum` adds with no hook, so it would miss the real arrays that steps are recorded for."""
    items = iter(_ITERATE @ (given,))
    head = list(itertools.islice(items, 1))
    if head and type(head[0]) not in LAZY and session.dialect_of(head[0]):
        start = keywords.get("start", args[0] if args else 0)
        add = functools.partial(call_operator, operator.add)
        return functools.reduce(add, itertools.chain(head, items), start)
    if type(given) is types.GeneratorType:
        given = itertools.chain(head, items)
    elif session.arguments:
        given = [session.arguments.get(id(x), x) for x in given]
    READ @ (given, *args)
    return sum(given, *args, **keywords)


def _next(iterator: Any, /, *default: Any) -> Any:
    is_harmless = trust.iterates_harmlessly(iterator)
    return next(iterator, *default) if is_harmless else call_unknown(next, iterator, *default)


def _iter(first: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(local.session.resolve(first) if local.session else first, *sentinel)
    return iter(first if hasattr(type(first), "__next__") else _ITERATE @ (first,))


def _chained(iterables: Any, /) -> Any:
    return itertools.chain.from_iterable(_ITERATE @ (x,) for x in _ITERATE @ (iterables,))


def _id(value: Any, /) -> int:
    is_passed_in = type(value) in LAZY and not value._cell.is_computed
    return id(value._cell.value if is_passed_in and value._cell.value is not None else value)


def _type(*args: Any, **keywords: Any) -> Any:
    is_lazy = len(args) == 1 and type(args[0]) in LAZY
    return with_known_class(args[0]).__class__ if is_lazy else type(*args, **keywords)


def _each_through(wrapper: Any, *functions: Any) -> dict[Any, Callable[..., Any]]:
    return {x: functools.partial(wrapper, x) for x in functions}


#: What to call in the place of each of these.
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **_each_through(call_iterating, *_CALLED, zip, enumerate, sorted, reversed),
    **_each_through(call_iterating, itertools.chain, itertools.islice, itertools.zip_longest),
    **_each_through(call_iterating, itertools.pairwise, itertools.product, itertools.tee),
    **_each_through(_call_delegating, len, bool, int, float, str, format, print),
    **_each_through(_call_delegating, copy.copy, copy.deepcopy),
    **_each_through(_call_reducing, *conversions.BUILTINS),
    **_each_through(call_reading, repr, ascii, hash, range, round, complex),
    **_each_through(call_on_class, isinstance),
    itertools.chain.from_iterable: _chained,
    functools.partial: functools.partial,
    abs: functools.partial(call_operator, operator.abs),
    type: _type,
    id: _id,
    iter: _iter,
    next: _next,
    getattr: attributes.builtin_getattr,
    hasattr: attributes.builtin_hasattr,
    setattr: attributes.builtin_setattr,
}
