"""`wf.bincount` and `wf.histogram`."""

from __future__ import annotations

from typing import Any

from warpfold.api.entry import entry, floats_as_text, floats_from_text
from warpfold.api.labels import as_labels, count_now
from warpfold.api.result_types import gives_array, gives_pair
from warpfold.frontends.numpy.histograms import bin_counts, histogram_along
from warpfold.statistics.arguments import Axes
from warpfold.statistics.grouping import counted_groups


@gives_array
def bincount(x: Any, weights: Any = None, minlength: int = 0, *, axis: Axes = None) -> Any:
    """How often each of 0, 1, 2, ... occurs. Takes the arguments of `numpy.bincount`.

    With `axis`, `x` may have any shape, and the counts take the place of the first such axis.

    Args:
        x: Integers that are not negative.
        weights: What each element adds, in place of 1.
        minlength: The least number of counts.
        axis: The axes to count along; by default, all.

    Examples:
        >>> wf.bincount(np.array([0, 2, 2, 3]))
        array([1, 0, 2, 1])
    """
    x = as_labels(x)
    return _bincount(x, weights, minlength, axis, count_now(x, is_strict=True))


@entry
def _bincount(x: Any, weights: Any, minlength: int, axis: Axes, found: int | None) -> Any:
    found = counted_groups(x, is_strict=True) if found is None else found
    return bin_counts(x, weights, minlength, axis, found=found)


@gives_pair
def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
    *,
    axis: Axes = None,
) -> tuple[Any, Any]:
    """The count in each bin, and the edges. Takes the arguments of `numpy.histogram`.

    With `axis`, each slice gets a histogram, which takes the place of the first such axis. They
    all have the same edges.

    Args:
        a: An array.
        bins: A number of equal bins, or their edges.
        range: The outer edges of equal bins. By default, the minimum and the maximum.
        density: Whether to scale the counts so that their integral is 1.
        weights: What each element adds, in place of 1.
        axis: The axes to count along; by default, all.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.histogram(x, bins=2, range=(0, 8))
        (array([3, 1]), array([0., 4., 8.]))
    """
    limits = None if range is None else floats_as_text(list(range))
    result: tuple[Any, Any] = _histogram(a, bins, limits, density, weights, axis)
    return result


@entry
def _histogram(a: Any, bins: Any, limits: Any, density: Any, weights: Any, axis: Axes) -> Any:
    return histogram_along(a, bins, floats_from_text(limits), density, weights, axis)
