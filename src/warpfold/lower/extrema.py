"""`maximumf` and `minimumf` for targets whose own max and min ignore NaN and the sign of zero."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.types import integer
from warpfold.ir.value import Value


def expand_extrema(operation: Operation) -> Value | None:
    """Compare and select both ways round, and merge the bits where the two ways disagree.

    They disagree only on zeros of opposite sign and on NaN. Bitwise ops can use every vector
    unit, unlike the chain of blends that LLVM would emit.
    """
    if operation.name not in ("arith.maximumf", "arith.minimumf"):
        return None
    a, b = operation.operands
    is_max = operation.name == "arith.maximumf"
    bits = integer(a.element.bits)
    one, other = (
        build.bitcast(build.select(p > q if is_max else p < q, p, q), bits)
        for p, q in ((a, b), (b, a))
    )
    # OR keeps a NaN a NaN, and makes the zero negative. A maximum takes that sign off again.
    merged = one | other
    if is_max:
        merged ^= (one ^ other) & (1 << bits.bits - 1)
    return build.bitcast(merged, a.element)
