"""argmin and argmax."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT32, INTP, DType, is_float, signed
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.states import NO_INDEX
from warpfold.statistics import times
from warpfold.statistics.record import Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _reducer(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """The index of the first min or max, or of the first NaN, or -1 if nothing is selected."""
    is_max = ufunc is np.maximum
    worst: Any
    if is_float(dtype):
        lanes = dtype if dtype.itemsize >= FLOAT32.itemsize else FLOAT32
        worst = -np.inf if is_max else np.inf
    else:
        lanes = dtype if dtype.itemsize > 1 else signed(2)
        worst = np.iinfo(lanes).min if is_max else np.iinfo(lanes).max

    def beats(new: Traced, old: Traced) -> Traced:
        return ~(new <= old if is_max else new >= old) & (old == old)

    def choose(take: Traced, p: State, q: State) -> State:
        return where(take, q[0], p[0]), where(take, q[1], p[1])

    def combine(p: State, q: State) -> State:
        return choose(beats(q[0], p[0]) | (~beats(p[0], q[0]) & (q[1] < p[1])), p, q)

    def fold(block: Block, x: Traced) -> State:
        x = x.astype(lanes)
        position = block.position(x)
        best, found = block.fold(
            [block.constant(worst, lanes), block.constant(0, position.dtype)],
            [block.only_selected(x, worst), position],
            combine,
            step=lambda p, q: choose(beats(q[0], p[0]), p, q),
        )
        if not block.is_masked:
            return best, block.index(found)
        # Nothing beat the starting value, so the first selected element is the answer.
        found = where(best == worst, block.reduce(np.minimum, position), found)
        return best, where(found == np.iinfo(found.dtype).max, NO_INDEX, block.index(found))

    def screen(block: Block, state: State, x: Traced) -> Traced:
        best, index = state
        if is_float(dtype) or dtype.itemsize == 8:
            x = x.astype(lanes)
            may_win = block.any(~(x <= best if is_max else x >= best), x)
        else:
            peak = block.reduce(ufunc, x.astype(np.uint8) if dtype == BOOL else x)
            may_win = beats(peak.astype(lanes), best)
        may_change: Traced = may_win | (index == NO_INDEX)
        return may_change

    def fold_truths(block: Block, x: Traced) -> State:
        """The least position of a winner, which takes half the instructions."""
        position, none = block.position(x), np.iinfo(lanes).max
        found = block.reduce(np.minimum, where(x if is_max else ~x, position, none))
        best = ((found != none) == is_max).astype(lanes)
        if not block.is_masked:
            return best, block.index(where(found == none, 0, found))
        found = where(found == none, block.reduce(np.minimum, position), found)
        return where(found == none, worst, best), where(found == none, NO_INDEX, block.index(found))

    reducer = BlockReducer(
        "value index",
        fold,
        combine,
        lambda state: where(state[1] == NO_INDEX, -1, state[1]).astype(INTP),
        screen=screen,
    )
    if dtype != BOOL:
        return reducer
    return reducer._replace(fold=fold_truths, is_final=lambda state: state[0] == int(is_max))


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    for axis in selection.axes:
        operator.index(selection.domain[axis])  # An index needs lengths that are known.
    if selection.is_empty and not selection.min_count:
        raise ValueError(f"attempt to get {statistic.name} of an empty sequence")
    if (out := selection.out) is not None and out.dtype.kind not in "iu":
        raise TypeError(f"out must hold integers for {statistic.name}, not {out.dtype}")
    return statistic.fold(selection, INTP, selection.x)


def _never_masked(selection: Selection, index: Traced) -> Traced:
    return where(selection.too_few(), -1, index) if selection.min_count else index


ARGMIN = Statistic(
    "argmin",
    reducer=partial(_reducer, np.minimum),
    compute=_compute,
    weighted=None,
    too_few="-1",
    times=partial(times.position, is_max=False),
    masked=_never_masked,
)
ARGMAX = ARGMIN._replace(
    name="argmax", reducer=partial(_reducer, np.maximum), times=partial(times.position, is_max=True)
)
