"""Reductions with NumPy's names and signatures. Those that share a signature have one factory."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from warpfold.graph.dtypes import FLOAT64
from warpfold.reducers.origins import needs_origin, rounding_error
from warpfold.statistics.arguments import Axes, complex_if_wanted, or_default
from warpfold.statistics.builtin.counts import COUNT
from warpfold.statistics.builtin.norm import NORM
from warpfold.statistics.builtin.variance import STD
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.selection import Selection
from warpfold.tracing import primitives
from warpfold.tracing.frontend import Rule, Rules
from warpfold.tracing.replay import replayed
from warpfold.tracing.traced import Traced, is_masked, traced

RULES = Rules()
implements = RULES.implements


def _named(name: str, summary: str) -> Callable[[Rule], Rule]:
    """Names and documents a function, and makes it the rule for NumPy's of that name."""

    def decorate(function: Rule) -> Rule:
        function.__name__ = function.__qualname__ = name
        skips = ", skipping NaN" if name.startswith("nan") else ""
        # `np.amax` is a twin of `max`. The ufunc `np.bitwise_and` only shares a name with ours.
        twins = [x for x in (name, f"a{name}") if isinstance(getattr(np, x, 0), type(np.sum))]
        signature = f" Takes the arguments of `numpy.{name}`." if name in twins else ""
        function.__doc__ = f"{summary}{skips}.{signature}"
        implements(*(getattr(np, twin) for twin in twins))(replayed(function))
        return function

    return decorate


def _reduced(
    name: str, a: Traced, axis: Axes, keepdims: bool, where: Any = True, **options: Any
) -> Any:
    selection = Selection([a], axis, keepdims, where, skipna=name.startswith("nan"), **options)
    return selection.delivered(STATISTICS[name.removeprefix("nan")](selection))


class _Total(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any: ...


def _total(name: str, summary: str) -> _Total:
    @_named(name, summary)
    def total(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = complex_if_wanted(a, dtype, out, initial)
        return _reduced(name, a, axis, keepdims, where, dtype=dtype, initial=initial, out=out)

    return total


class _Mean(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any: ...


def _mean(name: str) -> _Mean:
    @_named(name, "The arithmetic mean")
    def mean(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        a = complex_if_wanted(a, dtype, out)
        return _reduced(name, a, axis, keepdims, where, dtype=dtype, out=out)

    return mean


class _Spread(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any: ...


def _less(a: Traced, mean: Any) -> Traced:
    """`a - mean` in float64, with all the bits of 64-bit integers."""
    difference: Traced = a.astype(np.result_type(a.dtype, FLOAT64)) - mean
    if needs_origin(a.dtype):
        given = traced(a.trace, mean)
        lost = rounding_error(given) if needs_origin(given.dtype) else 0
        difference = difference + (rounding_error(a) - lost)
    return difference


def _spread(name: str, summary: str) -> _Spread:
    statistic, skipna = STATISTICS[name.removeprefix("nan")], name.startswith("nan")

    @_named(name, summary)
    def spread(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any:
        if (correction := or_default(correction, None)) is not None:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        selection = Selection(
            [a], axis, keepdims, where, skipna=skipna, dtype=dtype, out=out, ddof=ddof
        )
        result = statistic(selection)
        if or_default(mean, None) is not None:
            deviations = Selection([_less(a, mean)], axis, keepdims, selection.where)
            freedom = COUNT(selection) - ddof
            freedom = primitives.where(freedom > 0, freedom, np.nan if selection.skips_nan else 0)
            root = NORM(deviations).with_each_part(lambda x: x / np.sqrt(freedom))
            around = (root if statistic is STD else root * root).astype(result.dtype)
            result = result.with_data(around) if is_masked(result) else around
        return selection.delivered(result)

    return spread


class _Extreme(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any: ...


def _extreme(name: str, summary: str) -> _Extreme:
    @_named(name, summary)
    def extreme(
        a: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if or_default(where, True) is not True and or_default(initial, None) is None:
            raise ValueError(
                f"reduction operation '{name[-3:]}imum' does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        return _reduced(name, a, axis, keepdims, where, initial=initial, out=out)

    return extreme


class _Position(Protocol):
    def __call__(
        self, a: Any, axis: Axes = None, out: Any = None, *, keepdims: bool = False
    ) -> Any: ...


def _position(name: str, summary: str) -> _Position:
    @_named(name, summary)
    def position(a: Any, axis: Axes = None, out: Any = None, *, keepdims: bool = False) -> Any:
        selection = Selection([a], axis, keepdims, skipna=name.startswith("nan"), out=out)
        index: Any = STATISTICS[name.removeprefix("nan")](selection)
        if selection.skips_nan:
            selection.fail_if(index < 0, "All-NaN slice encountered")
        # NumPy has no -1: numpy.ma gives 0 for a slice that is all masked.
        return selection.delivered(np.maximum(index, 0) if selection.gives_masked else index)

    return position


class _Truth(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any: ...


def _truth(name: str, summary: str) -> _Truth:
    @_named(name, summary)
    def truth(
        a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Any:
        return _reduced(name, a, axis, keepdims, where, out=out)

    return truth


@_named("ptp", "The maximum less the minimum")
def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    return _reduced("ptp", a, axis, keepdims, out=out)


@_named("count_nonzero", "How many elements are not zero")
def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _reduced("count_nonzero", a, axis, keepdims)


sum, nansum = (_total(x, "The sum") for x in ("sum", "nansum"))
prod, nanprod = (_total(x, "The product") for x in ("prod", "nanprod"))
mean, nanmean = map(_mean, ("mean", "nanmean"))
var, nanvar = (_spread(x, "The variance") for x in ("var", "nanvar"))
std, nanstd = (_spread(x, "The standard deviation") for x in ("std", "nanstd"))
min, nanmin = (_extreme(x, "The minimum") for x in ("min", "nanmin"))
max, nanmax = (_extreme(x, "The maximum") for x in ("max", "nanmax"))
argmin, nanargmin = (_position(x, "The first minimum's index") for x in ("argmin", "nanargmin"))
argmax, nanargmax = (_position(x, "The first maximum's index") for x in ("argmax", "nanargmax"))
any = _truth("any", "Whether any element is true")
all = _truth("all", "Whether every element is true")
absmax = _extreme("absmax", "`max(abs(a))`, which for signed integers is int64")
logsumexp = _total("logsumexp", "`log(sum(exp(a)))`, without overflow")
bitwise_and = _total("bitwise_and", "The bitwise AND of the elements")
bitwise_or = _total("bitwise_or", "The bitwise OR of the elements")
bitwise_xor = _total("bitwise_xor", "The bitwise XOR of the elements")
