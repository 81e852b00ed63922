"""`wf.median`, `wf.quantile`, their kin, and `wf.top_k`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from warpfold.api.docstrings import documented
from warpfold.api.entry import entry, floats_as_text, floats_from_text
from warpfold.api.result_types import gives_numbers, gives_pair, gives_reduced
from warpfold.frontends.numpy import quantiles
from warpfold.statistics.arguments import Axes

_SKIPS = {False: "", True: ", skipping NaN"}


class _Median(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any: ...


def _median(rule: Callable[..., Any], result: str) -> _Median:
    name = rule.__name__
    rule.__doc__ = f"The exact median{_SKIPS[name.startswith('nan')]}, as `numpy.{name}`."
    return entry(documented(rule, result))


class _Quantile(Protocol):
    def __call__(
        self,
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
    ) -> Any: ...


def _quantile(rule: Callable[..., Any], result: str, q: float) -> _Quantile:
    @entry
    def remembered(a: Any, q: Any, *, out: Any = None, **options: Any) -> Any:
        return rule(a, floats_from_text(q), out=out, **options)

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
        return remembered(a, floats_as_text(q), axis=axis, out=out, **options)

    name = quantile.__name__ = quantile.__qualname__ = rule.__name__
    quantile.__module__ = "warpfold"
    skips = _SKIPS[name.startswith("nan")]
    quantile.__doc__ = f"Exact {name.removeprefix('nan')}s{skips}, as `numpy.{name}`."
    return documented(quantile, result, f"{q}, axis=1")


median = gives_numbers(_median(quantiles.median, "array([2., 2.])"))
nanmedian = gives_numbers(_median(quantiles.nanmedian, "array([2., 2.])"))
quantile = gives_reduced(_quantile(quantiles.quantile, "array([4., 3.])", 0.75))
nanquantile = gives_reduced(_quantile(quantiles.nanquantile, "array([2.5, 3. ])", 0.75))
percentile = gives_reduced(_quantile(quantiles.percentile, "array([4., 3.])", 75))
nanpercentile = gives_reduced(_quantile(quantiles.nanpercentile, "array([2.5, 3. ])", 75))
_top_k = entry(quantiles.top_k)


@gives_pair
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

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.top_k(x, 2)
        (array([6., 3.]), array([3, 1]))
    """
    values, indices = _top_k(a, k, axis=axis, largest=largest)
    return values, indices
