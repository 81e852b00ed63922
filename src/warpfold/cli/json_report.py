"""Reports as strict JSON. Its keys and spellings are a compatibility promise."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.cli.figures import Figures
from warpfold.cli.report import ArrayReport, FileReport
from warpfold.graph.dtypes import Array


def json_text(reports: Sequence[FileReport]) -> str:
    files = [
        {
            "path": x.path,
            "errors": x.errors,
            "arrays": [_array(array, x.shares) for array in x.arrays],
        }
        for x in reports
    ]
    return json.dumps({"files": files}, allow_nan=False)


def _array(array: ArrayReport, shares: Sequence[float]) -> dict[str, Any]:
    stats = None if array.figures is None else _stats(array.figures)
    if stats and array.figures and shares:
        is_empty = array.figures.values == 0
        pairs = zip(shares, array.quantiles, strict=True)
        stats["quantiles"] = [{"q": q, "value": _spelled(x, is_empty)} for q, x in pairs]
    return {
        "name": array.name,
        "shape": array.shape,
        "dtype": array.dtype,
        "stats": stats,
        "skipped": array.skipped,
    }


def _stats(figures: Figures) -> dict[str, Any]:
    is_empty = figures.values == 0
    return {
        "min": _spelled(figures.min, is_empty),
        "max": _spelled(figures.max, is_empty),
        "mean": _spelled(figures.mean, is_empty),
        "std": _spelled(figures.std, is_empty),
        "nan_count": figures.nan_count.tolist(),
        "inf_count": figures.inf_count.tolist(),
    }


def _spelled(figure: Array, is_empty: Array) -> Any:
    """Nested lists, with NaN and infinities as strings that Python and JavaScript can parse."""
    spelled = figure.astype(object)
    spelled[np.isnan(figure)] = "NaN"
    spelled[figure == np.inf] = "Infinity"
    spelled[figure == -np.inf] = "-Infinity"
    spelled[is_empty] = None
    return spelled.tolist()
