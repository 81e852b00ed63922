"""The arguments `by` and `groups`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from warpfold.api.entry import entry
from warpfold.arrays.libraries import is_array
from warpfold.tracing.traced import Traced


def labels_and_count(by: Any, groups: int | None) -> dict[str, Any]:
    if by is None:
        raise TypeError("groups needs by, the label of each element")
    by = by if is_array(by) else np.asarray(by)
    return {"by": by, "groups": int(_count(by)) if groups is None else operator.index(groups)}


@entry
def _count(by: Traced) -> Any:
    if by.dtype.kind not in "biu":
        return by.any() * 0  # It is refused with the statistic.
    return by.max(initial=0).astype(np.float64) + (by >= 0).any()
