"""Repeats what a call recorded before, without running its Python again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from warpfold.arrays.libraries import Check
from warpfold.caches import Cache
from warpfold.graph.dtypes import Array
from warpfold.graph.ops import Node
from warpfold.tracing.frontend import Rule
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, node_of, trace_of, traced

# Floats stay out of keys, since 0.0 == -0.0, and arrays, since they change.
_KEY_TYPES = frozenset((int, bool, str, type(None), type))
#: How many different calls are remembered of each function.
REMEMBERED_CALLS = 256


class Inputs(tuple[Any, ...]):
    """Several arrays in the place of the first argument."""


def each_input(convert: Callable[[Any], Traced], first: Any) -> Any:
    return Inputs(map(convert, first)) if isinstance(first, Inputs) else convert(first)


def argument_key(values: Sequence[Any]) -> tuple[Any, ...] | None:
    """A cache key for these arguments, or None if one of them is a float, an array or an object."""
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is tuple or kind is list:
            value = argument_key(value)
            if value is None:
                return None
        elif kind not in _KEY_TYPES and not isinstance(value, np.dtype):
            return None
        key += kind, value
    return tuple(key)


def replayed(function: Rule) -> Rule:
    """Memoises a pure function of a traced array, so that a repeated call is only a look-up.

    The first argument may be a real array if another is traced.
    """
    first_name = function.__code__.co_varnames[0]
    recordings = Cache[tuple[Node, list[Array], list[Check]]](REMEMBERED_CALLS)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        first, *others = args or [keywords.pop(first_name)]
        if not isinstance(first, Traced):
            joined = trace_of(*traced_leaves((first, others, keywords)))
            assert joined is not None
            first = each_input(functools.partial(traced, joined), first)
        rest = argument_key((*others, *keywords.values())) if others or keywords else ()
        if type(first) is not Traced or rest is None:
            return function(first, *others, **keywords)
        trace = first.trace
        slot, checked = len(trace.arrays), len(trace.checks)
        key = (node_of(trace, first), slot, trace.has_float64, trace.has_fallback, rest, *keywords)
        if known := recordings.get(key):
            trace.arrays += known[1]
            trace.checks += known[2]
            return Traced(trace, known[0])
        result = function(first, *others, **keywords)
        if type(result) is Traced and type(trace) is Trace and not trace.shared:
            recordings[key] = result.node, trace.arrays[slot:], trace.checks[checked:]
        return result

    return cast(Rule, call)
