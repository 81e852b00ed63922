"""A plan in words."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.plan.jobs import Buffer
from warpfold.plan.launch import Launch
from warpfold.plan.nest import Axis
from warpfold.plan.planner import Plan, PlannedPass


def explain(plan: Plan) -> str:
    used = {buffer for launch in plan.launches for buffer in launch.buffers}
    temporaries = [x for x in used if x.slot is None and x not in plan.outputs]
    read = sum(_traffic(planned)[0] for planned in plan.passes)
    lines = [
        f"{_counted(len(plan.passes), 'pass', 'passes')} on the cpu, reading {_size(read)}, "
        f"with {_size(sum(x.nbytes for x in temporaries))} of temporaries"
    ]
    for number, planned in enumerate(plan.passes, 1):
        heading, *details = _describe(planned)
        lines += [f"pass {number}: {heading}", *(f"  {line}" for line in details)]
    return "\n".join(lines)


def _describe(planned: PlannedPass) -> list[str]:
    nest, main = planned.nest, planned.launches[0]
    stages: dict[int, list[str]] = {}
    for job, stage in planned.jobs.stage_of.items():
        if job.reduction:
            stages.setdefault(stage, []).append(job.reduction.name)
    work = ", then ".join(", ".join(names) for _, names in sorted(stages.items()))
    read, written = _traffic(planned)
    lines = [
        f"{work or 'elementwise'}; M = {nest.m:,} kept by K = {nest.k:,} reduced",
        f"reads {_size(read)}, writes {_size(written)}",
        f"loops, outermost first: {_loops(main)}",
        f"vectors: {main.tiling.lanes} kept by {main.tiling.span_lanes} reduced; "
        f"{_counted(main.item_count, 'item', 'items')} for the threads to share",
    ]
    if len(nest.stages) > 1:
        lines.append(f"each row is walked {len(nest.stages)} times, after the first from cache")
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


def _traffic(planned: PlannedPass) -> tuple[int, int]:
    """The bytes read and written. Overlapping views of one array count once."""
    nest = planned.nest
    stores = [*nest.stores, *(store for stage in nest.stages for store in stage.stores)]
    written = {number for number, _ in stores}
    read: dict[Buffer, int] = {}
    for number, (buffer, size) in enumerate(zip(nest.buffers, nest.footprints, strict=True)):
        if number not in written and buffer.shape:
            read[buffer] = min(read.get(buffer, 0) + size, buffer.nbytes)
    return sum(read.values()), sum(nest.footprints[number] for number in written)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size} B"
