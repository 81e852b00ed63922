"""Makes a function of traced arrays callable on NumPy arrays too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from warpfold.api.staging import Staged, holds_traced, map_leaves, stage
from warpfold.graph import views
from warpfold.graph.dtypes import supported
from warpfold.graph.nodes import constant
from warpfold.graph.trace import Trace, as_array
from warpfold.graph.traced import Traced, implements, trace_of, traced
from warpfold.runtime.program import Program

Function = TypeVar("Function", bound=Callable[..., Any])

# Floats stay out of keys, since 0.0 == -0.0.
_KEY_TYPES = frozenset((int, bool, str, type(None)))
_REMEMBERED_CALLS = 256


def _key(value: Any) -> Hashable:
    """Equal only for arguments that mean the same. Raises TypeError if it cannot promise that."""
    kind = type(value)
    if kind in _KEY_TYPES or kind is type or isinstance(value, np.dtype):
        return kind, value
    if kind is tuple or kind is list:
        return kind, *map(_key, value)
    raise TypeError


def entry(*numpy_functions: Any) -> Callable[[Function], Function]:
    """The decorated function gets its first argument traced, and `out` traced or None.

    Inside `fuse` it also stands in for the given NumPy functions.
    """

    def decorate(function: Function) -> Function:
        first_name, *names = function.__code__.co_varnames[: function.__code__.co_argcount]
        # A small call must cost little more than one look-up, so it is not traced again.
        remembered: dict[Hashable, tuple[Staged, Program]] = {}

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if not args:
                if first_name not in keywords:
                    return function(**keywords)  # Python names the missing argument.
                args = (keywords.pop(first_name),)
            first, key = args[0], None
            if type(first) is Traced:
                return function(*args, **keywords)
            if type(first) is np.ndarray:
                try:
                    rest = _key((*args[1:], *keywords.items())) if keywords or args[1:] else None
                    key = (first.shape, first.strides, first.dtype, len(args), rest)
                except TypeError:
                    pass
            if known := remembered.get(key):
                staged, program = known
                return staged.run(program, [first, *staged.arrays])
            if len(args) > 1 + len(names) or keywords.keys() & names[: len(args) - 1]:
                return function(*args, **keywords)  # Python names the surplus argument.
            keywords.update(zip(names, args[1:], strict=False))
            if holds_traced((first, keywords)):
                return _join_trace(function, first, keywords)
            out = keywords.get("out")
            staged = stage(lambda trace: _record(function, trace, first, keywords))
            program = staged.program()
            if key is not None:
                if len(remembered) >= _REMEMBERED_CALLS:
                    remembered.clear()
                remembered[key] = staged._replace(arrays=staged.arrays[1:]), program
            result = staged.run(program, staged.arrays)
            if out is None:
                return result
            # Only now is `out` written, so it may overlap an input and no error half-writes it.
            out[...] = result
            return out

        implements(*numpy_functions)(call)
        call.__module__ = "warpfold"
        return cast(Function, call)

    return decorate


class Inputs(tuple[Any, ...]):
    """Several arrays in the place of the first argument."""


def _each_input(convert: Callable[[Any], Traced], first: Any) -> Any:
    return Inputs(map(convert, first)) if isinstance(first, Inputs) else convert(first)


def _join_trace(function: Callable[..., Any], first: Any, keywords: dict[str, Any]) -> Any:
    leaves: list[Any] = []
    map_leaves(lambda leaf: leaves.append(leaf) or leaf, (first, keywords))
    trace = trace_of(*leaves)
    assert trace is not None
    return function(_each_input(lambda x: traced(trace, x), first), **keywords)


def _record(
    function: Callable[..., Any], trace: Trace, first: Any, keywords: dict[str, Any]
) -> Any:
    def argument(value: Any) -> Traced:
        return Traced(trace, trace.argument(value), is_argument=True)

    inputs = _each_input(argument, first)
    if isinstance(keywords.get("where"), np.ndarray):
        keywords = keywords | {"where": argument(keywords["where"])}
    if (out := keywords.get("out")) is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be an array, not {type(out).__name__}")
        blank = constant(0, supported(as_array(out).dtype))
        keywords = keywords | {"out": Traced(trace, views.broadcast_to(blank, out.shape))}
    return function(inputs, **keywords)
