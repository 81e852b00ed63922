"""log(sum(exp(x))), without overflow."""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT32, FLOAT64, INT32, DType, is_float
from warpfold.graph.functions import where
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State, lane_integer
from warpfold.reducers.extremes import greatest, larger
from warpfold.reducers.scaled import add_nonnegative


def logsumexp(dtype: DType, result: DType) -> BlockReducer:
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
        shrink = call(np.exp, -abs(p[0] - q[0]))

        def under_peak(state: State) -> State:
            top, ties, rest, error = state
            lowered = (0, (ties + rest) * shrink, error * shrink)
            return tuple(where(top == peak, *pair) for pair in zip(state[1:], lowered, strict=True))

        p, q = under_peak(p), under_peak(q)
        return peak, p[0] + q[0], *add_nonnegative(p[1:], q[1:])

    def finish(state: State) -> Traced:
        peak, ties, rest, error = state
        total: Traced = peak + call(np.log1p, (ties - 1) + (rest + error))
        return total.astype(result)

    return BlockReducer(fold, combine, finish)
