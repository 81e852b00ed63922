"""`wf.median`, `wf.quantile`, their kin, and `wf.top_k`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warpfold.api.entry import entry
from warpfold.frontends.numpy import quantiles
from warpfold.statistics.arguments import Axes

_SKIPS = {False: "", True: ", skipping NaN"}


def _median(rule: Callable[..., Any]) -> Callable[..., Any]:
    name = rule.__name__
    rule.__doc__ = f"""The exact median{_SKIPS[name.startswith("nan")]}.

    Takes the arguments of `numpy.{name}`, and `where`, a mask of the elements to take. The input is
    never written or copied.
    """
    return entry(rule)


def _as_key(q: Any) -> Any:
    """A Python float would keep the call from being remembered, and its text does not."""
    if type(q) in (list, tuple):
        return list(map(_as_key, q))
    return ("float", q.hex()) if type(q) is float else q


def _from_key(q: Any) -> Any:
    if type(q) is list:
        return list(map(_from_key, q))
    return float.fromhex(q[1]) if type(q) is tuple else q


def _quantile(rule: Callable[..., Any]) -> Callable[..., Any]:
    @entry
    def remembered(a: Any, q: Any, *, out: Any = None, **options: Any) -> Any:
        return rule(a, _from_key(q), out=out, **options)

    def quantile(
        a: Any,
        q: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
        where: Any = True,
    ) -> Any:
        options = {"method": method, "keepdims": keepdims, "weights": weights, "where": where}
        return remembered(a, _as_key(q), axis=axis, out=out, **options)

    name = quantile.__name__ = quantile.__qualname__ = rule.__name__
    quantile.__module__ = "warpfold"
    quantile.__doc__ = f"""Exact {name.removeprefix("nan")}s{_SKIPS[name.startswith("nan")]}.

    Takes the arguments of `numpy.{name}`, and `where`, a mask of the elements to take. The axes of
    `q` come first in the result. The input is never written or copied.
    """
    return quantile


median, nanmedian = _median(quantiles.median), _median(quantiles.nanmedian)
quantile, nanquantile = _quantile(quantiles.quantile), _quantile(quantiles.nanquantile)
percentile, nanpercentile = _quantile(quantiles.percentile), _quantile(quantiles.nanpercentile)
_top_k = entry(quantiles.top_k)


def top_k(
    a: Any, k: int, /, *, axis: int | None = -1, largest: bool = True, sorted: bool = True
) -> tuple[Any, Any]:
    """The k largest or smallest elements along an axis, and their indices.

    Args:
        a: An array of real numbers.
        k: How many to take, up to the length of the axis.
        axis: The axis to search. With None, the array is flattened first.
        largest: Whether the largest are wanted, or else the smallest.
        sorted: As in NumPy. The results are always sorted, best first.

    NaN comes last either way, and ties go to the lower index.
    """
    values, indices = _top_k(a, k, axis=axis, largest=largest)
    return values, indices
