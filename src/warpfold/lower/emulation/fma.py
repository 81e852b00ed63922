"""`math.fma` for a target whose own may round the product."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import either, from_bits, layout_of, to_bits, two_sum
from warpfold.lower.emulation import formats
from warpfold.lower.emulation.halves import expand_halves
from warpfold.lower.emulation.routines import call


def _split(x: Value) -> tuple[Value, Value]:
    """Two parts of at most half the digits each, so that their products are exact."""
    precision = layout_of(x).precision
    dropped = (precision + 1) // 2
    bits = to_bits(x)
    if precision % 2:  # The sign of the low part has to save a digit, so the high one is rounded.
        rounded = bits + (1 << dropped - 1)
        bits = build.select(formats.is_special(rounded), bits, rounded)
    high = from_bits(bits & -1 << dropped)
    return high, x - high


def _in_range(a: Value, b: Value, c: Value) -> Value:
    """The rounded sum, plus what the product and the sum each lost.

    Those two are added with a rounding of their own, which can only tip a near tie the other way.
    Near the subnormals, the parts of the product are rounded too.
    """
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    product_lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, sum_lost = two_sum(product, c)
    lost = product_lost + sum_lost
    is_done = formats.is_null(to_bits(lost)) | formats.is_special(to_bits(lost))
    return build.select(is_done, total, total + lost)


def _fma(a: Value, b: Value, c: Value) -> Value:
    """A product that would overflow is scaled down, since the sum need not."""
    layout = layout_of(a)
    is_huge = formats.size(to_bits(a * b)) >= layout.bits(2.0**layout.bias)
    is_huge &= ~(formats.is_special(to_bits(a)) | formats.is_special(to_bits(b)))
    down, up = (either(is_huge, 2.0 ** (sign * (layout.bias // 2 + 2)), 1, a) for sign in (-1, 1))
    return _in_range(a * down, b * down, c * down * down) * up * up


def expand_fma(operation: Operation) -> Value | None:
    if operation.name != "math.fma":
        return None
    element = operation.result.element
    if element.bits == 16:
        return expand_halves(operation, lacking=[element])
    return call(f"fma_{element}", _fma, *operation.operands)
