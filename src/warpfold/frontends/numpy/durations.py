"""Windows that span a length of time, as the bounds that `ops.Windowed` takes."""

from __future__ import annotations

import datetime
import math
import numbers
from typing import Any

import numpy as np

from warpfold.frontends.numpy.searching import loaded, rank_in
from warpfold.graph.dtypes import FLOAT64, INT64, NAT, DType, is_float, is_time
from warpfold.reducers.keys import integer_key
from warpfold.statistics.spans import span_in_ticks
from warpfold.statistics.windowing import Bounds
from warpfold.tracing.errors import UnknownLength
from warpfold.tracing.primitives import coordinates, fail_if, where
from warpfold.tracing.traced import Traced, is_masked

_MOST = int(np.iinfo(INT64).max)
# The longest window is sought at every so many elements, and is that much too long at most.
_SAMPLING = 64


def _in_ticks(window: Any, dtype: DType) -> Any:
    """A window's length in the unit of these times, as a float or a `Fraction`."""
    from fractions import Fraction  # Slow to import.

    is_span = isinstance(window, np.timedelta64 | datetime.timedelta)
    is_number = isinstance(window, numbers.Real) and not isinstance(window, bool)
    if is_span != is_time(dtype) or not (is_span or is_number):
        wanted = "a np.timedelta64" if is_time(dtype) else "a number"
        raise TypeError(f"with times of {dtype}, window must be {wanted}, not {window!r}")
    if is_span:
        length = span_in_ticks("window", window, dtype)
    elif isinstance(window, numbers.Integral):
        length = Fraction(int(window))  # Half of it must be exact.
    else:
        length = window.item() if isinstance(window, np.generic) else window
    if not length > 0:
        raise ValueError(f"window must be longer than 0, and is {window!r}")
    return length


def _shifted(ticks: Traced, step: float, *, is_closed: bool) -> Any:
    """The last key that is at most, or with `is_closed` below, each time plus the step."""
    if is_float(ticks.dtype):
        keys = integer_key(ticks + float(step) + 0)
        # A step too small to change a time must still leave that time inside its window.
        own = integer_key(ticks) - (step < 0)
        return np.minimum(keys - is_closed, own) if step < 0 else keys - is_closed
    step = min(max(step, -(2**64)), 2**64)
    whole = math.ceil(step) - 1 if is_closed else math.floor(step)
    # The result stays below the last int64, since gradients add 1 to it.
    whole = min(max(whole, NAT - _MOST), _MOST - 1 - NAT)
    held: Any = np.clip(ticks, max(NAT - whole, NAT), min(_MOST - 1 - whole, _MOST))
    return held + ((whole - NAT) % 2**64 + NAT)  # A step beyond int64 wraps, and so does the sum.


def bounds_in_time(times: Traced, window: Any, center: bool, closed: str = "right") -> list[Traced]:
    """The lines of `ops.Windowed`. `closed` has the meaning that it has in pandas."""
    length = _in_ticks(window, times.dtype)
    key = "windows in time", times.numbers[0].node, length, center, closed
    lines: list[Traced] = times.trace.once(key, lambda: _lines(times, length, center, closed))
    return lines


def _lines(times: Traced, length: float, center: bool, closed: str) -> list[Traced]:
    if times.ndim != 1 or times.dtype.kind in "bc" or is_masked(times):
        raise TypeError("times must be one line of dates, time spans or real numbers, with no mask")
    ticks: Any = times.numbers[0]
    if is_float(ticks.dtype):
        ticks = ticks.astype(FLOAT64) + 0
        keys, is_missing = integer_key(ticks), ~np.isfinite(ticks)
    else:
        # A window starts after a key, so a time of 0 must not have the lowest.
        keys = ticks = integer_key(ticks + 1) if ticks.dtype == np.uint64 else ticks.astype(INT64)
        is_missing = keys == NAT
        if center or not is_time(times.dtype):
            is_at_end = (is_missing & (not is_time(times.dtype))) | ((keys == _MOST) & center)
            fail_if(is_at_end, f"a time is too near an end of {times.dtype}'s range for a window")
    is_bad = (keys[1:] < keys[:-1]).any() | is_missing.any()
    fail_if(is_bad, "times must be in order, earliest first, with no NaN or NaT: sort the data")
    back, position = length / 2 if center else length, coordinates(times.trace, len(times))
    starts = _shifted(ticks, -back, is_closed=closed in ("left", "both"))
    is_open = closed in ("left", "neither")
    lines = [keys, starts, position, position]
    if center or is_open:
        lines[2:] = keys, _shifted(ticks, back if center else 0, is_closed=is_open)
    # The error comes after the kernels, which on times out of order would take hours.
    return [where(is_bad, position, line) for line in lines]


def longest_window(lines: list[Traced]) -> Traced:
    """No window has more elements than this."""
    entered, after, left, until = lines
    count = len(entered)
    firsts = coordinates(entered.trace, -(-count // _SAMPLING)) * _SAMPLING
    lasts: Any = np.minimum(firsts + (_SAMPLING - 1), count - 1)
    ends = rank_in(left, loaded(until, lasts), "right")
    longest: Traced = (ends - rank_in(entered, loaded(after, firsts), "right")).max(initial=1)
    return longest


def as_bounds(lines: list[Traced], longest: int | None = None) -> Bounds:
    """If the longest window is needed and not given, the fused call computes it and comes again."""

    def known() -> int:
        shared, key = lines[0].trace.shared, ("longest window", *(x.node for x in lines))
        if longest is None and key not in shared:
            raise UnknownLength(key, longest_window(lines))
        return int(longest or shared[key])

    return Bounds(lines, known)
