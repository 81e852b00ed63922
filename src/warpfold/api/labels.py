"""The arguments `by` and `groups`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from warpfold.api.entry import entry
from warpfold.arrays.groups import Groups
from warpfold.arrays.libraries import is_array
from warpfold.fusing.standins import LAZY, SMALL
from warpfold.statistics.grouping import group_count, require_integers
from warpfold.tracing.traced import Traced

_group_count = entry(group_count)


def labels_and_count(by: Any, groups: int | None) -> dict[str, Any]:
    """`by` and `groups` as keywords. `groups` is None if only a fused call can count them."""
    if by is None:
        raise TypeError("groups needs by, the label of each element")
    if isinstance(by, Groups):
        if groups is not None and groups != len(by):
            raise ValueError(f"groups is {groups}, but by has {len(by)}: leave groups out")
        return {"by": by.codes, "groups": len(by), "is_counted": True}
    by = as_labels(by)
    require_integers(getattr(by, "dtype", None))
    if groups is None:
        return {"by": by, "groups": count_now(by), "is_counted": True}
    return {"by": by, "groups": operator.index(groups)}


def as_labels(labels: Any) -> Any:
    if is_array(labels):
        return labels
    array = np.asarray(labels)
    return array if array.size else array.astype(np.intp)


def count_now(labels: Any, *, is_strict: bool = False) -> int | None:
    """The number of groups in real labels, as `group_count` gives it. None for a stand-in."""
    if type(labels) in LAZY or isinstance(labels, Traced):
        return None
    if getattr(getattr(labels, "dtype", None), "kind", "i") not in "biu":
        return 0  # They are refused with the statistic.
    if type(labels) is np.ndarray and labels.size < SMALL:
        return int(group_count(labels, is_strict))
    return int(_group_count(labels, is_strict))
