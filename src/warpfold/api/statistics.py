"""Turns the `statistics` argument of `wf.reduce` into results, given a `Selection`.

Each is an elementwise function of what `Selection.results` returns, and takes nothing from the
static shape. So an accumulator can supply the states.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.compound.times import Times
from warpfold.graph.dtypes import NAT, float_or_default
from warpfold.reducers.custom import Reducer
from warpfold.statistics.catalog import NAMES, STATISTICS
from warpfold.statistics.selection import Selection
from warpfold.tracing.nesting import map_leaves
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def takes_several(statistics: Any) -> bool:
    """Whether these statistics are of two arrays, as cov is, or may be of any number."""
    names = statistics if isinstance(statistics, list | tuple) else [statistics]
    return isinstance(statistics, Reducer) or any(
        name in NAMES and STATISTICS[name].arrays == 2 for name in names
    )


def inputs_of(x: Any, statistics: Any) -> tuple[Any, ...]:
    """The arrays in `x`. A tuple is several for a `Reducer`, cov and corr, and otherwise one."""
    if not isinstance(x, tuple):
        return (x,)
    if not x and isinstance(statistics, Reducer):
        raise ValueError("a reducer needs at least one array")
    return x if x and takes_several(statistics) else (x,)


def evaluate(selection: Selection, statistics: Any, ddof: Any = 0) -> Any:
    """What `wf.reduce` returns for a name, a list of names or a `Reducer`."""
    selection = selection.but(ddof=ddof)
    if isinstance(statistics, Reducer):
        if selection.weights is not None:
            raise ValueError(
                "a Reducer takes no weights: pass them beside x in a tuple, and use them in lift"
            )
        return map_leaves(lambda x: _unless_too_few(selection, x), selection.custom(statistics))
    names = checked_names(statistics)
    return packed(statistics, [_named(selection, name) for name in names])


def packed(statistics: str | Sequence[str], results: Sequence[Any]) -> Any:
    """The one result for a name, or a named tuple for a list of names."""
    return results[0] if isinstance(statistics, str) else named_tuple(tuple(statistics), results)


def checked_names(statistics: Any, known: Sequence[str] = NAMES) -> tuple[str, ...]:
    """The names in a `statistics` argument that is no `Reducer`."""
    if not isinstance(statistics, Sequence):
        raise TypeError(f"statistics must be a name, a list of names or a Reducer: {statistics!r}")
    names = (statistics,) if isinstance(statistics, str) else tuple(statistics)
    for name in names:
        if name not in known:
            raise ValueError(f"unknown statistic {name!r}: use {', '.join(known)}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"statistics must be one or more different names, not {statistics!r}")
    return names


def _named(selection: Selection, name: str) -> Traced:
    statistic, given = STATISTICS[name], len(selection.operands)
    if selection.weights is not None and isinstance(statistic.weighted, str):
        raise ValueError(f"{name} takes no weights: {statistic.weighted}")
    if selection.min_count and not selection.gives_masked and statistic.too_few == "refused":
        raise ValueError(
            f'{name} takes no min_count, since it has no NaN: ask for "count" beside it'
        )
    if statistic.arrays == 2 and given != 2:
        raise ValueError(f"{name} takes a tuple of two arrays, (x, y), and was given {given}")
    if statistic.arrays == 1 and given != 1:
        raise ValueError(f"{name} takes one array: only count can stand beside cov and corr")
    result = statistic(selection)
    if statistic.too_few == "unchanged":
        return result
    return _unless_too_few(selection, result, -1 if statistic.too_few == "-1" else None)


def _unless_too_few(selection: Selection, result: Traced, missing: int | None = None) -> Traced:
    """Puts `missing`, or else NaN or NaT, in slices of under min_count elements, unless masked."""
    if not selection.min_count or selection.gives_masked:
        return result
    is_enough = selection.has_enough()
    if isinstance(result, Times):
        return result.rearranged(lambda ticks: where(is_enough, ticks, NAT))
    if missing is None:
        return result.with_each_part(
            lambda part: where(is_enough, part.astype(float_or_default(part.dtype)), math.nan)
        )
    return where(is_enough, result, missing)


@functools.lru_cache(maxsize=256)
def _tuple_type(names: tuple[str, ...]) -> Any:
    make_type: Callable[..., Any] = collections.namedtuple
    kind = make_type("Statistics", names)
    kind.__reduce__ = lambda self: (named_tuple, (names, tuple(self)))
    return kind


def named_tuple(names: tuple[str, ...], values: Sequence[Any]) -> Any:
    """The result for a list of statistics. Its pickles name this function, so it must not move."""
    return _tuple_type(names)._make(values)
