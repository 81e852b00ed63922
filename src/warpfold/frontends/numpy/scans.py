"""NumPy's cumulative functions, and `ufunc.accumulate`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.graph.dtypes import BOOL
from warpfold.statistics.arguments import complex_if_wanted
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.scanning import Scanning
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced, concatenate, full_like, resized
from warpfold.tracing.replay import replayed
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements

#: Each ufunc's statistic, and whether it skips NaN.
_UFUNCS: dict[np.ufunc, tuple[str, bool]] = {
    np.add: ("sum", False),
    np.multiply: ("prod", False),
    np.minimum: ("min", False),
    np.maximum: ("max", False),
    np.fmin: ("min", True),
    np.fmax: ("max", True),
    np.logaddexp: ("logsumexp", False),
    np.logical_and: ("all", False),
    np.logical_or: ("any", False),
    np.logical_xor: ("bitwise_xor", False),
    **{getattr(np, name): (name, False) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
}


def _scanned(
    name: str, x: Traced, axis: int | None, dtype: Any, out: Any, skipna: bool = False
) -> tuple[Scanning, Traced]:
    scanning = Scanning(
        [complex_if_wanted(x, dtype, out)], axis, skipna=skipna, dtype=dtype, out=out
    )
    return scanning, STATISTICS[name](scanning)


def loop_dtype(ufunc: np.ufunc, a: Traced, dtype: Any) -> Any:
    """Unlike a mean, a ufunc of floats takes integers in the narrowest float that holds them."""
    return ufunc.resolve_dtypes((a.dtype, a.dtype, None))[-1] if dtype is None else dtype


def as_statistic(
    ufunc: np.ufunc, x: Traced, dtype: Any, method: str = "accumulate"
) -> tuple[str, bool, Traced, Any]:
    """For a ufunc's method: its statistic, whether that skips NaN, the input and dtype."""
    if ufunc not in _UFUNCS:
        taker = "wf.scan" if method == "accumulate" else "wf.reduce, with by=,"
        raise cannot_compile(
            f"np.{ufunc.__name__}.{method}", f"If it is associative, give {taker} a wf.Reducer."
        )
    if ufunc is np.logaddexp:
        dtype = loop_dtype(ufunc, x, dtype)
    if ufunc is np.logical_xor:
        x, dtype = x.astype(BOOL), BOOL
    return *_UFUNCS[ufunc], x, dtype


@implements(np.ufunc.accumulate)
def _ufunc_accumulate(
    ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None, out: tuple[Any] | None = None
) -> Traced:
    target = out[0] if out else None
    array, *_ = as_traced(array, *([target] if isinstance(target, Traced) else []))
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    if axis is None and array.ndim > 1:
        raise ValueError("accumulate does not allow multiple axes")
    name, skipna, array, dtype = as_statistic(ufunc, array, dtype)
    return Scanning.delivered(*_scanned(name, array, axis, dtype, target, skipna))


class _Cumulative(Protocol):
    def __call__(
        self, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None
    ) -> Any: ...


def _cumulative(name: str, summary: str) -> _Cumulative:
    def cumulative(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        skips, _, statistic = name.partition("cum")
        return Scanning.delivered(*_scanned(statistic, a, axis, dtype, out, bool(skips)))

    cumulative.__name__ = cumulative.__qualname__ = name
    cumulative.__doc__ = f"{summary}. Takes the arguments of `numpy.{name}`."
    implements(getattr(np, name))(replayed(cumulative))
    return cumulative


cumsum = _cumulative("cumsum", "The running sum")
cumprod = _cumulative("cumprod", "The running product")
nancumsum = _cumulative("nancumsum", "The running sum, skipping NaN")
nancumprod = _cumulative("nancumprod", "The running product, skipping NaN")


def _array_api_form(name: str, identity: int) -> Callable[..., Traced]:
    def cumulative(
        x: Traced,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Traced:
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` is required.")
        scanning, result = _scanned(name, x, axis, dtype, out)
        if include_initial:
            at = normalize_axis_index(axis or 0, result.ndim)
            start = full_like(result, identity, shape=resized(result, at, 1))
            result = concatenate([start, result], at)
        return scanning.delivered(result)

    return cumulative


implements(np.cumulative_sum)(_array_api_form("sum", 0))
implements(np.cumulative_prod)(_array_api_form("prod", 1))
