"""Where an elementwise step on nullable columns gives `pd.NA`, which is not where numpy.ma masks.

`pd.NA` is a number that is not known. Infinity is known, and so is `NA | True`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.compound.masked import union
from warpfold.graph.dtypes import BOOL, is_float
from warpfold.graph.nodes import postorder
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, converted

#: For each operand, the value that decides the result alone.
_DECIDING: dict[np.ufunc, tuple[int, int]] = {
    **dict.fromkeys((np.logical_and, np.bitwise_and), (0, 0)),
    **dict.fromkeys((np.logical_or, np.bitwise_or), (1, 1)),
    **dict.fromkeys((np.power, np.float_power), (1, 0)),
}


def has_na(trace: Trace, masks: Sequence[Traced | None]) -> bool:
    """Whether one of the masks comes from a nullable column."""
    known = trace.nullable_masks
    roots = [mask.node for mask in masks if mask is not None] if known else []
    return not known.isdisjoint(postorder(roots, lambda x: () if x in known else x.args))


def na_of(
    ufunc: np.ufunc, data: Sequence[Any], masks: Sequence[Traced | None], result: Traced
) -> Traced:
    """Where a ufunc's result is NA. `data` has the operands without their masks."""
    missing = union(*masks)
    assert missing is not None
    is_of_bits = ufunc in (np.bitwise_and, np.bitwise_or) and result.dtype != BOOL
    if ufunc in _DECIDING and not is_of_bits:
        for x, mask, deciding in zip(data, masks, _DECIDING[ufunc], strict=True):
            is_open = converted(result.trace, x, result.dtype) != deciding
            missing = missing & (is_open if mask is None else is_open | mask)
    if is_float(result.dtype):
        missing = missing | np.isnan(result)
    result.trace.nullable_masks.add(missing.node)
    return missing
