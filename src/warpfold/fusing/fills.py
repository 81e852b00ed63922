"""np.zeros and its kin, which give a pending array so that what is written to it is fused."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import layouts, trust
from warpfold.fusing.operations import call_step
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, SMALL, Cell, Fill, Keywords
from warpfold.graph.dtypes import is_numeric

FILLS = frozenset(x + y for x in ("zeros", "empty", "ones", "full") for y in ("", "_like"))
_OPTIONS = frozenset(("dtype", "fill_value", "device"))


def filled(function: Any, /, *args: Any, **keywords: Any) -> Any:
    session = local.session
    fill = session and _fill(session, function.__name__, *session.pinned((args, keywords)))
    if not (session and fill):
        return call_step(function, *args, **keywords)
    if math.prod(fill.shape) < SMALL and not session.is_strict and session.is_in_loop():
        return call_step(function, *args, **keywords)
    is_like = function.__name__.endswith("_like")
    cell = Cell(session, np.ndarray, fill.value.dtype, len(fill.shape))
    cell.fill = fill
    if is_like and _order_like(args[0]._cell) == "F":
        cell.strides = layouts.dense(fill.shape, range(cell.ndim)[::-1])
    return session.recording.add(cell)


def _fill(session: Session, name: str, args: Sequence[Any], keywords: Keywords) -> Fill | None:
    """None unless the call makes a plain array of numbers."""
    has_other_options = len(args) > 2 + name.startswith("full") or keywords.keys() - _OPTIONS
    if not args or has_other_options or not trust.holds_no_array((*args[1:], *keywords.values())):
        return None
    first, *rest = args
    if name.startswith("full") and np.ndim(rest[0] if rest else keywords.get("fill_value", 0)):
        return None
    if name.endswith("_like"):
        if not (type(first) in LAZY and _is_plain(first._cell) and session.recording.is_numpys):
            return None
        shape, model = first.shape, np.zeros((), first.dtype)
    elif trust.holds_no_array(tuple(first) if type(first) is list else first):
        # NumPy parses the shape, for elements of no size. As a shape, the model asks for 0-d.
        shape, model = np.empty(first, "V0").shape, np.zeros(0, int)
    else:
        return None
    value = getattr(np, name.replace("empty", "zeros"))(model, *rest, **keywords)
    is_number = is_numeric(value.dtype) and value.dtype.isnative
    return Fill(value, shape) if shape and is_number and not value.ndim else None


def _is_plain(cell: Cell) -> bool:
    return cell.kind is np.ndarray and type(cell.inner) is not Filtered and bool(_order_like(cell))


def _order_like(cell: Cell) -> str | None:
    """The layout of a new array like this one. None if it is neither C's nor Fortran's."""
    strides, shape = layouts.strides_of(cell), cell.owner.shape_of(cell)
    return next((order for order in "CF" if layouts.follows(strides, shape, order)), None)
