"""Chooses the block: how much of K a tile folds before its state is merged."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.cpu.axes import Axes
from warpfold.plan.cpu.tiles import TileShape
from warpfold.plan.nest import Axis
from warpfold.reducers.algebra import MAX_BLOCK


class BlockShape(NamedTuple):
    rows: int
    #: How much of the span.
    span: int
    is_span_unrolled: bool


def choose_block(axes: Axes, tile: TileShape) -> BlockShape:
    rows, length = _shape(axes, tile)
    span = axes.span
    if span.shortest or span.extent > min(axes.schedule.short, length):
        return BlockShape(rows, length, is_span_unrolled=False)
    # A loop would have a copy for its body, and one for a ragged end.
    copies = -(-span.extent // tile.span_lanes)
    is_cheap = copies * axes.work.cost <= 2 * axes.schedule.loop_instructions
    return BlockShape(rows, length, is_span_unrolled=copies <= 2 or is_cheap)


def _shape(axes: Axes, tile: TileShape) -> tuple[int, int]:
    schedule = axes.schedule
    nest, work, row, span = axes.nest, axes.work, axes.row, axes.span
    if not work.sweep_count:
        return 1, 1
    may_cut_rows = nest.commutative and nest.index_operand is None
    is_row_inside = may_cut_rows and axes.is_inside(row, span)
    elements = MAX_BLOCK
    if work.sweep_count > len(nest.stages) or is_row_inside or axes.is_screened():
        elements = min(schedule.block_bytes // (tile.lanes * nest.element_bytes), elements)
    if axes.early_exit() != "never":
        elements = min(schedule.early_exit_bytes // nest.element_bytes, elements)

    def in_tiles(length: float) -> int:
        return max(int(length) // tile.span_lanes, 1) * tile.span_lanes

    if tile.cyclic:
        few, many = sorted((axes.streams_each, schedule.streams))
        streams = many if _has_large_state(axes, tile) else few
        return (1, streams) if tile.cyclic is span else (streams, in_tiles(elements // streams))
    if axes.has_stretches:
        burst = schedule.burst_bytes / max(axes.pitch(span), 1)
        return row.extent, in_tiles(max(burst, schedule.most_streams // 2))
    if may_cut_rows and axes.crosses_span(row):
        return schedule.crossed_side, in_tiles(schedule.crossed_side)
    if is_row_inside and row.extent < schedule.fills_vector:
        return row.extent, in_tiles(_reach(axes, tile, span, elements // row.extent))
    length = in_tiles(
        schedule.crossed_side
        if axes.crosses_span(axes.lane)
        else _reach(axes, tile, span, elements)
    )
    # A position counts along one axis, and an ordered fold finishes a row before the next.
    if nest.index_operand is not None or span.extent > length:
        return 1, length
    room = length if axes.is_inside(axes.lane, span) else elements
    return max(_reach(axes, tile, row, room // max(span.extent, 1)), 1), length


def _has_large_state(axes: Axes, tile: TileShape) -> bool:
    return axes.work.state_bytes >= axes.schedule.large_state_bytes and tile.span_lanes == 1


def _reach(axes: Axes, tile: TileShape, axis: Axis, most: int) -> int:
    """A block's length along an axis, kept short if later tiles revisit its cache lines."""
    schedule = axes.schedule
    if axes.lane.extent <= tile.lanes or not axes.is_inside(axes.lane, axis):
        return most
    pitch = axes.pitch(axis)
    far = max(axes.streams_each, schedule.streams)
    if axes.stores_scanned_columns:
        far = schedule.scanned_rows
    elif axes.keeps_columns or (axes.work.scan_cost and not axes.is_light):
        far = schedule.large_state_rows
    elif _has_large_state(axes, tile):
        far = (
            schedule.large_state_rows if pitch % schedule.aliasing_pitch else schedule.most_streams
        )
    return min(most, max(int(schedule.block_bytes // pitch), far))
