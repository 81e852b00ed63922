"""Takes back the writes to arrays of a call that has to begin again."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from warpfold.graph.dtypes import Array

#: An array, an index into it, and what was there.
Entry = tuple[Array, Any, Any]


def saved(target: Array, key: Any) -> Entry:
    """What `target[key]` holds now. The rest of the array may be another thread's to write."""
    part = target[key]
    if np.may_share_memory(part, target):
        return part, ..., part.copy()
    return target, copy.deepcopy(key), part  # The call may go on to change an index array.


def undo(journal: list[Entry]) -> None:
    for target, key, before in reversed(journal):
        if target.flags.writeable:  # Or else its write has raised.
            target[key] = before
