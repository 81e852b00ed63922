"""Divides the kept positions into the items that threads claim."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.cpu.axes import Axes
from warpfold.plan.cpu.blocks import BlockShape
from warpfold.plan.cpu.steady import steady_values
from warpfold.plan.cpu.tiles import TileShape
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.work import is_worth_threads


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


def choose_strips(axes: Axes, tile: TileShape, block: BlockShape) -> Strips:
    kept, at, lanes = axes.kept, axes.lane_axis, tile.lanes
    next_tile = (axes.lane, lanes)
    if axes.has_long_rows() and tile.span_lanes > 1 and not any(x.shortest for x in kept):
        spread, along = _spread(axes, lanes)
        kept = (*kept[:at], spread, along, *kept[at + 1 :])
        next_tile = (along, 1) if along.extent > 1 else next_tile
    each = axes.work.state_bytes + (_steady_bytes(axes.nest) if tile.span_lanes == 1 else 0)
    fitting = axes.schedule.strip_state_bytes // max(each, 8)
    capacity = max(fitting // lanes, 1) * lanes
    longest, streams = _wanted(axes, tile, block)
    longest = min(longest, capacity, _fair_length(axes, kept, lanes))
    if axes.scratch and axes.keeps_columns:
        longest = min(longest, axes.scratch.positions - lanes)
    # Outer kept axes multiply the items, and then one left over matters little.
    sharing = axes.schedule.cores if len(kept) == 1 else 1
    count, length = _balanced(kept[at].extent, lanes, longest, sharing)
    stream_tiles = -(-length // (lanes * streams)) if streams > 1 else 1
    # The last strip also takes the positions that would not fill a tile.
    return Strips(kept, length, count, capacity + lanes, stream_tiles, streams, next_tile)


def _steady_bytes(nest: Nest) -> int:
    def moves(number: int) -> bool:
        return any(axis.strides[number] for axis in nest.reduced)

    return sum(x.dtype.itemsize for stage in nest.stages for x in steady_values(stage, moves))


def _spread(axes: Axes, lanes: int) -> tuple[Axis, Axis]:
    """Splits the lane axis in two, so that a tile's rows lie far apart.

    Each next tile then continues the same streams. Where that would not pay, the second axis has
    length 1, which keeps the kernel the same.
    """
    schedule, lane = axes.schedule, axes.lane
    if lane.extent < schedule.short * lanes or axes.row_bytes >= schedule.stream_bytes:
        return lane._replace(shortest=lanes), lane._replace(extent=1)
    apart = lane.extent // lanes
    if apart % schedule.aliasing_pitch == 0:
        apart -= schedule.stagger_rows
    spread = Axis(lanes, tuple(apart * stride for stride in lane.strides), lanes)
    # Lanes run on into their neighbours' rows, in place of a ragged end.
    return spread, lane._replace(extent=lane.extent - (lanes - 1) * apart)


def _wanted(axes: Axes, tile: TileShape, block: BlockShape) -> tuple[int, int]:
    """How many lane positions an item should have, and in how many streams to visit them."""
    schedule = axes.schedule
    positions = schedule.item_bytes // axes.row_bytes
    is_walked_twice = len(axes.nest.stages) > 1
    if axes.crosses_span(axes.lane):
        return schedule.streams * schedule.crossed_side, 1
    if axes.has_columns() and axes.pitch(axes.lane):
        return (schedule.streams * positions if is_walked_twice else axes.lane.extent), 1
    if axes.span.extent > block.span or axes.row.extent > block.rows:
        return tile.lanes, 1
    # A large result is a stream already. With four of each, a copy takes up to 1.7 times as long.
    streams = schedule.streams if axes.nest.written.isdisjoint(axes.nest.streamed) else 1
    return positions // (schedule.streams if is_walked_twice else 1), streams


def _fair_length(axes: Axes, kept: tuple[Axis, ...], lanes: int) -> int:
    """The longest strip that leaves work for every core, and stays in cache if revisited."""
    schedule = axes.schedule
    pitch = max(int(axes.pitch(kept[axes.lane_axis])), 1)
    if axes.lane_axis < len(kept) - 1:
        return schedule.item_bytes // pitch
    cores, least = schedule.cores, schedule.burst_bytes
    is_shared = is_worth_threads(axes.nest, schedule)
    shares = schedule.items_per_core * cores if cores > 1 and is_shared else 1
    if axes.work.scan_cost and axes.has_columns():
        # A scan's strips are few, since K is seldom split. Four times as many are 1.4 times
        # slower, and yet narrow ones beat a split if it would repeat heavy work.
        shares, least = cores, schedule.burst_bytes if axes.is_light else schedule.heavy_strip_bytes
    # Rounded up to whole tiles, or one more strip would be left over.
    return max(-(-axes.nest.m // (shares * lanes)) * lanes, least // pitch)


def _balanced(extent: int, lanes: int, longest: int, cores: int) -> tuple[int, int]:
    """The number and the length of strips of whole tiles, about as many for each core."""
    tiles = max(extent // lanes, 1)
    count = -(-tiles // max(longest // lanes, 1))
    count += -count % cores if count > cores else 0
    each = -(-tiles // count)
    return -(-tiles // each), each * lanes
