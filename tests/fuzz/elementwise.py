"""Stands in for `np` in a case's text. It is NumPy, but where warpfold documents otherwise."""

import functools

import ml_dtypes
import numpy as np
from support.exact import BFLOAT16, is_float

from fuzz.bounds import Near, wide
from fuzz.reference import vecdot as vecdot

ROUNDING = ("exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh", "arctan", "cbrt")
_CHOOSERS = {"maximum": np.logical_and, "fmax": np.logical_and}
_CHOOSERS |= {"minimum": np.logical_or, "fmin": np.logical_or}


def _rounding(ufunc, x):
    dtype = ufunc(x).dtype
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
    if name in ROUNDING:
        return functools.partial(_rounding, getattr(np, name))
    return functools.partial(_choosing, name) if name in _CHOOSERS else getattr(np, name)
