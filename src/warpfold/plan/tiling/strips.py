"""Divides the kept positions into the items that threads claim."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.nest import Axis
from warpfold.plan.tiling.axes import (
    ALIASING_PITCH,
    CROSSED_SIDE,
    SHORT,
    STREAMS,
    TURN_BYTES,
    Axes,
)
from warpfold.plan.tiling.blocks import Block
from warpfold.plan.tiling.tiles import Tile

# A row this long is a stream by itself, wherever its neighbours in the tile lie.
_STREAM_BYTES = 1 << 16
# Streams a large power of two apart contend for cache sets and memory banks, and lose a tenth.
_STAGGER_ROWS = 7
# Room for a strip's states. Whole rows of 4,096 columns are read a third faster than halves.
_STATE_BYTES = 5 << 16
# An item this large pays for working out where it starts, and gives each stream whole pages.
_ITEM_BYTES = 1 << 18
_ITEMS_PER_CORE = 4
_HEAVY_STRIP_BYTES = 128


class Strips(NamedTuple):
    #: The kept axes, of which the lane axis may have become two.
    kept: tuple[Axis, ...]
    length: int
    number: int
    #: As in `kernel.Kernel` and `kernel.Sizes`.
    capacity: int
    stream_tiles: int
    streams: int
    #: The axis along which the next tile lies, and how many steps on.
    next_tile: tuple[Axis, int]


def choose_strips(axes: Axes, tile: Tile, block: Block) -> Strips:
    kept, at, lanes = axes.kept, axes.lane_axis, tile.lanes
    next_tile = (axes.lane, lanes)
    if axes.has_long_rows() and tile.span_lanes > 1 and not any(x.shortest for x in kept):
        spread, along = _spread(axes, lanes)
        kept = (*kept[:at], spread, along, *kept[at + 1 :])
        next_tile = (along, 1) if along.extent > 1 else next_tile
    capacity = max(_STATE_BYTES // max(axes.work.state_bytes, 8) // lanes, 1) * lanes
    longest, streams = _wanted(axes, tile, block)
    longest = min(longest, capacity, _fair_length(axes, kept, lanes))
    count, length = _balanced(kept[at].extent, lanes, longest)
    stream_tiles = -(-length // (lanes * streams)) if streams > 1 else 1
    # The last strip also takes the positions that would not fill a tile.
    return Strips(kept, length, count, capacity + lanes, stream_tiles, streams, next_tile)


def _spread(axes: Axes, lanes: int) -> tuple[Axis, Axis]:
    """Take a tile's rows from far apart, so that the next tiles go on with the same streams.

    The lane axis becomes two. Where that would not pay, the second has length 1, which keeps the
    kernel the same.
    """
    lane = axes.lane
    if lane.extent < SHORT * lanes or axes.row_bytes >= _STREAM_BYTES:
        return lane._replace(shortest=lanes), lane._replace(extent=1)
    apart = lane.extent // lanes
    if apart % ALIASING_PITCH == 0:
        apart -= _STAGGER_ROWS
    spread = Axis(lanes, tuple(apart * stride for stride in lane.strides), lanes)
    # Lanes run on into their neighbours' rows, in place of a ragged end.
    return spread, lane._replace(extent=lane.extent - (lanes - 1) * apart)


def _wanted(axes: Axes, tile: Tile, block: Block) -> tuple[int, int]:
    """How many lane positions an item should have, and in how many streams to visit them."""
    positions = _ITEM_BYTES // axes.row_bytes
    is_walked_twice = len(axes.nest.stages) > 1
    if axes.crosses_span(axes.lane):
        return STREAMS * CROSSED_SIDE, 1
    if axes.has_columns() and axes.nest.pitch(axes.lane):
        return (STREAMS * positions if is_walked_twice else axes.lane.extent), 1
    if axes.span.extent > block.span or axes.row.extent > block.rows:
        return tile.lanes, 1
    return positions // (STREAMS if is_walked_twice else 1), STREAMS


def _fair_length(axes: Axes, kept: tuple[Axis, ...], lanes: int) -> int:
    """Leaves work for every core, and keeps in cache what inner kept axes come back to."""
    pitch = max(int(axes.nest.pitch(kept[axes.lane_axis])), 1)
    if axes.lane_axis < len(kept) - 1:
        return _ITEM_BYTES // pitch
    cores, least = axes.machine.cores, TURN_BYTES
    shares = _ITEMS_PER_CORE * cores if cores > 1 else 1
    if axes.work.scan_cost and axes.has_columns():
        # A scan's strips are few, since K is seldom split. Four times as many are 1.4 times
        # slower, and yet narrow ones beat a split if it would repeat heavy work.
        shares, least = cores, TURN_BYTES if axes.work.is_light else _HEAVY_STRIP_BYTES
    # Rounded up to whole tiles, or one more strip would be left over.
    return max(-(-axes.nest.m // (shares * lanes)) * lanes, least // pitch)


def _balanced(extent: int, lanes: int, longest: int) -> tuple[int, int]:
    """The number and the length of strips of whole tiles."""
    tiles = max(extent // lanes, 1)
    count = -(-tiles // max(longest // lanes, 1))
    each = -(-tiles // count)
    return -(-tiles // each), each * lanes
