"""The statistics that `wf.reduce` knows by name, as functions of a `Selection`.

Each is an elementwise function of what `Selection.results` returns, and takes nothing from the
static shape. So a subclass that overrides `results` can supply states from anywhere.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.api.reduction import Selection
from warpfold.graph.traced import Traced
from warpfold.reducers.custom import Reducer, custom_algebra

#: The method of `Selection` behind each statistic that needs only its name.
_METHODS: dict[str, Callable[[Selection, str], Traced]] = {
    **dict.fromkeys(("sum", "prod"), Selection.accumulate),
    "mean": lambda selection, _: selection.mean(),
    **dict.fromkeys(("min", "max", "absmax"), Selection.extreme),
    "ptp": lambda selection, _: selection.ptp(),
    **dict.fromkeys(("argmin", "argmax"), Selection.position),
    **dict.fromkeys(("any", "all"), Selection.truth),
    **dict.fromkeys(("count", "count_nonzero"), Selection.plain),
    **dict.fromkeys(("norm", "logsumexp"), Selection.real),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), Selection.bitwise),
}
NAMES = (*_METHODS, "var", "std")


def evaluate(selection: Selection, statistics: Any, ddof: Any = 0) -> Any:
    """What `wf.reduce` returns for a name, a list of names or a `Reducer`."""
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
    if name in ("var", "std"):
        return selection.spread(name, ddof=ddof)
    return _METHODS[name](selection, name)


def _custom(selection: Selection, reducer: Reducer) -> Any:
    dtypes = [source.dtype for source in selection.inputs]
    algebra, parameters, pack = custom_algebra(
        reducer, selection.trace, dtypes, is_masked=selection.is_masked
    )
    return pack(selection.results("Reducer", algebra, [*selection.inputs, *parameters]))


@functools.lru_cache(maxsize=256)
def _tuple_type(names: tuple[str, ...]) -> Any:
    make_type: Callable[..., Any] = collections.namedtuple
    kind = make_type("Statistics", names)
    kind.__reduce__ = lambda self: (named_tuple, (names, tuple(self)))
    return kind


def named_tuple(names: tuple[str, ...], values: Sequence[Any]) -> Any:
    """Pickles name this function."""
    return _tuple_type(names)._make(values)
