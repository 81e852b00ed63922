"""warpfold compiles NumPy reductions into fused kernels that read their data once."""

import typing as _typing

from warpfold.api.ewm import ewm
from warpfold.api.fuse import fuse
from warpfold.api.histograms import bincount, histogram
from warpfold.api.moments import corr, cov, kurtosis, skew
from warpfold.api.multi_reduce import Output, multi_reduce
from warpfold.api.numpy_named import (
    absmax,
    all,
    any,
    argmax,
    argmin,
    average,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    count_nonzero,
    cumprod,
    cumsum,
    logsumexp,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    norm,
    prod,
    ptp,
    std,
    sum,
    var,
)
from warpfold.api.order import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
    top_k,
)
from warpfold.api.reduce import reduce
from warpfold.api.rolling import rolling
from warpfold.api.scan import scan
from warpfold.api.to_device import to_device
from warpfold.arrays.groups import Groups
from warpfold.devices.errors import DeviceError, DeviceMemoryError, DeviceUnavailableError
from warpfold.plan.tuning import Tuning
from warpfold.reducers.custom import Reducer
from warpfold.reducers.laws import LawError
from warpfold.runtime.options import options
from warpfold.tracing.errors import TraceError

if _typing.TYPE_CHECKING:
    from warpfold.api.accumulator.accumulator import Accumulator
else:

    def __getattr__(name: str) -> type:
        """Streaming is loaded when it is first used, which keeps the import quick."""
        if name != "Accumulator":
            raise AttributeError(f"module 'warpfold' has no attribute {name!r}")
        from warpfold.api.accumulator.accumulator import Accumulator

        return Accumulator

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "DeviceError",
    "DeviceMemoryError",
    "DeviceUnavailableError",
    "Groups",
    "LawError",
    "Output",
    "Reducer",
    "TraceError",
    "Tuning",
    "absmax",
    "all",
    "any",
    "argmax",
    "argmin",
    "average",
    "bincount",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "corr",
    "count_nonzero",
    "cov",
    "cumprod",
    "cumsum",
    "ewm",
    "fuse",
    "histogram",
    "kurtosis",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "multi_reduce",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "norm",
    "options",
    "percentile",
    "prod",
    "ptp",
    "quantile",
    "reduce",
    "rolling",
    "scan",
    "skew",
    "std",
    "sum",
    "to_device",
    "top_k",
    "var",
]
