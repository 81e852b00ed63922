"""Variance, standard deviation and the Euclidean norm.

A block's squared deviations are summed around a value close to its data, and blocks merge by the
update of Chan, Golub and LeVeque. So no common offset and no outlier causes cancellation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpfold.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from warpfold.graph.functions import fma, where
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.extremes import greatest, larger

_EXPONENT_BITS = 0x7FF << 52
# Units stay where their reciprocals, times the headroom of a sum, are normal numbers.
_SMALLEST_UNIT, _LARGEST_UNIT = 2.0**-960, 2.0**1022


class Squares(NamedTuple):
    """A sum of squares, `total * unit**2`, and how many they are."""

    total: Traced
    terms: Traced
    unit: Traced | float = 1.0


def _at_least_one(count: Traced) -> Traced:
    return where(count > 1, count, 1)


def _narrow_floats() -> BlockReducer:
    def fold(block: Block, x: Traced) -> State:
        count, total = block.count(x), sums.narrow_total(block, x)
        share = 1 / _at_least_one(count)
        # Around any one element, cancellation is bounded by the block's length, which float64 can
        # afford, and one sweep is enough. Under a mask no element is sure to be there.
        x = x.astype(FLOAT32)
        centre = (total * share).astype(FLOAT32) if block.is_masked else block.first(x)
        deviation = where(block.selected, x, centre).astype(FLOAT64) - centre
        offset = fma(-count, centre, total)
        squares = sums.total_of_products(block, deviation, deviation)
        return count, total, fma(-offset, offset * share, squares)

    def combine(p: State, q: State) -> State:
        count = p[0] + q[0]
        gap = q[1] * p[0] - p[1] * q[0]
        return count, p[1] + q[1], p[2] + q[2] + gap * gap / _at_least_one(p[0] * q[0] * count)

    def finish(state: State) -> Squares:
        count, total, squares = state
        # Two different float32 values give at least 2**-49 of the squared mean. Anything far
        # below that is float64 rounding on constant data.
        is_noise = squares * (count * count) < 2.0**-60 * (total * total)
        return Squares(where(is_noise, 0, squares), count)

    return BlockReducer(fold, combine, finish)


def _narrow_integers() -> BlockReducer:
    """Sums of the values and of their squares, all exact."""

    def fold(block: Block, x: Traced) -> State:
        wide = x.astype(INT32)
        square = wide * wide if x.itemsize == 1 else (wide * wide).view(np.uint32).astype(INT64)
        squares = block.reduce(np.add, square).astype(FLOAT64)
        return block.count(x), sums.narrow_total(block, x), squares, 0 * squares

    def combine(p: State, q: State) -> State:
        squares = p[2] + q[2]
        taken = squares - p[2]
        error = (p[2] - (squares - taken)) + (q[2] - taken)
        return p[0] + q[0], p[1] + q[1], squares, p[3] + q[3] + error

    def finish(state: State) -> Squares:
        count, total, squares, error = state
        centre = call(np.rint, total / _at_least_one(count))
        rest = fma(-centre, count, total)
        around_centre = fma(-centre, total + rest, squares) + error
        return Squares(around_centre - rest * rest / _at_least_one(count), count)

    return BlockReducer(fold, combine, finish)


def _unit(block: Block, x: Traced) -> Traced:
    """A power of two near the largest magnitude. In such units no square leaves the range."""
    unit = greatest(block, (x.view(INT64) & _EXPONENT_BITS).view(FLOAT64), _SMALLEST_UNIT)
    return where(unit < _LARGEST_UNIT, unit, _LARGEST_UNIT)


def _per(unit: Traced) -> Traced:
    """1 / unit, by negating the exponent."""
    return ((2046 << 52) - unit.view(INT64)).view(FLOAT64)


def add_nonnegative(p: State, q: State) -> State:
    """Add compensated sums of terms that cannot cancel, for which a short two-sum is enough."""
    total = p[0] + q[0]
    return total, (p[1] + q[1]) + (q[0] - (total - p[0]))


def _compensated_squares(block: Block, x: Traced) -> State:
    def step(pair: State, term: State) -> State:
        total = fma(term[0], term[0], pair[0])
        return total, pair[1] + fma(term[0], term[0], pair[0] - total)

    zero = block.constant(0)
    return block.fold([zero, zero], [block.only_selected(x, 0)], add_nonnegative, step=step)


def _float64() -> BlockReducer:
    """The state is count, unit, then the mean and the squares as pairs, in that unit."""

    def fold(block: Block, x: Traced) -> State:
        count, (high, low) = block.count(x), sums.pair_total(block, x)
        x = x.astype(FLOAT64)
        unit = _unit(block, x)
        scale, share = _per(unit), 1 / _at_least_one(count)
        high, low = high * (scale * sums.HEADROOM), low * scale
        # With one correction the mean is the nearest float, which no element can be nearer than.
        total = high + low
        high, low, estimate = total, low - (total - high), total * share
        mean = fma(fma(-estimate, count, high) + low, share, estimate)
        rest = fma(-mean, count, high) + low
        squares, error = _compensated_squares(block, fma(x, scale, -mean))
        return count, unit, mean, rest * share, squares, fma(-rest, rest * share, error)

    def in_unit(state: State, unit: Traced) -> State:
        ratio = state[1] * _per(unit)
        return *(x * ratio for x in state[2:4]), *(x * (ratio * ratio) for x in state[4:])

    def combine(p: State, q: State) -> State:
        count, unit = p[0] + q[0], larger(p[1], q[1])
        (p_mean, p_low, *p_squares), (q_mean, q_low, *q_squares) = (
            in_unit(p, unit),
            in_unit(q, unit),
        )
        gap, gap_low = q_mean - p_mean, q_low - p_low
        # Moving from the heavier side keeps the step, and so its rounding error, small.
        from_q = q[0] > p[0]
        weight = where(from_q, -p[0], q[0]) / _at_least_one(count)
        start = where(from_q, q_mean, p_mean)
        mean = fma(gap, weight, start)
        low = fma(gap, weight, start - mean) + fma(gap_low, weight, where(from_q, q_low, p_low))
        whole_gap = gap + gap_low
        added = fma(whole_gap * whole_gap, abs(weight) * larger(p[0], q[0]), q_squares[0])
        return count, unit, mean, low, *add_nonnegative(tuple(p_squares), (added, q_squares[1]))

    return BlockReducer(fold, combine, lambda s: Squares(s[4] + s[5], s[0], s[1]))


def _spread(dtype: DType, finish: Callable[[Traced, Traced | float], Traced]) -> BlockReducer:
    """A reducer whose `finish` gets the variance in squared units, and the unit.

    Its parameters are ddof, and what a sum of squares is divided by when no freedom is left.
    """
    if sums.is_narrow(dtype):
        moments = _narrow_floats() if is_float(dtype) else _narrow_integers()
    else:
        moments = _float64()

    def finish_state(state: State, ddof: Traced, no_freedom: Traced) -> Traced:
        total, count, unit = moments.finish(state)
        return finish(total / where(count > ddof, count - ddof, no_freedom), unit)

    return moments._replace(finish=finish_state)


def var(dtype: DType, result: DType) -> BlockReducer:
    return _spread(dtype, lambda variance, unit: (variance * unit * unit).astype(result))


def std(dtype: DType, result: DType) -> BlockReducer:
    return _spread(dtype, lambda variance, unit: (call(np.sqrt, variance) * unit).astype(result))


def norm(dtype: DType, result: DType) -> BlockReducer:
    if is_float(dtype) and sums.is_narrow(dtype):
        squares = sums.dot(dtype, FLOAT64)
        return squares._replace(
            fold=lambda block, x: squares.fold(block, x, x),
            finish=lambda state: call(np.sqrt, state[0]).astype(result),
        )

    def fold(block: Block, x: Traced) -> State:
        x = x.astype(FLOAT64)
        unit = _unit(block, x)
        return unit, *_compensated_squares(block, x * _per(unit))

    def combine(p: State, q: State) -> State:
        unit = larger(p[0], q[0])
        ratios = (state[0] * _per(unit) for state in (p, q))
        scaled = ((s[1] * (r * r), s[2] * (r * r)) for s, r in zip((p, q), ratios, strict=True))
        return unit, *add_nonnegative(*scaled)

    def finish(state: State) -> Traced:
        unit, squares, error = state
        root: Traced = call(np.sqrt, where(np.isfinite(squares), squares + error, squares))
        return (root * unit).astype(result)

    return BlockReducer(fold, combine, finish)
