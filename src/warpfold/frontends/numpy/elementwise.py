"""NumPy's functions that compare, choose and round elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.graph.dtypes import BOOL, is_float
from warpfold.graph.shapes import stand_in
from warpfold.statistics.arguments import NO_VALUE, or_default
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import (
    as_traced,
    common_dtype,
    coordinates,
    hand_over,
    result_type,
    where,
)
from warpfold.tracing.traced import Traced, converted, is_masked, is_weak, trace_of, traced
from warpfold.tracing.ufuncs import call

RULES = Rules()
implements = RULES.implements

# Each is a step of the kernel, and an operand.
_MOST_COEFFICIENTS = 64

implements(np.result_type)(result_type)


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: np.size(stand_in(a.shape), axis))
implements(np.real)(lambda val: val.real)
implements(np.imag)(lambda val: val.imag)
implements(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
implements(np.isrealobj)(lambda x: x.dtype.kind != "c")
implements(np.iscomplex)(lambda x: x.imag != 0)
implements(np.isreal)(lambda x: x.imag == 0)
implements(np.astype)(Traced.astype)
implements(np.copy)(lambda a, order="K": a.astype(a.dtype, order))
implements(np.fix)(lambda x: call(np.trunc, x))
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)


@implements(np.angle)
def angle(z: Traced, deg: bool = False) -> Any:
    radians = call(np.arctan2, z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.where)
def where_(condition: Any, x: Any = NO_VALUE, y: Any = NO_VALUE) -> Traced:
    if (x is NO_VALUE) != (y is NO_VALUE):
        raise ValueError("either both or neither of x and y should be given")
    if y is NO_VALUE:
        raise cannot_compile(
            "np.where with one argument, whose shape depends on the data",
            "Use np.where(condition, x, y), or where= in a reduction.",
        )
    return where(condition, x, y)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Traced:
    a_min, a_max, min, max = (or_default(x, None) for x in (a_min, a_max, min, max))
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    result, *_ = as_traced(a, *(x for x in (low, high, out) if isinstance(x, Traced)))
    low, high = (traced(result.trace, x) if is_masked(x) else x for x in (low, high))
    if result.dtype.kind in "iu":
        limits = np.iinfo(result.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is not None and high is not None:
        result = result.astype(common_dtype(result, low, high), copy=False)
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            result = call(ufunc, result, bound)
    return hand_over(result, out)


@implements(np.round, np.around)
def round_(a: Traced, decimals: int = 0, out: Any = None) -> Traced:
    return hand_over(a.with_each_part(lambda part: _rounded(part, decimals)), out)


def _rounded(a: Traced, decimals: int) -> Traced:
    if a.dtype == BOOL and decimals:
        raise TypeError("cannot round bools to decimals")
    # NumPy multiplies the scale up, a rounding at a time, until it is infinite.
    result, scale = a, math.prod([10.0] * min(abs(operator.index(decimals)), 309))
    if decimals < 0:
        result = (call(np.rint, a / scale) * scale).astype(a.dtype)
    elif a.dtype.kind not in "iu":
        result = call(np.rint, a * scale) / scale if decimals else call(np.rint, a)
    return result


@implements(np.nan_to_num)
def nan_to_num(
    x: Traced, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    result = x.with_each_part(lambda part: _finite(part, nan, posinf, neginf))
    return hand_over(result, None if copy else x)


def _finite(x: Traced, nan: float, posinf: Any, neginf: Any) -> Traced:
    result = x
    if is_float(x.dtype):
        largest = np.nextafter(np.array(np.inf, x.dtype), np.array(0, x.dtype))
        for found, value in (
            (x != x, nan),
            (x == np.inf, largest if posinf is None else posinf),
            (x == -np.inf, -largest if neginf is None else neginf),
        ):
            result = where(found, converted(x.trace, value, x.dtype), result)
    return result


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Traced:
    if not is_weak(b):
        b = as_traced(b, *(x for x in (a, rtol, atol) if isinstance(x, Traced)))[0]
    b = b * 1.0
    close: Traced = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


implements(np.allclose)(lambda *args, **keywords: isclose(*args, **keywords).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = as_traced(a1, a2)
    return a.shape == b.shape and ((a == b) | (equal_nan & (a != a) & (b != b))).all()


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Traced:
    trace = trace_of(*condlist, *choicelist, default)
    assert trace is not None
    if any(traced(trace, x).dtype != BOOL for x in condlist):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    typed = (traced(trace, x) if is_masked(x) else x for x in (*choicelist, default))
    result = converted(trace, default, common_dtype(*typed))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    trace = trace_of(dst, src, where)
    assert trace is not None
    given = converted(trace, src, common_dtype(dst, src)) if is_weak(src) else traced(trace, src)
    hand_over(given, dst, mask=where, casting=casting)


def _triangle(is_kept: np.ufunc) -> Callable[..., Traced]:
    def triangle(m: Traced, k: int = 0) -> Traced:
        rows, columns = coordinates(m.trace, m.shape[-2:][0]), coordinates(m.trace, m.shape[-1])
        return where(call(is_kept, columns, rows[:, None] + k), m, np.zeros((), m.dtype))

    return triangle


implements(np.tril)(_triangle(np.less_equal))
implements(np.triu)(_triangle(np.greater_equal))


@implements(np.sinc)
def sinc(x: Traced) -> Traced:
    angle = np.pi * x
    return where(angle == 0, 1.0, call(np.sin, angle) / angle)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = as_traced(p, x)
    if not 0 < len(p) <= _MOST_COEFFICIENTS:
        raise cannot_compile(f"np.polyval of {len(p)} coefficients", "Write it as a loop.")
    total: Any = np.zeros_like(x)
    for at in range(len(p)):
        total = total * x + p[at]
    return total
