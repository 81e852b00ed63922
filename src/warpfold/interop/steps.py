"""What the dialects share: looking at a step's operands, and leaving the step to its library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.standins import LAZY, Keywords, Method, map_arguments
from warpfold.fusing.step import OUTSIDE

ARGUMENTS = "with these arguments"


class Refused(Exception):
    """A rule leaves its step to the library. In messages, the reason follows the step's name."""

    def __init__(self, reason: str = "", remedy: str = OUTSIDE) -> None:
        super().__init__(reason)
        self.remedy = remedy


def require(condition: Any, reason: str = ARGUMENTS) -> None:
    if not condition:
        raise Refused(reason)


def leaves(tree: Any) -> list[Any]:
    """The values inside nested containers."""
    found: list[Any] = []

    def note(value: Any) -> Any:
        found.append(value)
        return value  # Or its container would be rebuilt, which some tuples do not allow.

    map_arguments(note, object, tree)
    return found


def operands_of(args: Sequence[Any], keywords: Keywords) -> list[Any]:
    return leaves((tuple(args), dict(keywords)))


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The items of an index, or of an `axis` argument."""
    return value if type(value) is tuple else (value,)


def is_pending(value: Any) -> bool:
    return type(value) in LAZY and value._cell.value is None


def known(value: Any) -> Any:
    """The value of a stand-in that has been computed. Anything else is returned as it is."""
    return value._cell.value if type(value) in LAZY and value._cell.value is not None else value


def is_ndarray_method(function: Any) -> bool:
    """Whether the step calls a method whose name NumPy's arrays have too."""
    return type(function) is Method and hasattr(np.ndarray, function.name)
