"""`maximumf` and `minimumf` for targets whose own max and min ignore NaN and the sign of zero."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import vector
from warpfold.ir.types import integer
from warpfold.ir.value import Value


def expand_extrema(operation: Operation) -> Value | None:
    """Compare and select both ways round, and merge the bits where the two ways disagree.

    They disagree only on zeros of opposite sign and on NaN. Bitwise ops can use every vector
    unit, unlike the chain of blends that LLVM would emit. A broadcast operand needs less.
    """
    if operation.name not in ("arith.maximumf", "arith.minimumf"):
        return None
    a, b = operation.operands
    is_max = operation.name == "arith.maximumf"
    for limit, other in ((a, b), (b, a)):
        if isinstance(limit.owner, vector.BroadcastOp):
            return _with_limit(other, limit, is_max=is_max)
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


def _with_limit(x: Value, limit: Value, *, is_max: bool) -> Value:
    """Two instructions, since what depends on a broadcast limit alone leaves the loop.

    One comparison gives x where they tie or either is NaN. A zero with the limit's sign, or the
    limit itself if it is NaN, then puts that right: by a sum, in which +0 wins, for a maximum, and
    by OR, in which -0 wins, for a minimum.
    """
    bits = integer(x.element.bits)
    is_nan = build.cast("extsi", build.is_nan(limit), bits)
    mend = build.bitcast(limit, bits) & (is_nan | (1 << bits.bits - 1))
    if is_max:
        return build.select(limit > x, limit, x) + build.bitcast(mend, x.element)
    return build.bitcast(build.bitcast(build.select(limit < x, limit, x), bits) | mend, x.element)
