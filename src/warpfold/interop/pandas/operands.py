"""Lines up the operands of an elementwise step, block by block."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.interop.pandas.calls import UNEQUAL, Call, are_same, is_number_array, is_scalar
from warpfold.interop.pandas.tables import Block, Table, at_places, common_blocks
from warpfold.interop.steps import require


def lined_up(
    call: Call, x: Table, operands: Sequence[Any], axis: int = 1
) -> list[tuple[Block, list[Any]]]:
    """Each block of `x`, with each operand's values for it.

    `axis` is that of a frame along which a Series or a 1-D array lies.
    """
    wholes = [t for t in operands if type(t) is Table and t.is_series == x.is_series]
    for other in wholes:
        call.require_same_rows(x, other)
        require(x.is_series or are_same(x.columns, other.columns), UNEQUAL)
    others = {
        id(y): _broadcast(call, x, y, axis) for y in operands if not any(y is t for t in wholes)
    }
    found = []
    for own, *blocks in common_blocks([x, *wholes]):
        values = {id(t): block.read(call.session) for t, block in zip(wholes, blocks, strict=True)}
        for key, (whole, is_by_column) in others.items():
            values[key] = _for_columns(whole, own.places) if is_by_column else whole
        found.append((own, [values[id(y)] for y in operands]))
    return found


def _broadcast(call: Call, x: Table, other: Any, axis: int) -> tuple[Any, bool]:
    """The values of an operand that is broadcast, and whether their first axis is the columns'."""
    if is_scalar(other):
        return other, False
    if type(other) is Table:
        require(other.is_series)
        if axis:
            require(other.kept is None and are_same(x.columns, other.index), UNEQUAL)
            call.models[id(other)] = other.model(x.columns)
        else:
            call.require_same_rows(x, other)
        return other.blocks[0].read(call.session), bool(axis)
    require(is_number_array(other) and x.kept is None)
    rows, few = len(x.index), min(len(x.index), 2)
    is_by_column = not x.is_series and (other.ndim == 2 or bool(axis))
    shape = [rows] * (other.ndim == 2 or not is_by_column) + [x.width] * is_by_column
    small = [few] * (other.ndim == 2 or not is_by_column) + [x.width] * is_by_column
    require(list(other.shape) == shape)
    call.models[id(other)] = np.ones(small, other.dtype)
    return call.session.lifted(other).T, is_by_column


def _for_columns(values: Any, places: Any) -> Any:
    """The part of those values for one block. It keeps an axis, or would count as a scalar."""
    own = at_places(values, places)
    return own if values.ndim == 2 else own[:, None] if own.ndim else own[None]


def matrix(call: Call, x: Table, dtype: Any = None) -> Any:
    """All columns in order, in this dtype or their common one. Kernels read it in place."""
    runs = []
    for block in x.blocks:
        values, places = block.read(call.session), block.places
        values = values[None] if values.ndim == 1 else values
        cuts = [0, *(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
        runs += [
            (places[start], values if len(cuts) == 2 else values[start:stop])
            for start, stop in itertools.pairwise(cuts)
        ]
    if dtype is None:
        kinds = {block.dtype.kind == "b" for block in x.blocks}
        require(len(kinds) == 1, "across bools and numbers")
        dtype = np.result_type(*(block.dtype for block in x.blocks))
    parts = [values.astype(dtype, copy=False) for _, values in sorted(runs, key=lambda x: x[0])]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
