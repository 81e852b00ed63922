"""Chooses between computing a value again and reading it from memory.

Computing again is the rule, since it needs no temporary. The exceptions cost little or no memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.graph import ops, views
from warpfold.graph.dtypes import FLOAT64, is_float
from warpfold.graph.nodes import walk
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.cutter import Reuse
from warpfold.plan.joins import stored_for_joins
from warpfold.plan.passes import Pass, PassLoops
from warpfold.plan.recomputing import stored_for_cost
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import is_costly
from warpfold.reducers.algebra import Carry, carries_in


class Storage:
    """Which values get a buffer. Some reasons show only in a plan, and `revise` acts on those."""

    def __init__(self, outputs: Sequence[Node], schedule: Schedule) -> None:
        self._outputs, self._schedule = outputs, schedule
        self.stored = stored_for_cost(outputs, stored_for_joins(outputs, schedule), schedule)
        self.reuses: set[Reuse] = set()
        #: The values stored on trial, and the choice to go back to if bands cannot hold them.
        self._trial: tuple[set[Node], set[Node], set[Reuse]] | None = None
        self._is_final = False

    def revise(self, passes: Sequence[Pass], loops: Sequence[PassLoops]) -> bool:
        """Looks at the plan that the present choice gave. True if the choice has changed."""
        if self._is_final:
            return False
        if not self.reuses and (reuses := _worth_reusing(self._outputs, passes)):
            self.reuses = reuses
        elif scans := _unrepeatable_scans(passes) - self.stored:
            self.stored, self.reuses = self.stored | scans, set()
        elif self._trial is None and (banded := _worth_banding(loops, self._schedule)):
            self._trial = banded, self.stored, self.reuses
            self.stored, self.reuses = self.stored | banded, set()
        elif self._trial and _is_held_whole(self._trial[0], loops):
            (_, self.stored, self.reuses), self._is_final = self._trial, True
        else:
            return False
        return True


def _is_held_whole(values: set[Node], loops: Sequence[PassLoops]) -> bool:
    """A buffer that is held in bands has been replaced by one that no job writes."""
    whole = (buffer for _, nest in loops for buffer in nest.buffers if buffer.is_temporary)
    return any(job.root in values for buffer in whole for job in buffer.writers)


def _costly(nodes: Sequence[Node]) -> set[Node]:
    """The nodes with a scan or a costly op between them and memory. The nodes are in postorder."""
    found: set[Node] = set()
    for source in nodes:
        is_stored = isinstance(source.op, ops.Reduce | ops.Routine | ops.Assemble)
        inherits = not is_stored and not found.isdisjoint(source.args)
        if inherits or isinstance(source.op, ops.Scan) or is_costly(source):
            found.add(source)
    return found


def _worth_banding(steps: Sequence[PassLoops], schedule: Schedule) -> set[Node]:
    """The costly elements of scans with few lines, which threads share by reading them again."""
    elements: set[Node] = set()
    for jobs, nest in steps:
        has_few_lines = nest.m < (schedule.few_columns if nest.has_columns else schedule.few_rows)
        if not has_few_lines or nest.m * nest.k < schedule.least_scanned:
            continue
        scans = (x for job in jobs.stage_of for x in job.evaluated if isinstance(x.op, ops.Scan))
        elements.update(views.under_views(arg) for scan in scans for arg in scan.args)
    nodes, scanned = list(walk(elements)), set[Node]()
    for source in nodes:
        if isinstance(source.op, ops.Scan) or not scanned.isdisjoint(source.args):
            scanned.add(source)
    return (elements & _costly(nodes)) - scanned


def _unrepeatable_scans(passes: Sequence[Pass]) -> set[Node]:
    """The scans that several passes would run, each grouping the elements and rounding its own way.

    They are stored, so that `w == w.max()` holds somewhere.
    """
    users: dict[Nodes, set[Pass]] = {}
    found = []
    for group in passes if len(passes) > 1 else ():
        for source in (x for job in group.stage_of for x in job.evaluated):
            if isinstance(source.op, ops.Scan) and _shows_its_grouping(source):
                users.setdefault(source.args, set()).add(group)
                found.append(source)
    return {source for source in found if len(users[source.args]) > 1}


def _shows_its_grouping(scan: Node) -> bool:
    """Not for sums and narrow products, whose states have some 30 bits more than their results."""
    name, result, _ = scan.expect(ops.Scan)
    if name == "sum" or (name == "prod" and scan.dtype != FLOAT64):
        return False
    return any(is_float(x.dtype) for carry in carries_in([result]) for x in Carry.of(carry).start)


def _worth_reusing(outputs: Sequence[Node], passes: Sequence[Pass]) -> set[Reuse]:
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
