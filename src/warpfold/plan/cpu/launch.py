"""Separates a tiled pass into the kernel that it needs and the numbers to call it with."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from warpfold.plan.cpu.kernel import Kernel, Operand, for_short_blocks
from warpfold.plan.cpu.split import Rest
from warpfold.plan.cpu.tiling import Tiling
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import effort_of
from warpfold.reducers.algebra import SHORT_BLOCK


class Launch(NamedTuple):
    kernel: Kernel
    #: The array behind each of the kernel's memrefs, and where in it the memref starts, in bytes.
    buffers: tuple[Buffer, ...]
    starts: tuple[int, ...]
    arguments: tuple[int, ...]
    item_count: int
    effort: int
    nest: Nest
    tiling: Tiling


def specialise(nest: Nest, tiling: Tiling, schedule: Schedule) -> Kernel:
    axes = tiling.kept + tiling.reduced
    last = len(axes) - 1
    vector_axes = {tiling.lane_axis, last} if tiling.span_lanes > 1 else {tiling.lane_axis}
    if tiling.lane.shortest:
        vector_axes.remove(tiling.lane_axis)
    extents: list[int | None] = [
        1 if axis.extent == 1 and not axis.shortest and at >= len(tiling.kept) else None
        for at, axis in enumerate(axes)
    ]
    if tiling.is_span_unrolled:
        extents[last] = axes[last].extent
        vector_axes.add(last)

    most = tiling.sizes.block_rows, tiling.sizes.block_span
    block = (fixed or n for fixed, n in zip(extents[-2:], most, strict=True))
    has_short_blocks = math.prod(block) <= SHORT_BLOCK
    stages = (x if tiling.is_screened else x._replace(screen=None) for x in nest.stages)

    def operand(number: int, buffer: Buffer) -> Operand:
        strides = [axis.strides[number] for axis in axes]
        is_stored = buffer is not COORDINATES
        is_irregular = is_stored and any(stride % buffer.dtype.itemsize for stride in strides)
        prefetched = bool(_prefetch_stride(nest, tiling, number))
        plain = Operand(buffer.dtype, (), is_stored, buffer.is_swapped, is_irregular, prefetched)
        # Coordinates that count by one may show that a load by index is dense.
        longest = schedule.short * plain.unit if is_stored else int(bool(nest.tables))
        fixed = tuple(
            stride // plain.unit
            if not stride or (at in vector_axes and abs(stride) <= longest)
            else None
            for at, stride in enumerate(strides)
        )
        return plain._replace(strides=fixed)

    return Kernel(
        extents=tuple(extents),
        kept_count=len(tiling.kept),
        lane_axis=tiling.lane_axis,
        lanes=tiling.lanes,
        span_lanes=tiling.span_lanes,
        is_interleaved=tiling.is_interleaved,
        vector_bytes=schedule.vector_bytes,
        streams=tiling.streams,
        capacity=tiling.capacity,
        operands=tuple(operand(*pair) for pair in enumerate(nest.buffers)),
        index_operand=nest.index_operand,
        prefetching_stage=len(nest.stages) - 1 if tiling.span_lanes > 1 else 0,
        stages=tuple(map(for_short_blocks, stages) if has_short_blocks else stages),
        stores=nest.stores,
        alternating=tuple(_alternating(nest, tiling, schedule)),
        early_exit=tiling.early_exit,
    )


def _alternating(nest: Nest, tiling: Tiling, schedule: Schedule) -> Iterator[tuple[int, ...]]:
    places: dict[tuple[Any, ...], int] = {}
    for number, _ in nest.stores:
        steps = (axis.strides[number] for axis in tiling.kept)
        places[nest.buffers[number], nest.offsets[number], *steps] = number
    for (buffer, offset, *strides), number in places.items():
        size = buffer.dtype.itemsize
        count = tiling.lane.strides[number] // size
        if 1 < count <= schedule.streams and tiling.lanes > 1:
            keys = [(buffer, offset + at * size, *strides) for at in range(count)]
            if all(key in places for key in keys):
                yield tuple(places[key] for key in keys)


def _prefetch_stride(nest: Nest, tiling: Tiling, number: int) -> int:
    """The operand's stride along the axis of prefetching, or 0 if it is not prefetched."""
    prefetch = tiling.prefetch
    return prefetch.axis.strides[number] if prefetch and number in nest.streamed else 0


def launch(kernel: Kernel, nest: Nest, tiling: Tiling) -> Launch:
    axes = tiling.kept + tiling.reduced
    arguments = list(tiling.sizes)
    arguments += [x.extent for x, fixed in zip(axes, kernel.extents, strict=True) if fixed is None]
    buffers, starts = [], []
    prefetch = tiling.prefetch
    for number, operand in enumerate(kernel.operands[: len(nest.buffers)]):
        first = nest.offsets[number]
        if operand.is_stored:
            # A memref's indices are not negative, so it starts at the lowest address.
            behind = -sum(min(axis.strides[number], 0) * (axis.extent - 1) for axis in axes)
            buffers.append(nest.buffers[number])
            starts.append(first - behind)
            first = behind
        pairs = zip(axes, operand.strides, strict=True)
        strides = [axis.strides[number] for axis, fixed in pairs if fixed is None]
        steps = prefetch.steps if prefetch and number not in prefetch.idle else 0
        ahead = steps * _prefetch_stride(nest, tiling, number)
        arguments += [n // operand.unit for n in (first, ahead, *strides)]
    return Launch(
        kernel,
        tuple(buffers),
        tuple(starts),
        tuple(arguments),
        tiling.item_count,
        effort_of(nest),
        nest,
        tiling,
    )


def shifted(model: Launch, shifts: Sequence[int]) -> Launch:
    """The same launch, with its first operands moved by so many bytes."""
    offsets = tuple(map(sum, zip_longest(model.nest.offsets, shifts, fillvalue=0)))
    return launch(model.kernel, replace(model.nest, offsets=offsets), model.tiling)


def launch_rest(main: Launch, rest: Rest) -> Launch:
    """Launches a split pass's kernel on the elements that its equal chunks left over."""
    tiling, sizes = main.tiling, main.tiling.sizes
    # Where the lanes were chunks, each now does the same work and stores the same state.
    one_chunk = main.nest.unit_axis(tiling.lanes if tiling.lane.shortest else 1)
    kept = tuple(one_chunk if axis.shortest else axis for axis in tiling.kept)
    reduced = tuple(x._replace(extent=rest.extents.get(x, x.extent)) for x in tiling.reduced)
    if tiling.lane.shortest:
        sizes = sizes._replace(strip_count=1)
    nest = replace(main.nest, kept=kept, reduced=reduced, offsets=rest.offsets)
    return launch(main.kernel, nest, tiling._replace(kept=kept, reduced=reduced, sizes=sizes))
