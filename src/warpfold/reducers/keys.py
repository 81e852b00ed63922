"""Keys: numbers of a few dtypes that sort as the elements do, and the way back from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, FLOAT32, INT32, DType, is_float, signed
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _flipped(bits: Traced) -> Traced:
    """Negative floats sort backwards as integers. This undoes that, and is its own inverse."""
    limits = np.iinfo(bits.dtype)
    flipped: Traced = bits ^ ((bits >> (limits.bits - 1)) & limits.max)
    return flipped


def integer_key(x: Traced) -> Traced:
    """A signed integer as wide as the element. -0 is below +0, and NaN beyond either end."""
    keys = signed(x.itemsize)
    if x.dtype.kind in "bi":
        return x.astype(keys)
    bits = x.viewed(ops.Bitcast(keys))  # Of the value, where `view` refuses swapped bytes.
    key: Traced = _flipped(bits) if is_float(x.dtype) else bits ^ np.iinfo(keys).min
    return key


def ordering_key(x: Traced) -> Traced:
    """As `integer_key`, but the two zeros tie, and so do all NaNs, above every number."""
    if not is_float(x.dtype):
        return integer_key(x)
    key = integer_key(x + x.dtype.type(0))
    return where(x == x, key, np.iinfo(key.dtype).max)


def of_integer_key(key: Traced, dtype: DType) -> Traced:
    key = key.astype(signed(dtype.itemsize))
    if is_float(dtype):
        return _flipped(key).view(dtype)
    element: Traced = key ^ np.iinfo(key.dtype).min if dtype.kind == "u" else key
    return element.astype(BOOL) if dtype == BOOL else element.view(dtype)


def sorting_key(x: Traced, *, keeps_floats: bool) -> Traced:
    """A key of 32 or 64 bits. Processors take the minimum of floats at least as fast."""
    if keeps_floats and is_float(x.dtype):
        key: Traced = x.astype(np.result_type(x.dtype, FLOAT32)) + 0  # It makes -0 into +0.
        return key
    key = integer_key(x)
    return key.astype(np.result_type(key.dtype, INT32))


def of_sorting_key(key: Traced, dtype: DType) -> Traced:
    return key.astype(dtype) if is_float(key.dtype) else of_integer_key(key, dtype)


def last_key(dtype: DType) -> Any:
    """What stands in for an element that is left out. A real one that ties with it is as good."""
    return np.inf if is_float(dtype) else np.iinfo(dtype).max
