"""Medians, quantiles and the k best, with NumPy's names and signatures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.frontends.numpy.rearranging import flat_or_along
from warpfold.graph import ops
from warpfold.graph.dtypes import FLOAT64, INT64, DType, float_or_default, is_float, supported
from warpfold.graph.gathers import along
from warpfold.graph.nodes import node
from warpfold.reducers.keys import integer_key
from warpfold.reducers.ranking import METHODS, PICKING
from warpfold.statistics.arguments import Axes, checked_integer
from warpfold.statistics.builtin.median import MEDIAN
from warpfold.statistics.selection import Selection
from warpfold.tracing import primitives
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rule, Rules
from warpfold.tracing.primitives import as_traced, fail_if
from warpfold.tracing.replay import replayed
from warpfold.tracing.traced import Traced, is_masked, is_weak, node_of, traced

RULES = Rules()


def _rule(name: str, function: Rule) -> Rule:
    function.__name__ = function.__qualname__ = name
    RULES.implements(getattr(np, name))(replayed(function))
    return function


def _leave_to_numpy(
    a: Traced, name: str, out: Any, overwrite_input: bool, others: dict[str, bool]
) -> None:
    """Inside `fuse`, NumPy's own errors and its writes to the input have to stay."""
    reasons = {
        "with overwrite_input": overwrite_input,
        "of no elements": 0 in a.shape,
        "with an out that holds no floats": out is not None and not is_float(out.dtype),
        **others,
    }
    if what := next(filter(reasons.get, reasons), None):
        raise cannot_compile(f"np.{name} {what}", f"Call wf.{name}, which never writes its input.")


def _fits_numpy(weights: Any, a: Traced, axis: Axes, *, skipna: bool) -> bool:
    """NumPy does not broadcast weights, and its nan forms fail on some of the reduced shape."""
    if weights is None or np.shape(weights) == a.shape:
        return True
    axes = () if axis is None or skipna else normalize_axis_tuple(axis, a.ndim)
    return bool(axes) and np.shape(weights) == tuple(a.shape[at] for at in axes)


def _median(name: str) -> Callable[..., Any]:
    def median(
        a: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        if a.trace.has_fallback:
            _leave_to_numpy(a, name, out, overwrite_input, {})
        selection = Selection([a], axis, keepdims, where, skipna=name.startswith("nan"), out=out)
        dtype = float_or_default(a.dtype) if out is not None and not is_float(out.dtype) else None
        return selection.delivered(MEDIAN(selection.but(dtype=dtype)))

    return _rule(name, median)


def _result_dtype(x: DType, q: DType, method: str, whole: int, *, is_weak_q: bool) -> DType:
    if method in PICKING or (method == "linear" and whole == 1 and not is_float(q)):
        return x
    if is_weak_q:
        return float_or_default(x)
    return x if x == q and is_float(x) else supported(np.result_type(x, float_or_default(q)))


def _checked_q(a: Traced, q: Any, whole: int) -> Traced:
    """Known numbers are tested at once, and the others when the call has run."""
    if hasattr(q, "__dlpack__") and not isinstance(q, np.ndarray):
        q = traced(a.trace, q)  # It may be on a device, or require grad.
    given = q if isinstance(q, Traced) else np.asarray(q)
    if given.dtype.kind not in "biu" and not is_float(given.dtype):
        raise TypeError(f"q must hold real numbers, not {given.dtype}")
    what = "Quantiles" if whole == 1 else "Percentiles"
    fail_if(~((given >= 0) & (given <= whole)), f"{what} must be in the range [0, {whole}]")
    if given.ndim > 2:
        raise ValueError("q must be a scalar or 1d")
    dtype = (FLOAT64 if type(q) is float else INT64) if is_weak(q) else None
    return Traced(a.trace, node_of(a.trace, q, dtype))


def _quantile(name: str, whole: int) -> Callable[..., Any]:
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
        if a.dtype.kind in "cmM":
            raise cannot_compile(f"{name} of {a.dtype}", "Pass an array of real numbers.")
        if method not in METHODS:
            raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(METHODS)}")
        if weights is not None and method != "inverted_cdf":
            raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
        skipna = name.startswith("nan")
        if a.trace.has_fallback:
            others = {
                "between bools": a.dtype.kind == "b" and method not in PICKING,
                "with weights of this shape": not _fits_numpy(weights, a, axis, skipna=skipna),
            }
            _leave_to_numpy(a, name, out, overwrite_input, others)
        shares = _checked_q(a, q, whole)
        selection = Selection([a], axis, keepdims, where, skipna=skipna, weights=weights, out=out)
        is_weak_q = type(q) in (int, float)
        dtype = _result_dtype(a.dtype, shares.dtype, method, whole, is_weak_q=is_weak_q)
        if weights is not None:
            _require_weight(selection)
        elif not (is_float(dtype) or is_masked(a)) and (selection.has_where or selection.is_empty):
            message = f"a slice has no element, and {dtype} has no NaN to give for it"
            selection.fail_if(selection.count() == 0, message)
        line = shares.reshape(-1) if shares.ndim else shares
        if weights is not None and whole != 1:
            line = line.astype(FLOAT64) / whole
        value = selection.select(name, method, line.node, dtype, whole if weights is None else 1)
        value = value.reshape((*shares.shape, *selection.shape))
        if weights is not None and not skipna and is_float(dtype):
            # As in NumPy, a weight of 0 hides no NaN.
            x, taken = Traced(a.trace, selection.x), Selection([a], axis, where=where).where
            has_nan = (x != x).any(selection.axes, where=taken).reshape(selection.shape)
            value = primitives.where(has_nan, np.array(np.nan, dtype), value)
        return selection.delivered(selection.as_result(value))

    return _rule(name, quantile)


def _require_weight(selection: Selection) -> None:
    """Fails for bad weights, as NumPy does. Under `skipna`, an all-NaN slice still gives NaN."""
    assert selection.weights is not None
    w, x = (Traced(selection.trace, y) for y in (selection.weights, selection.x))
    message = "Weights included NaN, inf or were all zero."
    fail_if(~np.isfinite(w), message)
    if w.dtype == np.float64:  # Narrower weights are summed in float64, and cannot overflow.
        total = np.broadcast_to(w, selection.domain).sum(selection.axes, where=selection.where)
        selection.fail_if(np.isinf(total), message)
    has_numbers = (x == x).any(selection.axes).reshape(selection.shape)
    is_weightless = selection.count() == 0
    selection.fail_if(
        is_weightless & has_numbers if selection.skips_nan else is_weightless, message
    )


median, nanmedian = _median("median"), _median("nanmedian")
quantile, nanquantile = _quantile("quantile", 1), _quantile("nanquantile", 1)
percentile, nanpercentile = _quantile("percentile", 100), _quantile("nanpercentile", 100)


def best_positions(keys: Traced, k: int, axis: int) -> Traced:
    """The indices of the k largest integer keys. Ties go to the lower index."""
    if not 0 <= (k := checked_integer("k", k)) <= keys.shape[axis]:
        raise ValueError(
            f"k is {k}, but it must be from 0 to the axis's length, {keys.shape[axis]}"
        )
    return Traced(keys.trace, node(ops.TopK(k, axis), keys.node))


def top_k(
    a: Any, k: int, *, axis: int | None = -1, largest: bool = True, sorted: bool = True
) -> tuple[Any, Any]:
    (a,) = as_traced(a)
    if type(a) is not Traced:
        raise TypeError("top_k takes plain real numbers: fill masked ones, or view dates as int64")
    a, axis = flat_or_along(a, axis)
    keys = integer_key(a + a.dtype.type(0) if is_float(a.dtype) else a)  # The two zeros tie.
    keys = keys if largest else ~keys
    if is_float(a.dtype):
        keys = primitives.where(a == a, keys, np.iinfo(keys.dtype).min)
    indices = best_positions(keys, k, axis)
    return Traced(a.trace, along(a.node, indices.node, axis)), indices


if hasattr(np, "top_k"):
    RULES.implements(np.top_k)(top_k)
