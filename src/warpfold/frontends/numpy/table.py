"""Gathers the rules of every module here into the front end that calls are traced with."""

from warpfold.compound.entering import entered, kind_of
from warpfold.frontends.numpy import (
    averages,
    calculus,
    contractions,
    covariances,
    elementwise,
    histograms,
    indexing,
    linalg,
    picking,
    quantiles,
    rearranging,
    reductions,
    scans,
    searching,
    segments,
    shapes,
    times,
    ufunc_methods,
)
from warpfold.tracing import ufuncs
from warpfold.tracing.frontend import Frontend, Rules

_MODULES = (
    *(averages, calculus, contractions, covariances, elementwise, histograms, indexing, linalg),
    *(picking, quantiles, rearranging, reductions, scans, searching, segments, shapes),
    ufunc_methods,
)
_RULES = Rules(item for module in _MODULES for item in module.RULES.items())
NUMPY = Frontend(ufuncs.call, _RULES, entered, kind_of, times.RULES)
