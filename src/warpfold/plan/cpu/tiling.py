"""Lays a pass out for a CPU, choosing in order its axes, tile, block, strip and prefetching.

Tiles and blocks, which fix the order of additions, rest on shapes, strides and the vector width
alone. Only strips, which divide the kept positions, take the number of cores into account.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from warpfold.plan.cpu.axes import Axes
from warpfold.plan.cpu.blocks import choose_block
from warpfold.plan.cpu.kernel import Exit, Sizes, Streams
from warpfold.plan.cpu.prefetch import Prefetch, choose_prefetch
from warpfold.plan.cpu.scratch import Kept
from warpfold.plan.cpu.strips import choose_strips
from warpfold.plan.cpu.tiles import choose_tile
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.schedule import Schedule


class Tiling(NamedTuple):
    #: In loop order. There is always a kept axis, and a row and a span among the reduced ones.
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    lane_axis: int
    lanes: int
    span_lanes: int
    is_interleaved: bool
    is_span_unrolled: bool
    streams: Streams | None
    early_exit: Exit
    is_screened: bool
    capacity: int
    sizes: Sizes
    prefetch: Prefetch | None
    #: Whether an item reads its memory as a single stream.
    is_one_stream: bool
    scratch: Kept | None

    @property
    def lane(self) -> Axis:
        return self.kept[self.lane_axis]

    @property
    def item_count(self) -> int:
        others = (axis.extent for at, axis in enumerate(self.kept) if at != self.lane_axis)
        return math.prod(others) * self.sizes.strip_count


def tile(nest: Nest, schedule: Schedule) -> Tiling:
    axes = Axes(nest, schedule)
    shape = choose_tile(axes)
    block = choose_block(axes, shape)
    strips = choose_strips(axes, shape, block)
    kept, can_keep = axes.scratch, shape.span_lanes > 1 or axes.keeps_columns
    if shape.is_interleaved or not (
        kept and can_keep and strips.length + shape.lanes <= kept.positions
    ):
        kept = None
    streams, row_axis = None, len(strips.kept) + len(axes.outer)
    if shape.cyclic is axes.row:
        streams = Streams(row_axis, block.rows, is_cyclic=True)
    elif shape.cyclic or (axes.stores_scanned_columns and block.span == schedule.scanned_rows):
        streams = Streams(row_axis + 1, block.span, is_cyclic=bool(shape.cyclic))
    return Tiling(
        kept=strips.kept,
        reduced=(*axes.outer, axes.row, axes.span),
        lane_axis=axes.lane_axis,
        lanes=shape.lanes,
        span_lanes=shape.span_lanes,
        is_interleaved=shape.is_interleaved,
        is_span_unrolled=block.is_span_unrolled,
        streams=streams,
        early_exit=axes.early_exit(),
        is_screened=axes.is_screened(),
        capacity=strips.capacity,
        sizes=Sizes(strips.length, strips.number, strips.stream_tiles, block.rows, block.span),
        prefetch=choose_prefetch(axes, shape, block, strips),
        is_one_stream=axes.has_narrow_rows() and not shape.cyclic,
        scratch=kept,
    )
