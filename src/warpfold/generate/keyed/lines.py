"""The methods whose vectors lie along K, where each element has a key of its own.

A *batch* of elements is evaluated into scratch a vector at a time, and then taken one by one.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from warpfold.generate.indices import Index, as_index, counting, smaller, spread_index
from warpfold.generate.items import Leaves, Offsets
from warpfold.generate.keyed.columns import RANGE_BLOCK
from warpfold.generate.keyed.item import Item
from warpfold.generate.scope import Level
from warpfold.generate.scratch import Field, Scratch
from warpfold.graph.nodes import bind, find_leaves
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import VectorType, i32, i64
from warpfold.ir.value import Value
from warpfold.plan.keyed.methods import MOST_COPIED_WORDS, STAGED_LANES, needs_index
from warpfold.reducers.algebra import LIVE

# Its scratch stays in the first-level cache.
_BATCH = 512
# Of a batch's first 16 pairs of neighbours, at most so many differ if it comes in runs. Folding a
# run takes as long as merging about six elements.
_MOST_CHANGES = 2
# How many elements ahead a row of a large table is asked for: one miss's worth of merges.
_AHEAD = 24


class _Staged:
    """The values of some expressions for a batch. A vector may overhang it at either end."""

    def __init__(self, item: Item, roots: Sequence[Node]) -> None:
        self._item, self.roots, self._start = item, roots, item.origin
        self._kept = {
            x: Field(x, _BATCH + 3 * STAGED_LANES)
            for x in roots
            if item.uniform.level_of(x) > Level.ITEM
        }

    def fill(self, line: Offsets, start: Value, end: Value) -> None:
        item, axis = self._item, self._item.span_axis
        self._start = item.moved(line, axis, start)
        with build.for_range(start, end, STAGED_LANES) as wanted:
            at = smaller(wanted, item.extents[axis] - STAGED_LANES)
            values = item.values(list(self._kept), item.moved(line, axis, at), axis, STAGED_LANES)
            for field, value in zip(self._kept.values(), values, strict=True):
                field.store(at - start + STAGED_LANES, value)

    def prefetch(self, at: Value) -> None:
        """Asks for the elements at this place of the next batch."""
        item, axis = self._item, self._item.span_axis
        item.prefetch_elements(item.moved(self._start, axis, at + _BATCH), axis, STAGED_LANES)

    def vectors(self, at: Index, lanes: int = 1) -> list[Value]:
        return [
            self._kept[x].load(at + STAGED_LANES, lanes)
            if x in self._kept
            else build.broadcast(self._item.uniform.values([x])[0], (lanes,))
            for x in self.roots
        ]

    def row(self, at: Index) -> Value:
        return as_index(build.extract(self.vectors(at)[0], 0))


def _each_batch(item: Item, staged: _Staged, take: Callable[[_Staged, Value], None]) -> None:
    """Calls `take` with the labels and their number, unless the batch comes in runs."""
    labels, keying = _Staged(item, item.keyed.keys), item.keyed.keying
    with item.each_line() as (line, start, end), build.for_range(start, end, _BATCH) as first:
        count = smaller(end - first, _BATCH)
        labels.fill(line, first, first + count)

        def singly() -> list[Value]:
            staged.fill(line, first, first + count)
            take(labels, count)
            return []

        if keying.commutative and not needs_index(keying):
            build.if_else(
                _has_runs(labels, count), lambda: _runs(item, labels, line, first, count), singly
            )
        else:
            singly()


def _has_runs(labels: _Staged, count: Value) -> Value:
    (these,), (following,) = (labels.vectors(at, STAGED_LANES) for at in (0, 1))
    changes = build.resize(build.compare("ne", these, following), i32)
    total = build.multi_reduction("add", changes, build.constant(0, i32), [0])
    return build.select(count > STAGED_LANES, total <= _MOST_CHANGES, count < 0)


def _runs(item: Item, labels: _Staged, line: Offsets, first: Value, count: Value) -> list[Value]:
    def run(carried: list[Value]) -> list[Value]:
        (start,), width = carried, STAGED_LANES
        own = build.broadcast(build.extract(labels.vectors(start)[0], 0), (width,))

        def extended(carried: list[Value]) -> list[Value]:
            end, lane = carried[0], counting(width)
            labels.prefetch(end)
            is_other = build.compare("ne", labels.vectors(end, width)[0], own)
            is_past = lane >= spread_index(count - end, width)
            stops = build.select(is_past, lane, build.select(is_other, lane, width))
            length = as_index(
                build.multi_reduction("minsi", stops, build.constant(width, i32), [0])
            )
            return [end + length, length]

        end, _ = build.while_loop([start, build.as_index(width)], lambda x: x[1] >= width, extended)
        row = labels.row(start)
        with build.only_if(item.owns(row) & (row < item.sizes["groups"])):
            item.merge(
                line, row, item.fold_range(line, first + start, first + end, item.kernel.lanes)
            )
        return [end]

    build.while_loop([build.as_index(0)], lambda x: x[0] < count, run)
    return []


def staged(item: Item) -> None:
    """For a state whose merge is so quick that the elements are best taken one by one.

    Neighbours take turns among several copies of a row, so that one label that comes often does
    not make each merge wait for the last.
    """
    terms, copies = _Staged(item, item.term), item.kernel.copies
    own = item
    item.clear(1)
    if copies:
        words = Scratch(i64, copies * MOST_COPIED_WORDS)
        own = item.with_table(words.buffer, item.sizes["rows"] * copies)
        own.clear(1)

    def take(labels: _Staged, count: Value) -> None:
        with _each_element(labels, count) as at:
            row = labels.row(at) * copies + (at & copies - 1) if copies else labels.row(at)
            own.merge(own.origin, row, terms.vectors(at))

    _each_batch(item, terms, take)
    if copies:
        with build.for_range(0, own.end_row) as row:
            item.merge(item.origin, row // copies, own.state_of(row))


def scattered(item: Item) -> None:
    """For a large table, or a costly merge. Each owner picks out the elements of its own rows."""
    lanes, keying = item.kernel.lanes, item.keyed.keying
    used = list(find_leaves(keying.term, "argument", "block_start"))
    elements, places = _Staged(item, item.bound(tuple(used))), Scratch(i32, _BATCH + 1)
    item.clear(1)

    def states(at: Sequence[Value]) -> list[Value]:
        each = [elements.vectors(place) for place in at]
        given = {x: build.concatenate([own[n] for own in each]) for n, x in enumerate(used)}
        return item.uniform.nested(Level.ELEMENT, (len(at),), given.__getitem__).values(keying.term)

    def take(labels: _Staged, count: Value) -> None:
        def note(at: Value, carried: list[Value]) -> list[Value]:
            """With no branch, which would be taken at random."""
            places[carried[0]] = build.cast("index_cast", at, i32)
            return [build.select(item.owns(labels.row(at)), carried[0] + 1, carried[0])]

        def row_of(number: Value) -> Value:
            return labels.row(as_index(places[number]))

        (owned,) = build.for_loop(0, count, 1, [build.as_index(0)], note)
        with build.for_range(0, smaller(owned, _AHEAD)) as number:
            item.prefetch(item.origin, row_of(number))
        with build.for_range(0, owned, lanes) as first:
            with build.for_range(first + _AHEAD, smaller(first + _AHEAD + lanes, owned)) as number:
                item.prefetch(item.origin, row_of(number))
            # A last vector that is not full repeats an element, and so goes one by one too.
            at = [as_index(places[smaller(first + lane, owned - 1)]) for lane in range(lanes)]
            rows = [labels.row(place) for place in at]

            def singly() -> list[Value]:
                with build.for_range(first, smaller(first + lanes, owned)) as number:
                    place = as_index(places[number])
                    item.merge(item.origin, labels.row(place), states([place]))
                return []

            def together() -> list[Value]:
                item.merge_apart(rows, states(at))
                return []

            build.if_else(_has_repeats(rows), singly, together)

    _each_batch(item, elements, take)


def _has_repeats(rows: Sequence[Value]) -> Value:
    vector, lanes = build.stack([build.cast("index_cast", x, i32) for x in rows]), len(rows)
    turned = (
        build.shuffle(vector, [(lane + by) % lanes for lane in range(lanes)])
        for by in range(1, lanes // 2 + 1)
    )
    alike = (build.compare("eq", vector, x) for x in turned)
    return build.any_lane(functools.reduce(operator.or_, alike))


@contextmanager
def _each_element(labels: _Staged, count: Value) -> Iterator[Value]:
    """Meanwhile the next batch is asked for, a little at a time."""
    with build.for_range(0, count, STAGED_LANES) as first:
        labels.prefetch(first)
        with build.for_range(first, smaller(first + STAGED_LANES, count)) as at:
            yield at


def buckets(item: Item) -> None:
    """A tile of groups has `depth` vectors, in which each group's elements wait in its own lane."""
    lanes, depth, capacity = item.kernel.lanes, item.kernel.depth, item.kernel.capacity
    keyed, rows = item.keyed, item.sizes["rows"]
    used = find_leaves(keyed.keying.block, "argument")
    varying = {
        x: n for x, n in used.items() if item.uniform.level_of(keyed.arguments[n]) > Level.ITEM
    }
    arguments = [
        next((x for x, n in varying.items() if n == at), given)
        for at, given in enumerate(keyed.arguments)
    ]
    block = bind(keyed.keying.block, {"argument": arguments})
    elements = _Staged(item, [keyed.arguments[n] for n in varying.values()])
    waiting = {x: Field(x, capacity * depth) for x in varying}
    #: Where each group's next element goes.
    cursors = Scratch(i32, capacity)

    def empty(first: Value) -> Value:
        return spread_index(first * depth, lanes) + counting(lanes)

    def fold(first: Value) -> None:
        ends = cursors.vector(first, lanes)

        def step(at: Index) -> Leaves:
            place = first * depth + at * lanes
            live = spread_index(place, lanes) + counting(lanes) < ends

            def value(source: Node) -> Value:
                return live if source is LIVE else waiting[source].load(place, lanes)

            return value

        item.merge(
            item.origin,
            first,
            item.fold(block, depth, lanes, step, lambda: step(0)),
            ends > empty(first),
        )
        cursors[first] = empty(first)

    def take(labels: _Staged, count: Value) -> None:
        with _each_element(labels, count) as at:
            row = labels.row(at)
            place = cursors[row]
            for field, value in zip(waiting.values(), elements.vectors(at), strict=True):
                field.store(as_index(place), value)
            cursors[row] = after = place + lanes
            with build.only_if(build.compare("eq", after & (depth - 1) * lanes, 0)):
                fold(row & -lanes)

    item.clear(1)
    with build.for_range(0, rows, lanes) as first:
        cursors[first] = empty(first)
    with build.for_range(0, rows * depth, lanes) as at:
        for field in waiting.values():
            field[at] = build.constant(0, VectorType((lanes,), field.buffer.element))
    _each_batch(item, elements, take)
    with build.for_range(0, rows, lanes) as first:
        fold(first)


def along(item: Item) -> None:
    item.clear(1)
    lanes = item.kernel.lanes
    with item.each_tile(1) as (place, _):
        line = item.moved(item.origin, item.lane_axis, place)
        start, end = item.keys(line)
        with build.for_range(start, end, RANGE_BLOCK * lanes) as first:
            last = smaller(first + RANGE_BLOCK * lanes, end)
            item.merge(line, 0, item.fold_range(line, first, last, lanes))
