"""Chooses the tile: how many kept lanes, by how many lanes of the span."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.cpu.axes import Axes
from warpfold.plan.nest import Axis, floor_power_of_two


class TileShape(NamedTuple):
    lanes: int
    span_lanes: int
    is_interleaved: bool = False
    #: The row or the span, if it is cyclic as `kernel.Streams` describes it.
    cyclic: Axis | None = None


def choose_tile(axes: Axes) -> TileShape:
    tile = _shape(axes)
    cyclic = _cyclic_axis(axes, tile)
    has_long_span = axes.span.extent >= 2 * axes.schedule.short
    if cyclic is axes.row and has_long_span and not tile.is_interleaved:
        tile = tile._replace(lanes=1)  # Each stream is then read straight through: a fifth faster.
    return tile._replace(cyclic=cyclic)


def _shape(axes: Axes) -> TileShape:
    schedule = axes.schedule
    nest, work, lane, span = axes.nest, axes.work, axes.lane, axes.span
    vector_bytes = schedule.vector_bytes
    # Narrow elements that are widened would fill too many registers at a whole vector a time.
    widened = 4 if not axes.is_light else 2 if work.accumulator_bytes >= 4 else 1
    vector = vector_bytes // max(nest.itemsize, widened)
    vectors = min(
        floor_power_of_two(schedule.loop_instructions / max(work.cost, 1)), schedule.streams
    )
    fitting = schedule.accumulator_registers * vector_bytes / work.accumulator_bytes
    has_channels = axes.is_inside(lane, span)
    # Up to seven channels are a tile's rows, each with its own copy of the work.
    channels = (
        schedule.fills_vector - 1 if axes.is_light and not work.scan_cost else schedule.streams
    )
    is_wide = has_channels and lane.extent > channels
    if is_wide or span.extent < schedule.fills_vector or not work.sweep_count:
        if axes.pitch(lane) > nest.element_bytes:
            vectors = 1  # Lanes are shuffled or gathered, which takes registers.
        elif span.extent <= schedule.short:
            vectors = min(vectors, 2)  # The span is unrolled instead.
        # Down columns, a heavy scan's step is one long chain. Several at once gain more than
        # their spilled accumulators cost.
        is_heavy = not axes.is_light and span.extent > schedule.short
        lanes = vectors * vector
        if not (is_heavy and work.scan_cost):
            # AVX-512 has the registers for two vectors, on which heavy work is a tenth faster.
            has_room = vector_bytes == 64 and is_heavy and fitting >= vector
            lanes = min(max(floor_power_of_two(fitting), vector * (1 + has_room)), lanes)
        return TileShape(min(lanes, floor_power_of_two(lane.extent)), 1)
    if work.scan_cost:
        return _scan_shape(axes)
    lanes = lane.extent if has_channels and axes.is_light else min(lane.extent, vectors)
    if _can_interleave(axes, lanes):
        # Every place in the tile has accumulators of its own.
        room = fitting * (2 if vector_bytes == 64 else 1) / lanes
        width = _within_span(axes, min(max(floor_power_of_two(room), vector // 2), 2 * vector))
        return TileShape(lanes, width, is_interleaved=width > 1)
    if axes.has_long_rows():
        most = schedule.rows_walked_twice if len(nest.stages) > 1 else schedule.streams
        # Whole pages of several arrays are read a twentieth faster in four streams than in eight.
        if span.extent * nest.itemsize >= schedule.page_bytes:
            most = min(most, floor_power_of_two(schedule.streams / axes.arrays))
        lanes = min(lanes, axes.streams_each, most)
    width = vector * max(vectors // lanes, 1)
    # An ordered fold joins neighbours in a tree at every step, whose top fills no vector.
    # Light work gains a quarter from taking a whole cache line of each row at a step.
    takes_lines = axes.is_light and axes.has_long_rows() and width == vector
    width *= 2 if takes_lines or not nest.commutative else 1
    return TileShape(lanes, _within_span(axes, width))


def _scan_shape(axes: Axes) -> TileShape:
    """The tile of a scan, which combines once more for each doubling of the span's lanes."""
    # The same in every phase of a split, so that a scan rounds alike in each.
    width = _within_span(axes, axes.schedule.vector_bytes // 4)
    cost = axes.work.cost + axes.work.scan_cost * width.bit_length()
    affordable = floor_power_of_two(axes.schedule.loop_instructions / cost)
    rows = min(axes.lane.extent, affordable, axes.streams_each, axes.schedule.streams)
    return TileShape(rows, width)


def _within_span(axes: Axes, width: int) -> int:
    return min(width, floor_power_of_two(axes.span.shortest or axes.span.extent))


def _can_interleave(axes: Axes, lanes: int) -> bool:
    """Whether the lanes are all the channels of some operand, with no gap between its pixels."""
    nest, lane, span = axes.nest, axes.lane, axes.span
    sizes = {number: nest.buffers[number].dtype.itemsize for number in nest.streamed}
    is_dense = any(
        (lane.strides[number], span.strides[number]) == (size, lanes * size)
        for number, size in sizes.items()
    )
    return is_dense and lanes > 1 and axes.is_unordered and not lane.shortest


def _cyclic_axis(axes: Axes, tile: TileShape) -> Axis | None:
    """The axis to make cyclic, if any.

    Heavy work gains nothing from it, and would take long to compile once it is unrolled.
    """
    row, span = axes.row, axes.span
    if not (axes.is_unordered and axes.work.sweep_count and axes.is_light):
        return None

    def if_wide(axis: Axis) -> Axis | None:
        is_wide = axes.pitch(axis) >= axes.schedule.cyclic_row_bytes
        return axis if is_wide and axes.is_inside(axes.lane, axis) else None

    if tile.span_lanes == 1 and span.extent > axes.schedule.short:
        return if_wide(span)
    # A position in a block counts along the span alone.
    may_take_rows = tile.span_lanes > 1 and axes.nest.index_operand is None and not span.shortest
    return if_wide(row) if may_take_rows else None
