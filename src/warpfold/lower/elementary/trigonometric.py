"""sin, cos and tan, from the sine and cosine of an angle's remainder by pi/2."""

from __future__ import annotations

from warpfold.ir.build import fma, select
from warpfold.ir.value import Value
from warpfold.lower.elementary import coefficients
from warpfold.lower.elementary.floats import absolute, from_bits, polynomial, times_sign
from warpfold.lower.elementary.quadrants import reduce_angle


def sin(x: Value) -> Value:
    r, quadrant = reduce_angle(absolute(x))
    return times_sign(_sine_in_quadrant(r, quadrant), x)


def cos(x: Value) -> Value:
    r, quadrant = reduce_angle(absolute(x))
    return _sine_in_quadrant(r, quadrant + 1)


def tan(x: Value) -> Value:
    r, quadrant = reduce_angle(absolute(x))
    square = r * r
    sine_tail = r * square * polynomial(square, coefficients.SIN[x.element])
    cosine_tail = square * polynomial(square, coefficients.COS[x.element])
    # An odd quadrant gives -cos(r) / sin(r).
    oddness = _bit_as_sign(quadrant, 0)
    is_odd = oddness < 0
    top, top_tail = select(is_odd, 1, r), select(is_odd, cosine_tail, sine_tail)
    bottom, bottom_tail = select(is_odd, r, 1), select(is_odd, sine_tail, cosine_tail)
    inverse = 1 / (bottom + bottom_tail)
    quotient = (top + top_tail) * inverse
    # The residual undoes the rounding of both sums and of the division.
    residual = fma(-quotient, bottom, top) + fma(-quotient, bottom_tail, top_tail)
    return times_sign(times_sign(fma(residual, inverse, quotient), from_bits(oddness)), x)


def _sine_in_quadrant(r: Value, quadrant: Value) -> Value:
    """sin(r + quadrant pi/2)."""
    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN[r.element]), r)
    cosine = polynomial(square, (1, *coefficients.COS[r.element]))
    unsigned = select(_bit_as_sign(quadrant, 0) < 0, cosine, sine)
    return times_sign(unsigned, from_bits(_bit_as_sign(quadrant, 1)))


def _bit_as_sign(bits: Value, position: int) -> Value:
    return bits << (bits.element.bits - 1 - position)
