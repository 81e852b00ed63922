"""The public functions that have NumPy's names and signatures, each with its example's result."""

from warpfold.api.docstrings import Function, documented
from warpfold.api.entry import entry
from warpfold.api.result_types import gives_array, gives_bools, gives_integers, gives_numbers
from warpfold.frontends.numpy import averages, linalg, reductions, scans

_BITS = "[[1, 3, 7], [4, 6, 12]]"
_ONE_AXIS = "The axis to run along. By default the array is flattened first."


def _public(
    rule: Function, result: str, given: str = "axis=1", x: str = "", **arguments: str
) -> Function:
    return entry(documented(rule, result, given, x, **arguments))


sum = gives_numbers(_public(reductions.sum, "array([9., 6.])"))
nansum = gives_numbers(_public(reductions.nansum, "array([4., 4.])"))
prod = gives_numbers(_public(reductions.prod, "array([12.,  0.])"))
nanprod = gives_numbers(_public(reductions.nanprod, "array([3., 0.])"))
mean = gives_numbers(_public(reductions.mean, "array([3., 2.])"))
nanmean = gives_numbers(_public(reductions.nanmean, "array([2., 2.])"))
var = gives_numbers(_public(reductions.var, "array([7., 4.])", "axis=1, ddof=1"))
nanvar = gives_numbers(_public(reductions.nanvar, "array([1., 4.])"))
std = gives_numbers(_public(reductions.std, "array([1.5, 1. , 2. ])", "axis=0"))
nanstd = gives_numbers(_public(reductions.nanstd, "array([1., 2.])"))
min = gives_numbers(_public(reductions.min, "array([1., 0.])"))
nanmin = gives_numbers(_public(reductions.nanmin, "array([1., 0.])"))
max = gives_numbers(_public(reductions.max, "array([6., 4.])"))
nanmax = gives_numbers(_public(reductions.nanmax, "array([3., 4.])"))
ptp = gives_numbers(_public(reductions.ptp, "array([5., 4.])"))
absmax = gives_numbers(_public(reductions.absmax, "array([3., 4.])", x="[[1.0, -3.0], [4.0, 0.0]]"))
logsumexp = gives_numbers(_public(reductions.logsumexp, "array([1000.69314718])", x="[[1e3, 1e3]]"))
bitwise_and = gives_numbers(_public(reductions.bitwise_and, "array([1, 4])", x=_BITS))
bitwise_or = gives_numbers(_public(reductions.bitwise_or, "array([ 7, 14])", x=_BITS))
bitwise_xor = gives_numbers(_public(reductions.bitwise_xor, "array([ 5, 14])", x=_BITS))
average = gives_numbers(_public(averages.average, "array([2.5, 2.5])", "1, weights=[2, 1, 1]"))
norm = gives_numbers(_public(linalg.norm, "array([9., 6.])", "ord=1, axis=1"))

argmin = gives_integers(_public(reductions.argmin, "array([0, 1])"))
nanargmin = gives_integers(_public(reductions.nanargmin, "array([0, 1])"))
argmax = gives_integers(_public(reductions.argmax, "array([2, 0])"))
nanargmax = gives_integers(_public(reductions.nanargmax, "array([2, 0])"))
count_nonzero = gives_integers(_public(reductions.count_nonzero, "array([3, 2])"))

any = gives_bools(_public(reductions.any, "array([ True,  True])"))
all = gives_bools(_public(reductions.all, "array([ True, False])"))

_LINE, _GAPPY = "[2.0, 3.0, 1.0]", "[2.0, np.nan, 3.0]"
cumsum = gives_array(_public(scans.cumsum, "array([2., 5., 6.])", "0", _LINE, axis=_ONE_AXIS))
cumprod = gives_array(_public(scans.cumprod, "array([2., 6., 6.])", "0", _LINE, axis=_ONE_AXIS))
nancumsum = gives_array(
    _public(scans.nancumsum, "array([2., 2., 5.])", "0", _GAPPY, axis=_ONE_AXIS)
)
nancumprod = gives_array(
    _public(scans.nancumprod, "array([2., 2., 6.])", "0", _GAPPY, axis=_ONE_AXIS)
)
