"""Exact sums and means of the ticks of dates and time spans.

The total has 128 bits: `upper * 2**64 + lower`, with `lower` unsigned.
"""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import INT64, NAT, DType, unsigned
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced

_UINT64 = unsigned(8)
# A remainder and one digit must fit 64 bits together, so a mean may be of up to 2**48 elements.
_DIGIT_BITS = 16


def _fold(block: Block, x: Traced) -> State:
    # Neither half of 32 bits can overflow in a block, and the wrapped sum tells the low half's.
    wrapped, high_halves = block.reduce(np.add, x), block.reduce(np.add, x >> 32)
    low_halves = wrapped - (high_halves << 32)
    upper = (high_halves + (low_halves >> 32)) >> 32
    return upper, wrapped.view(_UINT64), block.reduce(np.add, (x == NAT).astype(INT64))


def _combine(p: State, q: State) -> State:
    lower = p[1] + q[1]
    return p[0] + q[0] + (lower < p[1]), lower, p[2] + q[2]


def total(dtype: DType, result: DType) -> BlockReducer:
    """Gives the sum, and whether it does not fit."""

    def finish(state: State) -> State:
        upper, lower, nats = state
        value = lower.view(INT64)
        overflows = (upper != value >> 63) | (value == NAT)
        return where(nats > 0, NAT, value), overflows & (nats == 0)

    return BlockReducer("upper lower nats", _fold, _combine, finish)


def _divided(upper: Traced, lower: Traced, count: Traced) -> tuple[Traced, Traced]:
    """The floor of a quotient that fits int64, and the remainder, by long division."""
    remainder = upper.view(_UINT64) + where(upper < 0, count, 0)
    quotient: Traced | int = 0
    for shift in reversed(range(0, 64, _DIGIT_BITS)):
        dividend = (remainder << _DIGIT_BITS) | ((lower >> shift) & (2**_DIGIT_BITS - 1))
        digit = dividend // count
        floor = (digit << shift) | quotient
        quotient, remainder = floor, dividend - digit * count
    return floor.view(INT64), remainder


def _mean(*, rounds_to_zero: bool) -> BlockReducer:
    def finish(state: State) -> Traced:
        count, upper, lower, nats = state
        mean, remainder = _divided(upper, lower, count.astype(_UINT64))
        if rounds_to_zero:
            mean = mean + ((upper < 0) & (remainder != 0))
        return where((nats > 0) | (count == 0), NAT, mean)

    return BlockReducer(
        "count upper lower nats",
        lambda block, x: [block.count(x), *_fold(block, x)],
        lambda p, q: [p[0] + q[0], *_combine(p[1:], q[1:])],
        finish,
    )


def mean_of_spans(dtype: DType, result: DType) -> BlockReducer:
    """Rounds toward zero, as NumPy's division of a span does."""
    return _mean(rounds_to_zero=True)


def mean_of_dates(dtype: DType, result: DType) -> BlockReducer:
    """Rounds down, so that the side of 1970 plays no part."""
    return _mean(rounds_to_zero=False)
