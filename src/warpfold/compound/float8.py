"""Reads float8 as float32, which holds each of its values exactly."""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT8_FORMATS, FLOAT32, INT32, DType
from warpfold.tracing.primitives import where
from warpfold.tracing.trace import ConstantTrace
from warpfold.tracing.traced import Traced

_SIGN = 0x80
_FLOAT32_FRACTION_BITS, _FLOAT32_BIAS = 23, 127


def decoded(codes: Traced, dtype: DType) -> Traced:
    """The float32 values of a float8 array, which has entered the trace as these uint8."""
    form = FLOAT8_FORMATS[dtype.type.__name__]
    # The numbers below must be constants: a slot for each would come between the arguments'.
    bits = Traced(ConstantTrace(codes.trace.frontend), codes.node).astype(INT32)
    size = bits & (_SIGN - 1)
    rebiased = size + ((_FLOAT32_BIAS - form.bias) << form.fraction_bits)
    normal = (rebiased * 2 ** (_FLOAT32_FRACTION_BITS - form.fraction_bits)).view(FLOAT32)
    # No float32 on the way is subnormal, since a GPU may flush those.
    subnormal = size.astype(FLOAT32) * 2.0 ** (1 - form.bias - form.fraction_bits)
    value = where(size < 2**form.fraction_bits, subnormal, normal)
    if form.infinity:
        value = where(size == form.infinity, np.inf, value)
    value = where(bits == _SIGN if form.nan == _SIGN else size >= form.nan, np.nan, value)
    value = where(bits < _SIGN, value, -value)
    return Traced(codes.trace, value.node, is_argument=codes.is_argument)
