"""Any statistic of ranges, of which `ufunc.reduceat` reaches only a few."""

from warpfold.api.entry import entry
from warpfold.api.statistics import evaluate
from warpfold.statistics.grouping import Ranging
from warpfold.tracing.traced import traced


@entry
def in_ranges(x, statistics, starts, ends, axis):
    return evaluate(Ranging(x, traced(x.trace, starts), traced(x.trace, ends), axis), statistics, 0)
