"""exp, log and their kin in plain arithmetic, so that every target computes them alike.

Each takes f32 or f64 of any shape, is within 4 ulp everywhere, and treats special values as NumPy
does. No lane's result depends on another's. What MLIR has an op for is expanded from that op, and
the rest are functions to call while building.
"""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir.core import Operation
from warpfold.ir.value import Value
from warpfold.lower.elementary import (
    error_function,
    exponential,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    trigonometric,
)
from warpfold.lower.elementary.log_sums import logaddexp, logaddexp2
from warpfold.lower.elementary.power import power
from warpfold.lower.elementary.remainder import fmod
from warpfold.lower.elementary.representation import frexp, ldexp, nextafter, spacing
from warpfold.lower.elementary.roots import cbrt, hypot

__all__ = [
    "expand_elementary",
    "frexp",
    "hypot",
    "ldexp",
    "logaddexp",
    "logaddexp2",
    "nextafter",
    "spacing",
]

_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "math.exp": exponential.exp,
    "math.exp2": exponential.exp2,
    "math.expm1": exponential.expm1,
    "math.log": logarithm.log,
    "math.log2": logarithm.log2,
    "math.log10": logarithm.log10,
    "math.log1p": logarithm.log1p,
    "math.sin": trigonometric.sin,
    "math.cos": trigonometric.cos,
    "math.tan": trigonometric.tan,
    "math.asin": inverse_trigonometric.asin,
    "math.acos": inverse_trigonometric.acos,
    "math.atan": inverse_trigonometric.atan,
    "math.atan2": inverse_trigonometric.atan2,
    "math.sinh": hyperbolic.sinh,
    "math.cosh": hyperbolic.cosh,
    "math.tanh": hyperbolic.tanh,
    "math.asinh": hyperbolic.asinh,
    "math.acosh": hyperbolic.acosh,
    "math.atanh": hyperbolic.atanh,
    "math.erf": error_function.erf,
    "math.erfc": error_function.erfc,
    "math.cbrt": cbrt,
    "math.powf": power,
    "arith.remf": fmod,
}


def expand_elementary(operation: Operation) -> Value | None:
    expansion = _EXPANSIONS.get(operation.name)
    return expansion(*operation.operands) if expansion else None
