"""The weight, mean and squared deviations of one array: the base of every central moment.

A block's deviations are summed around a centre close to its data, and blocks merge by the update
of Chan, Golub and LeVeque. So no common offset and no outlier causes cancellation. Folding and
merging also hand out their intermediate values, from which the higher moments are made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from warpfold.graph.dtypes import FLOAT32, FLOAT64, DType
from warpfold.reducers import scaled, sums, weighted
from warpfold.reducers.block import Block, State, larger
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced

#: A Python 1.0 where a reducer has no units.
Factor = Traced | float


class Folded(NamedTuple):
    """The state of one block, and the values behind it, all in that state's units."""

    state: State
    #: Each element less the centre, and that times its weight. Both are 0 where none is selected.
    deviation: Traced
    weighted: Traced
    #: The sum of `weighted`, and the mean less the centre.
    rest: Traced
    offset: Traced
    #: Around the mean.
    squares: Traced


class Side(NamedTuple):
    """One of two merged states, in the units of the result."""

    #: Its part of the total weight.
    share: Traced
    squares: Traced
    #: Its own units in the new ones: of the elements, and of the weights.
    ratio: Factor = 1.0
    weight_ratio: Factor = 1.0


class Merged(NamedTuple):
    state: State
    #: The later mean less the earlier.
    gap: Traced
    #: The product of the two weights over their sum.
    reduced_weight: Traced
    p: Side
    q: Side


class Squares(NamedTuple):
    """A sum of squared deviations, `total * unit**2`, and its weight. Both are in `weight_unit`."""

    total: Traced
    weight: Traced
    unit: Traced | None = None
    weight_unit: Traced | None = None
    #: What rounding has left out of the weight, which matters once ddof has cancelled most of it.
    weight_low: Traced | float = 0.0

    def per_freedom(self, total: Traced, ddof: Traced, no_freedom: Traced) -> Traced:
        """`total` over the weight less ddof, or over `no_freedom` where that is not positive."""
        freedom = self._less(ddof)
        return total / where(freedom > 0, freedom, no_freedom)

    def lacks_freedom(self, ddof: Traced, margin: Traced) -> Traced:
        """Whether the elements differ, and yet weigh no more than ddof and this share of it."""
        lacks: Traced = (self.total > 0) & (self._less(fma(ddof, margin, ddof)) <= 0)
        return lacks

    def _less(self, ddof: Traced) -> Traced:
        if self.weight_unit is not None:
            ddof = ddof * scaled.per(self.weight_unit)
        freedom: Traced = (self.weight - ddof) + self.weight_low
        return freedom


class Centring(NamedTuple):
    #: (block, x), or (block, x, weights)
    fold: Callable[..., Folded]
    merge: Callable[[State, State], Merged]
    finish: Callable[[State], Squares]
    fields: str
    #: Whether sums need to be pairs.
    is_wide: bool
    #: (block, state, x): the merge with one element, if there is a much quicker way
    step: Callable[..., Merged] | None = None

    @property
    def size(self) -> int:
        return len(self.fields.split())


def centring(dtype: DType, *, is_weighted: bool) -> Centring:
    """Chooses the centring that is accurate enough for results of this float dtype."""
    if sums.is_narrow(dtype):
        return _NARROW_WEIGHTED if is_weighted else _NARROW
    return _WIDE_WEIGHTED if is_weighted else _WIDE


def at_least_one(count: Traced) -> Traced:
    return where(count > 1, count, 1)


def _divisor(weight: Traced) -> Traced:
    return where(weight == 0, 1, weight)


def _merge_means(weights: State, p: State, q: State) -> tuple[State, Traced, Traced, State]:
    """Merges two means, held as pairs. Gives their mean, gap, reduced weight and shares."""
    gap, gap_low = q[0] - p[0], q[1] - p[1]
    # Moving from the heavier side keeps the step, and so its rounding error, small.
    from_q = weights[1] > weights[0]
    step = where(from_q, -weights[0], weights[1]) / _divisor(weights[0] + weights[1])
    start = where(from_q, q[0], p[0])
    mean = fma(gap, step, start)
    low = fma(gap, step, start - mean) + fma(gap_low, step, where(from_q, q[1], p[1]))
    light = abs(step)
    shares = where(from_q, light, 1 - light), where(from_q, 1 - light, light)
    return (mean, low), gap + gap_low, light * larger(*weights), shares


# Narrow floats. The state is the count, the sum and the squares.


def _fold_narrow(block: Block, x: Traced) -> Folded:
    count, total = block.count(x), sums.narrow_total(block, x)
    share = 1 / at_least_one(count)
    # Around any one element, cancellation is bounded by the block's length, which float64 can
    # afford, and one sweep is enough. Under a mask no element is sure to be there.
    x = x.astype(FLOAT32)
    centre = (total * share).astype(FLOAT32) if block.is_masked else block.first(x)

    def around(centre: Traced) -> tuple[Traced, Traced]:
        deviation = where(block.selected, x, centre).astype(FLOAT64) - centre
        return deviation, fma(-count, centre, total)

    # A short block needs no centre, as long as the product that cancels its squares is exact.
    deviation, rest = around(block.unless_short(centre))
    raw, product = sums.total_of_products(block, deviation, deviation), rest * rest
    squares = (fma(count, raw, -product) - fma(rest, rest, -product)) * share
    deviation, rest = around(centre)
    return Folded((count, total, squares), deviation, deviation, rest, rest * share, squares)


def _merge_narrow(p: State, q: State) -> Merged:
    count, both = p[0] + q[0], p[0] * q[0]
    # One division serves for all. Beside an empty state the gap is 0, and no share matters.
    inverse, gap = 1 / at_least_one(both * count), q[1] * p[0] - p[1] * q[0]
    state = count, p[1] + q[1], fma(gap * gap, inverse, p[2] + q[2])
    share = both * inverse
    sides = (Side(s[0] * share, s[2]) for s in (p, q))
    return Merged(state, gap * (count * inverse), both * share, *sides)


def _finish_narrow(state: State) -> Squares:
    count, total, squares = state
    # Two different float32 values give at least 2**-49 of the squared mean. Anything far
    # below that is float64 rounding on constant data.
    is_noise = squares * (count * count) < 2.0**-60 * (total * total)
    return Squares(where(is_noise, 0, squares), count)


# Narrow floats with weights. The state is the weight, the mean as a pair, and the squares. A sum
# would not do for the mean: a light element can make a variance smaller than the sum's rounding.


def _fold_narrow_weighted(block: Block, x: Traced, w: Traced) -> Folded:
    w = weighted.widened(block, w)
    weight = sums.plain_total(block, w)
    share = 1 / _divisor(weight)
    # No element is nearer to the mean than the nearest float32, so nothing cancels around that.
    centre = (sums.total_of_products(block, weighted.widened(block, x), w) * share).astype(FLOAT32)
    deviation = where(block.selected, x.astype(FLOAT32), centre).astype(FLOAT64) - centre
    term = w * deviation
    rest = sums.plain_total(block, term)
    offset = rest * share
    squares = fma(-rest, offset, sums.total_of_products(block, term, deviation))
    state = weight, centre.astype(FLOAT64), offset, squares
    return Folded(state, deviation, term, rest, offset, squares)


def _merge_narrow_weighted(p: State, q: State) -> Merged:
    mean, gap, reduced, shares = _merge_means((p[0], q[0]), p[1:3], q[1:3])
    state = p[0] + q[0], *mean, fma(gap * gap, reduced, p[3] + q[3])
    return Merged(state, gap, reduced, Side(shares[0], p[3]), Side(shares[1], q[3]))


# float64. The state is the count, the unit, then the mean and the squares as pairs, in that unit.


def _fold_wide(block: Block, x: Traced) -> Folded:
    count, (high, low) = block.count(x), sums.pair_total(block, x)
    x = x.astype(FLOAT64)
    unit = scaled.unit_of(block, x)
    scale, share = scaled.per(unit), 1 / at_least_one(count)
    high, low = high * (scale * sums.HEADROOM), low * scale
    # With one correction the mean is the nearest float, which no element can be nearer than.
    total = high + low
    high, low, estimate = total, low - (total - high), total * share
    mean = fma(fma(-estimate, count, high) + low, share, estimate)
    rest, deviation = fma(-mean, count, high) + low, fma(x, scale, -mean)
    squares, error = scaled.pair_of_squares(block, deviation)
    error = fma(-rest, rest * share, error)
    state = count, unit, mean, rest * share, squares, error
    deviation = block.only_selected(deviation, 0)
    return Folded(state, deviation, deviation, rest, rest * share, squares + error)


def _step_wide(block: Block, state: State, x: Traced) -> Merged:
    """Welford's update, in the larger of the two units."""
    x, added = block.only_selected(x.astype(FLOAT64), 0), block.count(x)
    count, unit = state[0] + added, larger(scaled.unit_of(block, x), state[1])
    ratio = state[1] * scaled.per(unit)
    (mean, low), squares = (y * ratio for y in state[2:4]), [y * (ratio * ratio) for y in state[4:]]
    share, gap = added / at_least_one(count), fma(x, scaled.per(unit), -mean)
    moved, rest, distance = fma(gap, share, mean), added - share, gap - low
    square = distance * (distance * rest)
    low = fma(gap, share, mean - moved) + fma(-low, share, low)
    total = squares[0] + square
    new = count, unit, moved, low, total, squares[1] + (square - (total - squares[0]))
    earlier = Side(1 - share, squares[0] + squares[1], ratio)
    return Merged(new, distance, rest, earlier, Side(share, block.constant(0)))


def _merge_in_units(
    weights: State, p: State, q: State, weight_ratios: tuple[Factor, ...] = (1.0, 1.0)
) -> Merged:
    """Merges the unit, mean and squares of two float64 states with these weights."""
    unit, ratios = scaled.common_unit(p[0], q[0])
    means, squares = [], []
    for state, ratio, weight_ratio in zip((p, q), ratios, weight_ratios, strict=True):
        means.append(tuple(x * ratio for x in state[1:3]))
        squares.append(tuple(x * (ratio * ratio * weight_ratio) for x in state[3:]))
    mean, gap, reduced, shares = _merge_means(weights, *means)
    added = fma(gap * gap, reduced, squares[1][0])
    state = unit, *mean, *scaled.add_nonnegative(squares[0], (added, squares[1][1]))
    sides = map(Side, shares, (high + low for high, low in squares), ratios, weight_ratios)
    return Merged(state, gap, reduced, *sides)


def _merge_wide(p: State, q: State) -> Merged:
    merged = _merge_in_units((p[0], q[0]), p[1:], q[1:])
    return merged._replace(state=(p[0] + q[0], *merged.state))


# float64 with weights. In the count's place are the weights' unit and their total as a pair.


def _fold_wide_weighted(block: Block, x: Traced, w: Traced) -> Folded:
    weight_unit, weight, weight_low = weighted.fold_weight(block, w)
    (unit, x), w = weighted.in_unit(block, x), weighted.in_unit(block, w).each
    total = scaled.normalised(scaled.pair_of_products(block, x, w))
    mean = scaled.quotient(total, (_divisor(weight), weight_low))
    deviation = block.only_selected(x - mean, 0)
    term = w * deviation
    # Summed anew, since what `total` leaves over is not 0 for a constant.
    rest, rest_low = scaled.pair_of_terms(block, term)
    rest = rest + rest_low
    offset = rest / _divisor(weight)
    squares, error = scaled.pair_of_products(block, term, deviation)
    error = fma(-rest, offset, error)
    state = weight_unit, weight, weight_low, unit, mean, offset, squares, error
    return Folded(state, deviation, term, rest, offset, squares + error)


def _merge_wide_weighted(p: State, q: State) -> Merged:
    _, ratios = scaled.common_unit(p[0], q[0])
    merged = _merge_in_units((p[1] * ratios[0], q[1] * ratios[1]), p[3:], q[3:], ratios)
    return merged._replace(state=(*weighted.combine_weight(p[:3], q[:3]), *merged.state))


_IN_UNIT = "unit mean mean_low squares squares_low"
_NARROW = Centring(
    _fold_narrow, _merge_narrow, _finish_narrow, "count total squares", is_wide=False
)
_NARROW_WEIGHTED = Centring(
    _fold_narrow_weighted,
    _merge_narrow_weighted,
    lambda state: Squares(state[3], state[0]),
    "weight mean mean_low squares",
    is_wide=False,
)
_WIDE = Centring(
    _fold_wide,
    _merge_wide,
    lambda s: Squares(s[4] + s[5], s[0], s[1]),
    f"count {_IN_UNIT}",
    is_wide=True,
    step=_step_wide,
)
_WIDE_WEIGHTED = Centring(
    _fold_wide_weighted,
    _merge_wide_weighted,
    lambda state: Squares(state[6] + state[7], state[1], state[3], state[0], state[2]),
    f"weight_unit weight weight_low {_IN_UNIT}",
    is_wide=True,
)
