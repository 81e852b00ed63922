"""Finds order statistics digit by digit, with nothing but ordinary reductions.

Each round reads the data once and learns some more bits of the wanted key, so the time is the same
for any data. This serves GPUs, weights, many quantiles, and arrays that come in chunks.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, FLOAT64, INT32, INT64, DType, signed, unsigned
from warpfold.graph.gathers import gather
from warpfold.graph.keys import keys_of, without_keys
from warpfold.graph.nodes import EVERY_ELEMENT, bind, constant, node
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import reduced_shape
from warpfold.plan.routines.steps import array, by_ufunc, counting_along, folded, number, reduced
from warpfold.plan.schedule import Schedule
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer, Factory
from warpfold.reducers.block import Block, State, greatest, larger
from warpfold.reducers.keys import integer_key, of_integer_key
from warpfold.reducers.running import builtin_running
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced

# The bits that a round of comparisons learns. Its 15 counts take a GPU as long as the read.
_COMPARED_BITS = 4
# Those that a histogram learns. Three of the widest cover a float32.
_NARROWEST_DIGIT, _WIDEST_DIGIT = 6, 11


def searched(source: Node, schedule: Schedule) -> Node:
    """The result of a `Select`, with groups or without."""
    search = Search(source)
    return search.result(search.digit_bits(schedule))


def _weight_of(block: Block, holds: Traced, *weights: Traced) -> Traced:
    if not weights:
        return block.reduce(np.add, holds.astype(INT32)).astype(FLOAT64)
    return sums.plain_total(block, where(holds & block.selected, weights[0], 0).astype(FLOAT64))


def _census(dtype: DType, result: DType) -> BlockReducer:
    """The count, whether there is a NaN, and the total weight."""

    def fold(block: Block, x: Traced, *weights: Traced) -> State:
        every = block.constant(True, BOOL)
        return block.count(x), _weight_of(block, x != x), _weight_of(block, every, *weights)

    return BlockReducer(
        "count nans weight", fold, sums.add_fields, lambda s: (s[0].astype(INT64), s[1] > 0, s[2])
    )


def _next_digit(dtype: DType, result: DType) -> BlockReducer:
    """From the least key that the wanted one can be, to that after some more bits.

    A key is too low while the weight below it, over the total, stays under the limit. All but the
    keys and the weights are the same throughout a slice, and pass through the state to `finish`.
    """
    digits = range(1, 1 << _COMPARED_BITS)

    def fold(block: Block, key: Traced, least: Traced, unit: Traced, *rest: Traced) -> State:
        total, limit, *weights = rest
        steady = (greatest(block, x, 0) for x in (least, unit, total, limit))
        return *steady, *(_weight_of(block, key < least + unit * n, *weights) for n in digits)

    def combine(p: State, q: State) -> State:
        return *map(larger, p[:4], q[:4]), *sums.add_fields(p[4:], q[4:])

    def finish(state: State) -> Traced:
        least, unit, total, limit, *below = state
        for weight in below:
            least = where((weight / total < limit) | (weight == 0), least + unit, least)
        return least

    names = " ".join(["least unit total limit", *(f"below_{n}" for n in digits)])
    return BlockReducer(names, fold, combine, finish)


def _neighbours(dtype: DType, result: DType) -> BlockReducer:
    """The last key up to a given one, the first above it, and the weight up to it."""

    def fold(block: Block, key: Traced, given: Traced, *weights: Traced) -> State:
        is_above = key > given
        last = block.reduce(np.maximum, where(is_above, 0, key))
        first = block.reduce(np.minimum, where(is_above, key, np.iinfo(dtype).max))
        return last, first, _weight_of(block, ~is_above, *weights)

    def combine(p: State, q: State) -> State:
        return larger(p[0], q[0]), where(p[1] < q[1], p[1], q[1]), p[2] + q[2]

    return BlockReducer("last first weight", fold, combine, lambda state: state)


def _count(dtype: DType, result: DType) -> BlockReducer:
    return sums.count(dtype, INT64)


class Search:
    """What is known of each slice has the axes of the groups, of q, and then the domain's."""

    def __init__(self, source: Node) -> None:
        plain = without_keys(source)
        op, (self._mask, x, q, least, *weights) = plain.expect(ops.Select), plain.args
        self.ranking, self._domain, self._axes = op.ranking, op.domain, op.axes
        #: The results of each reducer that reads the data, in the order that they are needed.
        self.reductions: list[Nodes] = []
        self._result_shape = source.shape
        self._weights, self._dtype = list(map(array, weights)), x.dtype
        self._labels = next(map(array, keys_of(source)), None)
        self._groups = source.op.groups if isinstance(source.op, ops.Grouped) else 1
        self._kept = reduced_shape(op.domain, op.axes)
        self.shape = (self._groups, math.prod(q.shape), *self._kept)
        self._q = array(views.reshape(q, (*q.shape, *[1] * len(op.domain))) if q.shape else q)
        self.arguments = self._mask, x, self._q.node, least
        self._bits, size = 8 * x.dtype.itemsize, x.dtype.itemsize
        key = integer_key(array(x)) ^ np.iinfo(signed(size)).min
        self._key = key.view(unsigned(size)).astype(unsigned(max(size, 4)))
        census = self._of_slices(_census, [array(x), *self._weights], 1)
        self.count, self.has_nan, self._weight = census
        found = [constant(0, x.dtype)] * 2 + [self.count.node, self.has_nan.node]
        ranks = bind(self.ranking[:2], {"left": found, "argument": self.arguments})
        self._ranks = list(map(array, ranks))

    def result(self, bits: int) -> Node:
        """By histograms of digits this wide, or by comparisons if that is 0."""
        low, high = self.by_histograms(bits) if bits else self.by_comparisons()
        found = [self.element(low), self.element(high), self.count.node, self.has_nan.node]
        (result,) = bind([self.ranking.result], {"left": found, "argument": self.arguments})
        return views.reshape(views.broadcast_to(result, self.shape), self._result_shape)

    def element(self, key: Any) -> Node:
        own = signed(self._dtype.itemsize)
        return of_integer_key(key.astype(own) ^ np.iinfo(own).min, self._dtype).node

    def _of_slices(self, factory: Factory, elements: list[Any], count: int) -> list[Any]:
        """A reducer's results, for each of so many quantiles."""
        axes, domain = tuple(at + 1 for at in self._axes), (count, *self._domain)
        results = folded(factory, elements, axes, domain, self._mask, is_repeated=True)
        if self._labels is not None:
            results = [_grouped(x, self._labels[None], self._groups) for x in results]
        self.reductions.append(tuple(results))
        return [array(x)[None] if self._labels is None else array(x) for x in results]

    def _at_elements(self, known: Any) -> Any:
        """What is known of each element's own slice."""
        table = array(views.broadcast_to(known.node, self.shape))
        if self._labels is None:
            return table[0]
        return _loaded(table, np.maximum(self._labels[None], 0))

    def by_comparisons(self) -> tuple[Any, Any]:
        """Each round counts the keys below each of the values that the next digit can have."""
        key, count = self._key, self.shape[1]
        total, limit = self._weight, self._q.astype(FLOAT64)
        if not self._weights:
            total, limit = array(constant(1, FLOAT64)), (self._ranks[0] + 1).astype(FLOAT64)
        goal = [*map(self._at_elements, (total, limit)), *self._weights]
        least = array(constant(0, key.dtype))
        for shift in reversed(range(0, self._bits, _COMPARED_BITS)):
            unit = array(constant(1, key.dtype)) << number(shift).astype(key.dtype)
            (least,) = self._of_slices(
                _next_digit, [key, self._at_elements(least), unit, *goal], count
            )
        if self.ranking.low is self.ranking.high and not self._weights:
            return least, least
        elements = [key, self._at_elements(least), *self._weights]
        low, following, weight = self._of_slices(_neighbours, elements, count)
        return low, where((weight / total > limit) | (weight == self._weight), low, following)

    def digit_bits(self, schedule: Schedule, share: int = 64) -> int:
        """The width of a histogram's digit. 0 if its table would exceed that share of the data."""
        if self._weights or not (schedule.has_lanes or self._labels is not None):
            return 0
        room = max(schedule.digit_bytes, math.prod(self._domain) * self._dtype.itemsize // share)
        widest = min((room // (16 * math.prod(self.shape))).bit_length() - 1, _WIDEST_DIGIT)
        if widest < _NARROWEST_DIGIT:
            return 0
        return -(-self._bits // -(-self._bits // widest))

    def by_histograms(self, bits: int) -> tuple[Any, Any]:
        """Each round counts the next digit of the keys that share a prefix with a wanted one.

        Each such prefix has a *slot*, so one round serves all the groups and quantiles.
        """
        key, kept, rank = self._key, self._kept, len(self._domain)
        (groups, count), ones = self.shape[:2], (1,) * len(self._domain)
        wanted = 2 * groups * count

        def for_each_wanted(x: Any) -> Any:
            return array(views.broadcast_to(x.node, (2, *self.shape))).reshape(wanted, *kept)

        rest = for_each_wanted(where(counting_along(0, 2, rank + 3) > 0, *self._ranks[::-1]))
        own = for_each_wanted(counting_along(0, groups, rank + 2).astype(INT32))
        slot = array(constant(0, INT32)).reshape(ones) if self._labels is None else self._labels
        found, slots = array(constant(0, key.dtype)), groups
        for top in range(self._bits, 0, -bits):
            width = min(bits, top)
            shift = number(top - width).astype(key.dtype)
            digit = ((key >> shift) & ((1 << width) - 1)).astype(INT32)
            label = where(slot >= 0, (slot << width) + digit, -1)
            counts = self._histogram(label, slots << width).reshape(slots, 1 << width, *kept)
            running = _loaded(_running_total(counts)[:, None], own[:, None])
            is_passed = running <= rest[:, None]
            chosen = np.minimum(reduced(np.add, is_passed.astype(INT32), 1)[:, 0], (1 << width) - 1)
            found = found | (chosen.astype(key.dtype) << shift)
            rest = rest - reduced(np.maximum, where(is_passed, running, 0), 1)[:, 0]
            if count == 1:
                own, slot = self._slots_by_prefix(found, shift)
            else:
                own, slot = _slots_by_bin((own << width) + chosen, label, slots << width)
            slots = wanted
        low, high = found.reshape(2, *self.shape)
        return low, high

    def _slots_by_prefix(self, found: Any, shift: Any) -> tuple[Any, Any]:
        """The slots of the wanted keys and of the elements, where each group wants only two."""
        groups, pairs = self._groups, found.reshape(2, self._groups, *self._kept)
        positions = (
            counting_along(0, 2 * groups, found.ndim)
            .astype(INT32)
            .reshape(2, groups, *[1] * len(self._kept))
        )
        own = where(pairs[0] == pairs[1], positions[0], positions).reshape(found.shape)
        labels = array(constant(0, INT32)) if self._labels is None else self._labels
        tables = (
            x[0] if self._labels is None else _loaded(x, np.maximum(labels, 0)) for x in pairs
        )
        is_low, is_high = ((self._key ^ prefix) >> shift == 0 for prefix in tables)
        return own, where(is_low, labels, where(is_high & (labels >= 0), labels + groups, -1))

    def _histogram(self, labels: Any, bins: int) -> Any:
        (count,) = folded(_count, [labels], self._axes, self._domain, self._mask)
        self.reductions.append((counts := _grouped(count, labels, bins),))
        return array(counts)


def _grouped(reduction: Node, labels: Any, groups: int) -> Node:
    return node(ops.Grouped(reduction.expect(ops.Reduce), groups), labels.node, *reduction.args)


def _loaded(table: Any, positions: Any) -> Any:
    return array(gather(table.node, [positions.node]))


def _running_total(counts: Any) -> Any:
    (result,) = builtin_running(by_ufunc(np.add), INT64, INT64, False, False, False)
    every = views.broadcast_to(EVERY_ELEMENT, counts.shape)
    return array(node(ops.Scan("sum", result, 1), every, counts.node))


def _slots_by_bin(chosen: Any, labels: Any, bins: int) -> tuple[Any, Any]:
    """As `_slots_by_prefix`, for any number. A bin's slot is the first wanted key that chose it."""
    positions = counting_along(0, len(chosen), chosen.ndim).astype(INT32)
    (first,) = folded(by_ufunc(np.minimum), [positions], (0,), chosen.shape)
    slot_of = array(_grouped(first, chosen, bins))
    slot = _loaded(slot_of[:, 0], np.maximum(labels, 0))
    return _loaded(slot_of, chosen), where((labels >= 0) & (slot < len(chosen)), slot, -1)
