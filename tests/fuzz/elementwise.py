"""Stands in for `np` in a case's text. It is NumPy, but where warpfold documents otherwise."""

import functools

import ml_dtypes
import numpy as np
from support.exact import BFLOAT16, is_float

from fuzz.bounds import Complex, Near, part_dtype, wide
from fuzz.reference import vecdot as vecdot

ROUNDING = ("exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh", "arctan", "cbrt")
ROUNDING_COMPLEX = ("exp", "log", "log2", "sqrt", "square", "reciprocal", "absolute")
_CHOOSERS = {"maximum": np.logical_and, "fmax": np.logical_and}
_CHOOSERS |= {"minimum": np.logical_or, "fmin": np.logical_or}


def _rounding(ufunc, x):
    dtype = ufunc(x).dtype
    if x.dtype.kind == "c":
        exact = ufunc(x.astype(np.clongdouble))
        is_promised = np.isfinite(x) & (abs(exact) < np.finfo(part_dtype(dtype)).max)
        near = Complex.within(4, exact, dtype, is_promised)
        return near if dtype.kind == "c" else near.real
    if ufunc.__name__ not in ROUNDING:
        return ufunc(x)
    return Near.within(4, ufunc(wide(x.astype(dtype))), dtype)


def _choosing(name, a, b):
    """-0 is below +0."""
    chosen = getattr(np, name)(a, b)
    if not is_float(chosen.dtype):
        return chosen
    a, b = (np.asarray(x).astype(chosen.dtype) for x in (a, b))
    zero = np.where(_CHOOSERS[name](np.signbit(a), np.signbit(b)), -0.0, 0.0).astype(chosen.dtype)
    return np.where((a == 0) & (b == 0), zero, chosen)


def nan_to_num(x):
    """NumPy's takes bfloat16 for no float."""
    if x.dtype != BFLOAT16:
        return np.nan_to_num(x)
    largest = float(ml_dtypes.finfo(BFLOAT16).max)
    return np.nan_to_num(x.astype("f4"), posinf=largest, neginf=-largest).astype(BFLOAT16)


def __getattr__(name):
    if name in ROUNDING + ROUNDING_COMPLEX:
        return functools.partial(_rounding, getattr(np, name))
    return functools.partial(_choosing, name) if name in _CHOOSERS else getattr(np, name)
