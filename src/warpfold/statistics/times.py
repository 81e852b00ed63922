"""Statistics of dates and time spans, made of those of their ticks. NaT is the lowest int64."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from warpfold.compound.times import Times
from warpfold.graph.dtypes import INT64, NAT, Array, DType
from warpfold.graph.nodes import EVERY_ELEMENT, constant
from warpfold.reducers import ticks
from warpfold.statistics.record import Statistic, refuse_times
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, traced


def _dtype_of(selection: Selection) -> DType:
    dtype = selection.operands[0].dtype
    if selection.dtype is not None and np.dtype(selection.dtype) not in (dtype, dtype.char):
        raise TypeError(f"a statistic of {dtype} keeps that dtype: cast the array, or the result")
    return dtype


def _exactly(initial: Any, dtype: DType) -> Array:
    """As in NumPy, an integer counts the array's unit. Unlike there, nothing rounds or wraps."""
    if str(initial) == "NaT":
        return np.array("NaT", dtype)
    # NumPy would take pandas's scalars for Python's, which have no nanoseconds.
    value = getattr(initial, "asm8", initial)
    is_pythons = isinstance(value, str | datetime.date | datetime.timedelta)
    given = np.array(value, dtype.char if is_pythons else None)
    if given.dtype.kind not in ("i", "u", dtype.kind):
        raise TypeError(f"initial must be a {dtype.type.__name__}, not {initial!r}")
    held = given.astype(dtype)
    if (np.isnat(held) | (held.astype(given.dtype) != given)).any():
        raise ValueError(f"initial is {initial!r}, which {dtype} cannot hold")
    return held


def _initial_ticks(selection: Selection) -> Traced | None:
    initial, dtype = selection.initial, _dtype_of(selection)
    if isinstance(initial, Times) and initial.dtype == dtype:
        return initial.ticks
    if initial is None:
        return None
    return traced(selection.trace, _exactly(initial, dtype).view(INT64))


def _shifted(x: Traced, step: int) -> Traced:
    """A step of -1 wraps NaT from below every other value to above, and keeps their order."""
    # A constant, so that statistics which shift alike share their fields.
    return x + Traced(x.trace, constant(step, INT64)) if step else x


def extreme(statistic: Statistic, selection: Selection, *, is_max: bool) -> Times:
    """A skipped NaT is put where it loses, so it is also what no elements give."""
    step = -1 if is_max != selection.skips_nan else 0
    start = _initial_ticks(selection)
    keys = selection.over(
        _shifted(selection.operands[0].numbers[0], step),
        initial=None if start is None else _shifted(start, step),
    )
    value = _shifted(statistic.of_real(keys.but(has_where=False, skips_nan=False)), -step)
    if selection.has_where and start is None and not selection.skips_nan:
        value = where(selection.count() == 0, NAT, value)
    return Times(value, _dtype_of(selection))


def position(statistic: Statistic, selection: Selection, *, is_max: bool) -> Traced:
    step = -1 if is_max and not selection.skips_nan else 0
    return statistic.of_real(selection.over(_shifted(selection.operands[0].numbers[0], step)))


def span_between(selection: Selection, first: Traced, last: Traced) -> Times:
    (start,), (end,) = first.numbers, last.numbers
    dtype, span = np.dtype(first.dtype.str.replace("M", "m", 1)), end - start
    _require_fit("ptp", selection, dtype, (span < 0) & (start != NAT))
    return Times(where(start == NAT, NAT, span), dtype)


def total(statistic: Statistic, selection: Selection) -> Times:
    dtype, start = _dtype_of(selection), _initial_ticks(selection)
    if dtype.kind == "M":
        refuse_times(statistic, selection)
    _refuse_weights(statistic, selection)
    parameters = () if start is None else (selection.scalar("initial", start, INT64), EVERY_ELEMENT)
    value, overflows = selection.folds(
        "sum", ticks.total, INT64, (selection.x,), parameters, has_initial=start is not None
    )
    _require_fit("sum", selection, dtype, overflows)
    return Times(value, dtype)


def mean(statistic: Statistic, selection: Selection) -> Times:
    dtype = _dtype_of(selection)
    _refuse_weights(statistic, selection)
    reducer = ticks.mean_of_dates if dtype.kind == "M" else ticks.mean_of_spans
    return Times(selection.fold("mean", reducer, INT64, (selection.x,)), dtype)


def _refuse_weights(statistic: Statistic, selection: Selection) -> None:
    if selection.weights is not None:
        raise TypeError(
            f"the {statistic.name} of {_dtype_of(selection)} takes no weights: repeat the elements"
        )


def _require_fit(name: str, selection: Selection, dtype: DType, overflows: Traced) -> None:
    if selection.min_count:
        overflows = overflows & (selection.count() >= selection.min_count)
    message = f"the {name} does not fit {dtype}: cast the array to a coarser unit"
    selection.fail_if(overflows, message, OverflowError)
