"""Finds and replaces the arrays inside nested arguments and results."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.tracing.traced import Traced

PLAIN = frozenset((int, float, bool, str, type(None)))
_LEAVES = PLAIN | {np.ndarray, Traced, object}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to everything inside nested tuples, lists, dicts and dataclasses.

    A container in which nothing changes is not copied.
    """
    if type(tree) in _LEAVES:
        return function(tree)
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        unchanged = all(map(operator.is_, items, tree))
        return tree if unchanged else getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, dict):
        parts, set_part = tree, operator.setitem
    elif dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        parts = {field.name: getattr(tree, field.name, None) for field in dataclasses.fields(tree)}
        set_part = object.__setattr__  # type: ignore[assignment]
    else:
        return function(tree)
    rebuilt = tree
    for name, part in parts.items():
        if (mapped := map_leaves(function, part)) is not part:
            rebuilt = copy.copy(tree) if rebuilt is tree else rebuilt
            set_part(rebuilt, name, mapped)
    return rebuilt


def traced_leaves(tree: Any, kinds: tuple[type, ...] = (Traced,)) -> list[Any]:
    found = []

    def note(leaf: Any) -> Any:
        if isinstance(leaf, kinds):
            found.append(leaf)
        return leaf

    map_leaves(note, tree)
    return found
