"""The vector shape of a pass: some kept lanes by some lanes of the span."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.nest import Axis
from warpfold.plan.tiling.axes import FILLS_VECTOR, SHORT, STREAMS, Axes, floor_power_of_two
from warpfold.plan.work import LIGHT_COST

#: How many vector instructions a loop body may have, which LLVM compiles in about 50 ms. Work that
#: reaches this is not limited by memory, so fewer copies of it cost little.
LOOP_INSTRUCTIONS = 300

# Accumulators may take this many of 16 vector registers. Of AVX-512's 32, only woven tiles gain
# from more.
_ACCUMULATOR_REGISTERS, _AVX512_BYTES = 10, 64
# Rows that are walked twice should stay in the second-level cache, beside the next ones.
_ROWS_WALKED_TWICE = 2
# Kept rows of this width are up to 1.5 times faster dealt than as one stream.
_DEALT_ROW_BYTES = 128


class Tile(NamedTuple):
    lanes: int
    span_lanes: int
    is_woven: bool = False
    #: The row or the span, as `kernel.Dealt` describes it.
    dealt: Axis | None = None


def choose_tile(axes: Axes) -> Tile:
    tile = _shape(axes)
    dealt = _dealt_axis(axes, tile)
    if dealt is axes.row and axes.span.extent >= 2 * SHORT and not tile.is_woven:
        tile = tile._replace(lanes=1)  # Each stream is then read straight through: a fifth faster.
    return tile._replace(dealt=dealt)


def _shape(axes: Axes) -> Tile:
    nest, work, lane, span = axes.nest, axes.work, axes.lane, axes.span
    vector_bytes = axes.machine.vector_bytes
    # Narrow elements that are widened would fill too many registers at a whole vector a time.
    widened = 4 if not work.is_light else 2 if work.accumulator_bytes >= 4 else 1
    vector = vector_bytes // max(nest.itemsize, widened)
    vectors = min(floor_power_of_two(LOOP_INSTRUCTIONS / max(work.cost, 1)), STREAMS)
    fitting = _ACCUMULATOR_REGISTERS * vector_bytes / work.accumulator_bytes
    is_interleaved = axes.is_inside(lane, span)
    # Up to seven channels are a tile's rows, each with its own copy of the work.
    channels = FILLS_VECTOR - 1 if work.cost < LIGHT_COST and not work.scan_cost else STREAMS
    is_wide = is_interleaved and lane.extent > channels
    if is_wide or span.extent < FILLS_VECTOR or not work.sweep_count:
        if nest.pitch(lane) > nest.element_bytes:
            vectors = 1  # Lanes are shuffled or gathered, which takes registers.
        elif span.extent <= SHORT:
            vectors = min(vectors, 2)  # The span is unrolled instead.
        lanes = min(max(floor_power_of_two(fitting), vector), vectors * vector)
        return Tile(min(lanes, floor_power_of_two(lane.extent)), 1)
    if work.scan_cost:
        return _scan_shape(axes)
    lanes = lane.extent if is_interleaved and work.is_light else min(lane.extent, vectors)
    if _can_weave(axes, lanes):
        # Every place in the tile has accumulators of its own.
        room = fitting * (2 if vector_bytes == _AVX512_BYTES else 1) / lanes
        width = _within_span(axes, min(max(floor_power_of_two(room), vector // 2), 2 * vector))
        return Tile(lanes, width, is_woven=width > 1)
    if axes.has_long_rows():
        most = _ROWS_WALKED_TWICE if len(nest.stages) > 1 else STREAMS
        lanes = min(lanes, axes.streams_each, most)
    width = vector * max(vectors // lanes, 1)
    # An ordered fold joins neighbours in a tree at every step, whose top fills no vector.
    # Light work gains a quarter from taking a whole cache line of each row at a step.
    takes_lines = work.is_light and axes.has_long_rows() and width == vector
    width *= 2 if takes_lines or not nest.commutative else 1
    return Tile(lanes, _within_span(axes, width))


def _scan_shape(axes: Axes) -> Tile:
    """Along a vector, a scan combines once more for each doubling of its lanes."""
    # The same in every phase of a split, so that a scan rounds alike in each.
    width = _within_span(axes, axes.machine.vector_bytes // 4)
    cost = axes.work.cost + axes.work.scan_cost * width.bit_length()
    rows = min(floor_power_of_two(LOOP_INSTRUCTIONS / cost), axes.streams_each, STREAMS)
    return Tile(min(axes.lane.extent, rows), width)


def _within_span(axes: Axes, width: int) -> int:
    return min(width, floor_power_of_two(axes.span.shortest or axes.span.extent))


def _can_weave(axes: Axes, lanes: int) -> bool:
    """Whether the lanes are all the channels of some operand, with no gap between its pixels."""
    nest, lane, span = axes.nest, axes.lane, axes.span
    sizes = {number: nest.buffers[number].dtype.itemsize for number in nest.streamed}
    is_dense = any(
        (lane.strides[number], span.strides[number]) == (size, lanes * size)
        for number, size in sizes.items()
    )
    return is_dense and lanes > 1 and axes.is_unordered and not lane.shortest


def _dealt_axis(axes: Axes, tile: Tile) -> Axis | None:
    """Heavy work gains nothing from it, and would take long to compile once it is unrolled."""
    row, span = axes.row, axes.span
    if not (axes.is_unordered and axes.work.sweep_count and axes.work.is_light):
        return None

    def if_wide(axis: Axis) -> Axis | None:
        is_wide = axes.nest.pitch(axis) >= _DEALT_ROW_BYTES and axes.is_inside(axes.lane, axis)
        return axis if is_wide else None

    if tile.span_lanes == 1 and span.extent > SHORT:
        return if_wide(span)
    # A position in a block counts along the span alone.
    may_take_rows = tile.span_lanes > 1 and axes.nest.index_operand is None and not span.shortest
    return if_wide(row) if may_take_rows else None
