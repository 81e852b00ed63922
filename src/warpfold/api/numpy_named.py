"""Reductions with NumPy's names and signatures, for NumPy arrays and inside `fuse`.

Functions that share a signature are made by one factory.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from warpfold.api.arguments import Axes, complex_if_wanted
from warpfold.api.entry import entry
from warpfold.api.reduction import select
from warpfold.graph.dtypes import FLOAT64
from warpfold.graph.functions import where as choose
from warpfold.graph.traced import is_masked

Function = TypeVar("Function", bound=Callable[..., Any])


def _named(name: str, summary: str) -> Callable[[Function], Function]:
    """Publishes a function under a name, in the place of NumPy's of that name too."""

    def decorate(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        skips = ", skipping NaN" if _skips_nan(name) else ""
        # `np.amax` is a twin of `max`. The ufunc `np.bitwise_and` only shares a name with ours.
        twins = [x for x in (name, f"a{name}") if isinstance(getattr(np, x, 0), type(np.sum))]
        signature = f" Takes the arguments of `numpy.{name}`." if name in twins else ""
        function.__doc__ = f"{summary}{skips}.{signature}"
        return entry(*(getattr(np, twin) for twin in twins))(function)

    return decorate


def _skips_nan(name: str) -> bool:
    return name.startswith("nan")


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


def _total(name: str, summary: str, method: str) -> _Total:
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
        selection = select([a], axis, keepdims, where, skipna=_skips_nan(name), out=out)
        statistic = getattr(selection, method)
        return selection.delivered(statistic(name.removeprefix("nan"), dtype, initial))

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
        selection = select([a], axis, keepdims, where, skipna=_skips_nan(name), out=out)
        return selection.delivered(selection.mean(dtype))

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


def _spread(name: str, summary: str) -> _Spread:
    statistic, skipna = name.removeprefix("nan"), _skips_nan(name)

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
        if correction is not None:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        selection = select([a], axis, keepdims, where, skipna=skipna, out=out)
        result = selection.spread(statistic, dtype, ddof)
        if mean is not None:
            wide = a.astype(np.result_type(a.dtype, FLOAT64))
            deviations = select([wide - mean], axis, keepdims, selection.where)
            freedom = selection.plain("count") - ddof
            freedom = choose(freedom > 0, freedom, np.nan if selection.skips_nan else 0)
            root = deviations.real("norm").with_each_part(lambda x: x / np.sqrt(freedom))
            around = (root if statistic == "std" else root * root).astype(result.dtype)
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
    statistic = name[-3:]

    @_named(name, summary)
    def extreme(
        a: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if where is not True and initial is None:
            raise ValueError(
                f"reduction operation '{statistic}imum' does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        selection = select([a], axis, keepdims, where, skipna=_skips_nan(name), out=out)
        return selection.delivered(selection.extreme(name.removeprefix("nan"), initial))

    return extreme


class _Position(Protocol):
    def __call__(
        self, a: Any, axis: Axes = None, out: Any = None, *, keepdims: bool = False
    ) -> Any: ...


def _position(name: str, summary: str) -> _Position:
    @_named(name, summary)
    def position(a: Any, axis: Axes = None, out: Any = None, *, keepdims: bool = False) -> Any:
        selection = select([a], axis, keepdims, skipna=_skips_nan(name), out=out)
        return selection.delivered(selection.numpy_position(name.removeprefix("nan")))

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
        selection = select([a], axis, keepdims, where, out=out)
        return selection.delivered(selection.truth(name))

    return truth


@_named("ptp", "The maximum less the minimum")
def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    selection = select([a], axis, keepdims, out=out)
    return selection.delivered(selection.ptp())


@_named("count_nonzero", "How many elements are not zero")
def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return select([a], axis, keepdims).plain("count_nonzero")


sum, nansum = (_total(x, "The sum", "accumulate") for x in ("sum", "nansum"))
prod, nanprod = (_total(x, "The product", "accumulate") for x in ("prod", "nanprod"))
mean, nanmean = map(_mean, ("mean", "nanmean"))
var, nanvar = (_spread(x, "The variance") for x in ("var", "nanvar"))
std, nanstd = (_spread(x, "The standard deviation") for x in ("std", "nanstd"))
min, nanmin = (_extreme(x, "The minimum") for x in ("min", "nanmin"))
max, nanmax = (_extreme(x, "The maximum") for x in ("max", "nanmax"))
argmin, nanargmin = (_position(x, "The first minimum's index") for x in ("argmin", "nanargmin"))
argmax, nanargmax = (_position(x, "The first maximum's index") for x in ("argmax", "nanargmax"))
any = _truth("any", "Whether any element is true")
all = _truth("all", "Whether every element is true")
absmax = _extreme("absmax", "`max(abs(a))`")
logsumexp = _total("logsumexp", "`log(sum(exp(a)))`, without overflow", "real")
bitwise_and = _total("bitwise_and", "The bitwise AND of the elements", "bitwise")
bitwise_or = _total("bitwise_or", "The bitwise OR of the elements", "bitwise")
bitwise_xor = _total("bitwise_xor", "The bitwise XOR of the elements", "bitwise")
