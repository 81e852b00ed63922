"""Sums of a block under weights, which are the last element and may have either sign.

A narrow result comes from narrow floats and from weights that are narrow floats or integers, so
plain float64 sums do. For a float64 result, the elements and the weights each have a unit.
"""

from __future__ import annotations

from typing import NamedTuple

from warpfold.graph.dtypes import FLOAT32, FLOAT64
from warpfold.reducers import scaled, sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.tracing.traced import Traced

#: The name of the sum of w * x**power.
_TOTALS = {1: "total", 2: "squares"}


def widened(block: Block, x: Traced) -> Traced:
    """The elements as float64, and zero where nothing is selected."""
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


def narrow_total(power: int) -> BlockReducer:
    """The sum of w * x**power."""

    def fold(block: Block, x: Traced, w: Traced) -> State:
        x, w = widened(block, x), widened(block, w)
        return (sums.total_of_products(block, x if power == 1 else x * x, w),)

    return BlockReducer(_TOTALS[power], fold, sums.add_fields, lambda state: state[0])


def wide_total(power: int) -> BlockReducer:
    """Sums w * x**power. The state is the weights' unit, the elements' unit, and a pair."""

    def fold(block: Block, x: Traced, w: Traced) -> State:
        (unit, x), (weight_unit, w) = in_unit(block, x), in_unit(block, w)
        total = scaled.pair_of_products(block, x if power == 1 else x * x, w)
        return weight_unit, unit, *scaled.normalised(total)

    def combine(p: State, q: State) -> State:
        weight_unit, weights = scaled.common_unit(p[0], q[0])
        unit, ratios = scaled.common_unit(p[1], q[1])
        ratios = tuple(
            w * (x if power == 1 else x * x) for w, x in zip(weights, ratios, strict=True)
        )
        return weight_unit, unit, *_add_scaled(p[2:], q[2:], ratios)

    fields = f"weight_unit unit {_TOTALS[power]} {_TOTALS[power]}_low"
    return BlockReducer(
        fields, fold, combine, lambda state: scaled.times_units(state[2], *state[:2])
    )
