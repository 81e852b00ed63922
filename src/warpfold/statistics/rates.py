"""How fast weights decay: from alpha, span, com or halflife, at even steps or at given times."""

from __future__ import annotations

import datetime
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from warpfold.compound.times import Times
from warpfold.graph.dtypes import FLOAT32, FLOAT64, NAT, is_float
from warpfold.statistics.arguments import along_axes
from warpfold.statistics.spans import span_in_ticks
from warpfold.tracing.primitives import along, concatenate, fail_if, full_like
from warpfold.tracing.traced import Traced, is_masked

_RANGES = {
    "alpha": "above 0 and at most 1",
    "span": "finite and at least 1",
    "com": "finite and at least 0",
    "halflife": "finite and above 0",
}


class Rate(NamedTuple):
    """Each is a number or a stand-in."""

    #: What a step multiplies the earlier weights by.
    decay: Any
    #: The weight of a new element under `adjust=False`.
    alpha: Any
    #: Whether only the last element counts.
    forgets: Any = False
    is_timed: bool = False


def _checked(name: str, value: Any) -> Any:
    if isinstance(value, Traced) and value.dtype.kind in "iuf" and not value.shape:
        value, given = value.astype(FLOAT64), ""
    elif isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64):
        value, given = float(value), f", not {value}"
    else:
        raise TypeError(f"{name} must be a number, not {value!r}")
    is_above = {"span": value >= 1, "com": value >= 0}.get(name, value > 0)
    is_below = value <= 1 if name == "alpha" else value < math.inf
    fail_if(np.logical_not(is_above & is_below), f"{name} must be {_RANGES[name]}{given}")
    return value


def even_rate(name: str, value: Any) -> Rate:
    """Neither alpha nor the decay is taken from the other where that would cancel."""
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        raise TypeError(f"{name} must be a number: only halflife is a time span, beside times")
    value = _checked(name, value)
    if name == "halflife":
        with np.errstate(all="ignore"):
            return Rate(np.exp2(-1 / value), -np.expm1(-math.log(2) / value))
    if name == "alpha":
        return Rate(1 - value, value, value == 1)
    com = value if name == "com" else (value - 1) / 2
    return Rate(com / (1 + com), 1 / (1 + com), com == 0)


def _in_ticks(halflife: Any, times: Times) -> float:
    has_unit = isinstance(halflife, np.timedelta64) and halflife.dtype != np.dtype("m8")
    if not (has_unit or isinstance(halflife, datetime.timedelta)):
        raise TypeError(
            f"for times of {times.dtype}, halflife must be a time span such as "
            f"np.timedelta64(4, 'D'), not {halflife!r}"
        )
    return float(span_in_ticks("halflife", halflife, times.dtype))


def timed_rate(halflife: Any, times: Traced, shape: tuple[int, ...], axis: int) -> Rate:
    """`times` lie along the axis, or have as many axes as the data and broadcast to it."""
    if is_masked(times) or times.dtype.kind not in "iufmM":
        kind = "a masked array" if is_masked(times) else times.dtype
        raise TypeError(f"times must be dates, time spans or real numbers, not {kind}")
    if isinstance(times, Times):
        halflife, times = _in_ticks(halflife, times), times.ticks
        fail_if(times == NAT, "times must not be NaT")
    elif is_float(times.dtype):
        fail_if(~np.isfinite(times), "times must be finite")
    halflife, given = _checked("halflife", halflife), times.shape
    times = along_axes(times, [axis], len(shape)) if times.ndim == 1 else times
    fits = times.ndim == len(shape) and times.shape[axis] == shape[axis]
    if not fits or any(n not in (1, whole) for n, whole in zip(times.shape, shape, strict=True)):
        raise ValueError(
            f"times of shape {given} do not fit axis {axis} of the data's shape {shape}"
        )
    earlier, later = along(times, axis, 0, -1), along(times, axis, 1, None)
    fail_if(later < earlier, "times must be in order: sort the data by them first")
    # Integers are subtracted exactly, since float64 cannot tell today's nanoseconds apart.
    real = FLOAT64 if times.trace.has_float64 else FLOAT32
    exact = real if is_float(times.dtype) else np.dtype(np.uint64)
    halvings = (later.astype(exact) - earlier.astype(exact)).astype(real) / halflife
    # A join is stored, so lines that share their times share these exponentials.
    first = full_like(along(times, axis, 0, 1), 1, real)
    decay, alpha = np.exp2(-halvings), -np.expm1(-math.log(2) * halvings)
    return Rate(concatenate([first, decay], axis), concatenate([first, alpha], axis), is_timed=True)
