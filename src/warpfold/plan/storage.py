"""Chooses between computing a value again and reading it from memory.

Computing again is the rule, since it needs no temporary. The exceptions cost little or no memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph.dtypes import FLOAT64, is_float
from warpfold.graph.nodes import VIEWS, Node, walk
from warpfold.plan.bands import Step
from warpfold.plan.cutter import Reuse
from warpfold.plan.passes import Pass
from warpfold.plan.work import is_costly
from warpfold.reducers.algebra import Nodes, Scan, carries_in

# A value is stored if each element is used this often, so it is 3% of what it is broadcast to.
_LEAST_USES = 32
# Over fewer elements than this, another launch costs more than it saves.
_LEAST_ELEMENTS = 1 << 16
# From this size, each band of a scan still has work for several threads.
_LEAST_SCANNED = 1 << 22
# From this many, lines are shared out whole.
_FEW_ROWS, _FEW_COLUMNS = 16, 256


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
        is_large = size >= _LEAST_ELEMENTS and user.op not in VIEWS
        for source in map(_under_views, user.args if is_large else ()):
            is_small = 1 < math.prod(source.shape) <= size // _LEAST_USES
            if is_small and source in costly and source not in reduced:
                stored.add(source)
    return stored


def worth_banding(steps: Sequence[Step]) -> set[Node]:
    """The costly elements of scans with few lines, which threads share by reading them again."""
    stored = set()
    for jobs, nest in steps:
        has_few_lines = nest.m < (_FEW_COLUMNS if nest.has_columns else _FEW_ROWS)
        if not has_few_lines or nest.m * nest.k < _LEAST_SCANNED:
            continue
        scans = (x for job in jobs.stage_of for x in job.evaluated if x.op == "scan")
        for source in {_under_views(arg) for scan in scans for arg in scan.args}:
            nodes = list(walk([source]))
            if source in _costly(nodes) and all(x.op != "scan" for x in nodes):
                stored.add(source)
    return stored


def _under_views(source: Node) -> Node:
    while source.op in VIEWS:
        (source,) = source.args
    return source


def unrepeatable_scans(passes: Sequence[Pass]) -> set[Node]:
    """Those that several passes would run, each grouping the elements, and rounding, its own way.

    Stored, `w == w.max()` holds somewhere.
    """
    users: dict[Nodes, set[Pass]] = {}
    found = []
    for group in passes if len(passes) > 1 else ():
        for source in (x for job in group.stage_of for x in job.evaluated):
            if source.op == "scan" and _shows_its_grouping(source):
                users.setdefault(source.args, set()).add(group)
                found.append(source)
    return {source for source in found if len(users[source.args]) > 1}


def _shows_its_grouping(scan: Node) -> bool:
    """The states of sums, and of narrow products, have some 30 bits more than their results."""
    name, result, _ = scan.attribute
    if name == "sum" or (name == "prod" and scan.dtype != FLOAT64):
        return False
    return any(is_float(x.dtype) for carry in carries_in([result]) for x in Scan.of(carry).start)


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
