"""exp, log and their kin in plain arithmetic, so that every target computes them alike."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir.core import Operation, Value

_EXPANSIONS: dict[str, Callable[..., Value]] = {}


def expand_elementary(operation: Operation) -> Value | None:
    expansion = _EXPANSIONS.get(operation.name)
    return expansion(*operation.operands) if expansion else None
