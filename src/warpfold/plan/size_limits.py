"""Chooses the values to store so that no job, and no plan, grows faster than the graph.

A job spells out each node once for every path of views that leads to it. Unchecked, n successive
writes would give 2**n copies, and n normalisations would give n jobs of up to n steps each.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Sequence

from warpfold.graph import ops
from warpfold.graph.nodes import walk
from warpfold.graph.ops import Node
from warpfold.plan import paths
from warpfold.plan.paths import Path
from warpfold.plan.schedule import Schedule

_IN_MEMORY = ops.Input | ops.Iota | ops.Reduce | ops.Assemble


def stored_for_size(
    outputs: Sequence[Node], stored: Collection[Node], schedule: Schedule
) -> set[Node]:
    """The nodes in `stored`, and those that the schedule's size limits add to them."""
    nodes, chosen = list(walk(outputs)), set(stored)
    sizes = _cut_long_expressions(nodes, chosen, schedule)
    _cut_repeated_expressions(nodes, outputs, sizes, chosen, schedule)
    return chosen


def _cut_long_expressions(
    nodes: Sequence[Node], stored: set[Node], schedule: Schedule
) -> dict[Node, int]:
    """Adds to `stored`, from the inputs up. Gives the size of each expression that is left."""
    last_user = {arg: source for source in nodes for arg in source.args}
    scans = {source for source in nodes if isinstance(source.op, ops.Scan)}
    expressions: dict[Node, set[Node]] = {}
    sizes = {}
    for source in nodes:
        own = {source}.union(*(expressions.get(arg, (arg,)) for arg in source.args))
        for arg in source.args:
            if last_user[arg] is source:
                expressions.pop(arg, None)
        if isinstance(source.op, _IN_MEMORY) or source in stored or not source.args:
            continue
        is_long = len(own) > schedule.longest_expression or len(own & scans) > schedule.most_scans
        if is_long and not isinstance(source.op, ops.View):
            stored.add(source)
        else:
            expressions[source], sizes[source] = own, len(own)
    return sizes


def _cut_repeated_expressions(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    sizes: dict[Node, int],
    stored: set[Node],
    schedule: Schedule,
) -> None:
    """Adds to `stored`, from the results down, following each job along its paths."""
    uses = collections.defaultdict[Node, set[tuple[Hashable, Path]]](set)
    spelled = collections.Counter[Hashable]()
    for output in outputs:
        uses[output].add((output, ()))

    def is_too_much(source: Node, own: Collection[tuple[Hashable, Path]]) -> bool:
        has_long_path = any(len(path) > schedule.longest_path for _, path in own)
        if isinstance(source.op, ops.View):
            return has_long_path and not isinstance(source.op, ops.Broadcast)
        size = max(spelled[job] for job, _ in own) + len(own) * len(source.args)
        is_repeated = (len(own) - 1) * sizes[source] > schedule.most_repeated_nodes
        return has_long_path or is_repeated or size > schedule.largest_job

    for source in reversed(nodes):
        own, op = uses.pop(source), source.op
        if source in sizes and is_too_much(source, own):
            stored.add(source)
        if source in stored or isinstance(op, _IN_MEMORY):
            own = {(source, ())}
        for place, arg in enumerate(source.args):
            if isinstance(op, ops.Assemble):
                uses[arg].add(((source, place), ()))
                continue
            shape = op.domain if isinstance(op, ops.Reduce) else source.shape
            for job, path in own:
                if isinstance(op, ops.View):
                    uses[arg].add((job, paths.through_view(op, source, path)[1]))
                elif (use := (job, paths.broadcast(arg, shape, path)[1])) not in uses[arg]:
                    uses[arg].add(use)
                    spelled[job] += 1
