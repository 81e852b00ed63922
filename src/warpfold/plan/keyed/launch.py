"""From a pass that fills a table to its kernel and the numbers to call it with, on any device."""

from __future__ import annotations

import math
from collections.abc import Collection

from warpfold.plan.cpu.kernel import for_short_blocks
from warpfold.plan.items import ItemLaunch, launch_items
from warpfold.plan.jobs import Buffer, Table
from warpfold.plan.keyed.kernel import BY_ELEMENT, Filling, Keyed, Sizes
from warpfold.plan.keyed.methods import LEAST_CAPACITY, MOST_COPIED_WORDS
from warpfold.plan.keyed.tables import ROW_MULTIPLE
from warpfold.plan.nest import Axis, Nest, ceil_power_of_two, moves
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import Stage
from warpfold.reducers.algebra import SHORT_BLOCK

# An element takes about as long as reading this many bytes, if it is merged by itself.
_SCALAR_EFFORT = 32
# An item takes this many ranges, where there are many: finding its place costs as much as one.
_RANGES = 32


def launch_keyed(
    nest: Nest, schedule: Schedule, scalars: Collection[Buffer] | None = None
) -> ItemLaunch:
    """On a GPU, `scalars` are the inputs that are passed by value."""
    assert nest.keyed and nest.table
    keyed, table = nest.keyed, nest.table
    reduced, columns = nest.reduced or (nest.unit_axis(),), _columns(nest, keyed, schedule)
    has_ranges = keyed.method == "along" and schedule.has_lanes and bool(nest.kept)
    lane = columns or (nest.kept[-1] if has_ranges else nest.unit_axis())
    outer = [x for x in nest.kept if x is not lane]
    lanes = _lanes(keyed, lane, reduced[-1], schedule)
    if has_ranges:
        strips = lane.extent // _RANGES if lane.extent >= _RANGES**2 else lane.extent
        strip = lane.extent // strips
    else:
        strips = _strip_count(lane.extent, lanes, table.rows * len(keyed.keying.start), schedule)
        strip = lane.extent // strips // lanes * lanes or 1
    others = table.chunks * strips * math.prod(x.extent for x in outer)
    owned = _owned_rows(keyed, table.rows, others, schedule)
    owners = -(-table.rows // owned)
    sizes = Sizes(
        items=others * owners,
        groups=keyed.groups or 0,
        owned=owned,
        owners=owners,
        chunk=-(-reduced[0].extent // table.chunks),
        chunks=table.chunks,
        strip=strip,
        strips=strips,
        rows=table.rows,
        chunk_stride=table.strides[0] // 8,
        row_stride=table.strides[1] // 8,
        field_stride=table.strides[2] // 8,
    )
    elements = max(nest.footprints) // nest.itemsize if keyed.groups is None else nest.m * nest.k
    each = nest.element_bytes if columns else _SCALAR_EFFORT
    return launch_items(
        nest,
        _filling(keyed, table, lanes, owned, nest.k),
        sizes,
        [*outer, lane],
        reduced,
        vector_axis=columns or reduced[-1],
        effort=max(elements, nest.m * table.rows) * each,
        scalars=scalars,
    )


def _columns(nest: Nest, keyed: Keyed, schedule: Schedule) -> Axis | None:
    """The kept axis that vectors lie across, if any. The table is contiguous along it."""
    if keyed.method not in ("rows", "across", "direct") or not schedule.has_lanes:
        return None
    contiguous = (x for x in nest.kept if x.strides[keyed.table] == 8)
    return next((x for x in contiguous if not moves(keyed.keys, x)), None)


def _filling(keyed: Keyed, table: Table, lanes: int, owned: int, k: int) -> Filling:
    method, keying = keyed.method, keyed.keying
    depth = SHORT_BLOCK if method == "rows" else table.depth
    if 0 < depth <= SHORT_BLOCK:
        keying = keying._replace(block=for_short_blocks(Stage(keying.block, (), ())).block)
    is_small = table.rows * len(keying.start) <= MOST_COPIED_WORDS
    is_long = k // table.chunks >= 64 * table.rows  # The copies are cleared and merged.
    return Filling(
        keyed=keyed._replace(keying=keying, groups=None if keyed.groups is None else 0),
        lanes=lanes,
        depth=depth,
        capacity=_capacity(owned) if method in ("rows", "buckets") else 0,
        copies=4 * (method == "staged" and keying.commutative and is_small and is_long),
    )


def _owned_rows(keyed: Keyed, rows: int, others: int, schedule: Schedule) -> int:
    """The rows are shared out if the `others`, the items for each owner, are too few."""
    owners = 1
    if keyed.groups is not None and keyed.method in ("direct", "rows", "scattered"):
        owners = -(-(schedule.cores if schedule.has_lanes else schedule.keyed_items) // others)
    if keyed.method == "rows":
        owners = max(owners, -(-rows // (schedule.bucket_bytes // (8 * (SHORT_BLOCK + 1)))))
    return -(-rows // (owners * ROW_MULTIPLE)) * ROW_MULTIPLE


def _lanes(keyed: Keyed, lane: Axis, span: Axis, schedule: Schedule) -> int:
    if keyed.method == "along":
        # Joining the lanes would be most of the work of a range that does not fill a vector.
        typical = span.extent // lane.extent if moves(keyed.keys, lane) else span.extent
        can_split = keyed.keying.commutative and typical >= schedule.keyed_lanes
        return schedule.keyed_lanes if can_split and schedule.has_lanes else 1
    if keyed.method in BY_ELEMENT:
        return schedule.keyed_lanes
    if lane.extent < max(schedule.keyed_lanes, 2):
        return 1
    # Two vectors of float64 hide each other's latency, where the registers allow.
    is_light = len(keyed.keying.start) <= 3 or schedule.vector_bytes >= 64
    return schedule.keyed_lanes * (1 + (is_light and lane.extent >= 2 * schedule.keyed_lanes))


def _strip_count(extent: int, lanes: int, words: int, schedule: Schedule) -> int:
    """A strip's table should stay in cache, but its rows must be long enough to stream."""
    width = max(schedule.cached_table_bytes // (8 * words), schedule.keyed_columns, lanes)
    return max(extent // min(width, 4 * schedule.keyed_columns), 1)


def _capacity(rows: int) -> int:
    """Rounded up to one of a few sizes, so that one kernel serves many numbers of groups."""
    step = max(ceil_power_of_two(rows) // 8, LEAST_CAPACITY)
    return -(-rows // step) * step
