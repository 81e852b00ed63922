"""`maximumf` and `minimumf` for targets whose own max and min ignore NaN and the sign of zero."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import vector
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import at_least, at_most, from_bits, layout_of, to_bits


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
    choose = at_least if is_max else at_most
    one, other = to_bits(choose(b, a)), to_bits(choose(a, b))
    # OR keeps a NaN a NaN, and makes the zero negative. A maximum takes that sign off again.
    merged = one | other
    if is_max:
        merged ^= (one ^ other) & layout_of(a).sign_mask
    return from_bits(merged)


def _with_limit(x: Value, limit: Value, *, is_max: bool) -> Value:
    """Two instructions, since what depends on a broadcast limit alone leaves the loop.

    One comparison gives x where they tie or either is NaN. A zero with the limit's sign, or the
    limit itself if it is NaN, then puts that right: by a sum, in which +0 wins, for a maximum, and
    by OR, in which -0 wins, for a minimum.
    """
    bits = to_bits(limit)
    is_nan = build.cast("extsi", build.is_nan(limit), bits.element)
    mend = bits & (is_nan | layout_of(x).sign_mask)
    if is_max:
        return at_least(x, limit) + from_bits(mend)
    return from_bits(to_bits(at_most(x, limit)) | mend)
