"""IEEE 754 arithmetic on the bits of floats, rounded to nearest. NaN payloads are not kept."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import compare, resize, select
from warpfold.ir.dialects import arith
from warpfold.ir.types import ScalarType, f32, i32, i64
from warpfold.ir.value import Value
from warpfold.lower.emulation import pairs, words
from warpfold.lower.emulation.formats import (
    infinity,
    is_nan,
    is_null,
    is_special,
    layout,
    nan,
    pack,
    pack_aligned,
    pack_nearly_aligned,
    pack_sum,
    sign,
    size,
    unpack,
    unpack_normalised,
)
from warpfold.lower.emulation.pairs import Pair
from warpfold.lower.emulation.words import is_nonzero, is_zero, shift_right, sticky

#: Stands for the exponent of zero: below that of any product.
_NO_POWER = -(1 << 16)
#: The attribute of a division or a root that is the target's own, and need not be exact.
GUESS = "wf.guess"


def add(a: Value, b: Value) -> Value:
    swaps = size(a) < size(b)
    large, small = select(swaps, b, a), select(swaps, a, b)
    (digits, power), (addend, own_power) = unpack(large), unpack(small)
    guard = a.element.bits - layout(a).precision - 1  # One bit is left for a carry.
    digits, addend = digits << guard, words.shift_right_sticky(addend << guard, power - own_power)
    total = select((a ^ b) < 0, digits - addend, digits + addend)
    result = pack_sum(total, power - guard) | sign(select(is_zero(total), a & b, large))
    is_invalid = is_special(small) & ((a ^ b) < 0)
    return select(is_special(large), select(is_invalid, large | nan(a), large), result)


def _product(a: tuple[Value, Value], b: tuple[Value, Value], *, top: int) -> tuple[Pair, Value]:
    """Of two normalised f64: digits below 2^top and from a quarter of that, and their power."""
    shift = top // 2 - 53
    return pairs.product_of_words(a[0] << shift, b[0] << shift), a[1] + b[1] - 2 * shift


def _special_product(a: Value, b: Value) -> Value:
    """The product, where a factor is infinite or NaN."""
    is_invalid = is_nan(a) | is_nan(b) | is_null(a) | is_null(b)
    return select(is_invalid, nan(a), infinity(a) | sign(a ^ b))


def _leading_word(digits: Pair) -> Value:
    return sticky(digits.high, is_nonzero(digits.low))


def multiply(a: Value, b: Value) -> Value:
    # If even the larger is subnormal, the product is zero however it is aligned.
    swaps = size(a) < size(b)
    factors = unpack(select(swaps, b, a)), unpack_normalised(select(swaps, a, b))
    digits, power = _product(*factors, top=128)
    result = pack_nearly_aligned(_leading_word(digits), power + 64) | sign(a ^ b)
    return select(is_special(a) | is_special(b), _special_product(a, b), result)


def fused_multiply_add(a: Value, b: Value, c: Value) -> Value:
    product, product_power = _product(unpack_normalised(a), unpack_normalised(b), top=126)
    digits, power = unpack_normalised(c)
    addend = Pair(build.like(c, 0), digits << 8)  # From 2^124, as the product is.
    product_power = select(is_zero(product.high), _NO_POWER, product_power)
    addend_power = select(is_zero(digits), _NO_POWER, power - 72)

    swaps = product_power < addend_power
    fixed, moved = pairs.choose(swaps, addend, product), pairs.choose(swaps, product, addend)
    gap = resize(words.smaller(build.apply("math.absi", product_power - addend_power), 127), i64)
    kept = pairs.shift_right(moved, gap)
    kept = kept._replace(low=sticky(kept.low, pairs.trailing_zeros(moved) < gap))
    total = pairs.add(fixed, pairs.choose((a ^ b ^ c) < 0, pairs.negate(kept), kept))
    total_sign = select(swaps, c, a ^ b) ^ total.high
    total = pairs.choose(total.high < 0, pairs.negate(total), total)

    zeros = pairs.leading_zeros(total)
    power = words.larger(product_power, addend_power) - resize(zeros, i32)
    result = pack_aligned(_leading_word(pairs.shift_left(total, zeros)), power + 64)
    result |= sign(select(compare("eq", zeros, 128), (a ^ b) & c, total_sign))
    special = _special_product(a, b)
    is_invalid = is_nan(c) | (is_special(c) & ((a ^ b ^ c) < 0))
    result = select(is_special(c), c, result)
    return select(is_special(a) | is_special(b), select(is_invalid, nan(a), special), result)


def divide(a: Value, b: Value) -> Value:
    (dividend, a_power), (divisor, b_power) = unpack_normalised(a), unpack_normalised(b)
    divisor |= 1 << layout(b).fraction_bits  # Not zero, even where the quotient goes unused.
    quotient_of = _short_quotient if layout(a).element == f32 else _long_quotient
    quotient, rest, places = quotient_of(dividend, divisor)
    shift = a.element.bits - 1 - places
    digits = sticky(quotient, is_nonzero(rest)) << shift
    result = pack_nearly_aligned(digits, a_power - b_power - places - shift)
    result = select(is_special(a) | is_null(b), infinity(a), select(is_special(b), 0, result))
    is_invalid = is_nan(a) | is_nan(b) | (is_special(a) & is_special(b)) | (is_null(a) & is_null(b))
    return select(is_invalid, nan(a), result | sign(a ^ b))


def _long_quotient(dividend: Value, divisor: Value) -> tuple[Value, Value, int]:
    """The quotient of two f64 significands to some binary places, its remainder, and the places.

    Each digit of 14 bits comes from the leading bits alone. It is too small by less than 2, so the
    remainder stays below twice the divisor, and the next digit makes up for it.
    """
    leading = resize(shift_right(divisor, 36), i32) + 1
    quotient, rest = build.like(dividend, 0), dividend
    for _ in range(4):
        digit = resize(build.apply("arith.divui", resize(shift_right(rest, 22), i32), leading), i64)
        quotient, rest = (quotient << 14) + digit, (rest << 14) - digit * divisor
    is_short = rest >= divisor
    return quotient + resize(is_short, i64), select(is_short, rest - divisor, rest), 56


def _guess(name: str, *integers: Value) -> Value:
    operation = arith.ElementwiseOp(name, *(build.cast("sitofp", n, f32) for n in integers))
    operation.attributes[GUESS] = True
    return build.emit(operation).result


def _short_quotient(dividend: Value, divisor: Value) -> tuple[Value, Value, int]:
    """The same for f32. The target's own division gives a guess, which may be 7 ulp off."""
    places = 26
    guess = _guess("arith.divf", dividend, divisor)
    quotient = build.cast("fptosi", guess * 2.0**places, i32) - 128
    # Both terms wrap, but their difference is from 0 to 256 divisors.
    rest = (dividend << places) - quotient * divisor
    missing = build.apply("arith.divui", rest, divisor)
    return quotient + missing, rest - missing * divisor, places


def square_root(a: Value) -> Value:
    digits, power = unpack_normalised(a)
    own = layout(a)
    # The digits move up to start at an even place or the one after, and leave an even power.
    least = own.fraction_bits % 2
    shift = least + ((power - least) & 1)
    digits |= 1 << own.fraction_bits
    root_of = _short_root if own.element == f32 else _long_root
    root, rest, places = root_of(digits << resize(shift, a.element))
    # The root has one digit more than the precision. A sticky one follows.
    spare = a.element.bits - own.precision - 1
    result = pack_aligned(
        sticky(root << spare, is_nonzero(rest)), ((power - shift) >> 1) - places - spare
    )
    return select(is_null(a), a, select(a < 0, nan(a), select(is_special(a), a, result)))


def _long_root(digits: Value) -> tuple[Value, Value, int]:
    """The root of a number from 2^52 to 2^54, one bit at a time."""
    places = 27

    def next_bit(_: Value, state: list[Value]) -> list[Value]:
        root, rest, waiting = state
        rest, trial = (rest << 2) | shift_right(waiting, 62), (root << 2) | 1
        fits = rest >= trial
        return [sticky(root << 1, fits), select(fits, rest - trial, rest), waiting << 2]

    zero = build.like(digits, 0)
    start, stop, step = (build.constant(number, i32) for number in (0, 27 + places, 1))
    root, rest, _ = build.for_loop(start, stop, step, [zero, zero, digits << 10], next_bit)
    return root, rest, places


def _short_root(digits: Value) -> tuple[Value, Value, int]:
    """The root of a number from 2^24 to 2^26. The target's own is a guess, and may be 7 ulp off."""
    places = 12
    guess = _guess("math.sqrt", digits)
    root = build.cast("fptosi", guess * 2.0**places, i32) - 32
    # One of Newton's steps from below reaches the root, or goes one past it.
    square = digits << 2 * places
    root += build.apply("arith.divui", square - root * root, root << 1)
    root -= resize(square - root * root < 0, i32)
    return root, square - root * root, places


def ordinal(a: Value) -> Value:
    """An integer that orders as the number does. Both zeros give 0."""
    return select(a < 0, -size(a), a)


def extremum(a: Value, b: Value, *, is_max: bool, keeps_nan: bool) -> Value:
    # The order of integers is right unless both are negative, and puts -0 below 0.
    is_less = (a < b) ^ ((a & b) < 0)
    best = select(is_less, b, a) if is_max else select(is_less, a, b)
    if keeps_nan:
        return select(is_nan(a), a, select(is_nan(b), b, best))
    return select(is_nan(a), b, select(is_nan(b), a, best))


def to_whole(a: Value, *, mode: str) -> Value:
    """Round to a whole number. `mode` is floor, ceil, trunc or roundeven."""
    own = layout(a)
    one, magnitude = build.like(a, own.bits(1)), size(a)
    _, power = unpack(a)
    places = resize(words.smaller(words.larger(-power, 0), own.fraction_bits), a.element)
    fraction = (build.like(a, 1) << places) - 1
    if mode == "roundeven":
        # From 1 to 2, the last bit of the exponent field stands in for the odd digit.
        nudge = (shift_right(fraction, 1) + (shift_right(magnitude, places) & 1)) & fraction
        reaches_one = magnitude > own.bits(0.5)
    else:
        outward = {"floor": a < 0, "ceil": a >= 0, "trunc": compare("ne", a, a)}[mode]
        nudge, reaches_one = select(outward, fraction, 0), outward & is_nonzero(magnitude)
    whole = select(magnitude < one, select(reaches_one, one, 0), (magnitude + nudge) & ~fraction)
    return whole | sign(a)


def _fitted(digits: Value, power: Value, element: ScalarType) -> tuple[Value, Value]:
    """The same number for `pack`, with digits of another width."""
    if digits.element.bits <= element.bits:
        return resize(digits, element), power
    excess = words.larger(element.bits - words.leading_zeros(digits), 0)
    return resize(words.shift_right_sticky(digits, excess), element), power + excess


def narrow(a: Value) -> Value:
    """f64 to f32. What is subnormal as an f64 is zero as an f32, however it is aligned."""
    digits, power = unpack(a)
    leading = sticky(resize(shift_right(digits, 21), i32), is_nonzero(resize(a, i32) << 11))
    result = pack_aligned(leading, power + 21)
    return select(is_nan(a), nan(result), result) | sign(resize(shift_right(a, 32), i32))


def widen(a: Value) -> Value:
    """f32 to f64."""
    digits, power = unpack_normalised(a)
    # The leading digit adds 1 to the field.
    below = select(is_special(a), build.like(a, 2046), select(is_null(a), 0, power + (23 + 1022)))
    return (resize(digits, i64) << 29) + (resize((below << 20) | sign(a), i64) << 32)


def from_integer(n: Value, *, to: ScalarType, is_signed: bool) -> Value:
    magnitude = build.apply("math.absi", n) if is_signed else n
    result = pack(*_fitted(magnitude, build.constant(0, i32), to))
    return select(n < 0, result | layout(result).sign_mask, result) if is_signed else result


def to_integer(a: Value) -> Value:
    """Toward zero, as an i64 that is right both signed and unsigned if it is in range."""
    digits, power = unpack(a)
    digits = resize(digits, i64)
    count = resize(words.smaller(build.apply("math.absi", power), 63), i64)
    magnitude = select(power < 0, shift_right(digits, count), digits << count)
    return select(a < 0, -magnitude, magnitude)
