"""A plan in words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass
from warpfold.plan.stages import carries


class Described(NamedTuple):
    """A pass or one band of it, on any device."""

    jobs: Pass
    nest: Nest
    #: What each of its launches does.
    launches: Sequence[Nest]
    #: How it is tiled and split.
    details: list[str]


class Summary(NamedTuple):
    """A plan for any device, as far as people want to know it."""

    device: str
    steps: list[Described]
    temporary_bytes: int

    @property
    def passes(self) -> list[Pass]:
        return list(dict.fromkeys(step.jobs for step in self.steps))

    @property
    def moved_bytes(self) -> int:
        return sum(_traffic(self.steps))

    def heading(self) -> str:
        read, stored = in_bytes(_traffic(self.steps)[0]), in_bytes(self.temporary_bytes)
        return (
            f"{counted(len(self.passes), 'pass', 'passes')} on {self.device}, "
            f"reading {read}, with {stored} of temporaries"
        )

    def lines(self, *, with_tiling: bool) -> list[str]:
        passes: dict[Pass, list[Described]] = {}
        for step in self.steps:
            passes.setdefault(step.jobs, []).append(step)
        lines = []
        for number, bands in enumerate(passes.values(), 1):
            main = max(bands, key=lambda x: sum(x.nest.footprints))
            heading, *details = _summary(main, bands)
            details += main.details if with_tiling or main.nest.has_own_loops else []
            lines += [f"pass {number}: {heading}", *(f"  {line}" for line in details)]
        return lines


def _summary(main: Described, bands: Sequence[Described]) -> list[str]:
    jobs, nest = main.jobs, main.nest
    stages: dict[int, list[str]] = {}
    # A box that stores its state has a job for each field.
    distinct = {job.root if job.box else job: job for job in jobs.stage_of}
    for job in distinct.values():
        names = stages.setdefault(jobs.stage_of[job], [])
        names += [x for name in job.scans if (x := f"running {name}") not in names]
        names += [job.routine.name] if job.routine else []
        names += [job.reduction.label] if job.reduction and not job.routine else []
        names += [f"{job.tabulation.op.names} by key"] if job.tabulation else []
    work = ", then ".join(", ".join(names) for _, names in sorted(stages.items()) if names)
    k = math.prod(n for n, reduced in zip(jobs.shape, jobs.is_reduced, strict=True) if reduced)
    m = math.prod(n for n, reduced in zip(jobs.shape, jobs.is_reduced, strict=True) if not reduced)
    read, written = _traffic(bands)
    lines = [
        f"{work or 'elementwise'}; M = {m:,} kept by K = {k:,} reduced",
        f"reads {in_bytes(read)}, writes {in_bytes(written)}",
    ]
    if len(nest.stages) > 1:
        lines.append(f"each row is walked {len(nest.stages)} times, after the first from cache")
    if (count := sum(x.nest.stages == nest.stages for x in bands)) > 1:
        lines.append(f"in {count:,} bands, one after another")
    return lines


def split_into(nest: Nest, chunks: str, how: str = "merged in order") -> str:
    if any(map(carries, nest.stages)):
        return f"K is split {chunks}, which are folded first to give each its scan's start"
    return f"K is split {chunks}, whose states are {how}"


def _traffic(steps: Sequence[Described]) -> tuple[int, int]:
    """The bytes read and written, states aside. Overlapping views of one array count once."""
    read = written = 0
    for step in steps:
        for nest in step.launches:
            targets, sizes = nest.written, dict[Buffer, int]()
            for number in nest.used_operands.intersection(range(len(step.nest.buffers))):
                buffer, size = nest.buffers[number], nest.footprints[number]
                if number in targets:
                    written += size
                elif buffer.shape:
                    sizes[buffer] = min(sizes.get(buffer, 0) + size, buffer.nbytes)
            read += sum(sizes.values())
    return read, written


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def in_bytes(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size} B"
