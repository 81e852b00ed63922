"""What to ask for ahead of time, where the hardware's own prefetcher falls behind."""

from __future__ import annotations

import math
from typing import NamedTuple

from warpfold.plan.nest import Axis
from warpfold.plan.tiling.axes import MOST_STREAMS, SHORT, TURN_BYTES, Axes
from warpfold.plan.tiling.blocks import Block
from warpfold.plan.tiling.strips import Strips
from warpfold.plan.tiling.tiles import Tile

# Over all streams: what memory delivers to a core in the time of one miss. A quarter of it is a
# tenth slower, and so is twice as much.
_PREFETCH_BYTES = 1 << 13
# Data this small are likely to be in cache, where asking ahead costs up to a quarter.
_CACHED_BYTES = 5 << 20


class Prefetch(NamedTuple):
    axis: Axis
    steps: int


def choose_prefetch(axes: Axes, tile: Tile, block: Block, strips: Strips) -> Prefetch | None:
    nest, lane, span = axes.nest, axes.lane, axes.span

    def ahead(axis: Axis, streams: int) -> Prefetch:
        if sum(nest.footprints) <= _CACHED_BYTES:
            return Prefetch(axis, 0)  # As good as none, and the same kernel.
        each = _PREFETCH_BYTES / axes.arrays / min(max(streams, 1), MOST_STREAMS)
        return Prefetch(axis, math.ceil(each / max(nest.pitch(axis), 1)))

    if not axes.work.sweep_count:
        return None
    if tile.dealt is axes.row:
        return ahead(span, block.rows)
    if span.extent <= SHORT:
        return ahead(lane, span.extent if axes.is_inside(lane, span) else strips.streams)
    if axes.has_narrow_rows() and not tile.dealt:
        if lane.extent > 2 * tile.lanes:  # Asking further ahead for many tiles is half as fast.
            return Prefetch(span, max(int(TURN_BYTES // nest.pitch(span)), MOST_STREAMS // 2))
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
