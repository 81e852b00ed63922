"""NumPy's functions that join, split and repeat arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from warpfold.graph.shapes import broadcast_shapes, stand_in
from warpfold.statistics.arguments import NO_VALUE, or_default
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import (
    along,
    as_traced,
    broadcast_to,
    concatenate,
    full_like,
    resized,
)
from warpfold.tracing.traced import Traced, converted

RULES = Rules()
implements = RULES.implements

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
# Each axis triples the views that are joined.
_AXES_PADDED_AT_ONCE = 3


def flat_or_along(x: Traced, axis: int | None) -> tuple[Traced, int]:
    return (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _with_rank(function: Any, arrays: Sequence[Any]) -> list[Traced]:
    return [function(x) for x in as_traced(*arrays)]


implements(np.concatenate)(concatenate)


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Traced:
    operands: list[Any] = as_traced(*arrays)
    return concatenate([np.expand_dims(x, axis) for x in operands], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None) -> Traced:
    operands = _with_rank(np.atleast_1d, tup)
    return concatenate(operands, min(operands[0].ndim - 1, 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None) -> Traced:
    return concatenate(_with_rank(np.atleast_2d, tup), dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Traced:
    return concatenate(_with_rank(np.atleast_3d, tup), 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Traced:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in as_traced(*tup)], 1)


implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Traced:
    if not (type(obj) is int or isinstance(obj, np.integer)):
        raise cannot_compile("np.insert other than at one integer", "Use np.concatenate.")
    arr, given = as_traced(arr, values)
    arr, axis = flat_or_along(arr, axis)
    if not -arr.shape[axis] <= obj <= arr.shape[axis]:
        raise IndexError(f"index {obj} is out of bounds for an axis with size {arr.shape[axis]}")
    # The first axis of the values counts the slices to insert.
    new: Any = given.astype(arr.dtype).reshape((1,) * (arr.ndim - given.ndim) + given.shape)
    new = broadcast_to(np.moveaxis(new, 0, axis), resized(arr, axis, len(new)))
    return concatenate([along(arr, axis, 0, int(obj)), new, along(arr, axis, int(obj), None)], axis)


@implements(np.roll)
def roll(a: Traced, shift: Any, axis: Any = None) -> Traced:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for steps, at in np.broadcast(shift, axes):
        cut = -int(steps) % max(a.shape[at], 1)
        a = concatenate([along(a, at, cut, None), along(a, at, 0, cut)], int(at))
    return a.__copy__()


@implements(np.pad)
def pad(
    array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = NO_VALUE
) -> Traced:
    if mode not in _PAD_MODES or isinstance(pad_width, dict):
        raise cannot_compile(
            f"np.pad other than by a sequence of widths, in one of the modes {_PAD_MODES}",
            "Use np.concatenate, or pad before the call.",
        )
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if widths.dtype.kind != "i":
        raise TypeError("pad_width must be of integral type")
    if (widths < 0).any():
        raise ValueError("pad_width must not be negative")
    if mode == "constant":
        return _with_constants(array.__copy__(), widths.tolist(), or_default(constant_values, 0))
    if constant_values is not NO_VALUE:
        raise ValueError(f"np.pad takes no constant_values in mode {mode!r}")
    padded = [(axis, a, b) for axis, (a, b) in enumerate(widths.tolist()) if a or b]
    if not all(array.shape[axis] for axis, *_ in padded):
        raise ValueError(f"np.pad cannot extend an empty axis in mode {mode!r}")
    for first in range(0, len(padded), _AXES_PADDED_AT_ONCE):
        array = _with_own_elements(array, padded[first : first + _AXES_PADDED_AT_ONCE], mode)
    return array.__copy__()


def _with_constants(x: Traced, widths: list[list[int]], values: Any) -> Traced:
    fills = broadcast_to(converted(x.trace, values, x.dtype), (x.ndim, 2))
    for axis, pair in enumerate(widths):
        if any(pair):
            sides = zip(fills[axis], pair, strict=True)
            before, after = (full_like(x, fill, shape=resized(x, axis, n)) for fill, n in sides)
            x = concatenate([before, x, after], axis)
    return x


def _with_own_elements(x: Traced, widths: list[tuple[int, int, int]], mode: str) -> Traced:
    """Takes each side before it pads the later axes, since a reversed join would be stored."""
    if not widths:
        return x
    (axis, before, after), *later = widths
    sides = [_flipped(_following(_flipped(x, axis), axis, before, mode), axis)] if before else []
    sides += [x, _following(x, axis, after, mode)] if after else [x]
    return concatenate([_with_own_elements(side, later, mode) for side in sides], axis)


def _flipped(x: Traced, axis: int) -> Traced:
    return x[(*[slice(None)] * axis, slice(None, None, -1))]


def _following(x: Traced, axis: int, width: int, mode: str) -> Traced:
    """The elements that continue an array past the end of an axis."""
    if mode == "edge" or x.shape[axis] == 1:
        return broadcast_to(along(x, axis, -1, None), resized(x, axis, width))
    skipped = int(mode == "reflect")
    period = x if mode == "wrap" else along(_flipped(x, axis), axis, skipped, None)
    if width > period.shape[axis]:
        if mode != "wrap":
            period = concatenate([period, along(x, axis, skipped, None)], axis)
        count = -(-width // period.shape[axis])
        period = tile(period, [count if at == axis else 1 for at in range(x.ndim)])
    return along(period, axis, 0, width)


@implements(np.repeat)
def repeat(a: Traced, repeats: Any, axis: int | None = None) -> Traced:
    if not isinstance(repeats, int | np.integer):
        raise cannot_compile("np.repeat with a count for each element", "Repeat before the call.")
    a, axis = flat_or_along(a, axis)
    spare = a[(*[slice(None)] * (axis + 1), None)]
    spread = broadcast_to(spare, resized(spare, axis + 1, int(repeats)))
    return spread.reshape(resized(a, axis, a.shape[axis] * int(repeats)), copy=True)


@implements(np.tile)
def tile(A: Traced, reps: Any) -> Traced:
    counts = np.broadcast_shapes(reps)
    counts, shape = (1,) * (A.ndim - len(counts)) + counts, (1,) * (len(counts) - A.ndim) + A.shape
    spare = A.reshape([n for extent in shape for n in (1, extent)])
    spread = broadcast_to(spare, [n for pair in zip(counts, shape, strict=True) for n in pair])
    return spread.reshape(list(map(operator.mul, counts, shape)), copy=True)


def _like_numpy_split(function: Any) -> None:
    @implements(function)
    def split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
        axis = normalize_axis_index(axis, ary.ndim)
        if np.ndim(indices_or_sections):
            cuts = [0, *indices_or_sections, None]
        else:
            sections = function(stand_in((ary.shape[axis],)), indices_or_sections)
            cuts = [0, *itertools.accumulate(map(len, sections))]
        return [along(ary, axis, *bounds) for bounds in itertools.pairwise(cuts)]


_like_numpy_split(np.split)
_like_numpy_split(np.array_split)
implements(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Traced, ...]:
    arrays = as_traced(*args)
    shape = broadcast_shapes([x.shape for x in arrays])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Traced, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        x.reshape([x.size if at == axis else 1 for at in range(len(xi))])
        for x, axis in zip(as_traced(*xi), axes, strict=True)
    ]
    grids = lines if sparse else broadcast_arrays(*lines)
    return tuple(x.__copy__() if copy else x for x in grids)
