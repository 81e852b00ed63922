"""Takes back the writes to arrays of a call that has to begin again."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from warpfold.graph.dtypes import Array

#: An array, an index into it, and what was there.
Entry = tuple[Array, Any, Any]
# NumPy's flags for an array that may be written, and for one that warns then, as a broadcast does.
_WRITEABLE, _WARNS = 0x400, 1 << 31


def saved(target: Array, key: Any) -> Entry:
    """What `target[key]` holds now. The rest of the array may be another thread's to write."""
    if target.flags.num & (_WRITEABLE | _WARNS) != _WRITEABLE:
        raise ValueError("a write to this array could not be taken back")
    part = target[key]
    if np.may_share_memory(part, target):
        return part, ..., part.copy()
    return target, copy.deepcopy(key), part  # The call may go on to change an index array.


def undo(journal: list[Entry]) -> None:
    for target, key, before in reversed(journal):
        target[key] = before
