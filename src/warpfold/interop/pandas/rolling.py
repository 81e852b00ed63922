"""Rules for the methods of what `rolling` gives."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

from warpfold.api.entry import entry
from warpfold.api.rolling import reach_of, window_length_bound
from warpfold.api.statistics import evaluate
from warpfold.frontends.numpy.durations import as_bounds, bounds_in_time
from warpfold.fusing.standins import Method
from warpfold.graph.dtypes import FLOAT64
from warpfold.graph.nodes import constant
from warpfold.interop.pandas.calls import Call, Rule
from warpfold.interop.pandas.statistics import MOMENTS
from warpfold.interop.pandas.tables import shared_view
from warpfold.interop.pandas.windows import Statistic, Window
from warpfold.interop.steps import require
from warpfold.statistics.windowing import Bounds, Windowing
from warpfold.tracing.traced import traced

_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
#: By time, these take up to twice as long on one core as pandas's running sums.
_SLOWER_BY_TIME = ("cov", "corr", *MOMENTS)


@entry
def rolling(
    x: Any,
    name: str,
    extent: Any,
    where: Any,
    min_count: int,
    other: Any = None,
    times: Any = None,
    longest: int | None = None,
    ddof: int = 0,
    q: float = 0.5,
    method: str = "linear",
) -> Any:
    """`wf.rolling` with pandas's ends of a window, and with any quantile.

    `extent` is a window's reach, or with `times` the other arguments of `bounds_in_time`.
    """
    inputs = [x] if other is None else [x, traced(x.trace, other, is_argument=True)]
    window: tuple[int, int] | Bounds = (
        extent if times is None else as_bounds(bounds_in_time(times, *extent), longest)
    )
    windowing = Windowing(inputs, -1, window, where, min_count=min_count)
    if name == "quantile":
        return windowing.select(name, method, constant(q, FLOAT64), FLOAT64)
    return evaluate(windowing, name, ddof)


def _extent(call: Call, shell: Any) -> dict[str, Any]:
    """The arguments of `rolling` that say which elements a window has."""
    center, closed = bool(shell.center), shell.closed or "right"
    if (ticks := shell._win_freq_i8) is None:
        require(pd.api.types.is_integer(shell.window) and 0 < shell.window < 1 << 62)
        low, high = reach_of(int(shell.window), center)
        low, high = low - (closed in ("left", "both")), high - (closed in ("left", "neither"))
        require(low < high)
        return {"extent": (low, high)}
    require(type(shell._on) in (pd.DatetimeIndex, pd.TimedeltaIndex) and ticks > 0)
    require(shell._on.is_monotonic_increasing, "at times that run backwards")
    require(not center or shell._on.asi8[-1] < np.iinfo(np.int64).max)
    if call.function.name in _SLOWER_BY_TIME:
        call.prefer_pandas("over a window of time")
    times, span = shared_view(shell._on.asi8), (int(ticks), center, closed)
    found = {"extent": span, "times": call.session.stand_in(times)}
    if call.function.name in ("median", "quantile"):
        found["longest"] = window_length_bound(times, *span)
    return found


def _model_and_statistic(
    call: Call, window: Window, ddof: Any = 0, **options: Any
) -> tuple[Any, Statistic]:
    """pandas's answer for two rows, and the function that computes the statistic."""
    shell, name = window.shell, call.function.name
    require(shell.step in (None, 1) and len(window.table.index) > 1)
    model = window.ask(window=2, min_periods=None, on=window.column_of_times)
    require(type(ddof) is int and ddof >= 0)
    options |= _extent(call, shell)
    least = int(shell.window if shell.min_periods is None else shell.min_periods)

    def of_windows(own: str, x: Any, where: Any, fewest: int = 0, **others: Any) -> Any:
        given = {"where": where, "min_count": max(least, fewest), **options, **others}
        return call.session.apply(rolling, (x, own), given)

    def statistic(values: Any, is_taken: Any) -> Any:
        if name == "count":  # It counts an infinity, and `min_periods` counts rows.
            return of_windows("sum", (values == values).astype(np.float64), True)
        if name in MOMENTS:
            own, fewest, unbiased = MOMENTS[name]
            count = of_windows("count", values, is_taken).astype(np.float64)
            value = unbiased(of_windows(own, values, is_taken, fewest), count)
            if np.isnan(of_constant := _of_constant(name)):
                return value
            return np.where(of_windows("var", values, is_taken, fewest) == 0, of_constant, value)
        x, other = values if type(values) is tuple else (values, None)
        return of_windows(name, x, is_taken, ddof + (name != "sum"), other=other, ddof=ddof)

    return model, statistic


@functools.cache
def _of_constant(name: str) -> float:
    """What pandas gives as this moment of a constant window. From pandas 3.1 it is NaN."""
    return float(getattr(pd.Series([1.0] * 4).rolling(4), name)().iloc[-1])


def _plain(call: Call, x: Any, numeric_only: Any = False) -> Any:
    window = Window(call, x)
    return window.of_each(*_model_and_statistic(call, window))


def _spread(call: Call, x: Any, ddof: Any = 1, numeric_only: Any = False) -> Any:
    window = Window(call, x)
    return window.of_each(*_model_and_statistic(call, window, ddof))


def _quantile(
    call: Call, x: Any, q: Any, interpolation: Any = "linear", numeric_only: Any = False
) -> Any:
    require(type(q) in (int, float, np.float64) and 0 <= q <= 1)
    require(type(interpolation) is str and interpolation in _INTERPOLATIONS)
    window = Window(call, x)
    return window.of_each(*_model_and_statistic(call, window, q=float(q), method=interpolation))


def _of_pairs(
    call: Call,
    x: Any,
    other: Any = None,
    pairwise: Any = None,
    ddof: Any = 1,
    numeric_only: Any = False,
) -> Any:
    window = Window(call, x)
    require(ddof == 1 or call.function.name == "cov")
    model, statistic = _model_and_statistic(call, window, ddof)
    return window.of_pairs(model, other, statistic)


RULES: dict[Any, Rule] = {
    **{Method(name): _plain for name in ("sum", "mean", "min", "max", "count", "median", *MOMENTS)},
    **{Method(name): _spread for name in ("var", "std")},
    **{Method(name): _of_pairs for name in ("cov", "corr")},
    Method("quantile"): _quantile,
}
