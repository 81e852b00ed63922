"""Skewness, kurtosis, covariance and correlation.

Each state is that of `centring`, once for each array, and then sums of higher products of the
deviations from the mean. Those merge by Pébay's extension of the update for the squares.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from warpfold.graph.dtypes import FLOAT64, DType
from warpfold.reducers import scaled, sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State, larger
from warpfold.reducers.centring import Centring, Factor, Side, Squares
from warpfold.reducers.origins import centring_for
from warpfold.statistics.builtin.mean import deviation
from warpfold.statistics.builtin.variance import masked_without_freedom, std_of
from warpfold.statistics.record import Statistic
from warpfold.statistics.reduced import Partials, Reduced
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call

# A sum below is one field, or a pair where the centring is wide.


def _names(base: Centring, name: str) -> str:
    return f"{name} {name}_low" if base.is_wide else name


def _total(
    base: Centring, block: Block, a: Traced, b: Traced, less: tuple[Traced, Traced]
) -> State:
    """The sum of a * b, less the product of two numbers."""
    if base.is_wide:
        high, low = scaled.pair_of_products(block, a, b)
        return high, fma(-less[0], less[1], low)
    return (fma(-less[0], less[1], sums.total_of_products(block, a, b)),)


def _added(p: State, q: State, term: Traced) -> State:
    if len(p) == 1:
        return (p[0] + (q[0] + term),)
    high, error = scaled.two_sum(q[0], term)
    return scaled.add_pairs(p, (high, q[1] + error))


def _value(total: State) -> Traced:
    return sum(total[1:], total[0])


def _rescaled(total: State, side: Side, *ratios: Factor) -> State:
    """In the units of a merger, given the ratio of units for each factor but the weight."""
    factor = side.weight_ratio
    for ratio in ratios:
        factor = factor * ratio
    return total if isinstance(factor, float) else tuple(x * factor for x in total)


def _powers(base: Centring, power: int) -> BlockReducer:
    """The cubes, and for a power of 4 the fourth powers too.

    It finishes with the last of those over the squares, and the variance, both in the unit.
    """
    width = 1 + base.is_wide

    def parts(state: State) -> tuple[State, State, State]:
        return state[: base.size], state[base.size :][:width], state[base.size + width :]

    def fold(block: Block, *elements: Traced) -> State:
        state, deviation, weighted, rest, offset, squares = base.fold(block, *elements)
        square, shift = weighted * deviation, rest * offset
        cubes = _total(base, block, square, deviation, (offset, 3 * squares + shift))
        if power == 3:
            return *state, *cubes
        less = offset, fma(offset, 6 * squares + shift, 4 * _value(cubes))
        return *state, *cubes, *_total(base, block, square, deviation * deviation, less)

    def combine(left: State, right: State) -> State:
        (p_base, p3, p4), (q_base, q3, q4) = parts(left), parts(right)
        state, gap, reduced, p, q = base.merge(p_base, q_base)
        p3, q3 = _rescaled(p3, p, *[p.ratio] * 3), _rescaled(q3, q, *[q.ratio] * 3)
        between, p_part, q_part = gap * gap * reduced, q.share * p.squares, p.share * q.squares
        lean = p.share - q.share
        cubes = _added(p3, q3, gap * fma(between, lean, 3 * (q_part - p_part)))
        if power == 3:
            return *state, *cubes
        p4, q4 = _rescaled(p4, p, *[p.ratio] * 4), _rescaled(q4, q, *[q.ratio] * 4)
        even = fma(q.share, p_part, p.share * q_part)
        even = fma(between, fma(lean, lean, p.share * q.share), 6 * even)
        odd = fma(p.share, _value(q3), -q.share * _value(p3))
        return *state, *cubes, *_added(p4, q4, gap * fma(gap, even, 4 * odd))

    def finish(state: State) -> tuple[Traced, Traced]:
        squares = base.finish(state[: base.size])
        total = where(squares.total > 0, squares.total, np.nan)
        return _value(state[-width:]) / total, total / squares.weight

    sums_of_powers = [_names(base, x) for x in ("cubes", "fourths")[: power - 2]]
    return BlockReducer(" ".join([base.fields, *sums_of_powers]), fold, combine, finish)


def _skew(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    cubes = _powers(centring_for(dtype, result, is_weighted=is_weighted), 3)

    def finish(state: State) -> Traced:
        ratio, variance = cubes.finish(state)
        value: Traced = ratio / call(np.sqrt, variance)
        return value.astype(result)

    return cubes._replace(finish=finish)


def _kurtosis(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    fourths = _powers(centring_for(dtype, result, is_weighted=is_weighted), 4)

    def finish(state: State) -> Traced:
        ratio, variance = fourths.finish(state)
        value: Traced = ratio / variance - 3
        return value.astype(result)

    return fourths._replace(finish=finish)


def _products(of_x: Centring, of_y: Centring, *, finish: Callable[..., Any]) -> BlockReducer:
    """The products of two arrays' deviations. `finish` gets them and each array's `Squares`."""

    def parts(state: State) -> tuple[State, State, State]:
        return state[: of_x.size], state[of_x.size :][: of_y.size], state[of_x.size + of_y.size :]

    def fold(block: Block, first: Traced, second: Traced, *weights: Traced) -> State:
        x, y = of_x.fold(block, first, *weights), of_y.fold(block, second, *weights)
        return *x.state, *y.state, *_total(of_x, block, x.weighted, y.deviation, (x.rest, y.offset))

    def combine(left: State, right: State) -> State:
        (p_x, p_y, p), (q_x, q_y, q) = parts(left), parts(right)
        x, y = of_x.merge(p_x, q_x), of_y.merge(p_y, q_y)
        p, q = _rescaled(p, x.p, x.p.ratio, y.p.ratio), _rescaled(q, x.q, x.q.ratio, y.q.ratio)
        return *x.state, *y.state, *_added(p, q, x.gap * y.gap * x.reduced_weight)

    def step(block: Block, state: State, first: Traced, second: Traced) -> State:
        assert of_x.step and of_y.step
        p_x, p_y, p = parts(state)
        x, y = of_x.step(block, p_x, first), of_y.step(block, p_y, second)
        p = _rescaled(p, x.p, x.p.ratio, y.p.ratio)
        high, error = scaled.two_sum(p[0], x.gap * (y.gap * x.reduced_weight))
        return *x.state, *y.state, high, p[1] + error

    def finish_state(state: State, *parameters: Traced) -> Any:
        x_state, y_state, products = parts(state)
        x, y, total = of_x.finish(x_state), of_y.finish(y_state), _value(products)
        # A constant varies with nothing, whatever rounding has left. NaN stays.
        total = where((x.total == 0) | (y.total == 0), total - total, total)
        # An infinite element spoils its own array's squares, but may leave the products infinite.
        total = where(np.isnan(x.total + y.total), np.nan, total)
        return finish(total, x, y, *parameters)

    fields = [
        f"{array}_{name}"
        for array, base in (("x", of_x), ("y", of_y))
        for name in base.fields.split()
    ]
    names, can_step = " ".join([*fields, _names(of_x, "products")]), of_x.step and of_y.step
    return BlockReducer(names, fold, combine, finish_state, step=step if can_step else None)


def _cov(dtype: DType, result: DType, *, other: DType, is_weighted: bool = False) -> BlockReducer:
    """Its parameters are those of var."""

    def finish(
        total: Traced, x: Squares, y: Squares, ddof: Traced, no_freedom: Traced, *margin: Traced
    ) -> State:
        value = x.per_freedom(total, ddof, no_freedom)
        if x.unit is not None and y.unit is not None:
            value = scaled.times_units(value, x.unit, y.unit)
        lacks = (x.lacks_freedom(ddof, each) | y.lacks_freedom(ddof, each) for each in margin)
        return value.astype(result), *lacks

    return _products(
        *(centring_for(x, result, is_weighted=is_weighted) for x in (dtype, other)), finish=finish
    )


def _corr(dtype: DType, result: DType, *, other: DType, is_weighted: bool = False) -> BlockReducer:
    def finish(total: Traced, x: Squares, y: Squares) -> Traced:
        # Unlike a product of two roots, this is exact for equal squares.
        large, small = larger(x.total, y.total), where(x.total > y.total, y.total, x.total)
        value: Traced = total / (large * call(np.sqrt, small / large))
        return where(value > 1, 1, where(value < -1, -1, value)).astype(result)

    return _products(
        *(centring_for(x, result, is_weighted=is_weighted) for x in (dtype, other)), finish=finish
    )


def _skew_gradient(r: Reduced) -> Partials:
    z, skew, each = deviation(r) / std_of(r), r.result, 1 / r.total()
    by_weight = z * (z * z - 3) - skew * (1.5 * z * z - 0.5)
    return [(z * (z - skew) - 1) * (3 * each / std_of(r))], by_weight * each


def _kurtosis_gradient(r: Reduced) -> Partials:
    z, fourth, each = deviation(r) / std_of(r), r.result + 3, 1 / r.total()
    skew = SKEW.fold(r.selection, FLOAT64, r.elements[0]).astype(r.dtype)
    by_weight = z * z * (z * z - 2 * fourth) - 4 * skew * z + fourth
    return [(z * (z * z - fourth) - skew) * (4 * each / std_of(r))], by_weight * each


def _cov_gradient(r: Reduced) -> Partials:
    dx, dy, each = deviation(r), deviation(r, 1), 1 / r.total(less_ddof=True)
    return [dy * each, dx * each], (dx * dy - r.result) * each


def _corr_gradient(r: Reduced) -> Partials:
    sx, sy, corr, each = std_of(r), std_of(r, 1), r.result, 1 / r.total()
    u, v = deviation(r) / sx, deviation(r, 1) / sy
    by_weight = (u * v - corr * (u * u + v * v) / 2) * each
    return [(v - corr * u) * (each / sx), (u - corr * v) * (each / sy)], by_weight


def _moment(name: str, reducer: Any, gradient: Callable[[Reduced], Partials]) -> Statistic:
    return Statistic(name, reducer, weighted=partial(reducer, is_weighted=True), gradient=gradient)


@cache
def _beside(statistic: Statistic, other: DType) -> Statistic:
    """The statistic with reducers that know the dtype of the second array."""
    reducer: Any = statistic.reducer
    return statistic._replace(
        reducer=partial(reducer, other=other),
        weighted=partial(reducer, other=other, is_weighted=True),
    )


def _of_two(statistic: Statistic, selection: Selection) -> Traced:
    parameters = selection.freedom() if statistic is COV else ()
    return _beside(statistic, selection.inputs[1].dtype).fold(
        selection, selection.float_dtype(), *selection.inputs, parameters=parameters
    )


SKEW = _moment("skew", _skew, _skew_gradient)
KURTOSIS = _moment("kurtosis", _kurtosis, _kurtosis_gradient)
CORR = _moment("corr", _corr, _corr_gradient)._replace(compute=_of_two, arrays=2)
COV = _moment("cov", _cov, _cov_gradient)._replace(
    compute=_of_two, arrays=2, masked=masked_without_freedom
)
