"""The median."""

from __future__ import annotations

from warpfold.graph.dtypes import FLOAT64
from warpfold.graph.nodes import constant
from warpfold.statistics.record import Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.traced import Traced


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    # Under weights, this method gives the median of the elements repeated.
    method = "linear" if selection.weights is None else "averaged_inverted_cdf"
    return selection.select("median", method, constant(0.5, FLOAT64), selection.float_dtype())


#: `Selection.select` applies `min_count` itself.
MEDIAN = Statistic("median", compute=_compute, weighted=None, too_few="unchanged")
