"""Chooses a pass's vector axes, blocks and strips for a CPU.

Tiles and blocks, which fix the order of additions, rest on shapes, strides and the vector width
alone. Only strips, which divide the kept positions, take the number of cores into account.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from warpfold.plan.kernel import Sizes
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.work import LIGHT_COST, work_of
from warpfold.reducers.algebra import MAX_BLOCK

#: One core reads four sequential streams about 1.4 times as fast as one.
STREAMS = 4
#: Axes up to this long, and strides up to this many elements, may specialise a kernel.
SHORT = 16
# Sixteen streams run 1.5 times slower than eight, which is also what a cache set holds.
_MOST_STREAMS = 8
# A span or a row of lanes shorter than this wastes too much of a vector.
_FILLS_VECTOR = 8
# Accumulators may take this many of the 16 vector registers.
_ACCUMULATOR_REGISTERS = 10
# How many vector instructions a loop body may have, which LLVM compiles in about 50 ms. Work that
# reaches this is not limited by memory, so fewer copies of it cost little.
_LOOP_INSTRUCTIONS = 300

# From this length, a tile's rows are read faster from far apart than side by side.
_LONG_ROW_BYTES = 384
# A row this long is a stream by itself, wherever its neighbours in the tile lie.
_STREAM_BYTES = 1 << 16
# Kept rows narrower than this are read as one stream, however many of them a block takes.
_NARROW_ROW_BYTES = 1 << 11
# Rows whose pitch is a multiple of this fall into few sets of the cache. Of other rows a block
# takes 16 if its state is this large, and so dear to merge: that is a fifth faster.
_ALIASING_PITCH, _DEAR_STATE_BYTES, _DEAR_ROWS = 1 << 10, 24, 16
# A scan that stores its columns is fastest with this many rows at a visit: eight take 1.5 times.
_SCANNED_ROWS = 2
# How much of a row `any` reads before it looks whether it can stop.
_SETTLING_BYTES = 1 << 10
# A block that is read twice should stay in the first-level cache, beside the next one.
_BLOCK_BYTES = 1 << 13
# How much of one stream to read before turning to the next, and so how far ahead to prefetch.
# Turns eight times longer are 1.5 times slower.
_TURN_BYTES = 1 << 10
# Down wide columns, 64 bytes ahead is up to twice as slow. Along rows, prefetching gains a tenth
# when there are several arrays or several statistics.
_PREFETCH_BYTES = 512
# Streams a large power of two apart contend for cache sets and memory banks, and lose a tenth.
_STAGGER_ROWS = 7
# The side of a square block, for operands that run along different axes.
_CROSSED_SIDE = 64

# Room for a strip's states. Strips 4,096 columns wide run a tenth faster than 1,024.
_STATE_BYTES = 1 << 17
# An item this large pays for working out where it starts, and gives each stream whole pages.
_ITEM_BYTES = 1 << 18
_ITEMS_PER_CORE = 4
_HEAVY_STRIP_BYTES = 128


class Machine(NamedTuple):
    vector_bytes: int
    cores: int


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
    #: The axis along which to prefetch, and how many steps ahead.
    prefetch: tuple[Axis, int] | None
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
    return _Tiler(nest, machine).tiling()


class _Tiler:
    """Makes the choices in order: axes, tile, block, strip."""

    def __init__(self, nest: Nest, machine: Machine) -> None:
        self._nest, self._machine = nest, machine
        self._work = work_of(nest.stages, nest.stores)
        self._row_bytes = max(nest.k, 1) * nest.element_bytes
        arrays = len({nest.buffers[number] for number in nest.streamed})
        self._streams_each = _floor_power_of_two(_MOST_STREAMS / max(arrays, 1))
        self._kept = nest.kept or (nest.unit_axis(),)
        *self._outer, self._row, self._span = self._block_axes()
        self._lane_axis = self._choose_lane_axis()
        self._lane = self._kept[self._lane_axis]
        self._lanes, self._span_lanes = self._tile_shape()
        self._block_rows, self._block_span = self._block_shape()
        self._next_tile = (self._lane, self._lanes)
        if (
            self._has_long_rows()
            and self._span_lanes > 1
            and not any(x.shortest for x in nest.kept)
        ):
            self._spread_lanes()

    def tiling(self) -> Tiling:
        lanes, span = self._lanes, self._span
        capacity = _floor_power_of_two(_STATE_BYTES / max(self._work.state_bytes, 8))
        capacity = max(capacity // lanes, 1) * lanes
        longest, streams = self._strip()
        longest = min(longest, capacity, self._fair_strip())
        count, strip = _balanced(self._lane.extent, lanes, longest)
        stream_tiles = -(-strip // (lanes * streams)) if streams > 1 else 1
        return Tiling(
            kept=self._kept,
            reduced=(*self._outer, self._row, span),
            lane_axis=self._lane_axis,
            lanes=lanes,
            span_lanes=self._span_lanes,
            is_span_unrolled=self._unrolls_span(),
            # The last strip also takes the positions that would not fill a tile.
            capacity=capacity + lanes,
            sizes=Sizes(strip, count, stream_tiles, self._block_rows, self._block_span),
            prefetch=self._prefetch(),
            is_one_stream=self._has_narrow_rows(),
        )

    def _unrolls_span(self) -> bool:
        span = self._span
        if span.shortest or span.extent > min(SHORT, self._block_span):
            return False
        # A loop would have a copy for its body, and one for a ragged end.
        copies = -(-span.extent // self._span_lanes)
        return copies <= 2 or copies * self._work.cost <= 2 * _LOOP_INSTRUCTIONS

    def _is_inside(self, inner: Axis, outer: Axis) -> bool:
        return inner.extent > 1 and self._nest.pitch(inner) < self._nest.pitch(outer)

    def _crosses_span(self, axis: Axis) -> bool:
        """Whether some operand runs along this axis and others along the span, as in a * b.T."""
        pairs = [(axis.strides[n], self._span.strides[n]) for n in self._nest.streamed]
        return {abs(own) < abs(span) for own, span in pairs if own and span} == {False, True}

    def _has_columns(self) -> bool:
        """Whether some reduced axis steps over the lane axis in memory."""
        return any(self._is_inside(self._lane, axis) for axis in self._nest.reduced)

    def _has_long_rows(self) -> bool:
        is_long = self._span.extent * self._nest.element_bytes >= _LONG_ROW_BYTES
        return is_long and not self._has_columns() and not self._crosses_span(self._lane)

    def _has_narrow_rows(self) -> bool:
        is_narrow = self._nest.pitch(self._span) < _NARROW_ROW_BYTES
        return is_narrow and self._is_inside(self._lane, self._span)

    def _is_light_scan(self) -> bool:
        return bool(self._work.scan_cost) and self._work.is_light

    def _block_axes(self) -> tuple[Axis, ...]:
        """The reduced axes, ending in the two that blocks are cut from."""
        nest = self._nest
        *outer, row, span = (nest.unit_axis(),) * max(2 - len(nest.reduced), 0) + nest.reduced
        is_lopsided = 0 < span.extent < _FILLS_VECTOR and row.extent > SHORT * span.extent
        can_use_kept = nest.m >= SHORT and self._is_inside(self._kept[-1], row)
        is_swapped = nest.commutative and is_lopsided and not can_use_kept
        return (*outer, span, row) if is_swapped else (*outer, row, span)

    def _choose_lane_axis(self) -> int:
        """The innermost kept axis, unless it is too short to be worth its vectors."""
        kept, span = self._kept, self._span
        if self._is_inside(kept[-1], span) and span.extent >= SHORT:
            return len(kept) - 1
        wanted = STREAMS if span.extent >= _FILLS_VECTOR else _FILLS_VECTOR
        long_enough = [at for at, axis in enumerate(kept) if axis.extent >= wanted]
        return max(long_enough, default=max(range(len(kept)), key=lambda at: kept[at].extent))

    def _tile_shape(self) -> tuple[int, int]:
        """Lanes along the kept axis, and along the span."""
        nest, work, lane, span = self._nest, self._work, self._lane, self._span
        vector_bytes = self._machine.vector_bytes
        is_light = work.is_light
        # Narrow elements that are widened would fill too many registers at a whole vector a time.
        widened = 4 if not is_light else 2 if work.accumulator_bytes >= 4 else 1
        vector = vector_bytes // max(nest.itemsize, widened)
        vectors = min(_floor_power_of_two(_LOOP_INSTRUCTIONS / max(work.cost, 1)), STREAMS)
        is_interleaved = self._is_inside(lane, span)
        # Up to seven channels are taken apart by shuffles, each with its own copy of the work.
        channels = (
            _FILLS_VECTOR - 1 if 2 * work.cost < LIGHT_COST and not work.scan_cost else STREAMS
        )
        is_wide = is_interleaved and lane.extent > channels
        if is_wide or span.extent < _FILLS_VECTOR or not work.sweep_count:
            if nest.pitch(lane) > nest.element_bytes:
                vectors = 1  # Lanes are shuffled or gathered, which takes registers.
            elif span.extent <= SHORT:
                vectors = min(vectors, 2)  # The span is unrolled instead.
            fitting = _ACCUMULATOR_REGISTERS * vector_bytes / work.accumulator_bytes
            lanes = min(max(_floor_power_of_two(fitting), vector), vectors * vector)
            return min(lanes, _floor_power_of_two(lane.extent)), 1
        if work.scan_cost:
            return self._scan_tile_shape()
        lanes = lane.extent if is_interleaved and is_light else min(lane.extent, vectors)
        if self._has_long_rows():
            lanes = min(lanes, self._streams_each)
        width = vector * max(vectors // lanes, 1)
        # An ordered fold joins neighbours in a tree at every step, whose top fills no vector.
        # Light work gains a quarter from taking a whole cache line of each row at a step.
        takes_lines = is_light and self._has_long_rows() and width == vector
        width *= 2 if takes_lines or not nest.commutative else 1
        return lanes, min(width, _floor_power_of_two(span.shortest or span.extent))

    def _scan_tile_shape(self) -> tuple[int, int]:
        """Along a vector, a scan combines once more for each doubling of its lanes."""
        span, work = self._span, self._work
        # The same in every phase of a split, so that a scan rounds alike in each.
        width = min(
            self._machine.vector_bytes // 4, _floor_power_of_two(span.shortest or span.extent)
        )
        cost = work.cost + work.scan_cost * width.bit_length()
        rows = min(_floor_power_of_two(_LOOP_INSTRUCTIONS / cost), self._streams_each, STREAMS)
        return min(self._lane.extent, rows), width

    def _block_shape(self) -> tuple[int, int]:
        """Rows in a block, and how much of the span."""
        nest, row, span, width = self._nest, self._row, self._span, self._span_lanes
        if not self._work.sweep_count:
            return 1, 1
        may_cut_rows = nest.commutative and nest.index_operand is None
        is_row_inside = may_cut_rows and self._is_inside(row, span)
        elements = MAX_BLOCK
        if self._work.sweep_count > len(nest.stages) or is_row_inside:
            elements = min(_BLOCK_BYTES // (self._lanes * nest.element_bytes), elements)
        if nest.settles != "never":
            elements = min(_SETTLING_BYTES // nest.element_bytes, elements)

        def in_tiles(length: float) -> int:
            return max(int(length) // width, 1) * width

        if row.shortest and span.shortest:  # The rows are the stretches of a chunk.
            return row.extent, in_tiles(max(_TURN_BYTES / nest.pitch(span), _MOST_STREAMS // 2))
        if may_cut_rows and self._crosses_span(row):
            return _CROSSED_SIDE, in_tiles(_CROSSED_SIDE)
        if is_row_inside and row.extent < _FILLS_VECTOR:
            return row.extent, in_tiles(self._reach(span, elements // row.extent))
        is_crossed = self._crosses_span(self._lane)
        length = in_tiles(_CROSSED_SIDE if is_crossed else self._reach(span, elements))
        # A position counts along one axis, and an ordered fold finishes a row before the next.
        if nest.index_operand is not None or span.extent > length:
            return 1, length
        room = length if self._is_inside(self._lane, span) else elements
        return max(self._reach(row, room // max(span.extent, 1)), 1), length

    def _reach(self, axis: Axis, most: int) -> int:
        """How far along an axis a block may go, if later tiles come back for what lies between."""
        if self._lane.extent <= self._lanes or not self._is_inside(self._lane, axis):
            return most
        pitch = self._nest.pitch(axis)
        is_dear = self._work.state_bytes >= _DEAR_STATE_BYTES and self._span_lanes == 1
        far = _MOST_STREAMS if is_dear else max(self._streams_each, STREAMS)
        if self._is_light_scan() and any(stage.stores for stage in self._nest.stages):
            far = _SCANNED_ROWS
        elif is_dear and pitch % _ALIASING_PITCH:
            far = _DEAR_ROWS
        return min(most, max(int(_BLOCK_BYTES // pitch), far))

    def _spread_lanes(self) -> None:
        """Take a tile's rows from far apart, so that the next tiles go on with the same streams.

        The lane axis becomes two. Where that would not pay, the second has length 1, which
        keeps the kernel the same.
        """
        lane, lanes = self._lane, self._lanes
        along, spread = lane._replace(extent=1), lane._replace(shortest=lanes)
        if lane.extent >= SHORT * lanes and self._row_bytes < _STREAM_BYTES:
            apart = lane.extent // lanes
            if apart % _ALIASING_PITCH == 0:
                apart -= _STAGGER_ROWS
            # Lanes run on into their neighbours' rows, in place of a ragged end.
            along = lane._replace(extent=lane.extent - (lanes - 1) * apart)
            spread = Axis(lanes, tuple(apart * stride for stride in lane.strides), lanes)
            self._next_tile = (along, 1)
        at = self._lane_axis
        self._kept, self._lane = (*self._kept[:at], spread, along, *self._kept[at + 1 :]), spread

    def _strip(self) -> tuple[int, int]:
        """How many lane positions an item should have, and in how many streams to visit them."""
        positions = _ITEM_BYTES // self._row_bytes
        is_walked_twice = len(self._nest.stages) > 1
        if self._crosses_span(self._lane):
            return STREAMS * _CROSSED_SIDE, 1
        if self._has_columns():
            return (STREAMS * positions if is_walked_twice else self._lane.extent), 1
        if self._span.extent > self._block_span or self._row.extent > self._block_rows:
            return self._lanes, 1
        return positions // (STREAMS if is_walked_twice else 1), STREAMS

    def _fair_strip(self) -> int:
        """Leaves work for every core, and keeps in cache what inner kept axes come back to."""
        pitch = max(int(self._nest.pitch(self._lane)), 1)
        if self._lane_axis < len(self._kept) - 1:
            return _ITEM_BYTES // pitch
        cores, least = self._machine.cores, _TURN_BYTES
        shares = _ITEMS_PER_CORE * cores if cores > 1 else 1
        if self._work.scan_cost and self._has_columns():
            # A scan's strips are few, since K is seldom split. Four times as many are 1.4 times
            # slower, and yet narrow ones beat a split if it would repeat heavy work.
            shares, least = cores, _TURN_BYTES if self._work.is_light else _HEAVY_STRIP_BYTES
        # Rounded up to whole tiles, or one more strip would be left over.
        return max(-(-self._nest.m // (shares * self._lanes)) * self._lanes, least // pitch)

    def _prefetch(self) -> tuple[Axis, int] | None:
        """What to ask for ahead of time, where the hardware's own prefetcher falls behind."""
        nest, span = self._nest, self._span
        if not self._work.sweep_count or span.extent <= SHORT:
            return None
        if self._has_narrow_rows():
            return span, max(int(_TURN_BYTES // nest.pitch(span)), _MOST_STREAMS // 2)
        if self._is_inside(self._lane, span):
            return self._lane, _PREFETCH_BYTES // nest.itemsize
        if self._span_lanes == 1:
            return None
        if len(nest.stages) > 1:
            return self._next_tile  # Memory would sit idle while a row is walked again.
        return (span, _PREFETCH_BYTES // nest.itemsize) if self._has_long_rows() else None


def _floor_power_of_two(number: float) -> int:
    return 1 << (max(int(number), 1).bit_length() - 1)


def _balanced(extent: int, lanes: int, longest: int) -> tuple[int, int]:
    """The number and the length of strips of whole tiles."""
    tiles = max(extent // lanes, 1)
    count = -(-tiles // max(longest // lanes, 1))
    each = -(-tiles // count)
    return -(-tiles // each), each * lanes
