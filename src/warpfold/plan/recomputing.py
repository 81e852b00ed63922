"""Chooses the values that cost less to store than to compute again, to run or to compile.

A job spells out each node once for every path of views that leads to it. Unchecked, n successive
writes would give 2**n copies, and n normalisations would give n jobs of up to n steps each.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import domain_of, reduction_depths, walk
from warpfold.graph.ops import Node
from warpfold.plan import paths
from warpfold.plan.paths import Path
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import instructions_of

_IN_MEMORY = ops.Input | ops.Iota | ops.Reduce | ops.Planned


class _Size(NamedTuple):
    """Of the expression between a node and memory."""

    nodes: int
    instructions: int


class _Job(NamedTuple):
    root: Node
    #: The join of which it stores or reduces one operand, and which that is.
    join: Node | None = None
    operand: int = 0

    @property
    def domain(self) -> Shape:
        return domain_of(self.root) if self.join is None else self.join.args[self.operand].shape

    def through(self, join: Node, operand: int) -> _Job:
        """The job that reads one operand of a join."""
        is_apart = self.root is join or isinstance(self.root.op, ops.Reduce | ops.Planned)
        return _Job(self.root, join, operand) if is_apart else self


_Use = tuple[_Job, Path]


def stored_for_cost(
    outputs: Sequence[Node], stored: Collection[Node], schedule: Schedule
) -> set[Node]:
    """The nodes in `stored`, and those that their cost or the schedule's size limits add."""
    nodes, chosen = list(walk(outputs)), set(stored)
    sizes = _cut_long_expressions(nodes, chosen, schedule)
    _cut_repeated_expressions(nodes, outputs, sizes, chosen, schedule)
    return chosen


def _cut_long_expressions(
    nodes: Sequence[Node], stored: set[Node], schedule: Schedule
) -> dict[Node, _Size]:
    """Adds to `stored`, from the inputs up. Gives the size of each expression that is left."""
    last_user = {arg: source for source in nodes for arg in source.args}
    scans = {source for source in nodes if isinstance(source.op, ops.Scan)}
    expressions: dict[Node, set[Node]] = {}
    sizes, costs = {}, {source: instructions_of(source) for source in nodes}
    for source in nodes:
        below = [expressions.get(arg, {arg}) for arg in source.args]
        if isinstance(source.op, ops.Assemble):
            below = [max(below, key=len)]  # A box reads one operand.
        own = {source}.union(*below)
        for arg in source.args:
            if last_user[arg] is source:
                expressions.pop(arg, None)
        if isinstance(source.op, _IN_MEMORY) or source in stored or not source.args:
            continue
        is_long = len(own) > schedule.longest_expression or len(own & scans) > schedule.most_scans
        if is_long and not isinstance(source.op, ops.View):
            stored.add(source)
        else:
            expressions[source] = own
            sizes[source] = _Size(len(own), sum(map(costs.__getitem__, own)))
    return sizes


def _cut_repeated_expressions(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    sizes: dict[Node, _Size],
    stored: set[Node],
    schedule: Schedule,
) -> None:
    """Adds to `stored`, from the results down, following each job along its paths."""
    uses = collections.defaultdict[Node, set[_Use]](set)
    spelled = collections.Counter[_Job]()
    depths = reduction_depths(nodes)
    for output in outputs:
        uses[output].add((_Job(output), ()))

    def is_too_much(source: Node, own: Collection[_Use]) -> bool:
        has_long_path = any(len(path) > schedule.longest_path for _, path in own)
        if isinstance(source.op, ops.View):
            return has_long_path and not isinstance(source.op, ops.Broadcast)
        operands = 1 if isinstance(source.op, ops.Assemble) else len(source.args)
        size = max(spelled[job] for job, _ in own) + len(own) * operands
        is_repeated = (len(own) - 1) * sizes[source].nodes > schedule.most_repeated_nodes
        is_large = has_long_path or is_repeated or size > schedule.largest_job
        return is_large or _pays_to_store(source, sizes[source].instructions, own, depths, schedule)

    for source in reversed(nodes):
        own, op = uses.pop(source), source.op
        if source in sizes and is_too_much(source, own):
            stored.add(source)
        if source in stored or isinstance(op, _IN_MEMORY):
            own = {(_Job(source), ())}
        for place, arg in enumerate(source.args):
            if isinstance(op, ops.Assemble):
                uses[arg] |= {(job.through(source, place), path) for job, path in own}
                continue
            shape = domain_of(source)
            for job, path in own:
                if isinstance(op, ops.View):
                    uses[arg].add((job, paths.through_view(op, source, path)[1]))
                elif (use := (job, paths.broadcast(arg, shape, path)[1])) not in uses[arg]:
                    uses[arg].add(use)
                    spelled[job] += 1


def _pays_to_store(
    source: Node, cost: int, uses: Collection[_Use], depths: Mapping[Node, int], schedule: Schedule
) -> bool:
    """`depths` has the length of the longest chain of reductions that leads to each node."""
    if cost <= schedule.free_cost or (size := math.prod(source.shape)) <= 1:
        return False
    # Jobs over the same axes, of which neither needs the other, will share a loop and its values.
    loops = {
        (job.domain, getattr(job.root.op, "axes", None), depths[job.root], path)
        for job, path in uses
        if not _selects(job.root)
    }
    domains = [math.prod(domain) for domain, *_ in loops]
    # The routines of a selection walk its elements about once between them.
    domains += [size] * any(_selects(job.root) for job, _ in uses)
    # What a reduction feeds is computed once for each row of its pass, however it is broadcast.
    evaluations = sum(min(x, size) if depths[source] else x for x in domains)
    if evaluations < schedule.least_elements_to_store:
        return False
    price = schedule.storing_cost * (1 + schedule.memory_weight * size / max(domains))
    return (evaluations - size) * (cost - schedule.free_cost) > size * price


def _selects(source: Node) -> bool:
    return isinstance(source.op, ops.Routine) and source.op.purpose != "window"
