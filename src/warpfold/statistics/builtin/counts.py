"""How many elements there are, and how many are not zero. An element counts as its weight."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, INT64, INTP, DType, is_float
from warpfold.graph.nodes import cast, constant, elementwise
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import lane_integer
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.complex import by_truth
from warpfold.statistics.record import Statistic, refuse_times
from warpfold.statistics.reduced import Reduced
from warpfold.statistics.selection import Selection
from warpfold.tracing.traced import Traced


def _nonzero(dtype: DType, result: DType) -> BlockReducer:
    return BlockReducer(
        "count",
        lambda block, x: [block.reduce(np.add, (x != 0).astype(lane_integer(x))).astype(INT64)],
        sums.add_fields,
        lambda state: state[0].astype(INTP),
    )


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    if (weights := selection.weights) is None:
        return statistic.fold(selection, INTP, selection.x)
    # Even a plain count goes through x, from which a result gets the labels of its axes.
    of_zero = weights if statistic is COUNT else constant(0, weights.dtype)
    terms = elementwise("where", cast(selection.x, BOOL), weights, of_zero)
    return SUM.accumulate(selection, FLOAT64 if is_float(weights.dtype) else INTP, terms)


def count_true(r: Reduced, condition: Any) -> Any:
    """For gradients: at how many of a slice's elements the condition holds."""
    return COUNT_NONZERO.fold(r.selection, INTP, r.spread(condition).node).astype(r.dtype)


COUNT = Statistic(
    "count",
    reducer=sums.count,
    compute=_compute,
    weighted=None,
    arrays=None,
    too_few="unchanged",
    complex=by_truth,
    times=_compute,
    masked=lambda selection, count: count,
)
COUNT_NONZERO = COUNT._replace(name="count_nonzero", reducer=_nonzero, arrays=1, times=refuse_times)
