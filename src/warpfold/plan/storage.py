"""Chooses between computing a value again and reading it from memory.

Computing again is the rule, since it needs no temporary. The exceptions cost little or no memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph.nodes import VIEWS, Node, walk
from warpfold.plan.cutter import Reuse
from warpfold.plan.passes import Pass
from warpfold.plan.work import is_costly

# A value is stored if each element is used this often, so it is 3% of what it is broadcast to.
_LEAST_USES = 32
# Over fewer elements than this, another launch costs more than it saves.
_LEAST_ELEMENTS = 1 << 16


def _costly(nodes: Sequence[Node]) -> set[Node]:
    """Those with a scan or a costly op between them and memory. The nodes are in postorder."""
    found: set[Node] = set()
    for source in nodes:
        inherits = source.op not in ("reduce", "assemble") and not found.isdisjoint(source.args)
        if inherits or source.op == "scan" or is_costly(source.op):
            found.add(source)
    return found


def worth_storing(outputs: Sequence[Node]) -> set[Node]:
    """Small costly values that are broadcast over much data, such as cos(latitude)."""
    nodes = list(walk(outputs))
    costly, stored = _costly(nodes), set()
    # What a reduction feeds stays in its pass, where it is computed once for each row.
    reduced: set[Node] = set()
    for user in nodes if costly else ():
        if user.op == "reduce" or not reduced.isdisjoint(user.args):
            reduced.add(user)
        size = math.prod(user.attribute.domain if user.op == "reduce" else user.shape)
        for source in user.args if size >= _LEAST_ELEMENTS and user.op not in VIEWS else ():
            while source.op in VIEWS:
                (source,) = source.args
            is_small = 1 < math.prod(source.shape) <= size // _LEAST_USES
            if is_small and source in costly and source not in reduced:
                stored.add(source)
    return stored


def worth_reusing(outputs: Sequence[Node], passes: Sequence[Pass]) -> set[Reuse]:
    """Costly results that another pass would compute too. They are in memory anyway."""
    if len(passes) < 2:
        return set()
    results = _costly(list(walk(outputs))).intersection(outputs)
    return {
        (job.root, source)
        for group in passes
        for job in group.stage_of
        for source in results.intersection(job.evaluated)
        if all(other.root is not source for other in group.stage_of)
    }
