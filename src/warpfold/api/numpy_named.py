"""The public functions that have NumPy's names and signatures."""

from warpfold.api.entry import entry
from warpfold.frontends.numpy import averages, linalg, reductions, scans

sum, nansum = entry(reductions.sum), entry(reductions.nansum)
prod, nanprod = entry(reductions.prod), entry(reductions.nanprod)
mean, nanmean = entry(reductions.mean), entry(reductions.nanmean)
var, nanvar = entry(reductions.var), entry(reductions.nanvar)
std, nanstd = entry(reductions.std), entry(reductions.nanstd)
min, nanmin = entry(reductions.min), entry(reductions.nanmin)
max, nanmax = entry(reductions.max), entry(reductions.nanmax)
argmin, nanargmin = entry(reductions.argmin), entry(reductions.nanargmin)
argmax, nanargmax = entry(reductions.argmax), entry(reductions.nanargmax)
any, all = entry(reductions.any), entry(reductions.all)
ptp, absmax = entry(reductions.ptp), entry(reductions.absmax)
count_nonzero, logsumexp = entry(reductions.count_nonzero), entry(reductions.logsumexp)
bitwise_and, bitwise_or = entry(reductions.bitwise_and), entry(reductions.bitwise_or)
bitwise_xor = entry(reductions.bitwise_xor)
cumsum, nancumsum = entry(scans.cumsum), entry(scans.nancumsum)
cumprod, nancumprod = entry(scans.cumprod), entry(scans.nancumprod)
average, norm = entry(averages.average), entry(linalg.norm)
