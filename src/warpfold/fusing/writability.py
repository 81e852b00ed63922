"""Says whether a write can be recorded, so that every alias sees it as it would in NumPy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from warpfold.compound.masked import Masked
from warpfold.fusing.effects import name_of
from warpfold.fusing.recording import Recording, parts_of, with_operands
from warpfold.fusing.standins import LAZY, Cell
from warpfold.graph.shapes import squeezed

_WRITE = (
    "a write to an array that has a value",
    "Use `x = x - m` for `x -= m`, or start from x.copy().",
)
_MASKED_WRITE = (
    "a write beside a masked array that may share its mask or its data",
    "Call .copy() on the array that is written.",
)
_UNSURE_WRITE = (
    "a write beside a reshape that NumPy might have copied",
    "Call .copy() on the reshaped array, or write before taking it.",
)


def write_obstacle(recording: Recording, target: Any, *, is_strict: bool) -> tuple[str, str] | None:
    """Why NumPy must do the write, and what would help."""
    cell = target._cell if type(target) in LAZY else None
    if cell and _is_beside_masked(recording, cell):
        return _MASKED_WRITE
    if not cell or cell.root.value is not None:
        return None if is_strict else _WRITE  # Its rule says more.
    if issubclass(cell.kind, np.generic) or not cell.root.is_writeable:
        return _WRITE  # NumPy has the error for it.
    is_0d = cell.kind is np.ndarray and not cell.root.ndim
    is_sure = (is_strict or not is_0d) and _follows_writes(recording, cell)
    return None if is_sure else _UNSURE_WRITE


def _views_of(recording: Recording, root: Cell) -> list[Cell]:
    return [x for x in recording.pending() if x.view and x.root is root]


def _is_beside_masked(recording: Recording, target: Cell) -> bool:
    """Whether only NumPy knows which of the target's masked aliases would see a write."""
    if "numpy.ma" not in sys.modules or not (target.view or target.root.value is None):
        return False
    return any(map(_may_not_share, with_operands(_views_of(recording, target.root))))


def _follows_writes(recording: Recording, target: Cell) -> bool:
    """Whether the aliases of a pending array would see a recorded write."""
    views = _views_of(recording, target.root)
    if target.root.strides != () and any(map(_regroups, with_operands(views))):
        return False
    return all(part.is_sure_alias for x in views for part in parts_of(x.inner))


def _regroups(cell: Cell) -> bool:
    """Whether it is a reshape that does more than add or drop axes of length 1."""
    name = name_of(cell.view.function) if cell.view else ""
    if name != "reshape" or not cell.view:
        return name == "ravel"
    return squeezed(cell.inner.shape) != squeezed(cell.owner.shape_of(cell.view.base))


def _may_not_share(cell: Cell) -> bool:
    """Whether a view may not share its base's mask, as when the base has `nomask`."""
    if not cell.view:
        return False
    inner = cell.inner
    has_no_mask = type(inner) is Masked and (inner.missing is None or bool(inner.witnesses))
    return has_no_mask or cell.view.is_link
