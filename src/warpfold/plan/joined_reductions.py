"""Cuts a reduction into boxes, in each of which a join is just one of its operands.

Boxes that lie along kept axes each give their own results. Along reduced axes, a few elements are
folded in one unrolled expression. Otherwise each box leaves a state, and those are merged in order.
"""

from __future__ import annotations

import collections
import itertools
import math

from warpfold.graph import ops
from warpfold.graph.nodes import walk
from warpfold.graph.ops import Node, Nodes, Slices
from warpfold.plan import joins
from warpfold.plan.jobs import Box
from warpfold.plan.layout import Layout
from warpfold.plan.schedule import Schedule
from warpfold.reducers.unrolled import unrolled

#: The boxes that one job folds, in order. Several differ only along the reduced axes.
Group = tuple[Slices, ...]


class Cuts:
    """Where the axes of one reduction are cut. Each cut runs through the whole domain."""

    def __init__(self, source: Node, schedule: Schedule) -> None:
        self._source, self._reduction, self._schedule = source, source.expect(ops.Reduce), schedule
        self._parts = [[axis] for axis in joins.whole(self._reduction.domain)]
        self._k = math.prod(self._reduction.domain[axis] for axis in self._reduction.axes)
        #: The join that was cut last, which is stored if the cuts turn out not to pay.
        self.join: Node | None = None

    @property
    def _reduced_count(self) -> int:
        """How many boxes lie along the reduced axes."""
        return math.prod(len(self._parts[axis]) for axis in self._reduction.axes)

    @property
    def is_unrolled(self) -> bool:
        """Along a stack's new axis, or a short one, the states would be larger than the join."""
        count, schedule = self._reduced_count, self._schedule
        longest = schedule.most_unrolled if count == self._k else schedule.short
        return count > 1 and self._k <= longest

    @property
    def slot_count(self) -> int:
        """How many states each result is merged from, or 0 if none is stored."""
        return 0 if self.is_unrolled or self._reduced_count == 1 else self._reduced_count

    def add(self, straddling: joins.Straddling, box: Slices) -> bool:
        """Cuts wherever an operand of the join ends. False if storing it would be better."""
        self.join, axis = straddling.args[0], straddling.axis
        edges = {x.start for x in self._parts[axis]} | straddling.edges(box)
        ordered = [*sorted(edges), self._reduction.domain[axis]]
        self._parts[axis] = list(itertools.starmap(range, itertools.pairwise(ordered)))
        counts, schedule = list(map(len, self._parts)), self._schedule
        # Cuts along several axes give boxes of many shapes, and so many kernels.
        is_few = math.prod(counts) <= schedule.most_boxes or math.prod(counts) == max(counts)
        return is_few and max(counts) <= schedule.most_reduced_operands and self._can_merge()

    def _can_merge(self) -> bool:
        if not self.slot_count:
            return True
        algebra, domain = self._reduction.algebra, self._reduction.domain
        inner = [axis for axis in sorted(self._reduction.axes) if domain[axis] > 1][1:]
        is_in_order = algebra.commutative or all(len(self._parts[axis]) == 1 for axis in inner)
        states = self.slot_count * sum(field.dtype.itemsize for field in algebra.block)
        elements = self._k * max(x.dtype.itemsize for x in self._source.args if x.shape)
        return is_in_order and states <= elements * self._schedule.states_share

    def groups(self) -> dict[Group, int]:
        """What each job folds, and the slot for its state."""
        axes, parts = self._reduction.axes, self._parts.copy()
        for axis in axes if self.is_unrolled else ():
            parts[axis] = [range(at, at + 1) for at in range(self._reduction.domain[axis])]
        by_results = collections.defaultdict[Slices, list[Slices]](list)
        for box in itertools.product(*parts):
            by_results[tuple(x for axis, x in enumerate(box) if axis not in axes)].append(box)
        if self.is_unrolled:
            return {tuple(boxes): 0 for boxes in by_results.values()}
        return {(box,): slot for boxes in by_results.values() for slot, box in enumerate(boxes)}

    def unrolled(self) -> ops.Reduce:
        algebra = unrolled(self._reduction.algebra, len(self._source.args), self._k)
        return self._reduction._replace(algebra=algebra)

    def fits(self, values: Nodes) -> bool:
        """Whether a job with these operands is small enough to compile."""
        roots = values + self.unrolled().algebra.results if self.is_unrolled else values
        return sum(1 for _ in walk(roots)) <= self._schedule.largest_job

    def box(self, taken: Slices) -> Box:
        domain, axes = self._reduction.domain, self._reduction.axes
        index = Layout.counting(domain, [axis in axes for axis in range(len(domain))])
        return Box(tuple(x.start for x in taken), index.viewed(ops.Slice(taken)).squeezed())
