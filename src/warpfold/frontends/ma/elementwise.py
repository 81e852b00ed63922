"""Elementwise steps on masked arrays.

There are two families. Operators and np.ma's functions leave the first operand's data under the
mask, and give a Python scalar its default dtype. NumPy's ufuncs compute all the data.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.compound.masked import Masked, MaskOptions, fill_value_of, union
from warpfold.compound.masked_steps import DIVISIONS, OUTSIDE_DOMAIN, cannot_divide
from warpfold.frontends.ma.operands import (
    Linked,
    built,
    cast_options,
    data_of,
    inherited,
    mask_array,
    operands,
    options_of,
    refusal,
    surely_masks,
    witnesses_of,
)
from warpfold.graph.dtypes import BOOL
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, converted
from warpfold.tracing.ufuncs import call

#: What a ufunc leaves outside its domain, and under the mask.
_FILLS: dict[Any, int] = dict.fromkeys((np.sqrt, np.tan, np.arcsin, np.arccos, np.arctanh), 0)
_FILLS |= dict.fromkeys([np.log, np.log2, np.log10, np.arccosh, *DIVISIONS], 1)


def with_mask_of(result: Any, source: Any) -> Any:
    """numpy.ma hands the very mask on, so a write to either array's shows in both."""
    if np.ma.getmask(source) is not np.ma.nomask:
        result._mask = np.ma.getmask(source)
    return result


def _with_mask_if_clear(result: Any, source: Any) -> Any:
    return result if result.mask.any() else with_mask_of(result, source)


def _with_mask_if_set(result: Any, source: Any) -> Any:
    return with_mask_of(result, source) if result.mask.any() else result


def _under(mask: Traced | None, hidden: Any, data: Traced) -> Traced:
    return data if mask is None else where(mask, converted(data.trace, hidden, data.dtype), data)


def _outside_domain(ufunc: np.ufunc, x: Traced) -> Traced | None:
    """No float is near enough to a pole of tan."""
    return OUTSIDE_DOMAIN[ufunc](x) if ufunc in OUTSIDE_DOMAIN else None


def not_finite(x: Traced) -> Traced | None:
    return None if x.dtype.kind in "biu" else ~call(np.isfinite, x)


def of_ufunc(ufunc: np.ufunc, *inputs: Any, dtype: Any = None) -> Any:
    if ufunc.signature or ufunc.nout > 1 or len(inputs) != ufunc.nin:
        raise refusal(f"this call of np.{ufunc.__name__} on a masked array")
    arrays, plain = operands(*inputs), [*map(data_of, inputs)]
    data, mask = call(ufunc, *plain, dtype=dtype), union(*(x.missing for x in arrays))
    if ufunc in DIVISIONS:
        invalid = cannot_divide(data, *plain)
        data, mask = _under(invalid, _FILLS[ufunc], data), union(mask, invalid)
    if ufunc.nin > 1:
        result = built(data, mask, options_of(*inputs), None)
        # The union of a mask with itself is that very mask.
        is_shared = inputs[0] is inputs[1] and mask is not None and ufunc not in DIVISIONS
        return Linked(result, _with_mask_if_set) if is_shared else result
    (x,), link = arrays, with_mask_of
    mask = mask_array(x)
    if ufunc in _FILLS:
        mask = mask if (outside := _outside_domain(ufunc, x.data)) is None else mask | outside
        data, link = _under(mask, _FILLS[ufunc], data), _with_mask_if_clear
    result = built(data, mask, x.options)
    is_own = x.missing is None or (ufunc in _FILLS and surely_masks(mask))
    return result if is_own else Linked(result, link)


def unary(ufunc: np.ufunc, a: Any) -> Any:
    """As np.ma.log."""
    (x,) = operands(a)
    data, mask = call(ufunc, x.data), x.missing
    if ufunc in _FILLS:
        mask = union(mask_array(x), _outside_domain(ufunc, x.data), not_finite(data))
    if np.can_cast(x.dtype, data.dtype, "same_kind"):
        data = _under(mask, x.data, data)
    if ufunc in _FILLS or mask is None:
        return built(data, mask, x.options)
    return Linked(built(data, mask, x.options, x.witnesses), with_mask_of)


def binary(ufunc: np.ufunc, a: Any, b: Any) -> Masked:
    """As np.ma.add, np.ma.divide and np.ma.power."""
    if ufunc is np.power:
        return _power(a, b)
    x, y = operands(a, b)
    data, mask = call(ufunc, x.data, y.data), union(x.missing, y.missing)
    if ufunc not in DIVISIONS:
        hidden = x.data if data.dtype.kind in "bc" else x.data.real
        return built(_under(mask, hidden, data), mask, options_of(a, b), witnesses_of([x, y]))
    mask = union(mask, not_finite(data), cannot_divide(data, x.data, y.data))
    return built(_under(mask, x.data, data), mask, options_of(a, b))


def _power(a: Any, b: Any) -> Masked:
    x, y = operands(a, b)
    # A scalar exponent such as 2 chooses a cheaper kernel.
    exponent = y.data if isinstance(b, Traced) else np.asarray(b)[()]
    mask = union(x.missing, y.missing)
    data = _under(mask, x.data, call(np.power, x.data, exponent))
    if (invalid := not_finite(data)) is not None:
        data = _under(invalid, fill_value_of(inherited(x.options, data.dtype), data.dtype), data)
    return built(data, union(mask, invalid), x.options, None)


def compare(ufunc: np.ufunc, a: Masked, b: Any) -> Masked:
    """A comparison's operator. Under the mask, `==` and `!=` compare the masks."""
    x, y = operands(a, b)
    # The data of `np.ma.masked` are 0.
    data = call(ufunc, x.data, y.data if y.ndim else y.filled(0))
    mask = union(x.missing, y.missing)
    if ufunc in (np.equal, np.not_equal) and mask is not None:
        data = where(mask, call(ufunc, mask_array(x), mask_array(y)), data)
    return built(data, mask, cast_options(x.options, BOOL), None)


def conjugate(x: Masked) -> Any:
    return of_ufunc(np.conjugate, x) if x.dtype.kind == "c" else x


def clip(a: Masked, min: Any = None, max: Any = None) -> Any:
    if min is None and max is None:
        raise refusal("clip of a masked array, with no bound")
    arrays = operands(a, *(x for x in (min, max) if x is not None))
    data = a.data.clip(data_of(min), data_of(max))
    return built(data, union(*(x.missing for x in arrays)), a.options, None)


def round_(a: Masked, decimals: int = 0) -> Any:
    result = built(a.data.round(decimals), a.missing, a.options, a.witnesses)
    return result if a.missing is None else Linked(result, with_mask_of)


def diff(a: Masked, n: int = 1, axis: int = -1) -> Masked:
    if n < 1:
        raise refusal("this np.diff of a masked array")
    before = (slice(None),) * np.lib.array_utils.normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        ufunc = np.not_equal if a.dtype == BOOL else np.subtract
        a = of_ufunc(ufunc, a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a


def choose(condition: Any, x: Any, y: Any) -> Masked:
    """np.ma.where."""
    test, one, other = operands(condition, x, y)
    data = [one.data, other.data]
    for at, given in enumerate((x, y)):
        if given is np.ma.masked:
            data[at] = converted(test.trace, 0, data[1 - at].dtype)
    chosen = _under(test.missing, 0, test.data)
    mask = test.missing
    if one.missing is not None or other.missing is not None:
        mask = union(mask, where(chosen, mask_array(one), mask_array(other)))
    return built(where(chosen, *data), mask, MaskOptions(), None)
