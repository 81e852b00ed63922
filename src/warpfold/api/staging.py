"""Traces a function on concrete arguments, and runs what it recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import Array
from warpfold.graph.nodes import Node
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced, node_of
from warpfold.runtime.program import Program, program_for

_PLAIN = frozenset((int, float, bool, str, type(None)))
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__cuda_array_interface__")
#: Marks the place of a kernel's result in what a function returned.
_RESULT = object()


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to everything inside nested tuples, lists and dicts."""
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        unchanged = all(map(lambda new, old: new is old, items, tree))
        return tree if unchanged else getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, dict):
        mapped = {key: map_leaves(function, item) for key, item in tree.items()}
        return tree if all(mapped[key] is item for key, item in tree.items()) else mapped
    return function(tree)


def holds_traced(tree: Any) -> bool:
    if isinstance(tree, dict):
        tree = tuple(tree.values())
    return any(map(holds_traced, tree)) if isinstance(tree, tuple | list) else type(tree) is Traced


def traced_arguments(trace: Trace, arguments: Any) -> Any:
    """Arrays become traced arguments. Anything else reaches the function as it is."""

    def convert(value: Any) -> Any:
        if type(value) is not np.ndarray:
            if type(value) in _PLAIN or isinstance(value, np.generic | type):
                return value
            if not any(hasattr(type(value), protocol) for protocol in _ARRAY_PROTOCOLS):
                return value
        return Traced(trace, trace.argument(value), is_argument=True)

    return map_leaves(convert, arguments)


class Staged(NamedTuple):
    """One call, traced."""

    arrays: list[Array]
    #: The function's results, then one flag for each of `errors`.
    outputs: tuple[Node, ...]
    errors: list[str]
    structure: Any

    def program(self) -> Program:
        return program_for(self.outputs)

    def run(self, program: Program, arrays: list[Array]) -> Any:
        values = program(arrays)
        for message, failed in zip(self.errors[::-1], reversed(values), strict=False):
            if failed:
                raise ValueError(message)
        if self.structure is _RESULT:
            return values[0] if values[0].ndim else values[0][()]
        results: Iterator[Any] = (value if value.ndim else value[()] for value in values)
        return map_leaves(lambda leaf: next(results) if leaf is _RESULT else leaf, self.structure)


def stage(record: Callable[[Trace], Any]) -> Staged:
    trace = Trace()
    outputs: list[Node] = []

    def collect(leaf: Any) -> Any:
        if type(leaf) is not Traced:
            return leaf
        outputs.append(node_of(trace, leaf))
        return _RESULT

    try:
        structure = map_leaves(collect, record(trace))
    finally:
        trace.close()
    outputs += [flag for flag, _ in trace.checks]
    return Staged(trace.arrays, tuple(outputs), [text for _, text in trace.checks], structure)


def stage_call(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Staged:
    def record(trace: Trace) -> Any:
        named = traced_arguments(trace, keywords) if keywords else keywords
        return function(*traced_arguments(trace, args), **named)

    return stage(record)
