"""Rules for functions of scipy.special. They never import SciPy."""

from __future__ import annotations

import functools
import math
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.graph.dtypes import FLOAT64, DType, float_or_default, supported, working_dtype
from warpfold.graph.functions import Function
from warpfold.graph.nodes import elementwise
from warpfold.statistics.arguments import Axes
from warpfold.statistics.builtin.logsumexp import LOGSUMEXP
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import TraceError, cannot_compile
from warpfold.tracing.primitives import common_dtype, full_like, where
from warpfold.tracing.trace import described
from warpfold.tracing.traced import Traced, converted, is_masked, is_weak, trace_of

_LN2 = math.log(2)


def rule_for(function: object) -> Callable[..., Any] | None:
    """The rule for a function of scipy.special, or None if the object has none.

    A rule takes SciPy's arguments, of which at least one is traced.
    """
    if type(function) is not np.ufunc and type(function) is not types.FunctionType:
        return None
    name = function.__name__
    if name not in _RULES or getattr(sys.modules.get("scipy.special"), name, None) is not function:
        return None
    return functools.partial(_call_ufunc, function) if name in _UFUNCS else _RULES[name]


def _refusal(name: str, what: str) -> TraceError:
    return cannot_compile(f"scipy.special.{name} {what}", "Call it outside the fused function.")


def _dtype_of(name: str, value: Any) -> DType:
    """Refuses all but plain real arrays and scalars."""
    if is_masked(value):
        raise _refusal(name, "of a masked array")
    try:
        return supported((value if isinstance(value, Traced) else described(value)).dtype)
    except TypeError:
        raise _refusal(name, f"of {getattr(value, 'dtype', type(value).__name__)}") from None


def _in_dtype(name: str, dtype: DType, *values: Any) -> list[Any]:
    trace = trace_of(*values)
    assert trace is not None
    if dtype == FLOAT64:
        trace.require_float64(f"scipy.special.{name}")
    return [converted(trace, x, dtype) for x in values]


def _call_ufunc(ufunc: Any, *inputs: Any, **keywords: Any) -> Any:
    name = ufunc.__name__
    formula = _UFUNCS[name]
    if keywords or len(inputs) != formula.__code__.co_argcount:
        what = f"{next(iter(keywords))}=" if keywords else f"{len(inputs)} arguments"
        raise _refusal(name, f"with {what}")
    # SciPy's ufuncs promote unlike NumPy's and unlike each other, so the ufunc itself is asked.
    empty = (x if is_weak(x) else np.empty(0, _dtype_of(name, x)) for x in inputs)
    return formula(*_in_dtype(name, ufunc(*empty).dtype, *inputs))


def _apply(function: Function, x: Traced) -> Traced:
    return Traced(x.trace, elementwise(function, x.node))


def _expit(x: Any) -> Any:
    # The exponential must not overflow, and abs(x) would have no slope at 0.
    small = np.exp(where(x < 0, x, -x))
    return where(x < 0, small, 1) / (1 + small)


def _logit(x: Any) -> Any:
    # Near 1/2 the odds round to 1, while 2x - 1 is exact.
    return where(x < 0.25, np.log(x / (1 - x)), np.log1p((2 * x - 1) / (1 - x)))


def _normalised(x: Any) -> tuple[Any, Any]:
    """`x * 2**shift` and the shift, which is 0 unless 1/x would overflow in a gradient."""
    is_subnormal = x < np.finfo(x.dtype).smallest_normal
    return where(is_subnormal, x * 2.0**64, x), is_subnormal.astype(x.dtype) * 64


def _log(x: Any) -> Any:
    normal, shift = _normalised(x)
    return np.log(normal) - shift * _LN2


def _times_logarithm(x: Any, y: Any, logarithm: Any) -> Any:
    """The product, which is +0 where x is 0 unless y is NaN. It keeps its slope by x there."""
    product = x * where((x == 0) & (y == y) & ~np.isfinite(logarithm), 0, logarithm)
    return where(x == 0, product + 0, product)


def _entr(x: Any) -> Any:
    return where(x < 0, -np.inf, where(x == 0, 0, -x * _log(x)))


def _log_of_ratio(x: Any, y: Any) -> Any:
    """log(x / y) of positive numbers, even where the ratio is close to 1 or out of range."""
    (x, x_shift), (y, y_shift) = _normalised(x), _normalised(y)
    (x, x_exponent), (y, y_exponent) = np.frexp(x), np.frexp(y)
    twos = (x_exponent - y_exponent).astype(x.dtype) - x_shift + y_shift
    # With one factor of 2 moved into the ratio, both terms have the same sign and cannot cancel.
    x = where(twos > 0, x * 2, where(twos < 0, x / 2, x))
    size = np.log1p(where(x < y, y - x, x - y) / where(x < y, x, y))
    return where(x < y, -size, size) + (twos - np.sign(twos)) * _LN2


def _rel_entr(x: Any, y: Any) -> Any:
    is_outside = ((x < 0) | (y <= 0)) & (x == x) & (y == y)
    return where((x == 0) & (y >= 0), 0, where(is_outside, np.inf, x * _log_of_ratio(x, y)))


def _logsumexp(
    a: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    given = [a] if b is None else [a, b]
    for x in given:
        _dtype_of("logsumexp", x)
    dtype = float_or_default(common_dtype(*given))
    arrays = _in_dtype("logsumexp", dtype, *given)
    a, *factors = np.broadcast_arrays(*map(np.atleast_1d, arrays))
    if factors and a.size:
        wide = (x.astype(working_dtype(dtype)) for x in (a, *factors))
        result, sign = (x.astype(dtype) for x in _log_of_weighted_sum(axis, keepdims, *wide))
        return (result, sign) if return_sign else where(sign < 0, np.nan, result)
    result = LOGSUMEXP(Selection([a], axis, keepdims))
    if not return_sign:
        return result
    if not a.size:
        return result, full_like(result, -1)  # As in SciPy, though the sum is 0.
    return result, where(result == result, result > -np.inf, result)


def _log_of_weighted_sum(axis: Axes, keepdims: bool, a: Any, b: Any) -> tuple[Any, Any]:
    """The logarithm of the magnitude of sum(b * exp(a)), and that sum's sign."""
    peak = np.max(where(b == 0, -np.inf, a), axis, keepdims=True)
    scaled = np.exp(a - peak)
    terms = b * where((b == 0) & ~np.isfinite(scaled), 0, scaled)
    # Apart from the terms at the peak, a small rest reaches log1p in full.
    top, rest = (terms.sum(axis, keepdims=keepdims, where=x) for x in (a == peak, a != peak))
    total = top + rest
    excess = (np.sign(total) * top - 1) + np.sign(total) * rest
    result = where(abs(excess) < 0.5, np.log1p(excess), np.log(abs(total)))
    result = result + peak.reshape(result.shape)
    # Where that is not finite, SciPy's answer is that of the plain formula, overflow and all.
    is_finite, plain = np.isfinite(result), (b * np.exp(a)).sum(axis, keepdims=keepdims)
    return where(is_finite, result, np.log(abs(plain))), np.sign(where(is_finite, total, plain))


def _softmax(x: Any, axis: Axes = None) -> Any:
    _dtype_of("softmax", x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _log_softmax(x: Any, axis: Axes = None) -> Any:
    _dtype_of("log_softmax", x)
    peak = x.max(axis, keepdims=True)
    shifted = x - where(np.isfinite(peak), peak, peak.dtype.type(0))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


#: Each takes traced arrays of the result's dtype.
_UFUNCS: dict[str, Callable[..., Any]] = {
    "expit": _expit,
    "logit": _logit,
    "erf": lambda x: _apply("erf", x),
    "erfc": lambda x: _apply("erfc", x),
    "xlogy": lambda x, y: _times_logarithm(x, y, _log(y)),
    "xlog1py": lambda x, y: _times_logarithm(x, y, np.log1p(y)),
    "entr": _entr,
    "rel_entr": _rel_entr,
}
_RULES: dict[str, Callable[..., Any]] = {
    **_UFUNCS,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}
