"""The stages of a call on Dask arrays, in words."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph import ops
from warpfold.graph.keys import without_keys
from warpfold.graph.nodes import find, walk
from warpfold.interop.dask.translation import GridJob
from warpfold.plan.explain import counted
from warpfold.runtime import options


def in_words(stages: Sequence[Sequence[GridJob]]) -> str:
    device = options.placement().device or "the cpu"
    lines = [f"{counted(len(stages), 'stage', 'stages')} of Dask tasks on {device}"]
    for number, jobs in enumerate(stages, 1):
        heading, *details = _describe(jobs)
        lines += [f"stage {number}: {heading}", *(f"  {line}" for line in details)]
    return "\n".join(lines)


def _routine_name(op: ops.Op) -> str:
    if isinstance(op, ops.Windowed):
        return f"rolling {op.within.name}"
    if isinstance(op, ops.TopK):
        return f"top {op.k}"
    return op.name if isinstance(op, ops.Select) else ""


def _describe(jobs: Sequence[GridJob]) -> list[str]:
    counts, templates = jobs[0].grid.counts, [job.template for job in jobs]
    plain = [without_keys(x).op for x in walk(templates)]
    scans = [op for op in plain if isinstance(op, ops.Scan)]
    reductions = [op for op in plain if isinstance(op, ops.Reduce)]
    names = [*(f"running {x.name}" for x in scans), *(x.label for x in reductions)]
    names += [name for job in jobs if (name := _routine_name(without_keys(job.source).op))]
    names += ["indexed loads"] * bool(find(templates, ops.Gather))
    lines = [
        f"{', '.join(dict.fromkeys(names)) or 'elementwise'}; "
        f"{counted(math.prod(counts), 'chunk', 'chunks')}, in a grid of {counts}"
    ]
    if jobs[0].note:
        lines.append(jobs[0].note)
    grouped = find(templates, ops.Grouped).values()
    for groups in sorted({op.groups for op in grouped if not isinstance(op.within, ops.Select)}):
        lines.append(f"each chunk has a table of states for {counted(groups, 'group', 'groups')}")
    if find(templates, ops.Ranged):
        lines.append("each chunk has a state for its part of every range")
    if not reductions and len(counts) > len(jobs[0].source.shape):
        lines.append("each chunk of the table loads the elements it holds, which merge in a tree")
    for axis in sorted({x.axis for x in scans if counts[x.axis] > 1}):
        lines.append(f"chunks are folded first, to give each its scan's start along axis {axis}")
    axes = reductions[0].axes if reductions else ()
    if (states := math.prod(counts[axis] for axis in axes)) > 1:
        lines.append(f"along axes {axes}, the states of {states:,} chunks are merged in a tree")
    return lines
