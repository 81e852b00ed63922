"""`wf.ewm`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpfold.api.entry import entry, traced_times
from warpfold.api.result_types import gives_statistics
from warpfold.api.statistics import checked_names, inputs_of, packed
from warpfold.arrays.libraries import library_of
from warpfold.reducers.decay import SPREADS
from warpfold.statistics.arguments import checked_integer
from warpfold.statistics.decaying import Decaying
from warpfold.statistics.rates import even_rate, timed_rate
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.replay import Inputs


@gives_statistics
def ewm(
    x: Any,
    statistics: str | Sequence[str],
    axis: int = -1,
    *,
    alpha: float | None = None,
    span: float | None = None,
    com: float | None = None,
    halflife: Any = None,
    times: Any = None,
    adjust: bool = True,
    where: Any = True,
    skipna: bool = False,
    ignore_na: bool = False,
    min_count: int = 0,
    ddof: float = 0,
) -> Any:
    """Exponentially weighted statistics of the elements up to each one, from one read of the data.

    An element that lies k steps back has the weight `(1 - alpha)**k`. Give one of `alpha`, `span`,
    `com` and `halflife`.

    Args:
        x: An array. For cov and corr a tuple of two that broadcast together.
        statistics: A name gives an array, and a list of names a named tuple of arrays. The names:
            sum, mean, var, std, cov, corr.
        axis: The axis to run along.
        alpha: The share by which weights fall at each step, above 0 and at most 1.
        span: For `alpha = 2 / (span + 1)`.
        com: The centre of mass, for `alpha = 1 / (com + 1)`.
        halflife: The steps, or with `times` the time, in which a weight halves.
        times: When each element along the axis occurred, in order: dates, time spans or numbers.
        adjust: If false, the mean is `(1 - alpha) * mean + alpha * x` from the first element on.
        where: A mask of the elements to take. The others still age the weights before them.
        skipna: Whether to leave out positions where an array is NaN.
        ignore_na: Whether elements that are left out age nothing, as if they were not there.
        min_count: The result is NaN until this many elements have been taken.
        ddof: For var, std and cov: 0 is pandas's `bias=True`, and 1 its default.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.ewm(x, "mean", alpha=0.5, adjust=False)
        array([1., 2., 2., 4.])
    """
    rates = {"alpha": alpha, "span": span, "com": com, "halflife": halflife}
    given = [name for name, value in rates.items() if value is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        raise ValueError(f"ewm takes one of alpha, span, com and halflife, and was given {found}")
    (rate,) = given
    if times is not None and rate != "halflife":
        raise ValueError(f"times go with halflife, not with {rate}")
    if (library := library_of(times)) and library.is_labelling:
        times = library.unwrap(times)  # Its name and time zone are not the result's.
    if isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistics))
    options = adjust, where, skipna, ignore_na, min_count, ddof
    return _ewm(x, statistics, axis, rate, rates[rate], times, *options)


@entry
def _ewm(
    x: Any,
    statistics: Any,
    axis: int,
    rate_name: str,
    rate_value: Any,
    times: Any,
    adjust: bool,
    where: Any,
    skipna: bool,
    ignore_na: bool,
    min_count: int,
    ddof: float,
) -> Any:
    inputs, names = x if isinstance(x, Inputs) else [x], _checked(statistics, x, adjust)
    axis = checked_integer("axis", axis)
    selection = Decaying(inputs, axis, where, skipna=skipna, min_count=min_count, ddof=ddof)
    if selection.has_times:
        raise TypeError("ewm takes numbers: pass dates and time spans as times")
    if selection.is_complex:
        raise cannot_compile("ewm of complex numbers", "Take it of z.real and of z.imag.")
    if not selection.domain:
        raise ValueError("ewm needs an array with at least one axis")
    if times is None:
        rate = even_rate(rate_name, rate_value)
    else:
        times = traced_times(selection.trace, times, "ewm")
        rate = timed_rate(rate_value, times, selection.domain, *selection.axes)
    return packed(statistics, selection.statistics(names, rate, adjust=adjust, ignore_na=ignore_na))


def _checked(statistics: Any, x: Any, adjust: bool) -> tuple[str, ...]:
    if not isinstance(statistics, Sequence):
        raise TypeError(f"statistics must be a name or a list of names, not {statistics!r}")
    names, given = checked_names(statistics, list(SPREADS)), len(x) if isinstance(x, Inputs) else 1
    for name in names:
        if name in ("cov", "corr") and given != 2:
            raise ValueError(f"{name} takes a tuple of two arrays, (x, y), and was given {given}")
        if name not in ("cov", "corr") and given != 1:
            raise ValueError(f"{name} takes one array, so it cannot stand beside cov and corr")
    if "sum" in names and not adjust:
        raise ValueError("under adjust=False the weights sum to 1: ask for the mean, not the sum")
    return names
