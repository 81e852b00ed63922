"""Divides vectors of 64-bit integers in float64, since processors take one lane at a time."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.types import f64, i64
from warpfold.ir.value import Value

# Adding an integer under 2**51 in size to this float, or to its bits, has the same effect.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338 << 48


def expand_int64_division(operation: Operation) -> Value | None:
    """That is exact for operands under 2**51. A vector with a larger one goes lane by lane."""
    if (name := operation.name) not in ("arith.divsi", "arith.divui"):
        return None
    a, b = operation.operands
    if a.element != i64 or math.prod(a.shape) == 1:
        return None

    def singly(x: Value, y: Value) -> Value:
        if not x.shape:
            return build.apply(name, x, y)
        return build.stack(list(map(singly, build.unstack(x), build.unstack(y))))

    def in_floats() -> list[Value]:
        top, bottom = (build.bitcast(x + _ROUNDER_BITS, f64) - _ROUNDER for x in (a, b))
        whole = build.apply("math.trunc", top / bottom)
        return [build.bitcast(whole + _ROUNDER, i64) - _ROUNDER_BITS]

    sizes = (a ^ (a >> 63)) | (b ^ (b >> 63)) if name == "arith.divsi" else a | b
    is_large = build.any_lane(build.compare("uge", sizes, 1 << 51))
    return build.if_else(is_large, lambda: [singly(a, b)], in_floats)[0]
