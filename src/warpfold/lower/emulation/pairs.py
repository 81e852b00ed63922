"""Integers of two words: i64 on i32, and the 128 bits of an f64 product on i64."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.ir import build
from warpfold.ir.build import compare, resize, select
from warpfold.ir.dialects.arith import known_integer
from warpfold.ir.value import Value
from warpfold.lower.emulation import words
from warpfold.lower.emulation.words import is_nonzero, is_zero


class Pair(NamedTuple):
    low: Value
    high: Value

    @property
    def word_bits(self) -> int:
        return self.low.element.bits


def choose(condition: Value, a: Pair, b: Pair) -> Pair:
    return Pair(select(condition, a.low, b.low), select(condition, a.high, b.high))


def add(a: Pair, b: Pair) -> Pair:
    low = a.low + b.low
    return Pair(low, a.high + b.high + resize(compare("ult", low, a.low), low.element))


def subtract(a: Pair, b: Pair) -> Pair:
    borrow = resize(compare("ult", a.low, b.low), a.low.element)
    return Pair(a.low - b.low, a.high - b.high - borrow)


def negate(a: Pair) -> Pair:
    return Pair(-a.low, -a.high - resize(is_nonzero(a.low), a.low.element))


def product_of_words(a: Value, b: Value) -> Pair:
    half = a.element.bits // 2
    mask = (1 << half) - 1
    a_low, a_high = a & mask, words.shift_right(a, half)
    b_low, b_high = b & mask, words.shift_right(b, half)
    lowest = a_low * b_low
    first = a_high * b_low + words.shift_right(lowest, half)
    second = a_low * b_high + (first & mask)
    high = a_high * b_high + words.shift_right(first, half) + words.shift_right(second, half)
    return Pair((second << half) | (lowest & mask), high)


def multiply(a: Pair, b: Pair) -> Pair:
    low, high = product_of_words(a.low, b.low)
    return Pair(low, high + a.low * b.high + a.high * b.low)


def order(predicate: str, a: Pair, b: Pair) -> Value:
    """Compare by a predicate of `arith.cmpi`."""
    if predicate in ("eq", "ne"):
        return compare(predicate, (a.low ^ b.low) | (a.high ^ b.high), 0)
    # Against many constants, such as 0, the low words cannot change the answer.
    if known_integer(b.low) == (0 if predicate[1:] in ("lt", "ge") else -1):
        return compare(predicate, a.high, b.high)
    by_low = compare(f"u{predicate[1:]}", a.low, b.low)
    return select(compare("eq", a.high, b.high), by_low, compare(predicate, a.high, b.high))


def shift_left(a: Pair, count: Value) -> Pair:
    """`count` is a word, taken modulo the width of the pair."""
    last = a.word_bits - 1
    within = count & last
    # In two steps, since a count of 0 would otherwise shift by a whole word.
    crossing = words.shift_right(words.shift_right(a.low, 1), ~count & last)
    low, high = a.low << within, (a.high << within) | crossing
    return choose(is_zero(count & a.word_bits), Pair(low, high), Pair(build.like(low, 0), low))


def shift_right(a: Pair, count: Value, *, is_signed: bool = False) -> Pair:
    last = a.word_bits - 1
    within = count & last
    low = words.shift_right(a.low, within) | (a.high << 1 << (~count & last))
    high = a.high >> within if is_signed else words.shift_right(a.high, within)
    fill = a.high >> last if is_signed else build.like(low, 0)
    return choose(is_zero(count & a.word_bits), Pair(low, high), Pair(high, fill))


def leading_zeros(a: Pair) -> Value:
    is_short = is_zero(a.high)
    zeros = build.apply("math.ctlz", select(is_short, a.low, a.high))
    return select(is_short, zeros + a.word_bits, zeros)


def trailing_zeros(a: Pair) -> Value:
    is_round = is_zero(a.low)
    zeros = build.apply("math.cttz", select(is_round, a.high, a.low))
    return select(is_round, zeros + a.word_bits, zeros)
