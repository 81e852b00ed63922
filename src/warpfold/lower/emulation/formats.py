"""Takes the bits of an f32 or an f64 apart, and rounds them together again, on integers alone."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import compare, select
from warpfold.ir.types import f32, f64, i32
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import LAYOUTS, Layout
from warpfold.lower.emulation import words
from warpfold.lower.emulation.routines import call
from warpfold.lower.emulation.words import is_zero, resize


def layout(bits: Value) -> Layout:
    return LAYOUTS[f32 if bits.element == i32 else f64]


def sign(bits: Value) -> Value:
    return bits & layout(bits).sign_mask


def size(bits: Value) -> Value:
    """Without the sign. Sizes order as integers do, with NaN above infinity."""
    return bits & ~layout(bits).sign_mask


def infinity(model: Value) -> Value:
    return build.like(model, layout(model).exponent_mask)


def nan(model: Value) -> Value:
    own = layout(model)
    return build.like(model, own.exponent_mask | 1 << own.fraction_bits - 1)


def is_nan(bits: Value) -> Value:
    return size(bits) > infinity(bits)


def is_special(bits: Value) -> Value:
    """Infinite or NaN."""
    return compare("eq", bits & infinity(bits), infinity(bits))


def is_null(bits: Value) -> Value:
    """A zero of either sign."""
    return is_zero(size(bits))


def unpack(bits: Value) -> tuple[Value, Value]:
    """Integers m and k, of which k is an i32, such that the size of a finite float is m 2^k."""
    own = layout(bits)
    field = resize(words.shift_right(size(bits), own.fraction_bits), i32)
    fraction = bits & own.fraction_mask
    digits = select(is_zero(field), fraction, fraction | 1 << own.fraction_bits)
    return digits, words.larger(field, 1) - (own.bias + own.fraction_bits)


def unpack_normalised(bits: Value) -> tuple[Value, Value]:
    """`unpack`, where even a subnormal has as many digits as the precision."""
    digits, power = unpack(bits)
    shift = words.leading_zeros(digits) - (bits.element.bits - layout(bits).precision)
    return digits << resize(shift, bits.element), power - shift


def pack(digits: Value, power: Value) -> Value:
    """The bits of the float nearest to digits 2^power, where `digits` is unsigned.

    If `digits` is not exact, it has two bits more than the precision, and the last is sticky.
    """
    return call(f"round_{layout(digits).element}", _pack, digits, power)


def _pack(digits: Value, power: Value) -> Value:
    own, width = layout(digits), digits.element.bits
    zeros = words.leading_zeros(digits) & width - 1
    field = power - zeros + (width - 1 + own.bias)
    aligned = digits << resize(zeros, digits.element)
    aligned = words.shift_right_sticky(aligned, words.larger(1 - field, 0))
    spare = width - own.precision
    kept, rest = words.shift_right(aligned, spare), resize(aligned, i32) & (1 << spare) - 1
    goes_up = rest + (resize(kept, i32) & 1) > 1 << spare - 1
    # The leading digit adds 1 to the field, and so does a carry out of the rounding.
    below = resize(words.larger(field - 1, 0), digits.element) << own.fraction_bits
    rounded = below + kept + resize(goes_up, digits.element)
    return select(is_zero(digits), 0, select(field > 2 * own.bias, infinity(digits), rounded))
