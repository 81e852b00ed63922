"""The Euclidean norm."""

from __future__ import annotations

from functools import partial

import numpy as np

from warpfold.graph.dtypes import FLOAT64, DType, is_float
from warpfold.graph.nodes import elementwise
from warpfold.graph.ops import Node
from warpfold.reducers import scaled, sums, weighted
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.statistics.builtin.dot import narrow_products
from warpfold.statistics.complex import in_quadrature, unrounded
from warpfold.statistics.record import Statistic
from warpfold.statistics.reduced import Partials, Reduced, over
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call


def _reducer(dtype: DType, result: DType) -> BlockReducer:
    if is_float(dtype) and sums.is_narrow(dtype):
        squares = narrow_products(dtype, FLOAT64)
        return squares._replace(
            fields="squares",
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

    return BlockReducer("unit squares squares_low", fold, combine, finish)


def _weighted(dtype: DType, result: DType) -> BlockReducer:
    if sums.is_narrow(result):
        return weighted.narrow_total(2)._replace(
            finish=lambda s: call(np.sqrt, s[0]).astype(result)
        )
    return weighted.wide_total(2)._replace(
        finish=lambda s: call(np.sqrt, s[2]) * np.sqrt(s[0]) * s[1]
    )


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    selection.require_float("norm")
    result = selection.float_dtype()
    if selection.weights is not None:
        return statistic.fold(selection, result, selection.x)
    return statistic.accumulate(selection, result, selection.in_precision_of(result))


def _square(part: Selection) -> Node:
    norm = unrounded(NORM, part)
    return elementwise("multiply", norm, norm)


def _gradient(r: Reduced) -> Partials:
    direction = over(r.x, r.result)
    return [direction], direction * r.x / 2


NORM = Statistic(
    "norm",
    reducer=_reducer,
    compute=_compute,
    weighted=_weighted,
    complex=partial(in_quadrature, square=_square, is_root=True),
    gradient=_gradient,
)
