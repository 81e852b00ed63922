"""The methods whose vectors lie across kept positions, which all have the same key."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.generate.indices import Index, smaller
from warpfold.generate.items import Leaves, Offsets
from warpfold.generate.keyed.item import Item
from warpfold.generate.scope import Level
from warpfold.generate.scratch import Scratch
from warpfold.graph.nodes import leaves
from warpfold.ir import build
from warpfold.ir.types import index
from warpfold.ir.value import Value

# A block of a range is short enough to be swept twice from the first-level cache.
RANGE_BLOCK = 256
# How many elements at the start of a row are asked for ahead of time.
_ROW_START = 64


def direct(item: Item) -> None:
    item.clear(item.kernel.lanes)
    with item.each_line() as (line, start, end), build.for_range(start, end) as at:
        merge_element(item, item.moved(line, item.span_axis, at))


def merge_element(item: Item, offsets: Offsets) -> None:
    """Takes the strip at one position of K, if the item owns its row. A scan stores its result."""
    lanes, (row,) = item.kernel.lanes, item.keys(offsets)
    with build.only_if(item.owns(row)), item.each_tile(lanes) as (place, is_new):
        here = item.moved(offsets, item.lane_axis, place)
        states = item.merge(here, row, item.values(item.term, here, item.lane_axis, lanes), is_new)
        if item.keyed.keying.running:
            store_running(item, here, states[0], states[1], is_new)


def store_running(
    item: Item, here: Offsets, before: list[Value], after: list[Value], is_new: Value | None = None
) -> None:
    """Stores a scan's result, given the states before and after the elements in this place."""
    lanes, running, number = item.kernel.lanes, item.keyed.keying.running, item.keyed.result
    assert running and number is not None
    results = item.accessors[number]
    scope = item.uniform.nested(
        Level.ELEMENT, (lanes,), item.leaves_at(here, item.lane_axis, lanes)
    )
    scope.bind(leaves("left", item.start), before)
    scope.bind(leaves("right", item.start), after)
    (value,) = scope.values(item.bound((running,)))
    if is_new is not None:
        value = build.select(is_new, value, results.load(here[number], results.lane_stride, lanes))
    results.store(value, here[number], results.lane_stride)


def _fold_rows(
    item: Item, line: Offsets, row: Index, count: Index, position: Callable[[Index], Value]
) -> None:
    """Folds the strip at so many positions of the line into a row of the table."""
    lanes, axis = item.kernel.lanes, item.lane_axis
    # The rows may lie anywhere, so the processor would not see their starts coming.
    with build.for_range(0, count) as at:
        start = item.moved(line, item.span_axis, position(at))
        with build.for_range(0, smaller(item.strip, _ROW_START), lanes) as ahead:
            item.prefetch_elements(item.moved(start, axis, ahead), axis, lanes)
    with item.each_tile(lanes) as (place, is_new):
        tile = item.moved(line, axis, place)

        def step(at: Index) -> Leaves:
            return item.leaves_at(item.moved(tile, item.span_axis, position(at)), axis, lanes)

        item.merge(tile, row, item.fold(item.block, count, lanes, step, lambda: step(0)), is_new)


def rows(item: Item) -> None:
    depth, capacity = item.kernel.depth, item.kernel.capacity
    counts, waiting = Scratch(index, capacity), Scratch(index, capacity * depth)
    item.clear(item.kernel.lanes)
    owned = item.end_row - item.first_row
    with item.each_line() as (line, start, end):
        with build.for_range(0, owned) as own:
            counts[own] = build.as_index(0)
        # The rounds after the last position fold what still waits in each row.
        with build.only_if(start < end), build.for_range(start, end + owned) as at:
            is_inside = at < end
            (label,) = item.keys(item.moved(line, item.span_axis, smaller(at, end - 1)))
            row = build.select(is_inside, label, item.first_row + at - end)
            with build.only_if(item.owns(row) & (row < item.sizes["groups"])):
                own = row - item.first_row
                before = counts[own]
                waiting[own * depth + before] = at
                count = build.select(is_inside, before + 1, before)
                is_due = build.select(is_inside, count >= depth, count > 0)
                counts[own] = build.select(is_due, 0, count)
                with build.only_if(is_due):
                    _fold_rows(item, line, row, count, lambda n: waiting[own * depth + n])


def across(item: Item) -> None:
    item.clear(item.kernel.lanes)
    start, end = item.keys(item.origin)
    with build.for_range(start, end, RANGE_BLOCK) as first:
        _fold_rows(item, item.origin, 0, smaller(end - first, RANGE_BLOCK), lambda n: first + n)
