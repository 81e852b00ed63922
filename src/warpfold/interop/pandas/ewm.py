"""Rules for the methods of what `ewm` gives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from warpfold.api.ewm import ewm
from warpfold.fusing.standins import Method
from warpfold.interop.pandas.calls import Call, Rule
from warpfold.interop.pandas.windows import Statistic, Window
from warpfold.interop.steps import require


def _rate(call: Call, shell: Any) -> dict[str, Any]:
    """The arguments of `wf.ewm` that say how fast the weights fall."""
    if shell.times is None:
        require(math.isfinite(shell._com))
        return {"com": shell._com}
    times = pd.DatetimeIndex(shell.times)
    halflife = pd.Timedelta(shell.halflife).as_unit(times.unit).asm8.astype(np.int64)
    require(shell._com == 1 and halflife > 0)
    require(times.is_monotonic_increasing, "at times that are out of order")
    return {"halflife": float(halflife), "times": call.session.stand_in(times.asi8)}


def _model_and_statistic(call: Call, window: Window, bias: Any) -> tuple[Any, Statistic]:
    """pandas's answer for two rows, and the function that computes the statistic."""
    shell = window.shell
    model = window.ask(times=None if shell.times is None else pd.DatetimeIndex(shell.times)[:2])
    require(all(type(x) is bool for x in (bias, shell.adjust, shell.ignore_na)))
    options = _rate(call, shell) | {
        "adjust": shell.adjust,
        "ignore_na": shell.ignore_na,
        "min_count": shell.min_periods,
        "ddof": int(not bias),
    }

    def statistic(values: Any, is_taken: Any) -> Any:
        return call.session.apply(ewm, (values, call.function.name), {"where": is_taken, **options})

    return model, statistic


def _of_each(call: Call, x: Any, bias: Any = False, numeric_only: Any = False) -> Any:
    window = Window(call, x)
    return window.of_each(*_model_and_statistic(call, window, bias))


def _of_pairs(
    call: Call,
    x: Any,
    other: Any = None,
    pairwise: Any = None,
    bias: Any = False,
    numeric_only: Any = False,
) -> Any:
    window = Window(call, x)
    model, statistic = _model_and_statistic(call, window, bias)
    return window.of_pairs(model, other, statistic)


RULES: dict[Any, Rule] = {
    **{Method(name): _of_each for name in ("sum", "mean", "var", "std")},
    **{Method(name): _of_pairs for name in ("cov", "corr")},
}
