"""Which arrays may meet in one call, and the error that names those that may not."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.resident import Resident
from warpfold.devices.errors import DeviceError
from warpfold.tracing.trace import Trace

#: Gives a call's arguments by name. It is only called for an error.
Names = Callable[[], Mapping[str, Any]]


def by_parameter(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Mapping[str, Any]:
    try:
        return inspect.signature(function).bind(*args, **keywords).arguments
    except ValueError:  # Some built-in functions have no signature.
        return {"args": args, **keywords}


def name_where(is_meant: Callable[[Any], bool], arguments: Mapping[str, Any]) -> str:
    """How a message names the argument that passes the test, such as "argument pair[1]"."""
    pending = list(arguments.items())
    for name, given in pending:
        if is_meant(given):
            return f"argument {name}"
        if isinstance(given, tuple | list | dict):
            items = given.items() if isinstance(given, dict) else enumerate(given)
            pending += [(f"{name}[{key!r}]", item) for key, item in items]
    return "an array that the function holds"


def name_of_slot(trace: Trace, names: Names, slot: int) -> str:
    original = trace.originals().get(id(trace.arrays[slot]))
    return name_where(lambda given: given is original, names())


def require_combinable(trace: Trace, names: Names) -> None:
    """Raises for arrays of two libraries, or of two devices. A labelling library mixes freely."""
    named = functools.partial(name_of_slot, trace, names)
    for one, other in itertools.combinations(trace.held, 2):
        if one.is_labelling == other.is_labelling:
            first, second = (named(min(trace.held[library])) for library in (one, other))
            raise TypeError(
                f"{first} belongs to {one.name} and {second} to {other.name}, which cannot be "
                "combined: convert one of them"
            )
    if trace.has_residents and (trace.has_host_arrays or _has_placeholders(trace)):
        slots = list(enumerate(trace.arrays))
        there, place = next((slot, x.home.place) for slot, x in slots if isinstance(x, Resident))
        here = [slot for slot, x in slots if x.shape and not isinstance(x, Resident)]
        raise DeviceError(
            f"{named(there)} is on {place} and {named(here[0]) if here else 'out'} is on "
            "the host: move one of them, so that both are in the same place"
        )


def _has_placeholders(trace: Trace) -> bool:
    return not all(isinstance(x, Resident | np.ndarray) for x in trace.arrays)
