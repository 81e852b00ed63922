"""The error for NumPy code that cannot be compiled."""

from __future__ import annotations

import inspect
import linecache
import sys
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from warpfold.errors import ExplainedError
from warpfold.graph.dtypes import NotPlain

#: The remedy for a step that has no rule.
OUTSIDE = "Return what it needs from the fused function, and apply it to the result."
#: Packages whose frames may stand between the user's line and ours.
_NOT_THE_USERS = ("warpfold", "numpy", "torch", "xarray", "pandas")


class TraceError(ExplainedError, TypeError):
    """A fused function, or a reducer, did something that cannot be compiled.

    Examples:
        >>> try:
        ...     wf.fuse(lambda x: np.sort(x), strict=True)(np.ones(4))
        ... except wf.TraceError as error:
        ...     print(error.operation)
        np.sort
    """

    __module__ = "warpfold"
    section = "code-that-does-not-compile"
    #: The parts of its message.
    operation = remedy = ""


class UnknownLength(TraceError):
    """A length depends on the data. A fused call puts it in `Trace.shared`, and tries again."""

    operation, remedy = "a number of groups that depends on the data", "Pass groups=."

    def __init__(self, key: Hashable, length: Any) -> None:
        super().__init__(f"cannot compile {self.operation}\n{self.remedy}")
        self.key, self.length = key, length


def cannot_compile(operation: str, remedy: str) -> TraceError:
    """An error that names the operation, the user's line and a way out."""
    place = ""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS:
            path = frame.f_code.co_filename
            source = linecache.getline(path, line).strip()
            place = f"\n  at {path}:{line}" + (f"\n    {source}" if source else "")
            break
    error = TraceError(f"cannot compile {operation}{place}\n{remedy}")
    error.operation, error.remedy = operation, remedy
    return error


def call_as_numpy(
    name: str, implementation: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Call the rule for a NumPy function. Arguments that the rule lacks give a TraceError."""
    try:
        return implementation(*args, **keywords)
    except NotPlain as refusal:
        remedy = "Pass plain real arrays, such as x.filled(value), or z.real and z.imag."
        raise cannot_compile(f"np.{name} with {refusal.what}", remedy) from None
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **keywords)
        except TypeError as mismatch:
            parameters = inspect.signature(implementation).parameters
            unknown = [f"{keyword}=" for keyword in keywords if keyword not in parameters]
            what = unknown[0] if unknown else f"these arguments ({mismatch})"
            remedy = "Leave that argument out, or make this call outside the fused function."
            raise cannot_compile(f"np.{name} with {what}", remedy) from None
        raise
