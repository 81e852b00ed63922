"""The arguments of an `Accumulator`, checked and normalised so that they can be compared."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from warpfold.api.statistics import evaluate, inputs_of
from warpfold.arrays.groups import MOST_GROUPS
from warpfold.graph.dtypes import INT64
from warpfold.reducers.custom import Reducer
from warpfold.statistics.arguments import checked_count, checked_integer
from warpfold.streaming.recipe import DTypes, Recipe
from warpfold.streaming.states import States


class Settings(NamedTuple):
    statistics: str | tuple[str, ...] | Reducer
    axis: int | tuple[int, ...] | None
    keepdims: bool
    skipna: bool
    ddof: float
    min_count: int
    groups: int | None

    def states(self) -> States:
        # Equal reducers may differ, as 0 and 0.0 do, so they share nothing.
        return _states(self) if isinstance(self.statistics, Reducer) else _shared_states(self)


def _states(settings: Settings) -> States:
    statistics, axis, keepdims, skipna, ddof, min_count, groups = settings
    function = functools.partial(evaluate, statistics=statistics, ddof=ddof)
    return States(Recipe(function, axis, keepdims, skipna, min_count, groups))


@functools.lru_cache(maxsize=128)
def _shared_states(settings: Settings) -> States:
    states = _states(settings)
    # Every statistic takes integers, so this fails only for names that no piece could satisfy.
    states.format(DTypes((INT64,) * len(inputs_of((0, 0), settings.statistics)), None))
    return states


def checked_settings(
    statistics: Any, axis: Any, keepdims: Any, skipna: Any, ddof: Any, min_count: Any, groups: Any
) -> Settings:
    if isinstance(statistics, str):
        statistics = str(statistics)
    elif isinstance(statistics, Sequence):
        statistics = tuple(map(str, statistics))
    elif not isinstance(statistics, Reducer):
        raise TypeError(f"statistics must be a name, a list of names or a Reducer: {statistics!r}")
    if isinstance(axis, Sequence):
        axis = tuple(checked_integer("an axis", item) for item in axis)
    elif axis is not None:
        axis = checked_integer("an axis", axis)
    if not isinstance(ddof, numbers.Real):
        raise TypeError(f"ddof must be a number, not {ddof!r}")
    min_count = checked_count(min_count)
    if groups is not None and not 0 <= (groups := checked_integer("groups", groups)) <= MOST_GROUPS:
        raise ValueError(f"groups must lie between 0 and {MOST_GROUPS:,}, and is {groups:,}")
    return Settings(statistics, axis, bool(keepdims), bool(skipna), float(ddof), min_count, groups)
