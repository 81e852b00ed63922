"""log(sum(exp(x))), without overflow."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph.dtypes import FLOAT32, FLOAT64, INT32, DType, is_float
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State, greatest, lane_integer, larger
from warpfold.reducers.scaled import add_nonnegative, two_sum
from warpfold.statistics.record import ScanForm, Statistic
from warpfold.statistics.reduced import Partials, Reduced, Where
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call


def _lost_in_shrinking(ties: Traced, rest: Traced, gap: Traced, shrink: Traced) -> Traced:
    """What `(ties + rest) * shrink` rounds away, where `shrink` is `exp(-gap)`.

    Data that rise slowly are shrunk at every merge, and alike, so these errors would add up.
    """
    total, error = two_sum(ties, rest)
    beyond = where(gap < 0.5, call(np.expm1, -gap) - (shrink - 1), 0)
    return fma(total, beyond, fma(total, shrink, -(total * shrink))) + error * shrink


def _reducer(dtype: DType, result: DType) -> BlockReducer:
    """The state is the peak, how many elements equal it, and the rest's sum as a pair.

    Counting ties apart keeps a small rest from being rounded away beside 1, and never
    subtracts one infinity from another.
    """
    lanes = FLOAT32 if is_float(dtype) and sums.is_narrow(dtype) else FLOAT64

    def fold(block: Block, x: Traced) -> State:
        x = x.astype(lanes)
        peak = greatest(block, x, -np.inf)
        ties = block.reduce(np.add, (x == peak).astype(lane_integer(x))).astype(INT32)
        term = where(x == peak, 0, call(np.exp, x - peak))
        if lanes == FLOAT32:
            rest = sums.narrow_total(block, term)
            error = 0 * rest
        else:
            zero = block.constant(0)
            rest, error = block.fold(
                [zero, zero], [block.only_selected(term, 0), zero], add_nonnegative
            )
        return peak.astype(FLOAT64), ties.astype(FLOAT64), rest, error

    def combine(p: State, q: State) -> State:
        peak = larger(p[0], q[0])
        gap = abs(p[0] - q[0])
        shrink = call(np.exp, -gap)

        def under_peak(state: State) -> State:
            top, ties, rest, error = state
            lowered = (0, (ties + rest) * shrink, error * shrink)
            if result == FLOAT64:
                lowered = (*lowered[:2], lowered[2] + _lost_in_shrinking(ties, rest, gap, shrink))
            return tuple(where(top == peak, *pair) for pair in zip(state[1:], lowered, strict=True))

        p, q = under_peak(p), under_peak(q)
        return peak, p[0] + q[0], *add_nonnegative(p[1:], q[1:])

    def finish(state: State) -> Traced:
        peak, ties, rest, error = state
        total: Traced = peak + call(np.log1p, (ties - 1) + (rest + error))
        return total.astype(result)

    return BlockReducer("peak ties rest rest_low", fold, combine, finish)


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    selection.require_float("logsumexp")
    result = selection.float_dtype()
    return statistic.accumulate(selection, result, selection.in_precision_of(result))


def _gradient(r: Reduced) -> Partials:
    def share(term: Any, less_result: Any) -> Where:
        """A term of -inf has none, even if all are -inf."""
        return Where(term != -np.inf, np.exp(less_result))

    if r.initial is not None:
        return [share(r.x, r.x - r.result)], share(r.initial, r.initial - r.result)
    return [share(r.x, r.less(r.x, LOGSUMEXP.fold(r.selection, FLOAT64, r.elements[0])))], None


LOGSUMEXP = Statistic(
    "logsumexp",
    reducer=_reducer,
    compute=_compute,
    weighted="take that of x + np.log(weights)",
    running=ScanForm("logaddexp"),
    gradient=_gradient,
)
