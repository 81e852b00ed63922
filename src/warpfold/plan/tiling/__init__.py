"""Lays a pass out for a CPU, choosing in order its axes, tile, block, strip and prefetching.

Tiles and blocks, which fix the order of additions, rest on shapes, strides and the vector width
alone. Only strips, which divide the kept positions, take the number of cores into account.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from warpfold.plan.kernel import Dealt, Settles, Sizes
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.tiling.axes import SHORT, STREAMS, Axes, Machine
from warpfold.plan.tiling.blocks import choose_block
from warpfold.plan.tiling.prefetch import Prefetch, choose_prefetch
from warpfold.plan.tiling.strips import choose_strips
from warpfold.plan.tiling.tiles import choose_tile

__all__ = ["SHORT", "STREAMS", "Machine", "Tiling", "tile"]


class Tiling(NamedTuple):
    #: In loop order. There is always a kept axis, and a row and a span among the reduced ones.
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    lane_axis: int
    lanes: int
    span_lanes: int
    is_woven: bool
    is_span_unrolled: bool
    dealt: Dealt | None
    settles: Settles
    capacity: int
    sizes: Sizes
    prefetch: Prefetch | None
    #: Whether an item reads its memory as a single stream.
    is_one_stream: bool

    @property
    def lane(self) -> Axis:
        return self.kept[self.lane_axis]

    @property
    def item_count(self) -> int:
        others = (axis.extent for at, axis in enumerate(self.kept) if at != self.lane_axis)
        return math.prod(others) * self.sizes.strip_count


def tile(nest: Nest, machine: Machine) -> Tiling:
    axes = Axes(nest, machine)
    shape = choose_tile(axes)
    block = choose_block(axes, shape)
    strips = choose_strips(axes, shape, block)
    dealt = None
    if shape.dealt:
        row_axis = len(strips.kept) + len(axes.outer)
        is_row = shape.dealt is axes.row
        dealt = Dealt(row_axis, block.rows) if is_row else Dealt(row_axis + 1, block.span)
    return Tiling(
        kept=strips.kept,
        reduced=(*axes.outer, axes.row, axes.span),
        lane_axis=axes.lane_axis,
        lanes=shape.lanes,
        span_lanes=shape.span_lanes,
        is_woven=shape.is_woven,
        is_span_unrolled=block.is_span_unrolled,
        dealt=dealt,
        settles=axes.settles(),
        capacity=strips.capacity,
        sizes=Sizes(strips.length, strips.number, strips.stream_tiles, block.rows, block.span),
        prefetch=choose_prefetch(axes, shape, block, strips),
        is_one_stream=axes.has_narrow_rows() and not shape.dealt,
    )
