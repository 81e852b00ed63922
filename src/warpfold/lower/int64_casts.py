"""Converts vectors of int64 to float64, for processors that would take one lane at a time."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.types import f64, i64
from warpfold.ir.value import Value


def expand_int64_casts(operation: Operation) -> Value | None:
    """Each half becomes the low bits of a float, so only the last addition rounds."""
    if operation.name != "arith.sitofp":
        return None
    (x,) = operation.operands
    if not x.shape or (x.element, operation.result.element) != (i64, f64):
        return None
    high = build.bitcast(build.apply("arith.shrui", x, 32) ^ (0x453 << 52 | 1 << 31), f64)
    low = build.bitcast((x & 0xFFFF_FFFF) | 0x433 << 52, f64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
