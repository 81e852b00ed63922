"""Cuts a pass over host arrays into pieces that fit a device, and lays each out densely there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.dtypes import Shape
from warpfold.plan.grid.alignment import ACCESS_BYTES
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.kernel import written_operands
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.partials import can_stop_early, partials


class Window(NamedTuple):
    """The elements of a host buffer that a piece touches, in the order of their device copy."""

    host: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    is_written: bool


class Piece(NamedTuple):
    nest: Nest
    #: What each of the nest's device buffers is a copy of.
    windows: dict[Buffer, Window]


def _halves(nest: Nest, axis: Axis) -> Iterator[Nest]:
    """The first half keeps its rows as aligned as they were."""
    half = axis.extent // 2
    half = half // ACCESS_BYTES * ACCESS_BYTES or half
    for start, extent in ((0, half), (half, axis.extent - half)):
        kept, reduced = (
            tuple(x._replace(extent=extent) if x is axis else x for x in axes)
            for axes in (nest.kept, nest.reduced)
        )
        offsets = tuple(at + start * n for at, n in zip(nest.offsets, axis.strides, strict=True))
        yield replace(nest, kept=kept, reduced=reduced, offsets=offsets)


def _along_k(nest: Nest, number: int, limit: int) -> list[Nest]:
    """In order, so the outermost axis goes first."""
    if nest.footprints[number] <= limit:
        return [nest]
    outermost = next(axis for axis in nest.reduced if axis.extent > 1)
    return [part for half in _halves(nest, outermost) for part in _along_k(half, number, limit)]


def cut_to_fit(nest: Nest, limit: int) -> Iterator[Nest]:
    """Passes that together do this one's work, and touch at most `limit` bytes of any operand."""
    number = max(range(len(nest.buffers)), key=nest.footprints.__getitem__)
    kept = [axis for axis in nest.kept if axis.extent > 1 and axis.strides[number]]
    if nest.footprints[number] <= limit:
        yield nest
    elif kept:
        for half in _halves(nest, kept[0]):
            yield from cut_to_fit(half, limit)
    elif can_stop_early(nest):
        fold, slots, merge = partials(nest, len(_along_k(nest, number, limit)))
        for slot, part in enumerate(_along_k(fold, number, limit)):
            pairs = zip(part.offsets, slots.strides, strict=True)
            yield from cut_to_fit(
                replace(part, offsets=tuple(a + slot * n for a, n in pairs)), limit
            )
        yield from cut_to_fit(merge, limit)
    else:
        raise ValueError(f"a row that is walked twice is larger than a buffer's {limit:,} bytes")


def gathered(nest: Nest, scalars: frozenset[Buffer]) -> Piece:
    """The pass on dense copies. Each keeps its memory order, so a dense one is as it was."""
    axes = nest.kept + nest.reduced
    strides = [list(axis.strides) for axis in axes]
    written = written_operands(nest.stages, nest.stores)
    buffers, offsets, windows = list(nest.buffers), list(nest.offsets), {}
    for number, host in enumerate(nest.buffers):
        if host is COORDINATES or host in scalars or number not in nest.used_operands:
            continue
        moving = [at for at, axis in enumerate(axes) if axis.strides[number] or not axis.extent]
        # With K empty, a result or an operand that is steady along K is still there.
        if host.nbytes:
            moving = [at for at in moving if axes[at].extent]
        moving.sort(key=lambda at: -abs(axes[at].strides[number]))
        shape = tuple(axes[at].extent for at in moving)
        buffers[number], offsets[number] = Buffer.dense(host.dtype, shape), 0
        given = tuple(axes[at].strides[number] for at in moving)
        windows[buffers[number]] = Window(
            host, nest.offsets[number], shape, given, number in written
        )
        for at, stride in zip(moving, buffers[number].strides, strict=True):
            strides[at][number] = stride
    new = tuple(axis._replace(strides=tuple(x)) for axis, x in zip(axes, strides, strict=True))
    count = len(nest.kept)
    dense = replace(
        nest, kept=new[:count], reduced=new[count:], buffers=tuple(buffers), offsets=tuple(offsets)
    )
    return Piece(dense.simplified(), windows)
