"""The length of a time span in the unit of some times."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from warpfold.graph.dtypes import DType

_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": 7 * 86400, "D": 86400, "h": 3600, "m": 60, "s": 1}
_ATTOSECONDS = {unit: count * 10**18 for unit, count in _SECONDS.items()} | {
    unit: 1000**n for n, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms"])
}


def span_in_ticks(name: str, span: Any, dtype: DType) -> Any:
    """An exact `Fraction`, or NaN for NaT. NumPy's own conversions overflow without a word."""
    from fractions import Fraction  # Slow to import.

    span = getattr(span, "asm8", span)  # pandas's would lose their nanoseconds.
    if isinstance(span, datetime.timedelta):
        count, unit, step = span // datetime.timedelta(microseconds=1), "us", 1
    elif np.isnat(span):
        return np.nan
    else:
        count, (unit, step) = int(span.astype(np.int64)), np.datetime_data(span.dtype)
    tick, tick_step = np.datetime_data(dtype)
    if "generic" in (unit, tick):
        return Fraction(count)
    for sizes in (_MONTHS, _ATTOSECONDS):
        if unit in sizes and tick in sizes:
            return Fraction(count * step * sizes[unit], tick_step * sizes[tick])
    raise TypeError(
        f"a {name} of {span} has no fixed length in times of {dtype}: cast the times to days, "
        f"and give the {name} in those"
    )
