"""erf and erfc: a polynomial near zero, and elsewhere exp(-x^2) times a slowly varying factor."""

from __future__ import annotations

from warpfold.ir.build import fma, like, select
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients
from warpfold.lower.elementary.exponential import exp_of_sum
from warpfold.lower.elementary.floats import (
    absolute,
    at_most,
    copysign,
    polynomial,
    two_product,
    two_sum,
)

#: Past this, erfc is zero even in f64.
_UNDERFLOW = 28


def erf(x: Value) -> Value:
    near_zero = fma(x, polynomial(x * x, coefficients.ERF[x.element]), x)
    return select(absolute(x) < 1, near_zero, copysign(1 - _tail(absolute(x)), x))


def erfc(x: Value) -> Value:
    tail = _tail(absolute(x))
    return select(x < 0, 2 - tail, tail)


def _tail(size: Value) -> Value:
    """erfc of a number that is not negative."""
    y = at_most(size, _UNDERFLOW)
    # Near y = 0 the polynomial is steep, so its argument is corrected by the exact residual.
    rough = (y - 3) / (y + 3)
    t = rough + fma(-rough, y, fma(rough + 1, -3, y)) / (y + 3)
    excess = polynomial(t, coefficients.ERFC[y.element])
    divisor, divisor_error = two_sum(y + y, like(y, 1))
    quotient = (1 + excess) / divisor
    residual = fma(-quotient, divisor_error, fma(-quotient, divisor, 1) + excess)
    square, square_error = two_product(y, y)
    return (quotient + residual / divisor) * exp_of_sum(-square, -square_error)
