"""From a pass that fills a table to its kernel and the numbers to call it with, on any device."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import find
from warpfold.plan.cpu.kernel import Operand, for_short_blocks
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.keyed.kernel import BLOCK_SIZE, Keyed, KeyedKernel, Sizes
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
_MOST_32_BIT_INDEX = 1 << 30


class KeyedLaunch(NamedTuple):
    kernel: KeyedKernel
    buffers: tuple[Buffer, ...]
    #: Where in each buffer the kernel's array starts, in bytes.
    starts: tuple[int, ...]
    arguments: tuple[int, ...]
    item_count: int
    effort: int
    nest: Nest

    @property
    def sizes(self) -> Sizes:
        return Sizes(*self.arguments[: len(Sizes._fields)])

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.arguments

    @property
    def groups(self) -> int:
        """Its workgroups."""
        return -(-self.item_count // BLOCK_SIZE)


def launch_keyed(
    nest: Nest, schedule: Schedule, scalars: Collection[Buffer] | None = None
) -> KeyedLaunch:
    """On a GPU, `scalars` are the inputs that are passed by value."""
    assert nest.keyed and nest.table
    keyed, (chunks, rows, strides, depth, _) = nest.keyed, nest.table
    method = keyed.method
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
    words = len(keyed.keying.start)
    strips = _strip_count(lane.extent, lanes, rows * words, schedule)
    if has_ranges:
        strips = lane.extent // _RANGES if lane.extent >= _RANGES**2 else lane.extent
    others = chunks * strips * math.prod(x.extent for x in kept[:-1])
    owners = 1
    if keyed.groups is not None and method in ("direct", "rows", "scattered"):
        owners = -(-(schedule.cores if scalars is None else schedule.keyed_items) // others)
    if method == "rows":
        depth = SHORT_BLOCK
        owners = max(owners, -(-rows // (schedule.bucket_bytes // (8 * (depth + 1)))))
    if method == "staged" and keyed.keying.commutative and rows * words <= MOST_COPIED_WORDS:
        depth = 4 * (nest.k // chunks >= 64 * rows)  # They have to be cleared and merged.
    owned = -(-rows // (owners * ROW_MULTIPLE)) * ROW_MULTIPLE
    owners = -(-rows // owned)
    sizes = Sizes(
        *(others * owners, keyed.groups or 0, owned, owners),
        *(
            -(-reduced[0].extent // chunks),
            chunks,
            lane.extent // strips if has_ranges else lane.extent // strips // lanes * lanes or 1,
            strips,
        ),
        *(rows, *(stride // 8 for stride in strides)),
    )
    axes = [*kept, *reduced]
    vector_axis = lane if columns else reduced[-1]
    operands = tuple(_operand(nest, at, axes, vector_axis) for at in range(len(nest.buffers)))
    numbers = [*sizes, *(x.extent for x in axes)]
    for at, (x, buffer) in enumerate(zip(operands, nest.buffers, strict=True)):
        steps = (axis.strides[at] for axis, own in zip(axes, x.strides, strict=True) if own is None)
        numbers += [n // x.unit for n in (nest.offsets[at] - buffer.start, *steps)]
    largest = max(*map(abs, numbers), *(x.reach for x in nest.buffers), nest.k)
    kernel = KeyedKernel(
        keyed=_for_depth(keyed, depth)._replace(groups=None if keyed.groups is None else 0),
        kept_count=len(kept),
        reduced_count=len(reduced),
        operands=operands,
        index_operand=nest.index_operand,
        lanes=lanes,
        depth=depth,
        capacity=_capacity(owned) if method in ("rows", "buckets") else 0,
        scalars=None
        if scalars is None
        else frozenset(at for at, x in enumerate(nest.buffers) if x in scalars),
        index_bits=32 if scalars is not None and largest < _MOST_32_BIT_INDEX else 64,
    )
    buffers = tuple(x for x in nest.buffers if x is not COORDINATES)
    elements = max(nest.footprints) // nest.itemsize if keyed.groups is None else nest.m * nest.k
    effort = max(elements, nest.m * rows) * (nest.element_bytes if columns else _SCALAR_EFFORT)
    starts = tuple(x.start for x in buffers)
    return KeyedLaunch(kernel, buffers, starts, tuple(numbers), sizes.items, effort, nest)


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
    if keyed.method == "staged" or not 0 < depth <= SHORT_BLOCK:
        return keyed
    block = for_short_blocks(Stage(keyed.keying.block, (), ())).block
    return keyed._replace(keying=keyed.keying._replace(block=block))


def _operand(nest: Nest, number: int, axes: list[Axis], vector_axis: Axis) -> Operand:
    buffer = nest.buffers[number]
    is_stored, strides = buffer is not COORDINATES, [axis.strides[number] for axis in axes]
    distances = (nest.offsets[number] - buffer.start, *strides)
    is_irregular = is_stored and any(x % buffer.dtype.itemsize for x in distances)
    plain = Operand(buffer.dtype, (), is_stored, buffer.is_swapped, is_irregular, False)
    fixed = (
        n // plain.unit if not n or (axis is vector_axis and n == plain.unit) else None
        for axis, n in zip(axes, strides, strict=True)
    )
    return plain._replace(strides=tuple(fixed))


_HOW = {
    "direct": "each element is merged into its group's state",
    "rows": "the label is the same along each row, so a group's rows are folded in blocks",
    "staged": "a state is small, so each element is merged into its group's at once",
    "scattered": "the groups are many, so states are fetched ahead of time and merged in vectors",
    "buckets": "the groups are few enough for their elements to wait in cache, and fold in blocks",
    "along": "each range is folded by itself",
    "across": "each range is folded by itself, for many kept positions at once",
}


def in_words(launch: KeyedLaunch) -> list[str]:
    """Which way the table is filled, and why."""
    kernel, sizes = launch.kernel, launch.sizes
    method = kernel.keyed.method
    lines = [_HOW[method]]
    if method in ("staged", "scattered", "buckets") and kernel.keyed.keying.commutative:
        lines.append("where labels come in runs, as sorted ones do, each run is folded at once")
    if kernel.keyed.groups is not None:
        tables = "one table" if sizes.chunks == 1 else f"{sizes.chunks:,} tables, merged in order"
        size = 8 * len(kernel.keyed.keying.start)
        lines.append(f"{sizes.groups:,} groups with states of {size} B, in {tables}")
    return lines
