"""How much of K a tile folds before its state is merged."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.nest import Axis
from warpfold.plan.tiling.axes import (
    ALIASING_PITCH,
    CROSSED_SIDE,
    FILLS_VECTOR,
    MOST_STREAMS,
    SHORT,
    STREAMS,
    TURN_BYTES,
    Axes,
)
from warpfold.plan.tiling.tiles import LOOP_INSTRUCTIONS, Tile
from warpfold.reducers.algebra import MAX_BLOCK

# A state this large is dear to merge, so a block takes more rows. Where neighbouring rows do not
# share sets of the cache, 16 of them are a fifth faster than 8.
_DEAR_STATE_BYTES, _DEAR_ROWS = 24, 16
# A scan that stores its columns is fastest with this many rows at a visit: eight take 1.5 times.
_SCANNED_ROWS = 2
# How much of a row `any` reads before it looks whether it can stop.
_SETTLING_BYTES = 1 << 10
# A block that is read twice should stay in the first-level cache, beside the next one.
_BLOCK_BYTES = 1 << 13


class Block(NamedTuple):
    rows: int
    #: How much of the span.
    span: int
    is_span_unrolled: bool


def choose_block(axes: Axes, tile: Tile) -> Block:
    rows, length = _shape(axes, tile)
    span = axes.span
    if span.shortest or span.extent > min(SHORT, length):
        return Block(rows, length, is_span_unrolled=False)
    # A loop would have a copy for its body, and one for a ragged end.
    copies = -(-span.extent // tile.span_lanes)
    return Block(rows, length, copies <= 2 or copies * axes.work.cost <= 2 * LOOP_INSTRUCTIONS)


def _shape(axes: Axes, tile: Tile) -> tuple[int, int]:
    nest, work, row, span = axes.nest, axes.work, axes.row, axes.span
    if not work.sweep_count:
        return 1, 1
    may_cut_rows = nest.commutative and nest.index_operand is None
    is_row_inside = may_cut_rows and axes.is_inside(row, span)
    elements = MAX_BLOCK
    if work.sweep_count > len(nest.stages) or is_row_inside:
        elements = min(_BLOCK_BYTES // (tile.lanes * nest.element_bytes), elements)
    if axes.settles() != "never":
        elements = min(_SETTLING_BYTES // nest.element_bytes, elements)

    def in_tiles(length: float) -> int:
        return max(int(length) // tile.span_lanes, 1) * tile.span_lanes

    def reach(axis: Axis, most: int) -> int:
        return _reach(axes, tile, axis, most)

    if tile.dealt:
        each = axes.streams_each
        streams = max(each, STREAMS) if _is_dear(axes, tile) else min(each, STREAMS)
        return (1, streams) if tile.dealt is span else (streams, in_tiles(elements // streams))
    if axes.has_stretches:
        return row.extent, in_tiles(max(TURN_BYTES / max(nest.pitch(span), 1), MOST_STREAMS // 2))
    if may_cut_rows and axes.crosses_span(row):
        return CROSSED_SIDE, in_tiles(CROSSED_SIDE)
    if is_row_inside and row.extent < FILLS_VECTOR:
        return row.extent, in_tiles(reach(span, elements // row.extent))
    length = in_tiles(CROSSED_SIDE if axes.crosses_span(axes.lane) else reach(span, elements))
    # A position counts along one axis, and an ordered fold finishes a row before the next.
    if nest.index_operand is not None or span.extent > length:
        return 1, length
    room = length if axes.is_inside(axes.lane, span) else elements
    return max(reach(row, room // max(span.extent, 1)), 1), length


def _is_dear(axes: Axes, tile: Tile) -> bool:
    return axes.work.state_bytes >= _DEAR_STATE_BYTES and tile.span_lanes == 1


def _reach(axes: Axes, tile: Tile, axis: Axis, most: int) -> int:
    """How far along an axis a block may go, if later tiles come back for what lies between."""
    if axes.lane.extent <= tile.lanes or not axes.is_inside(axes.lane, axis):
        return most
    pitch, work = axes.nest.pitch(axis), axes.work
    far = max(axes.streams_each, STREAMS)
    if work.scan_cost and work.is_light and any(stage.stores for stage in axes.nest.stages):
        far = _SCANNED_ROWS
    elif _is_dear(axes, tile):
        far = _DEAR_ROWS if pitch % ALIASING_PITCH else MOST_STREAMS
    return min(most, max(int(_BLOCK_BYTES // pitch), far))
