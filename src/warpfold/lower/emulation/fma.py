"""`math.fma` for a target whose own may round the product."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import from_bits, layout_of, to_bits, two_sum
from warpfold.lower.emulation import formats
from warpfold.lower.emulation.halves import expand_halves
from warpfold.lower.emulation.routines import call


def _split(x: Value) -> tuple[Value, Value]:
    """Two parts of at most half the digits each, so that their products are exact."""
    dropped = (layout_of(x).precision + 1) // 2
    high = from_bits((to_bits(x) + (1 << dropped - 1)) & -1 << dropped)
    return high, x - high


def _fma(a: Value, b: Value, c: Value) -> Value:
    """The rounded sum, plus what the product and the sum each lost.

    Those two are added with a rounding of their own, which can only tip a near tie the other way.
    Where the product overflows, this is the unfused result, and where its parts are subnormal they
    are rounded.
    """
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    product_lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, sum_lost = two_sum(product, c)
    lost = product_lost + sum_lost
    is_done = formats.is_null(to_bits(lost)) | formats.is_special(to_bits(lost))
    return build.select(is_done, total, total + lost)


def expand_fma(operation: Operation) -> Value | None:
    if operation.name != "math.fma":
        return None
    element = operation.result.element
    if element.bits == 16:
        return expand_halves(operation, lacking=[element])
    return call(f"fma_{element}", _fma, *operation.operands)
