"""The median."""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT64, is_float
from warpfold.graph.nodes import constant
from warpfold.statistics.builtin.counts import COUNT
from warpfold.statistics.record import Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    # Under weights, this method gives the median of the elements repeated.
    method = "linear" if selection.weights is None else "averaged_inverted_cdf"
    median = selection.select("median", method, constant(0.5, FLOAT64), selection.float_dtype())
    if selection.weights is None or not is_float(selection.weights.dtype):
        return median
    total = COUNT.of_real(selection)
    selection.fail_if(total == np.inf, "the weights of a median must have a finite total")
    return where(total == total, median, np.nan)


#: `Selection.select` applies `min_count` itself.
MEDIAN = Statistic("median", compute=_compute, weighted=None, too_few="unchanged")
