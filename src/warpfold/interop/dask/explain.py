"""The stages of a call on Dask arrays, in words."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph import ops
from warpfold.graph.nodes import find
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


def _describe(jobs: Sequence[GridJob]) -> list[str]:
    counts, templates = jobs[0].grid.counts, [job.template for job in jobs]
    scans, reductions = find(templates, ops.Scan).values(), [*find(templates, ops.Reduce).values()]
    names = [*(f"running {x.name}" for x in scans), *(x.label for x in reductions)]
    lines = [
        f"{', '.join(dict.fromkeys(names)) or 'elementwise'}; "
        f"{counted(math.prod(counts), 'chunk', 'chunks')}, in a grid of {counts}"
    ]
    for axis in sorted({x.axis for x in scans if counts[x.axis] > 1}):
        lines.append(f"chunks are folded first, to give each its scan's start along axis {axis}")
    axes = reductions[0].axes if reductions else ()
    if (states := math.prod(counts[axis] for axis in axes)) > 1:
        lines.append(f"along axes {axes}, the states of {states:,} chunks are merged in a tree")
    return lines
