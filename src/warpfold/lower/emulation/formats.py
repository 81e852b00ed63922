"""Takes the bits of an f32 or an f64 apart, and rounds them together again, on integers alone."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import resize, select
from warpfold.ir.types import f32, f64, i32
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import LAYOUTS, FloatFormat
from warpfold.lower.emulation import words
from warpfold.lower.emulation.routines import call
from warpfold.lower.emulation.words import is_zero


def layout(bits: Value) -> FloatFormat:
    return LAYOUTS[f32 if bits.element == i32 else f64]


def sign(bits: Value) -> Value:
    return bits & layout(bits).sign_mask


def size(bits: Value) -> Value:
    """The bits without the sign. They order as integers do, with NaN above infinity."""
    return bits & ~layout(bits).sign_mask


def infinity(model: Value) -> Value:
    return build.like(model, layout(model).exponent_mask)


def nan(model: Value) -> Value:
    own = layout(model)
    return build.like(model, own.exponent_mask | 1 << own.fraction_bits - 1)


def _head(bits: Value) -> Value:
    """The first 32 bits of the size."""
    return resize(words.shift_right(bits, bits.element.bits - 32), i32) & 0x7FFFFFFF


def _summary(bits: Value) -> Value:
    """`_head` with the rest as a sticky bit. It tells the class of a number in one word."""
    if bits.element == i32:
        return _head(bits)
    return words.sticky(_head(bits), words.is_nonzero(resize(bits, i32)))


def _head_of_infinity(bits: Value) -> int:
    return layout(bits).exponent_mask >> bits.element.bits - 32


def is_nan(bits: Value) -> Value:
    return _summary(bits) > _head_of_infinity(bits)


def is_special(bits: Value) -> Value:
    """Infinite or NaN."""
    return _head(bits) >= _head_of_infinity(bits)


def is_null(bits: Value) -> Value:
    """A zero of either sign."""
    return is_zero(_summary(bits))


def unpack(bits: Value) -> tuple[Value, Value]:
    """Integers m and k, of which k is an i32, such that the size of a finite float is m 2^k."""
    own = layout(bits)
    field = _head(bits) >> own.fraction_bits % 32
    leading = resize(words.smaller(field, 1), bits.element) << own.fraction_bits
    power = words.larger(field, 1) - (own.bias + own.fraction_bits)
    return (bits & own.fraction_mask) | leading, power


def unpack_normalised(bits: Value) -> tuple[Value, Value]:
    """`unpack`, where even a subnormal has as many digits as the precision."""
    digits, power = unpack(bits)
    shift = words.leading_zeros(digits) - (bits.element.bits - layout(bits).precision)
    return words.shift_left_within(digits, shift), power - shift


# Each way to pack gives the bits of the float nearest to digits 2^power. `digits` is unsigned. If
# it is not exact, it has two bits more than the precision, and the last is sticky. GPU compilers
# inline every call, so a caller that knows more of its digits saves code by saying so.


def pack(digits: Value, power: Value) -> Value:
    zeros = words.leading_zeros(digits)
    return pack_aligned(words.shift_left_within(digits, zeros), power - zeros)


def pack_nearly_aligned(digits: Value, power: Value) -> Value:
    """`pack`, where one of the top two bits of `digits` is set, or it is zero."""
    is_aligned = digits < 0
    return pack_aligned(
        select(is_aligned, digits, digits << 1), select(is_aligned, power, power - 1)
    )


def pack_aligned(digits: Value, power: Value) -> Value:
    """`pack`, where the top bit of `digits` is set, or it is zero."""
    field = _field(digits, power)
    excess = words.larger(1 - field, 0)
    return _rounded(words.shift_right_sticky(digits, excess), words.larger(field, 1))


def pack_sum(digits: Value, power: Value) -> Value:
    """`pack`, where the top bit, set or not, is worth at least the least normal number."""
    field = _field(digits, power)
    shift = words.smaller(words.leading_zeros(digits), field - 1)
    return _rounded(words.shift_left_within(digits, shift), field - shift)


def _field(digits: Value, power: Value) -> Value:
    return power + (digits.element.bits - 1 + layout(digits).bias)


def _rounded(digits: Value, field: Value) -> Value:
    return call(f"round_{layout(digits).element}", _round, digits, field)


def _round(digits: Value, field: Value) -> Value:
    own = layout(digits)
    spare = digits.element.bits - own.precision
    kept, rest = words.shift_right(digits, spare), resize(digits, i32) & (1 << spare) - 1
    goes_up = (rest + (resize(kept, i32) & 1) + ((1 << spare - 1) - 1)) >> spare
    # The leading digit adds 1 to the field, and so does a carry out of the rounding.
    field = select(is_zero(digits), 1, field)
    below = resize(field - 1, digits.element) << own.fraction_bits
    rounded = kept + (below | resize(goes_up, digits.element))
    return select(field > 2 * own.bias, infinity(digits), rounded)
