"""The error for NumPy code that cannot be compiled."""

from __future__ import annotations

import linecache
import sys
import traceback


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
