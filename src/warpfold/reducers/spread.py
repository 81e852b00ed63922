"""Variance, standard deviation and the Euclidean norm."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from warpfold.graph.dtypes import FLOAT64, INT32, INT64, DType, is_float
from warpfold.graph.functions import fma, where
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call
from warpfold.reducers import scaled, sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.centring import Squares, at_least_one, centring


def _narrow_integers() -> BlockReducer:
    """Sums of the values and of their squares, all exact."""

    def fold(block: Block, x: Traced) -> State:
        wide = x.astype(INT32)
        square = wide * wide if x.itemsize == 1 else (wide * wide).view(np.uint32).astype(INT64)
        squares = block.reduce(np.add, square).astype(FLOAT64)
        return block.count(x), sums.narrow_total(block, x), squares, 0 * squares

    def combine(p: State, q: State) -> State:
        return p[0] + q[0], p[1] + q[1], *scaled.add_pairs(p[2:], q[2:])

    def finish(state: State) -> Squares:
        count, total, squares, error = state
        centre = call(np.rint, total / at_least_one(count))
        rest = fma(-centre, count, total)
        around_centre = fma(-centre, total + rest, squares) + error
        return Squares(around_centre - rest * rest / at_least_one(count), count)

    return BlockReducer(fold, combine, finish)


def _squares(dtype: DType, result: DType, is_weighted: bool) -> BlockReducer:
    if sums.is_narrow(dtype) and not is_float(dtype) and not is_weighted:
        return _narrow_integers()
    base = centring(result if is_weighted else dtype, is_weighted=is_weighted)
    return BlockReducer(
        lambda *args: base.fold(*args).state, lambda p, q: base.merge(p, q).state, base.finish
    )


def _spread(
    squares: BlockReducer, finish: Callable[[Traced, Traced | float], Traced]
) -> BlockReducer:
    """A reducer whose `finish` gets the variance in squared units, and the unit.

    Its parameters are ddof, and what a sum of squares is divided by when no freedom is left.
    """

    def finish_state(state: State, ddof: Traced, no_freedom: Traced) -> Traced:
        found: Squares = squares.finish(state)
        unit = 1.0 if found.unit is None else found.unit
        return finish(found.per_freedom(found.total, ddof, no_freedom), unit)

    return squares._replace(finish=finish_state)


def var(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    squares = _squares(dtype, result, is_weighted)
    return _spread(squares, lambda variance, unit: (variance * unit * unit).astype(result))


def std(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    squares = _squares(dtype, result, is_weighted)
    return _spread(squares, lambda variance, unit: (call(np.sqrt, variance) * unit).astype(result))


def norm(dtype: DType, result: DType) -> BlockReducer:
    if is_float(dtype) and sums.is_narrow(dtype):
        squares = sums.dot(dtype, FLOAT64)
        return squares._replace(
            fold=lambda block, x: squares.fold(block, x, x),
            finish=lambda state: call(np.sqrt, state[0]).astype(result),
        )

    def fold(block: Block, x: Traced) -> State:
        x = x.astype(FLOAT64)
        unit = scaled.unit_of(block, x)
        return unit, *scaled.pair_of_squares(block, x * scaled.per(unit))

    def combine(p: State, q: State) -> State:
        unit, ratios = scaled.common_unit(p[0], q[0])
        pairs = ((s[1] * (r * r), s[2] * (r * r)) for s, r in zip((p, q), ratios, strict=True))
        return unit, *scaled.add_nonnegative(*pairs)

    def finish(state: State) -> Traced:
        unit, squares, error = state
        root: Traced = call(np.sqrt, where(np.isfinite(squares), squares + error, squares))
        return (root * unit).astype(result)

    return BlockReducer(fold, combine, finish)
