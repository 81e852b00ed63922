"""From a pass that fills a table to its kernel and the numbers to call it with, on any device."""

from __future__ import annotations

import math
from collections.abc import Collection

from warpfold.graph import ops
from warpfold.graph.nodes import find
from warpfold.plan.cpu.kernel import for_short_blocks
from warpfold.plan.items import ItemLaunch, launch_items
from warpfold.plan.jobs import Buffer
from warpfold.plan.keyed.kernel import Filling, Keyed, Sizes
from warpfold.plan.keyed.methods import LEAST_CAPACITY, MOST_COPIED_WORDS
from warpfold.plan.keyed.tables import ROW_MULTIPLE
from warpfold.plan.nest import Axis, Nest, ceil_power_of_two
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
    keyed, (chunks, rows, strides, depth, _) = nest.keyed, nest.table
    method, words = keyed.method, len(keyed.keying.start)
    is_across = method in ("rows", "across") or (method == "direct" and bool(schedule.keyed_lanes))
    kept, reduced = list(nest.kept), list(nest.reduced or [nest.unit_axis()])
    # The table is contiguous along the axis that was chosen for the vectors.
    columns = [
        x for x in kept if is_across and x.strides[keyed.table] == 8 and _is_steady(keyed, x)
    ]
    has_ranges = method == "along" and scalars is None and bool(kept)
    lane = columns[0] if columns else kept[-1] if has_ranges else nest.unit_axis()
    kept = [*(x for x in kept if x is not lane), lane]
    lanes = _lanes(keyed, lane, reduced[-1], schedule)
    if has_ranges:
        strips = lane.extent // _RANGES if lane.extent >= _RANGES**2 else lane.extent
        strip = lane.extent // strips
    else:
        strips = _strip_count(lane.extent, lanes, rows * words, schedule)
        strip = lane.extent // strips // lanes * lanes or 1
    others = chunks * strips * math.prod(x.extent for x in kept[:-1])
    depth = SHORT_BLOCK if method == "rows" else depth
    owned = _owned_rows(keyed, rows, others, schedule)
    owners = -(-rows // owned)
    sizes = Sizes(
        *(others * owners, keyed.groups or 0, owned, owners),
        *(-(-reduced[0].extent // chunks), chunks, strip, strips),
        *(rows, *(stride // 8 for stride in strides)),
    )
    can_copy = method == "staged" and keyed.keying.commutative and rows * words <= MOST_COPIED_WORDS
    body = Filling(
        keyed=_for_depth(keyed, depth)._replace(groups=None if keyed.groups is None else 0),
        lanes=lanes,
        depth=depth,
        capacity=_capacity(owned) if method in ("rows", "buckets") else 0,
        copies=4 * (can_copy and nest.k // chunks >= 64 * rows),  # They are cleared and merged.
    )
    elements = max(nest.footprints) // nest.itemsize if keyed.groups is None else nest.m * nest.k
    effort = max(elements, nest.m * rows) * (nest.element_bytes if columns else _SCALAR_EFFORT)
    along = lane if columns else reduced[-1]
    return launch_items(
        nest, body, sizes, kept, reduced, vector_axis=along, effort=effort, scalars=scalars
    )


def _owned_rows(keyed: Keyed, rows: int, others: int, schedule: Schedule) -> int:
    """The rows are shared out if the `others`, the items for each owner, are too few."""
    owners = 1
    if keyed.groups is not None and keyed.method in ("direct", "rows", "scattered"):
        owners = -(-(schedule.cores if schedule.keyed_lanes else schedule.keyed_items) // others)
    if keyed.method == "rows":
        owners = max(owners, -(-rows // (schedule.bucket_bytes // (8 * (SHORT_BLOCK + 1)))))
    return -(-rows // (owners * ROW_MULTIPLE)) * ROW_MULTIPLE


def _is_steady(keyed: Keyed, axis: Axis) -> bool:
    loads = (op for op in find(keyed.keys, ops.Leaf).values())
    return not any(axis.strides[op.number] for op in loads)


def _lanes(keyed: Keyed, lane: Axis, span: Axis, schedule: Schedule) -> int:
    if keyed.method == "along":
        # Joining the lanes would be most of the work of a range that does not fill a vector.
        typical = span.extent if _is_steady(keyed, lane) else span.extent // lane.extent
        can_split = keyed.keying.commutative and typical >= schedule.keyed_lanes
        return schedule.keyed_lanes if can_split and schedule.keyed_lanes else 1
    if keyed.method in ("staged", "scattered", "buckets"):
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


def _for_depth(keyed: Keyed, depth: int) -> Keyed:
    if not 0 < depth <= SHORT_BLOCK:
        return keyed
    block = for_short_blocks(Stage(keyed.keying.block, (), ())).block
    return keyed._replace(keying=keyed.keying._replace(block=block))


_HOW = {
    "direct": "each element is merged into its group's state",
    "rows": "the label is the same along each row, so a group's rows are folded in blocks",
    "staged": "a state is small, so each element is merged into its group's at once",
    "scattered": "the groups are many, so states are fetched ahead of time and merged in vectors",
    "buckets": "the groups are few enough for their elements to wait in cache, and fold in blocks",
    "along": "each range is folded by itself",
    "across": "each range is folded by itself, for many kept positions at once",
}


def in_words(launch: ItemLaunch) -> list[str]:
    """Which way the table is filled, and why."""
    kernel, sizes = launch.kernel.body, launch.sizes
    method = kernel.keyed.method
    lines = [_HOW[method]]
    if method in ("staged", "scattered", "buckets") and kernel.keyed.keying.commutative:
        lines.append("where labels come in runs, as sorted ones do, each run is folded at once")
    if kernel.keyed.groups is not None:
        tables = "one table" if sizes.chunks == 1 else f"{sizes.chunks:,} tables, merged in order"
        size = 8 * len(kernel.keyed.keying.start)
        lines.append(f"{sizes.groups:,} groups with states of {size} B, in {tables}")
    return lines
