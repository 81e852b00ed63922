"""The statistics that `wf.reduce` knows by name, as functions of a `Selection`.

Each is an elementwise function of what `Selection.results` returns, and takes nothing from the
static shape. So a subclass that overrides `results` can supply states from anywhere.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.api.nesting import map_leaves
from warpfold.api.reduction import Selection
from warpfold.graph.dtypes import float_or_default
from warpfold.graph.functions import where
from warpfold.graph.traced import Traced
from warpfold.reducers.custom import Reducer

#: The method of `Selection` behind each statistic that needs only its name.
_METHODS = {
    **dict.fromkeys(("sum", "prod"), "accumulate"),
    "mean": "mean",
    **dict.fromkeys(("min", "max", "absmax"), "extreme"),
    "ptp": "ptp",
    **dict.fromkeys(("argmin", "argmax"), "position"),
    **dict.fromkeys(("any", "all"), "truth"),
    **dict.fromkeys(("count", "count_nonzero"), "occurrences"),
    **dict.fromkeys(("norm", "logsumexp"), "real"),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), "bitwise"),
}
#: Likewise, for those that are given ddof.
_WITH_DDOF = {
    **dict.fromkeys(("var", "std"), "spread"),
    **dict.fromkeys(("skew", "kurtosis", "cov", "corr"), "moment"),
}
NAMES = (*_METHODS, *_WITH_DDOF)
_OF_TWO = ("cov", "corr")

#: What to do instead, for each statistic that takes no weights.
_WITHOUT_WEIGHTS = {
    "prod": "take the product of x ** weights",
    "logsumexp": "take that of x + np.log(weights)",
    "bitwise_xor": "pass where=weights % 2 == 1",
    "a Reducer": "pass them beside x in a tuple, and use them in lift",
}
_WITHOUT_NAN = ("any", "all", "bitwise_and", "bitwise_or", "bitwise_xor")


def takes_several(statistics: Any) -> bool:
    """Whether these are of more than one array, or may be."""
    names = statistics if isinstance(statistics, list | tuple) else [statistics]
    return isinstance(statistics, Reducer) or any(name in _OF_TWO for name in names)


def inputs_of(x: Any, statistics: Any) -> tuple[Any, ...]:
    """A tuple is several arrays for a `Reducer`, cov and corr. For the rest it is one array."""
    if not isinstance(x, tuple):
        return (x,)
    if not x and isinstance(statistics, Reducer):
        raise ValueError("a reducer needs at least one array")
    return x if x and takes_several(statistics) else (x,)


def evaluate(selection: Selection, statistics: Any, ddof: Any = 0) -> Any:
    """What `wf.reduce` returns for a name, a list of names or a `Reducer`."""
    selection = selection.in_kind()
    if isinstance(statistics, Reducer):
        return _custom(selection, statistics)
    if isinstance(statistics, str):
        return _named(selection, statistics, ddof)
    if not isinstance(statistics, Sequence):
        raise TypeError(f"statistics must be a name, a list of names or a Reducer: {statistics!r}")
    results = [_named(selection, name, ddof) for name in statistics]
    if not results or len(set(statistics)) < len(results):
        raise ValueError(f"statistics must be one or more different names, not {statistics!r}")
    return named_tuple(tuple(statistics), results)


def _named(selection: Selection, name: Any, ddof: Any) -> Traced:
    if name not in NAMES:
        raise ValueError(f"unknown statistic {name!r}: use {', '.join(sorted(NAMES))}")
    _require_options(selection, name)
    given = len(selection.operands)
    if name in _OF_TWO and given != 2:
        raise ValueError(f"{name} takes a tuple of two arrays, (x, y), and was given {given}")
    if name not in (*_OF_TWO, "count") and given != 1:
        raise ValueError(f"{name} takes one array: only count can stand beside cov and corr")
    if name in _WITH_DDOF:
        result: Traced = getattr(selection, _WITH_DDOF[name])(name, ddof=ddof)
    else:
        method = getattr(selection, _METHODS[name])
        result = method() if _METHODS[name] == name else method(name)
    if name in ("count", "count_nonzero"):
        return result
    return _unless_too_few(selection, result, -1 if name in ("argmin", "argmax") else None)


def _custom(selection: Selection, reducer: Reducer) -> Any:
    _require_options(selection, "a Reducer")
    return map_leaves(lambda x: _unless_too_few(selection, x), selection.custom(reducer))


def _require_options(selection: Selection, name: str) -> None:
    if selection.weights is not None and name in _WITHOUT_WEIGHTS:
        raise ValueError(f"{name} takes no weights: {_WITHOUT_WEIGHTS[name]}")
    if selection.min_count and name in _WITHOUT_NAN:
        raise ValueError(
            f'{name} takes no min_count, since it has no NaN: ask for "count" beside it'
        )


def _unless_too_few(selection: Selection, result: Traced, missing: int | None = None) -> Traced:
    """`missing` in slices with fewer than min_count elements. By default NaN, in floats."""
    if not selection.min_count:
        return result
    is_enough = selection.plain("count") >= selection.min_count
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
    """Pickles name this function."""
    return _tuple_type(names)._make(values)
