"""pandas's statistics of an array, as warpfold's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warpfold.api.reduce import reduce
from warpfold.graph.dtypes import bounds_of
from warpfold.interop.pandas.calls import Call
from warpfold.interop.steps import require


class Sample(NamedTuple):
    """What a statistic is taken of, with pandas's options."""

    call: Call
    values: Any
    axis: int | None
    #: A mask along the last axis, or None.
    kept: Any
    skipna: bool = True
    ddof: int = 1
    min_count: int = 0
    #: The `Groups` along the last axis, or None.
    by: Any = None

    def reduced(self, name: str, **options: Any) -> Any:
        where = {} if self.kept is None else {"where": self.kept}
        keys = {} if self.by is None else {"by": self.by}
        given = {"skipna": self.skipna, **where, **keys, **options}
        return self.call.session.apply(reduce, (self.values, name, self.axis), given)

    def of(self, values: Any) -> Sample:
        return self._replace(values=values)

    @property
    def is_float(self) -> bool:
        return bool(self.values.dtype.kind == "f")

    @property
    def numbers(self) -> Sample:
        return self.of(self.values.astype(np.int8)) if self.values.dtype.kind == "b" else self

    def require_count(self, least: int) -> None:
        """Refuses slices or groups with fewer elements, for which pandas gives integers a float."""
        if self.by is not None:
            count = self.of(self.by.codes).reduced("count").min()
        elif self.kept is not None:
            count = np.count_nonzero(self.kept)
        else:
            count = self.values.size if self.axis is None else self.values.shape[self.axis]
        require(self.call.holds(count >= least), "of too few integers, which changes the dtype")


def _total(name: str, x: Sample) -> Any:
    if x.is_float:
        return x.reduced(name, min_count=x.min_count)
    if x.min_count:
        x.require_count(x.min_count)
    return x.reduced(name)


def _extreme(name: str, x: Sample) -> Any:
    if x.is_float or x.kept is None:
        return x.reduced(name)
    if x.values.dtype.kind == "b":
        result = x.reduced("all" if name == "min" else "any")
    else:
        lowest, highest = bounds_of(x.values.dtype)
        neutral = x.values.dtype.type(highest if name == "min" else lowest)
        result = getattr(np, name)(np.where(x.kept, x.values, neutral), x.axis)
    x.require_count(1)
    return result


def _spread(name: str, x: Sample) -> Any:
    return x.numbers.reduced(name, ddof=x.ddof, min_count=x.ddof + 1)


def _count(x: Sample) -> Any:
    return x.of(x.values == x.values).reduced("count_nonzero")


def _any(x: Sample) -> Any:
    """pandas's default skips NaN, which would count as true."""
    is_true = x.values != 0
    return x.of(is_true & (x.values == x.values) if x.skipna else is_true).reduced("any")


def _moment(method: str, x: Sample) -> Any:
    name, least, unbiased = MOMENTS[method]
    x = x.of(x.values.astype(np.float64))
    count = _count(x).astype(np.float64)
    value = unbiased(x.reduced(name), count)
    if getattr(pd.Series([1.0] * least), name)() == 0:  # Before pandas 3.1, for a constant.
        value = np.where(x.reduced("var") == 0, 0.0, value)
    return np.where(count < least, np.nan, value)[()]


def _unbiased_skew(biased: Any, count: Any) -> Any:
    return biased * np.sqrt(count * (count - 1)) / (count - 2)


def _unbiased_kurtosis(biased: Any, count: Any) -> Any:
    return ((count + 1) * biased + 6) * (count - 1) / ((count - 2) * (count - 3))


#: For each method: warpfold's statistic, the fewest elements it needs, and its correction for bias.
MOMENTS = {"skew": ("skew", 3, _unbiased_skew), "kurt": ("kurtosis", 4, _unbiased_kurtosis)}
STATISTICS: dict[str, Callable[[Sample], Any]] = {
    "sum": functools.partial(_total, "sum"),
    **dict.fromkeys(("prod", "product"), functools.partial(_total, "prod")),
    **{name: functools.partial(_extreme, name) for name in ("min", "max")},
    **{name: functools.partial(_spread, name) for name in ("var", "std")},
    "mean": lambda x: x.numbers.reduced("mean"),
    "median": lambda x: x.numbers.reduced("median"),
    "sem": lambda x: _spread("std", x) / np.sqrt(_count(x)),
    "count": _count,
    "any": _any,
    "all": lambda x: x.of(x.values != 0).reduced("all"),
    "skew": functools.partial(_moment, "skew"),
    **dict.fromkeys(("kurt", "kurtosis"), functools.partial(_moment, "kurt")),
}
