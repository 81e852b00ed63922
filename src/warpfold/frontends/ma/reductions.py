"""Reductions and scans of masked arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.compound.masked import Masked, MaskOptions, fill_value_of, union
from warpfold.frontends.ma.elementwise import binary, not_finite, of_ufunc
from warpfold.frontends.ma.operands import (
    built,
    decided,
    mask_array,
    operands,
    refusal,
    witnesses_of,
)
from warpfold.frontends.numpy.averages import aligned, require_weight
from warpfold.graph.dtypes import FLOAT64, INTP, DType, real_of
from warpfold.graph.ops import Nodes
from warpfold.statistics.arguments import Axes
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.primitives import fail_if, where
from warpfold.tracing.traced import Traced, converted

_NEW = MaskOptions()


def _all_masked(x: Masked, axis: Axes, keepdims: bool) -> Any:
    return None if x.missing is None else x.missing.all(axis, keepdims=keepdims)


def _witnesses(x: Masked, axis: Axes) -> Nodes:
    """The witnesses of `x`, reduced along the same axes so that they share the pass."""
    return tuple(
        Traced(x.trace, node).any(axis).node if node.shape == x.shape else node
        for node in x.witnesses
    )


def _kept(x: Masked) -> Any:
    return True if x.missing is None else ~x.missing


def _result(x: Masked, data: Traced, axis: Axes, keepdims: bool) -> Masked:
    return built(data, _all_masked(x, axis, keepdims), _NEW, _witnesses(x, axis))


def total(
    name: str, x: Masked, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False
) -> Masked:
    """sum or prod."""
    data = getattr(x.filled(int(name == "prod")), name)(axis, dtype, keepdims=keepdims)
    return _result(x, data, axis, keepdims)


def truth(name: str, x: Masked, axis: Axes = None, *, keepdims: bool = False) -> Masked:
    """any or all."""
    data = getattr(x.filled(int(name == "all")), name)(axis, keepdims=keepdims)
    return _result(x, data, axis, keepdims)


def _never_chosen(name: str, x: Masked) -> Any:
    if x.dtype.kind not in "biuf":
        raise refusal(f"{name} of a masked array of {x.dtype}")
    fill = np.ma.minimum_fill_value if name.endswith("min") else np.ma.maximum_fill_value
    return fill(x.dtype)


def extreme(name: str, x: Masked, axis: Axes = None, *, keepdims: bool = False) -> Masked:
    """min or max."""
    data = getattr(x.filled(_never_chosen(name, x)), name)(axis, keepdims=keepdims)
    if x.missing is None or not data.ndim:
        return _result(x, data, axis, keepdims)
    empty, fill = _all_masked(x, axis, keepdims), fill_value_of(_NEW, x.dtype)
    data = where(empty, converted(x.trace, fill, x.dtype), data)
    # numpy.ma has asked for the default, which an array of another dtype then inherits.
    is_typed = x.dtype.kind in "biu"
    options = MaskOptions(fill) if is_typed and decided(x).missing is not None else _NEW
    return built(data, empty, options, _witnesses(x, axis))


def position(name: str, x: Masked, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """argmin or argmax."""
    return getattr(x.filled(_never_chosen(name, x)), name)(axis, keepdims=keepdims)


def ptp(x: Masked, axis: Axes = None, *, keepdims: bool = False) -> Masked:
    high, low = (extreme(name, x, axis, keepdims=keepdims) for name in ("max", "min"))
    data = high.data - low.filled(0)
    return built(data, high.missing, high.options, high.witnesses)


def count(x: Masked, axis: Axes = None, keepdims: bool = False) -> Any:
    result = x.count(axis, keepdims)
    if result.ndim or decided(x).missing is not None:
        return result
    return x.size if axis is None else np.array(x.size)


def count_masked(arr: Any, axis: Axes = None) -> Any:
    return mask_array(*operands(arr)).sum(axis)


def _wide(x: Masked, dtype: Any) -> DType:
    """The dtype of a quotient by the count of unmasked elements, which is an int64."""
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise refusal("a statistic of a masked array in an integer dtype")
    if x.dtype.kind not in "biu" and real_of(x.dtype).itemsize < 4:
        raise refusal(f"a statistic of a masked array of {x.dtype}")
    return np.result_type(x.dtype if dtype is None else dtype, FLOAT64)


def _moment(
    x: Masked,
    axis: Axes,
    dtype: Any,
    without_mask: Callable[[Any], Masked],
    with_mask: Callable[[Any], Masked],
) -> Masked:
    """numpy.ma computes a moment one way with a mask and another without. Both take a dtype."""
    is_narrow = np.result_type(x.dtype if dtype is None else dtype, 1.0).char not in "dD"
    if is_narrow or x.options.fill_value is not None or x.options.is_hard:
        decided(x)  # The two differ in more than their elements.
    if x.missing is None:
        return without_mask(dtype)
    result = with_mask(_wide(x, dtype))
    if not x.witnesses:
        return result
    other, witnesses = without_mask(_wide(x, dtype)), _witnesses(x, axis)
    has_mask = union(*(Traced(x.trace, node).any() for node in witnesses))
    mask = where(has_mask, mask_array(result), mask_array(other))
    if result.witnesses:
        witnesses = (mask.node,)
    elif other.witnesses:
        witnesses += other.witnesses
    elif other.missing is not None:
        witnesses = ()
    return built(where(has_mask, result.data, other.data), mask, _NEW, witnesses)


def _unless_infinite(x: Masked, data: Any, *others: Any) -> Masked:
    """What NumPy's division in place makes of a quotient, which is masked if it is infinite."""
    mask: Any = union(*map(np.isinf, (data, *others)))
    return built(where(mask, 1, data), mask, x.options, None)


def mean(x: Masked, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Masked:
    def of_data(dtype: Any) -> Any:
        return x.data.mean(axis, dtype, keepdims=keepdims, where=_kept(x))

    def without_mask(dtype: Any) -> Masked:
        if x.dtype.kind in "biu":
            return built(of_data(dtype), None, x.options)
        return _unless_infinite(x, of_data(dtype))

    def with_mask(dtype: Any) -> Masked:
        data, empty = of_data(dtype), _all_masked(x, axis, keepdims)
        mask = union(empty, not_finite(data) if data.ndim else None)
        return built(where(empty, 0, data), mask, _NEW)

    return _moment(x, axis, dtype, without_mask, with_mask)


def spread(
    name: str,
    x: Masked,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Masked:
    """var or std."""

    def of_data(dtype: Any) -> Any:
        dtype = None if dtype is None else real_of(np.dtype(dtype))
        return getattr(x.data, name)(axis, dtype, ddof=ddof, keepdims=keepdims, where=_kept(x))

    def without_mask(dtype: Any) -> Masked:
        centre = x.data.mean(axis, dtype, keepdims=keepdims, where=_kept(x))
        result = _unless_infinite(x, of_data(dtype), centre)
        if name == "var":
            return result
        return built(result.data, union(result.missing, not_finite(result.data)), x.options)

    def with_mask(dtype: Any) -> Masked:
        """A slice with a NaN or an infinity has a masked mean, and so no deviations to add up."""
        if ddof not in (0, 1):
            raise refusal(f"{name} of a masked array with a ddof other than 0 or 1")
        data, too_few = of_data(dtype), x.count(axis, keepdims) <= ddof
        invalid = too_few | not_finite(data)
        mask, witnesses = too_few if data.ndim else invalid, None if name == "var" else ()
        return built(where(invalid, 0, data), mask, x.options, witnesses)

    return _moment(x, axis, dtype, without_mask, with_mask)


def anom(x: Masked, axis: int | None = None, dtype: Any = None) -> Masked:
    centre = mean(x, axis, dtype, keepdims=axis is not None)
    if not centre.ndim and centre.dtype != np.result_type(centre.dtype, FLOAT64):
        raise cannot_compile("anom() of narrow floats with no mask", "Use x - x.mean().")
    return binary(np.subtract, x, centre)


def scan(name: str, x: Masked, axis: int | None = None, dtype: Any = None) -> Masked:
    """cumsum or cumprod."""
    data = getattr(x.filled(int(name == "cumprod")), name)(axis, dtype)
    mask = None if x.missing is None else x.missing.reshape(data.shape)
    return built(data, mask, _NEW, x.witnesses)


def _without_nan(x: Masked, value: float) -> tuple[Masked, Masked]:
    """The array with this value for each NaN, and where those were."""
    is_nan = x.data != x.data
    numbers = built(where(is_nan, value, x.data), x.missing, x.options, x.witnesses)
    return numbers, built(is_nan, mask_array(x), x.options)


def nan_total(name: str, x: Masked, axis: Axes = None, **options: Any) -> Masked:
    numbers = x if x.dtype.kind in "biu" else _without_nan(x, int(name == "prod"))[0]
    return total(name, numbers, axis, **options)


def nan_extreme(name: str, x: Masked, axis: Axes = None, *, keepdims: bool = False) -> Masked:
    if x.dtype.kind != "f":
        return extreme(name, x, axis, keepdims=keepdims)
    numbers, is_nan = _without_nan(x, _never_chosen(name, x))
    result = extreme(name, numbers, axis, keepdims=keepdims)
    only_nan = truth("all", is_nan, axis, keepdims=keepdims)
    data = where(only_nan.data & only_nan.filled(False).any(), np.nan, result.data)
    return built(data, result.missing, result.options, result.witnesses)


@functools.cache
def _nanmean_error() -> str:
    """Some versions of NumPy raise ValueError if all the elements are masked."""
    try:
        np.nanmean(np.ma.MaskedArray([0.0], True))
    except ValueError as error:
        return str(error)
    return ""


def nanmean(x: Masked, axis: Axes = None, *, keepdims: bool = False) -> Any:
    if x.dtype.kind in "biu":
        return mean(x, axis, keepdims=keepdims)
    _wide(x, None)
    kept = (x.data == x.data) & _kept(x)
    data, empty = x.data.mean(axis, keepdims=keepdims, where=kept), _all_masked(x, axis, keepdims)
    if not data.ndim:
        if empty is not None and (message := _nanmean_error()):
            fail_if(empty, message)
        return built(data, empty, _NEW)
    mask = union(empty, np.isinf(data))
    return built(where(np.isinf(data), 1, data), mask, _NEW, None)


def average(
    is_of_ma: bool, a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False
) -> Any:
    """np.ma.average, or np.average, which counts the weights of masked elements too."""
    if weights is None:
        return mean(operands(a)[0], axis, keepdims=keepdims)
    x, given = operands(a, weights)
    if isinstance(weights, Masked) and not is_of_ma:
        raise refusal("np.average with masked weights")
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim)
    factors: Any = aligned(given, x, axes)
    dtype = np.result_type(x.dtype, factors.dtype, *[FLOAT64] * (x.dtype.kind in "biu"))
    if is_of_ma and x.missing is not None:
        data = where(mask_array(factors), factors.data, factors.data * ~x.missing)
        factors = built(data, x.missing | mask_array(factors), _NEW, witnesses_of([x, factors]))
    scale = total("sum", factors, axes, dtype, keepdims=keepdims)
    products = of_ufunc(np.multiply, x, factors, dtype=dtype)
    weighted = total("sum", products, axes, keepdims=keepdims)
    if not is_of_ma:
        require_weight(scale.data)
    if weighted.ndim:
        return binary(np.divide, weighted, scale)
    return built(weighted.data / scale.data, union(weighted.missing, scale.missing), _NEW)


def dot(a: Any, b: Any) -> Masked:
    """np.ma.dot."""
    x, y = operands(a, b)
    data = np.dot(x.filled(0), y.filled(0))
    mask = ~np.dot(~mask_array(x), ~mask_array(y))
    result = built(data, mask, _NEW)
    result.is_0d_array = not data.ndim
    return result


def count_nonzero(a: Masked, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """NumPy's honours the mask only along an axis."""
    if axis is None and not keepdims:
        return np.count_nonzero(a.data)
    flags = built(a.data != 0, a.missing, _NEW, a.witnesses)
    return total("sum", flags, axis, INTP, keepdims=keepdims)
