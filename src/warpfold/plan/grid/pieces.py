"""Cuts a pass over host arrays into pieces that fit a device, and lays each out densely there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import constant, elementwise
from warpfold.plan.chunks import can_cut_k, parallel_phases
from warpfold.plan.grid.alignment import ACCESS_BYTES
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.plans import HostView, Piece


def _halves(nest: Nest, axis: Axis) -> tuple[Nest, Nest]:
    """Cuts a pass in two along an axis, at a point that keeps the rows aligned."""
    half = axis.extent // 2
    half = half // ACCESS_BYTES * ACCESS_BYTES or half
    return nest.restricted(axis, 0, half), nest.restricted(axis, half, axis.extent - half)


def _along_k(nests: Sequence[Nest], limit: int) -> list[Sequence[Nest]]:
    """Halves passes over the same K alike, outermost axis first, until the first pass fits."""
    if max(nests[0].footprints) <= limit or nests[0].k == 1:
        return [nests]
    at = next(at for at, axis in enumerate(nests[0].reduced) if axis.extent > 1)
    halves = zip(*(_halves(nest, nest.reduced[at]) for nest in nests), strict=True)
    return [chunk for half in halves for chunk in _along_k(half, limit)]


def _with_table_axes(nest: Nest) -> Nest:
    """With the chunks, rows and fields of any table of states as three more reduced axes."""
    if not (nest.keyed and nest.table):
        return nest
    extents = nest.table.chunks, nest.table.rows, len(nest.keyed.keying.start)
    is_table = [at == nest.keyed.table for at in range(len(nest.buffers))]
    pairs = zip(extents, nest.table.strides, strict=True)
    axes = (Axis(extent, tuple(stride * x for x in is_table)) for extent, stride in pairs)
    return replace(nest, reduced=(*nest.reduced, *axes))


def _keyed_halves(nest: Nest) -> tuple[Nest, Nest]:
    """Halves K and the chunks. The second half goes on in the last chunk of the first."""
    assert nest.keyed and nest.table
    keyed, table, last = nest.keyed, nest.table, nest.table.chunks // 2
    first, second = _halves(nest, next(axis for axis in nest.reduced if axis.extent > 1))
    if keyed.groups is None:
        keys = (elementwise("subtract", x, constant(first.k, INT64)) for x in keyed.keys)
        keyed = keyed._replace(keys=tuple(keys))
    rest = table._replace(chunks=table.chunks - last, is_resumed=True)
    return (
        replace(first, table=table._replace(chunks=last + 1)),
        replace(second, keyed=keyed, table=rest).moved(_with_table_axes(nest).axes[-3], last),
    )


def cut_to_fit(nest: Nest, limit: int) -> Iterator[Nest]:
    """Cuts a pass into pieces that each touch at most `limit` bytes of any operand."""
    footprints = _with_table_axes(nest).footprints
    number = max(range(len(nest.buffers)), key=footprints.__getitem__)
    kept = [axis for axis in nest.kept if axis.extent > 1 and axis.strides[number]]
    if any(nest.buffers[at].reach > limit for at in nest.tables):
        raise ValueError(
            f"an array read by index or in windows is larger than a buffer's {limit:,} bytes"
        )
    if nest.routine and nest.routine.op.purpose == "top":
        kept = [axis for axis in kept if axis is not nest.marked]
    if footprints[number] <= limit:
        yield nest
    elif kept:
        for half in _halves(nest, kept[0]):
            yield from cut_to_fit(half, limit)
    elif nest.keyed:
        if number == nest.keyed.table:
            raise ValueError(f"the states of the groups are larger than a buffer's {limit:,} bytes")
        for half in _keyed_halves(nest):
            yield from cut_to_fit(half, limit)
    elif not nest.routine and can_cut_k(nest):
        for phase, slots in parallel_phases(nest, len(_along_k([nest], limit))):
            if slots is None:
                yield from cut_to_fit(phase, limit)
                continue
            for slot, (_, chunk) in enumerate(_along_k([nest, phase], limit)):
                yield from cut_to_fit(chunk.moved(slots, slot), limit)
    else:
        raise ValueError(f"a row that is walked twice is larger than a buffer's {limit:,} bytes")


def gathered(nest: Nest, scalars: frozenset[Buffer]) -> Piece:
    """Rewrites a pass to use dense copies of its operands, each in its own memory order."""
    axes = _with_table_axes(nest).axes
    strides = [list(axis.strides) for axis in axes]
    resumed = nest.keyed.table if nest.keyed and nest.table and nest.table.is_resumed else None
    buffers, offsets, copies = list(nest.buffers), list(nest.offsets), {}
    for number, host in enumerate(nest.buffers):
        if host is COORDINATES or host in scalars or number not in nest.used_operands:
            continue
        # It is indexed from its lowest address, so it is copied as it lies.
        if number in nest.tables:
            shape, step = (host.reach // host.dtype.itemsize,), (host.dtype.itemsize,)
            buffers[number] = Buffer.dense(host.dtype, shape)
            copies[buffers[number]] = HostView(host, host.start, shape, step, is_written=False)
            offsets[number] -= host.start
            continue
        moving = [at for at, axis in enumerate(axes) if axis.strides[number] or not axis.extent]
        # With K empty, a result or an operand that is steady along K is still there.
        if host.nbytes:
            moving = [at for at in moving if axes[at].extent]
        moving.sort(key=lambda at: -abs(axes[at].strides[number]))
        extents = tuple(axes[at].extent for at in moving)
        buffers[number], offsets[number] = Buffer.dense(host.dtype, extents), 0
        given = tuple(axes[at].strides[number] for at in moving)
        copies[buffers[number]] = HostView(
            host, nest.offsets[number], extents, given, number in nest.written, number == resumed
        )
        for at, stride in zip(moving, buffers[number].strides, strict=True):
            strides[at][number] = stride
    new = (axis._replace(strides=tuple(x)) for axis, x in zip(nest.axes, strides, strict=False))
    dense = replace(nest.with_axes(new), buffers=tuple(buffers), offsets=tuple(offsets))
    if nest.keyed and nest.table:
        own = tuple(x[nest.keyed.table] for x in strides[-3:])
        dense = replace(dense, table=nest.table._replace(strides=own))
    return Piece(dense.simplified(), copies)
