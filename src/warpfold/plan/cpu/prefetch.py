"""Chooses what a kernel prefetches, where the hardware's own prefetcher falls behind."""

from __future__ import annotations

import math
from typing import NamedTuple

from warpfold.plan.cpu.axes import Axes
from warpfold.plan.cpu.blocks import BlockShape
from warpfold.plan.cpu.strips import Strips
from warpfold.plan.cpu.tiles import TileShape
from warpfold.plan.nest import Axis


class Prefetch(NamedTuple):
    axis: Axis
    steps: int
    #: The operands that are not asked for ahead, though the kernel is the same.
    idle: frozenset[int] = frozenset()


def choose_prefetch(
    axes: Axes, tile: TileShape, block: BlockShape, strips: Strips
) -> Prefetch | None:
    schedule = axes.schedule
    nest, lane, span = axes.nest, axes.lane, axes.span

    is_cached = sum(nest.footprints) <= schedule.cached_bytes
    most = schedule.most_streams if axes.is_light else schedule.large_state_rows

    def ahead(axis: Axis, streams: int) -> Prefetch:
        if is_cached:
            return Prefetch(axis, 0)  # As good as none, and the same kernel.
        each = schedule.prefetch_bytes / axes.arrays / min(max(streams, 1), most)
        return Prefetch(axis, math.ceil(each / max(axes.pitch(axis), 1)))

    if not axes.work.sweep_count:
        return None
    if axes.keeps_columns and not any(stage.stores for stage in nest.stages):
        # A quarter of a strip on is a fifth faster than the next block, and starts the next strip.
        return Prefetch(lane, 0 if is_cached else schedule.narrowest_strip // 4)
    is_narrow = strips.number > 1 and (axes.keeps_columns or axes.stores_scanned_columns)
    if axes.is_inside(lane, span) and is_narrow:
        # Further along a row lies another strip, whose results another core may be writing.
        fresh = (n for n in nest.written if nest.buffers[n].nbytes >= schedule.fresh_bytes)
        return Prefetch(span, block.span, frozenset(fresh))
    if tile.cyclic is axes.row:
        return ahead(span, block.rows)
    if span.extent <= schedule.short:
        return ahead(lane, span.extent if axes.is_inside(lane, span) else strips.streams)
    if axes.has_narrow_rows() and not tile.cyclic:
        if lane.extent > 2 * tile.lanes:  # Asking further ahead for many tiles is half as fast.
            burst = int(schedule.burst_bytes // axes.pitch(span))
            return Prefetch(span, max(burst, schedule.most_streams // 2))
        return ahead(span, block.rows if axes.has_stretches else 1)
    if axes.is_inside(lane, span):
        return ahead(lane, block.span)
    if tile.span_lanes == 1:
        return None
    if len(nest.stages) > 1:
        return Prefetch(*strips.next_tile)  # Memory would sit idle while a row is walked again.
    if axes.has_long_rows():
        return ahead(span, tile.lanes)
    return None if axes.crosses_span(lane) else ahead(lane, strips.streams)
