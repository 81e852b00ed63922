"""A plan in words."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.plan.jobs import Buffer
from warpfold.plan.kernel import written_operands
from warpfold.plan.launch import Launch
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.passes import Pass
from warpfold.plan.planner import Plan, PlannedPass


def explain(plan: Plan) -> str:
    used = {buffer for launch in plan.launches for buffer in launch.buffers}
    described = [(x.nest, summary(x.jobs, x.nest) + _describe(x)) for x in plan.passes]
    return in_words("the cpu", described, used - set(plan.outputs))


def in_words(device: str, passes: Sequence[tuple[Nest, list[str]]], others: set[Buffer]) -> str:
    """Each pass comes with its lines. `others` are the buffers in use that are not results."""
    read = sum(_traffic(nest)[0] for nest, _ in passes)
    temporaries = sum(buffer.nbytes for buffer in others if buffer.slot is None)
    lines = [
        f"{counted(len(passes), 'pass', 'passes')} on {device}, reading {_size(read)}, "
        f"with {_size(temporaries)} of temporaries"
    ]
    for number, (_, (heading, *details)) in enumerate(passes, 1):
        lines += [f"pass {number}: {heading}", *(f"  {line}" for line in details)]
    return "\n".join(lines)


def summary(jobs: Pass, nest: Nest) -> list[str]:
    """What a pass does, on any device."""
    stages: dict[int, list[str]] = {}
    for job, stage in jobs.stage_of.items():
        if job.reduction:
            stages.setdefault(stage, []).append(job.reduction.name)
    work = ", then ".join(", ".join(names) for _, names in sorted(stages.items()))
    read, written = _traffic(nest)
    lines = [
        f"{work or 'elementwise'}; M = {nest.m:,} kept by K = {nest.k:,} reduced",
        f"reads {_size(read)}, writes {_size(written)}",
    ]
    if len(nest.stages) > 1:
        lines.append(f"each row is walked {len(nest.stages)} times, after the first from cache")
    return lines


def _describe(planned: PlannedPass) -> list[str]:
    main = planned.launches[0]
    lines = [
        f"loops, outermost first: {_loops(main)}",
        f"vectors: {main.tiling.lanes} kept by {main.tiling.span_lanes} reduced; "
        f"{counted(main.item_count, 'item', 'items')} for the threads to share",
    ]
    if len(planned.launches) > 1:
        chunks = planned.launches[-1].nest.k
        lines.append(f"K is split into {chunks} chunks, whose states are merged in order")
    return lines


def _loops(launch: Launch) -> str:
    def described(role: str, axes: Sequence[Axis]) -> list[str]:
        largest = max(range(len(nest.buffers)), key=nest.footprints.__getitem__)
        return [
            f"{role} {axis.extent:,} (stride {axis.strides[largest]:,} B)"
            for axis in axes
            if axis.extent != 1
        ]

    nest, tiling = launch.nest, launch.tiling
    return (
        ", ".join(described("kept", tiling.kept) + described("reduced", tiling.reduced)) or "none"
    )


def _traffic(nest: Nest) -> tuple[int, int]:
    """The bytes read and written. Overlapping views of one array count once."""
    written = written_operands(nest.stages, nest.stores)
    read: dict[Buffer, int] = {}
    for number, (buffer, size) in enumerate(zip(nest.buffers, nest.footprints, strict=True)):
        if number not in written and buffer.shape:
            read[buffer] = min(read.get(buffer, 0) + size, buffer.nbytes)
    return sum(read.values()), sum(nest.footprints[number] for number in written)


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size} B"
