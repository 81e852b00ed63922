"""The error for NumPy code that cannot be compiled."""

from __future__ import annotations

import inspect
import linecache
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any


class TraceError(TypeError):
    """A fused function, or a reducer, did something that cannot be compiled."""

    __module__ = "warpfold"


def cannot_compile(operation: str, remedy: str) -> TraceError:
    """An error that names the operation, the user's line and a way out."""
    place = ""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("warpfold", "numpy"):
            path = frame.f_code.co_filename
            source = linecache.getline(path, line).strip()
            place = f"\n  at {path}:{line}" + (f"\n    {source}" if source else "")
            break
    return TraceError(f"cannot compile {operation}{place}\n{remedy}")


def refuse_keywords(name: str, implementation: Callable[..., Any], keywords: Iterable[str]) -> None:
    """Explain a TypeError, if its cause is a keyword of NumPy's that the traced form lacks."""
    parameters = inspect.signature(implementation).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for keyword in keywords:
        if keyword not in parameters:
            remedy = "Leave that argument out, or make this call outside the fused function."
            raise cannot_compile(f"{name} with {keyword}=", remedy) from None
