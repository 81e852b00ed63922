"""logaddexp and logaddexp2: the larger term, plus log1p of the smaller one's share."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary.exponential import LN2, exp, exp2
from warpfold.lower.elementary.floats import equal, layout_of, two_sum
from warpfold.lower.elementary.logarithm import log1p


def logaddexp(x: Value, y: Value) -> Value:
    larger, share = _larger_and_share(x, y, exp, 1)
    return larger + log1p(share)


def logaddexp2(x: Value, y: Value) -> Value:
    larger, share = _larger_and_share(x, y, exp2, LN2)
    return select(equal(x, y), x + 1, fma(log1p(share), 1 / LN2, larger))


def _larger_and_share(
    x: Value, y: Value, power: Callable[[Value], Value], log_of_base: float
) -> tuple[Value, Value]:
    """The larger argument, and the base to the power of the smaller minus the larger."""
    is_ordered = x > y
    larger, smaller = select(is_ordered, x, y), select(is_ordered, y, x)
    gap, gap_error = two_sum(smaller, -larger)
    # Equal infinities have no difference.
    share = power(select(equal(x, y), 0, gap))
    # The power magnifies the gap's rounding, which shows when the larger argument is near zero.
    gap_error = select(gap > -layout_of(x).bias, gap_error, 0)
    return larger, fma(share, gap_error * log_of_base, share)
