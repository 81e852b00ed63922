"""Sums, means and norms under weights, which are the last element and may have either sign.

A narrow result comes from narrow floats and from weights that are narrow floats or integers, so
plain float64 sums do. For a float64 result, the elements and the weights each have a unit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpfold.graph.dtypes import FLOAT32, FLOAT64, DType
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call
from warpfold.reducers import scaled, sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State


def widened(block: Block, x: Traced) -> Traced:
    """As float64, and zero where nothing is selected."""
    if sums.is_narrow(x.dtype) and x.dtype.kind in "biu":
        x = x.astype(FLOAT32)  # Exact, and a device without float64 can then sum in pairs.
    return block.only_selected(x, 0).astype(FLOAT64)


class Scaled(NamedTuple):
    unit: Traced
    #: The elements in that unit, and zero where nothing is selected.
    each: Traced


def in_unit(block: Block, x: Traced) -> Scaled:
    unit = scaled.unit_of(block, x.astype(FLOAT64))
    return Scaled(unit, widened(block, x) * scaled.per(unit))


def fold_weight(block: Block, w: Traced) -> State:
    """The weights' unit, then their total in it as a pair."""
    unit, each = in_unit(block, w)
    return unit, *scaled.normalised(scaled.pair_of_terms(block, each))


def _add_scaled(p: State, q: State, ratios: State) -> State:
    pairs = ((s[0] * ratio, s[1] * ratio) for s, ratio in zip((p, q), ratios, strict=True))
    return scaled.normalised(scaled.add_pairs(*pairs))


def combine_weight(p: State, q: State) -> State:
    unit, ratios = scaled.common_unit(p[0], q[0])
    return unit, *_add_scaled(p[1:], q[1:], ratios)


def _narrow_total(power: int) -> BlockReducer:
    """The sum of w * x**power."""

    def fold(block: Block, x: Traced, w: Traced) -> State:
        x, w = widened(block, x), widened(block, w)
        return (sums.total_of_products(block, x if power == 1 else x * x, w),)

    return BlockReducer(fold, sums.add_fields, lambda state: state[0])


def _wide_total(power: int) -> BlockReducer:
    """The state is the weights' unit, the elements', and the sum of w * x**power as a pair."""

    def fold(block: Block, x: Traced, w: Traced) -> State:
        (unit, x), (weight_unit, w) = in_unit(block, x), in_unit(block, w)
        total = scaled.pair_of_products(block, x if power == 1 else x * x, w)
        return weight_unit, unit, *scaled.normalised(total)

    def combine(p: State, q: State) -> State:
        (weight_unit, weights), (unit, ratios) = (
            scaled.common_unit(p[0], q[0]),
            scaled.common_unit(p[1], q[1]),
        )
        ratios = tuple(
            w * (x if power == 1 else x * x) for w, x in zip(weights, ratios, strict=True)
        )
        return weight_unit, unit, *_add_scaled(p[2:], q[2:], ratios)

    return BlockReducer(fold, combine, lambda state: scaled.times_units(state[2], *state[:2]))


def sum_(dtype: DType, result: DType) -> BlockReducer:
    total = _narrow_total(1) if sums.is_narrow(result) else _wide_total(1)
    return total._replace(finish=lambda state: total.finish(state).astype(result))


def norm(dtype: DType, result: DType) -> BlockReducer:
    if sums.is_narrow(result):
        return _narrow_total(2)._replace(finish=lambda s: call(np.sqrt, s[0]).astype(result))
    return _wide_total(2)._replace(finish=lambda s: call(np.sqrt, s[2]) * np.sqrt(s[0]) * s[1])


def mean(dtype: DType, result: DType) -> BlockReducer:
    if sums.is_narrow(result):
        total = _narrow_total(1)
        return BlockReducer(
            lambda block, x, w: [
                sums.plain_total(block, widened(block, w)),
                *total.fold(block, x, w),
            ],
            sums.add_fields,
            lambda state: (state[1] / state[0]).astype(result),
        )
    total = _wide_total(1)

    def combine(p: State, q: State) -> State:
        return *combine_weight(p[:3], q[:3]), *total.combine(p[:1] + p[3:], q[:1] + q[3:])[1:]

    return BlockReducer(
        lambda block, x, w: [*fold_weight(block, w), *total.fold(block, x, w)[1:]],
        combine,
        lambda state: scaled.quotient(state[4:], state[1:3]) * state[3],
    )
