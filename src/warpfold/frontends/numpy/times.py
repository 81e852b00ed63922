"""NumPy's reductions of dates and time spans, which are fewer than warpfold's and skip less."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.compound.times import Times
from warpfold.frontends.numpy import reductions
from warpfold.statistics.arguments import or_default
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.traced import Traced

RULES = Rules()

# Of NumPy's nan-functions, only nanmin and nanmax take NaT for a NaN.
_SPELLINGS: dict[Callable[..., Any], str] = {
    reductions.min: "min amin",
    reductions.max: "max amax",
    reductions.nanmin: "nanmin",
    reductions.nanmax: "nanmax",
    reductions.argmin: "argmin nanargmin",
    reductions.argmax: "argmax nanargmax",
    reductions.ptp: "ptp",
    reductions.sum: "sum nansum",
    reductions.mean: "mean nanmean",
}


def _raise_as_numpy(function: Any, a: Times, given: dict[str, Any]) -> None:
    """Has NumPy try the call on at most one element, since it refuses the mean of dates, say."""
    if isinstance(given.get("initial"), Traced):
        given = given | {"initial": np.zeros((), given["initial"].dtype)[()]}
    if or_default(given.get("where", True), True) is not True:
        given = given | {"where": np.array(True)}
    function(np.zeros([0 if extent == 0 else 1 for extent in a.shape], a.dtype), **given)


def _rule(function: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(ours)

    @functools.wraps(ours)
    def rule(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords).arguments
        a = given.pop("a")
        if not isinstance(a, Times) or any(given.get(x) is not None for x in ("dtype", "out")):
            raise cannot_compile(
                f"np.{function.__name__} with dtype= or out=, for dates or time spans",
                "Leave that argument out.",
            )
        _raise_as_numpy(function, a, given)
        initial = or_default(given.get("initial"), None)
        if initial is not None and not isinstance(initial, Traced):
            given["initial"] = np.array(initial, a.dtype)  # NumPy rounds it to the array's unit.
        return ours(a, **given)

    return rule


for _ours, _names in _SPELLINGS.items():
    for _function in (getattr(np, name) for name in _names.split()):
        RULES[_function] = _rule(_function, _ours)
