"""Makes a function of traced arrays callable on NumPy arrays too, and quick to call again."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from warpfold.arrays.libraries import (
    TORCH_COMPILER,
    holds_times,
    is_array,
    library_of,
    never_compiled_by_torch,
)
from warpfold.arrays.resident import Resident
from warpfold.caches import Cache
from warpfold.compound.times import placeholder
from warpfold.devices.outputs import store
from warpfold.fusing.standins import Lazy
from warpfold.graph.dtypes import is_viewed
from warpfold.runtime.options import placement
from warpfold.runtime.shortcuts import MISSED, Shortcut, Writer, no_shortcut
from warpfold.staging.remembered import Remembered, foreign_slot, in_slots
from warpfold.staging.staged import stage
from warpfold.tracing.labels import Labels
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.replay import REMEMBERED_CALLS, Inputs, argument_key, each_input, replayed
from warpfold.tracing.trace import Trace, described
from warpfold.tracing.traced import Traced, is_masked, traced

Function = TypeVar("Function", bound=Callable[..., Any])
Keywords = dict[str, Any]

#: Arrays under these names take the slots after the first argument's, in this order.
_ARRAY_KEYWORDS = ("where", "weights", "by", "times")


def entry(function: Function) -> Function:
    """Makes a public function of one whose first argument, and `out` if given, must be traced.

    A small call must cost little more than one look-up, so its program is kept and it is not
    traced again.
    """
    first_name, *names = function.__code__.co_varnames[: function.__code__.co_argcount]
    programs, in_trace = Cache[Remembered](REMEMBERED_CALLS), replayed(function)

    latest: Shortcut = no_shortcut

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if TORCH_COMPILER in sys.modules or (result := latest(args, keywords)) is MISSED:
            return look_up(args, keywords)
        return result

    @never_compiled_by_torch
    def look_up(args: tuple[Any, ...], keywords: Keywords) -> Any:
        nonlocal latest
        if (result := latest(args, keywords)) is not MISSED:  # With torch.compile loaded.
            return result
        if not args:
            if first_name not in keywords:
                return function(**keywords)  # Python names the missing argument.
            args = (keywords.pop(first_name),)
        first, key = args[0], None
        if type(first) is Traced:
            return in_trace(*args, **keywords)
        rest = argument_key((*args[1:], *keywords.values())) if keywords or len(args) > 1 else ()
        if type(first) is np.ndarray and rest is not None:
            key = (first.shape, first.strides, first.dtype, placement(), rest, *keywords)
            if known := programs.get(key):
                latest = known.shortcut = known.shortcut or _shortcut(known, args, keywords)
                result = latest(args, keywords)
                return known.run(args, args) if result is MISSED else result
        elif rest is not None and (found := foreign_slot(first)):
            key = (found[1], placement(), rest, *keywords)
            if known := programs.get(key):
                return known.run(args, found[:1])
        if len(args) > 1 + len(names) or keywords.keys() & names[: len(args) - 1]:
            return function(*args, **keywords)  # Python names the surplus argument.
        return on_arrays(first, keywords | dict(zip(names, args[1:], strict=False)), key)

    def on_arrays(first: Any, keywords: Keywords, key: Any) -> Any:
        arrays = [first]
        if key is None or (type(first) is np.ndarray and is_viewed(first.dtype)):
            arrays, key = _arrays_and_key(first, keywords)
            if key is not None and (known := programs.get(key)):
                return known.run(arrays, arrays)
        if stand_ins := traced_leaves((first, keywords), (Lazy,)):
            return stand_ins[0]._cell.owner.apply(call, (first,), keywords)
        if found := traced_leaves((first, keywords), (Traced, Labels)):
            inputs = each_input(functools.partial(_operand, found[0].trace), first)
            return in_trace(inputs, **keywords)
        library = library_of(first)
        if library and (joined := library.in_parts(call, first, keywords)) is not None:
            return joined
        staged = stage(
            lambda trace: _record(function, trace, first, keywords),
            names=lambda: {first_name: first, **keywords},
        )
        if key is not None:
            programs[key] = Remembered(staged, [(at, at) for at in range(len(arrays))])
        result = staged.run(staged.program(), staged.arrays)
        # Only now is `out` written, so it may overlap an input and no error half-writes it.
        return result if keywords.get("out") is None else store(keywords["out"], result)

    call.__module__ = "warpfold"
    return cast(Function, call)


def floats_as_text(value: Any) -> Any:
    """Lets a call with a float, or a list of them, be remembered: floats cannot be in its key."""
    if type(value) in (list, tuple):
        return list(map(floats_as_text, value))
    return ("float", value.hex()) if type(value) is float else value


def floats_from_text(value: Any) -> Any:
    if type(value) is list:
        return list(map(floats_from_text, value))
    return float.fromhex(value[1]) if type(value) is tuple else value


def _operand(trace: Trace, value: Any) -> Traced:
    """An input of a call inside a trace. Dates and time spans enter only as arguments."""
    if type(value) is Labels:
        return value.as_times("a function of warpfold")
    return traced(trace, value, is_argument=holds_times(value))


def traced_times(trace: Trace, times: Any, what: str) -> Traced:
    """The argument `times` of a window. `what` names its use in errors."""
    return traced(trace, times.as_times(what) if type(times) is Labels else times, is_argument=True)


def _shortcut(known: Remembered, args: tuple[Any, ...], keywords: Keywords) -> Shortcut:
    if not known.can_be_written(args):
        return no_shortcut
    writer = Writer(args, keywords)
    for name, value in zip(writer.arguments, (*args, *keywords.values()), strict=True):
        writer.require_like(name, value)
    return writer.returning(known.write(writer, writer.arguments))


def _arrays_and_key(first: Any, keywords: Keywords) -> tuple[list[Any], Any]:
    """The arrays in a call's slots, and its cache key. An array that comes twice allows no key."""
    names = [name for name in _ARRAY_KEYWORDS if isinstance(keywords.get(name), np.ndarray)]
    arrays = [*(first if type(first) is Inputs else [first]), *(keywords[name] for name in names)]
    if len(set(map(id, arrays))) < len(arrays):
        return arrays, None
    others = {name: value for name, value in keywords.items() if name not in names}
    if (rest := argument_key(list(others.values()))) is None:
        return arrays, None
    arrays, layouts = in_slots(arrays)
    return arrays, layouts and (layouts, type(first), placement(), tuple(names), rest, *others)


def blank_like(trace: Trace, out: Any) -> Traced:
    """Stands for an array that will receive a result, and whose elements are not read."""
    if not is_array(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    array = described(out.data if is_masked(out) else out)
    trace.has_host_arrays |= isinstance(array, np.ndarray)
    if isinstance(array, Resident) and not trace.has_residents:
        raise TypeError(
            f"out is on {array.home.place}, and the input is on the host: move one of them"
        )
    blank = placeholder(trace, array.dtype, array.shape)
    return blank.view(np.ma.MaskedArray) if is_masked(out) else blank


def _record(function: Callable[..., Any], trace: Trace, first: Any, keywords: Keywords) -> Any:
    def argument(value: Any) -> Traced:
        return traced(trace, value, is_argument=True)

    inputs = each_input(argument, first)
    for name in _ARRAY_KEYWORDS:
        if is_array(value := keywords.get(name)):
            keywords = keywords | {name: argument(value)}
    if (out := keywords.get("out")) is not None:
        keywords = keywords | {"out": blank_like(trace, out)}
    return function(inputs, **keywords)
