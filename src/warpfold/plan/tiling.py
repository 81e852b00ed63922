"""Chooses a pass's vector axes, blocks and strips for a CPU.

The choice rests on shapes, strides and the processor, never on addresses or the thread count, so
the order of additions is the same on every run.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from warpfold.graph.nodes import walk
from warpfold.plan.kernel import Sizes, Stage, Store, expressions, sweeps
from warpfold.plan.nest import Axis, Nest
from warpfold.reducers.algebra import MAX_BLOCK, Fold

#: One core reads four sequential streams about 1.4 times as fast as one.
STREAMS = 4
#: Axes up to this long, and strides up to this many elements, may specialise a kernel.
SHORT = 16
# Eight rows are as many streams as the hardware prefetcher follows; sixteen run 1.5 times slower.
_FAR_ROWS = 8
# A block that is swept twice should stay in the first-level cache.
_BLOCK_BYTES = 1 << 13
# Room for a strip's states. Strips 4,096 columns wide run a tenth faster than 1,024.
_STATE_BYTES = 1 << 17
# An item this large pays for working out where it starts, and gives each stream whole pages.
_ITEM_BYTES = 1 << 18
# Accumulators may fill this many of the 16 vector registers.
_ACCUMULATOR_REGISTERS = 10
# Past this many instructions for each element, memory is no longer the limit, and narrower
# tiles compile sooner.
_HEAVY_COST = 150
_SLOW_OPS = dict.fromkeys(("exp", "exp2", "log", "log2", "log10", "expm1", "log1p"), 25)
_SLOW_OPS |= dict.fromkeys(
    "sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh cbrt power "
    "hypot logaddexp logaddexp2 remainder fmod floor_divide gcd lcm".split(),
    100,
)


class Work(NamedTuple):
    """What a pass's expressions ask of a core."""

    #: Roughly, instructions for each element.
    cost: int
    sweep_count: int
    #: For each lane, in the sweep that has most.
    accumulator_bytes: int
    state_bytes: int


@functools.lru_cache(maxsize=256)
def work_of(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> Work:
    groups = [group for stage in stages for group in sweeps(stage)]
    folds = [[Fold.of(source) for source in group] for group in groups]
    roots = [x for group in folds for fold in group for x in (*fold.term, *fold.step)]
    roots += [value for stage in stages for _, value in stage.stores]
    roots = roots or expressions(stages, stores)
    each = [sum(x.dtype.itemsize for fold in group for x in fold.identity) for group in folds]
    return Work(
        cost=sum(_SLOW_OPS.get(x.op, 1) for x in walk(roots) if x.args),
        sweep_count=len(groups),
        accumulator_bytes=max([*each, 1]),
        state_bytes=sum(x.dtype.itemsize for stage in stages for x in stage.block),
    )


class Tiling(NamedTuple):
    #: In loop order. There is always a kept axis, and a row and a span among the reduced ones.
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    lane_axis: int
    lanes: int
    span_lanes: int
    is_span_unrolled: bool
    capacity: int
    sizes: Sizes

    @property
    def lane(self) -> Axis:
        return self.kept[self.lane_axis]

    @property
    def item_count(self) -> int:
        others = (axis.extent for at, axis in enumerate(self.kept) if at != self.lane_axis)
        return math.prod(others) * self.sizes.strip_count


def _floor_power_of_two(number: float) -> int:
    return 1 << (max(int(number), 1).bit_length() - 1)


def tile(nest: Nest, vector_bytes: int) -> Tiling:
    work = work_of(nest.stages, nest.stores)
    kept = nest.kept or (nest.unit_axis(),)
    reduced = _block_axes(nest)
    row, span = reduced[-2:]
    lane_axis = _lane_axis(nest, kept, span, vector_bytes)
    lane = kept[lane_axis]
    lanes, span_lanes = _tile_shape(nest, work, lane, span, vector_bytes)
    block_rows, block_span = _block_shape(nest, work, lane, row, span, lanes, span_lanes)
    capacity = _floor_power_of_two(_STATE_BYTES / max(work.state_bytes, 8))
    capacity = max(capacity // lanes, 1) * lanes
    strip, streams = _strip(nest, lane, row, span, lanes, block_span)
    strip = min(strip, capacity, _widest_strip(nest, kept, lane_axis))
    strip_count, strip = _balanced(lane.extent, lanes, strip)
    stream_tiles = -(-strip // (lanes * streams)) if streams > 1 else 1
    is_short = 0 < span.extent <= min(STREAMS, block_span) and not span.shortest
    is_span_unrolled = is_short and span_lanes == 1
    sizes = Sizes(strip, strip_count, stream_tiles, block_rows, block_span)
    # The last strip also takes the positions that would not fill a tile.
    return Tiling(
        kept, reduced, lane_axis, lanes, span_lanes, is_span_unrolled, capacity + lanes, sizes
    )


def _block_axes(nest: Nest) -> tuple[Axis, ...]:
    """The reduced axes, ending in the two that blocks are cut from."""
    *outer, row, span = (nest.unit_axis(),) * max(2 - len(nest.reduced), 0) + nest.reduced
    if nest.commutative and span.extent < 2 * STREAMS and row.extent > SHORT * span.extent:
        row, span = span, row
    return (*outer, row, span)


def _lane_axis(nest: Nest, kept: tuple[Axis, ...], span: Axis, vector_bytes: int) -> int:
    """The innermost kept axis, unless it is too short to be worth its vectors."""
    inner = kept[-1]
    is_interleaved = nest.pitch(inner) < nest.pitch(span) and span.extent >= SHORT
    if is_interleaved:
        return len(kept) - 1
    wanted = STREAMS if span.extent > STREAMS else vector_bytes // 4
    long_enough = [at for at, axis in enumerate(kept) if axis.extent >= wanted]
    return max(long_enough, default=max(range(len(kept)), key=lambda at: kept[at].extent))


def _tile_shape(
    nest: Nest, work: Work, lane: Axis, span: Axis, vector_bytes: int
) -> tuple[int, int]:
    vector = vector_bytes // max(nest.itemsize, 2 if work.accumulator_bytes >= 4 else 1)
    copies = 1 if work.cost > 2 * _HEAVY_COST else 2 if work.cost > _HEAVY_COST else STREAMS
    is_inner = nest.pitch(lane) < nest.pitch(span)
    is_wide = lane.extent >= 2 * STREAMS and is_inner
    if not work.sweep_count or span.extent <= STREAMS or is_wide:
        fitting = _ACCUMULATOR_REGISTERS * vector_bytes / work.accumulator_bytes
        if nest.pitch(lane) > 2 * nest.element_bytes or not work.sweep_count:
            copies = min(copies, 2)
        lanes = min(max(_floor_power_of_two(fitting), vector), copies * vector)
        return min(lanes, _floor_power_of_two(lane.extent)), 1
    lanes = lane.extent if is_inner else min(lane.extent, copies)
    # Neighbours are joined in a tree at every step, whose last levels fill no vector.
    width = vector * (1 if nest.commutative else 2) * max(copies // lanes, 1)
    return lanes, min(_floor_power_of_two(width), _floor_power_of_two(span.shortest or span.extent))


def _block_shape(
    nest: Nest, work: Work, lane: Axis, row: Axis, span: Axis, lanes: int, span_lanes: int
) -> tuple[int, int]:
    if not work.sweep_count:
        return 1, 1
    is_reread = any(len(sweeps(stage)) > 1 for stage in nest.stages) or nest.pitch(
        row
    ) < nest.pitch(span)
    elements = _BLOCK_BYTES // (lanes * nest.element_bytes) if is_reread else MAX_BLOCK

    def visits(axis: Axis, most: int) -> int:
        """How much of an axis a block may take, if tiles then come back for what lies between."""
        pitch = nest.pitch(axis)
        if lane.extent <= lanes or pitch <= nest.pitch(lane):
            return most
        return min(most, max(int(2 * _BLOCK_BYTES // pitch), _FAR_ROWS))

    block_span = max(visits(span, elements) // span_lanes, 1) * span_lanes
    if nest.index_operand is not None:
        return 1, block_span
    if nest.commutative and nest.pitch(row) < nest.pitch(span):
        return row.extent, max(block_span // (row.extent * span_lanes), 1) * span_lanes
    room = elements if span_lanes > 1 or nest.pitch(span) < nest.pitch(lane) else block_span
    if span.extent > block_span:
        return 1, block_span
    return max(visits(row, room // max(span.extent, 1)), 1), block_span


def _strip(
    nest: Nest, lane: Axis, row: Axis, span: Axis, lanes: int, block_span: int
) -> tuple[int, int]:
    """How many lane positions an item should have, and in how many streams to visit them."""
    row_bytes = max(nest.k, 1) * nest.element_bytes
    is_walked_twice = len(nest.stages) > 1
    if any(nest.pitch(axis) > nest.pitch(lane) for axis in nest.reduced):
        return (4 * _ITEM_BYTES // row_bytes if is_walked_twice else lane.extent), 1
    if span.extent > block_span or row.extent > 1:
        return lanes, 1
    return _ITEM_BYTES // (4 if is_walked_twice else 1) // row_bytes, STREAMS


def _widest_strip(nest: Nest, kept: tuple[Axis, ...], lane_axis: int) -> int:
    """Leaves work for many cores, and keeps in cache what inner kept axes come back to."""
    lane = kept[lane_axis]
    pitch = max(int(nest.pitch(lane)), 1)
    if lane_axis < len(kept) - 1:
        return _ITEM_BYTES // pitch
    total = nest.m * nest.k * nest.element_bytes
    items = min(total // _ITEM_BYTES, 16) * lane.extent // max(nest.m, 1)
    return max(lane.extent // max(items, 1), 8192 // pitch)


def _balanced(extent: int, lanes: int, longest: int) -> tuple[int, int]:
    """The number and the length of strips of whole tiles."""
    tiles = max(extent // lanes, 1)
    count = -(-tiles // max(longest // lanes, 1))
    each = -(-tiles // count)
    return -(-tiles // each), each * lanes
