"""Arithmetic for reducers whose float64 has neither range nor precision to spare.

For range, a block works in a *unit*: a power of two near its largest magnitude. For precision, a
sum is a pair whose second part gathers the rounding errors of the first.
"""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT64, INT32, INT64
from warpfold.reducers.block import Block, State, greatest, larger
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call

_EXPONENT_BITS, _EXPONENT_SHIFT, _BIAS = 0x7FF << 52, 52, 1023
# Units stay where their reciprocals, times the headroom of a sum, are normal numbers.
_SMALLEST_UNIT, _LARGEST_UNIT = 2.0**-960, 2.0**1022


def unit_of(block: Block, x: Traced) -> Traced:
    """The unit of a block of float64 elements. In it, their small powers cannot overflow."""
    unit = greatest(block, (x.view(INT64) & _EXPONENT_BITS).view(FLOAT64), _SMALLEST_UNIT)
    return where(unit < _LARGEST_UNIT, unit, _LARGEST_UNIT)


def per(unit: Traced) -> Traced:
    """1 / unit, by negating the exponent."""
    return ((2 * _BIAS << _EXPONENT_SHIFT) - unit.view(INT64)).view(FLOAT64)


def common_unit(p: Traced, q: Traced) -> tuple[Traced, State]:
    """The larger of two units, and each of them in it."""
    unit = larger(p, q)
    return unit, (p * per(unit), q * per(unit))


def times_units(x: Traced, a: Traced, b: Traced) -> Traced:
    """x * a * b, where any two of the three might leave the range."""
    biased = (a.view(INT64) >> _EXPONENT_SHIFT) + (b.view(INT64) >> _EXPONENT_SHIFT)
    scaled: Traced = call(np.ldexp, x, biased.astype(INT32) - 2 * _BIAS)
    return scaled


def two_sum(a: Traced, b: Traced) -> tuple[Traced, Traced]:
    """The rounded sum, and its error."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def add_pairs(p: State, q: State) -> State:
    total, error = two_sum(p[0], q[0])
    return total, (p[1] + q[1]) + error


def add_nonnegative(p: State, q: State) -> State:
    """Add pairs of terms that cannot cancel, for which a short two-sum is enough."""
    total = p[0] + q[0]
    return total, (p[1] + q[1]) + (q[0] - (total - p[0]))


def normalised(pair: State) -> State:
    """The same sum, with its first part the nearest float. An infinite one stays infinite."""
    high, low = pair
    return two_sum(high, where(np.isfinite(high), low, 0))


def quotient(top: State, bottom: State) -> Traced:
    """Divides two normalised pairs, nearly as accurately as with a single rounding."""
    estimate = top[0] / bottom[0]
    rest = fma(-estimate, bottom[1], fma(-estimate, bottom[0], top[0]) + top[1])
    return where(np.isfinite(estimate), estimate + rest / bottom[0], estimate)


def pair_of_terms(block: Block, x: Traced) -> State:
    """The sum of terms that are zero where nothing is selected."""

    def step(pair: State, term: State) -> State:
        total, error = two_sum(pair[0], term[0])
        return total, pair[1] + error

    zero = block.constant(0)
    return block.fold([zero, zero], [x], add_pairs, step=step)


def pair_of_products(block: Block, a: Traced, b: Traced) -> State:
    """The sum of a * b, for factors that are zero where nothing is selected."""

    def step(pair: State, term: State) -> State:
        product = term[0] * term[1]
        return add_pairs(pair, (product, fma(term[0], term[1], -product)))

    zero = block.constant(0)
    return block.fold([zero, zero], [a, b], add_pairs, step=step)


def pair_of_squares(block: Block, x: Traced) -> State:
    """The sum of the selected elements' squares."""

    def step(pair: State, term: State) -> State:
        total = fma(term[0], term[0], pair[0])
        return total, pair[1] + fma(term[0], term[0], pair[0] - total)

    zero = block.constant(0)
    return block.fold([zero, zero], [block.only_selected(x, 0)], add_nonnegative, step=step)
