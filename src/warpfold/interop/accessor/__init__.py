"""`.warpfold` on a DataArray or Dataset: warpfold's functions by dimension name.

Each method arranges the arrays so that they agree by position, and calls the function of its name.
xarray's adapter then labels the results.
"""

from __future__ import annotations

from typing import Any

from warpfold.interop.accessor.quantile import quantile
from warpfold.interop.accessor.reduce import reduce
from warpfold.interop.accessor.scan import scan
from warpfold.interop.accessor.windows import ewm, rolling


class Accessor:
    """warpfold's reductions, scans and windows, by dimension name."""

    def __init__(self, data: Any) -> None:
        self._data = data

    reduce = reduce
    quantile = quantile
    scan = scan
    rolling = rolling
    ewm = ewm
