"""Makes a function of traced arrays callable on NumPy arrays too, and quick to call again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from warpfold.api.nesting import traced_leaves
from warpfold.api.staging import Program, Staged, in_slots, stage
from warpfold.devices.outputs import store
from warpfold.graph import views
from warpfold.graph.dispatch import implements
from warpfold.graph.dtypes import Array, real_of, supported
from warpfold.graph.foreign import Resident
from warpfold.graph.libraries import Check, is_array, never_compiled_by_torch
from warpfold.graph.nodes import Node, constant
from warpfold.graph.trace import Trace, described
from warpfold.graph.traced import Traced, is_masked, node_of, trace_of, traced
from warpfold.runtime.options import placement

Function = TypeVar("Function", bound=Callable[..., Any])
Keywords = dict[str, Any]

# Floats stay out of keys, since 0.0 == -0.0, and arrays, since they change.
_KEY_TYPES = frozenset((int, bool, str, type(None), type))
_REMEMBERED_CALLS = 256
#: Arrays under these names take the slots after the first argument's, in this order.
_ARRAY_KEYWORDS = ("where", "weights")


class Inputs(tuple[Any, ...]):
    """Several arrays in the place of the first argument."""


def entry(*numpy_functions: Any) -> Callable[[Function], Function]:
    """The decorated function gets its first argument traced, and `out` traced or None.

    Inside `fuse` it also stands in for the given NumPy functions. A small call must cost little
    more than one look-up, so what a call recorded is remembered and not traced again.
    """

    def decorate(function: Function) -> Function:
        first_name, *names = function.__code__.co_varnames[: function.__code__.co_argcount]
        programs: dict[Any, tuple[Staged, Program]] = {}
        recordings: dict[Any, tuple[Node, list[Array], list[Check]]] = {}

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if not args:
                if first_name not in keywords:
                    return function(**keywords)  # Python names the missing argument.
                args = (keywords.pop(first_name),)
            first, key = args[0], None
            rest = _key((*args[1:], *keywords.values())) if keywords or len(args) > 1 else ()
            if type(first) is Traced:
                if rest is None:
                    return function(*args, **keywords)
                return in_trace(first, args, keywords, rest)
            if type(first) is np.ndarray and rest is not None:
                key = (first.shape, first.strides, first.dtype, placement(), rest, *keywords)
                if known := programs.get(key):
                    return known[0].run(known[1], [first, *known[0].arrays])
            if len(args) > 1 + len(names) or keywords.keys() & names[: len(args) - 1]:
                return function(*args, **keywords)  # Python names the surplus argument.
            return on_arrays(first, keywords | dict(zip(names, args[1:], strict=False)), key)

        def in_trace(first: Traced, args: Sequence[Any], keywords: Keywords, rest: Any) -> Any:
            trace = first.trace
            slot, checked = len(trace.arrays), len(trace.checks)
            key = (node_of(trace, first), slot, trace.has_float64, rest, *keywords)
            if known := recordings.get(key):
                trace.arrays += known[1]
                trace.checks += known[2]
                return Traced(trace, known[0])
            result = function(*args, **keywords)
            if type(result) is Traced and type(trace) is Trace:
                recorded = (result.node, trace.arrays[slot:], trace.checks[checked:])
                _remember(recordings, key, recorded)
            return result

        def on_arrays(first: Any, keywords: Keywords, key: Any) -> Any:
            arrays = [first]
            if key is None or first.dtype.kind == "c":
                arrays, key = _arrays_and_key(first, keywords)
                if known := programs.get(key):
                    return known[0].run(known[1], arrays + known[0].arrays)
            if joined := trace_of(*traced_leaves((first, keywords))):
                return function(_each_input(lambda x: traced(joined, x), first), **keywords)
            staged = stage(
                lambda trace: _record(function, trace, first, keywords),
                names=lambda: {first_name: first, **keywords},
            )
            program = staged.program()
            if key is not None:
                scalars = staged.arrays[len(arrays) :]
                _remember(programs, key, (staged._replace(arrays=scalars), program))
            result = staged.run(program, staged.arrays)
            out = keywords.get("out")
            if out is None:
                return result
            # Only now is `out` written, so it may overlap an input and no error half-writes it.
            return store(out, result)

        implements(*numpy_functions)(call)
        call.__module__ = "warpfold"
        return cast(Function, never_compiled_by_torch(call))

    return decorate


def _key(values: Sequence[Any]) -> tuple[Any, ...] | None:
    """Equal only for arguments that mean the same; None where that cannot be promised."""
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is tuple or kind is list:
            value = _key(value)
            if value is None:
                return None
        elif kind not in _KEY_TYPES and not isinstance(value, np.dtype):
            return None
        key += kind, value
    return tuple(key)


def _arrays_and_key(first: Any, keywords: Keywords) -> tuple[list[Any], Any]:
    """For a call with several arrays. There is no key if one comes twice, and so has one slot."""
    names = [name for name in _ARRAY_KEYWORDS if isinstance(keywords.get(name), np.ndarray)]
    arrays = [*(first if type(first) is Inputs else [first]), *(keywords[name] for name in names)]
    if len(set(map(id, arrays))) < len(arrays):
        return arrays, None
    others = {name: value for name, value in keywords.items() if name not in names}
    if (rest := _key(list(others.values()))) is None:
        return arrays, None
    arrays, layouts = in_slots(arrays)
    return arrays, layouts and (layouts, type(first), placement(), tuple(names), rest, *others)


def _remember(memory: dict[Any, Any], key: Any, value: Any) -> None:
    if len(memory) >= _REMEMBERED_CALLS:
        memory.clear()
    memory[key] = value


def _each_input(convert: Callable[[Any], Traced], first: Any) -> Any:
    return Inputs(map(convert, first)) if isinstance(first, Inputs) else convert(first)


def blank_like(trace: Trace, out: Any) -> Traced:
    """Stands for an array that will receive a result, and whose elements are not read."""
    if not is_array(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    array = described(out.data if is_masked(out) else out)
    trace.has_host_arrays |= isinstance(array, np.ndarray)
    if isinstance(array, Resident) and not trace.has_residents:
        raise TypeError("out is on a CUDA device, and the input is on the host: move one of them")
    zeros = views.broadcast_to(constant(0, supported(real_of(array.dtype))), array.shape)
    blank = Traced(trace, zeros).astype(array.dtype)
    return blank.view(np.ma.MaskedArray) if is_masked(out) else blank


def _record(function: Callable[..., Any], trace: Trace, first: Any, keywords: Keywords) -> Any:
    def argument(value: Any) -> Traced:
        return traced(trace, value, is_argument=True)

    inputs = _each_input(argument, first)
    for name in _ARRAY_KEYWORDS:
        if is_array(value := keywords.get(name)):
            keywords = keywords | {name: argument(value)}
    if (out := keywords.get("out")) is not None:
        keywords = keywords | {"out": blank_like(trace, out)}
    return function(inputs, **keywords)
