"""A GPU plan in words."""

from __future__ import annotations

from typing import Any

from warpfold.plan.explain import Described, Summary, counted, split_into
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.plans import Plan, PlannedPass


def summary(plan: Plan[GridLaunch], device: str) -> Summary:
    used = {buffer for launch in plan.launches for buffer in launch.buffers}
    for piece, _ in plan.pieces:
        used -= piece.copies.keys()
        used |= {view.host for view in piece.copies.values()}
    described = [
        Described(x.jobs, x.nest, [y.nest for _, own in x.pieces for y in own], _describe(x))
        for x in plan.passes
    ]
    return Summary(device, described, sum(x.nbytes for x in used if x.is_temporary))


def _describe(planned: PlannedPass[GridLaunch]) -> list[str]:
    launches: list[Any] = planned.pieces[0][1]
    lines = []
    if len(planned.pieces) > 1:
        lines.append(f"in {len(planned.pieces)} pieces that fit the device, of which the first has")
    if planned.nest.has_own_loops:
        return [*lines, *launches[-1].in_words()]
    main = next((x for x in launches if x.kernel.stages), launches[0])
    tile = main.kernel.tile
    lines += [
        f"{counted(main.groups, 'workgroup', 'workgroups')} of {tile.m_cluster} by "
        f"{tile.k_cluster} threads: {_strategy(main)}",
        f"each thread takes {tile.m_slice} by {tile.k_slice} elements a step, in loads of "
        f"{_load_bytes(main)} B along {tile.load_axis.upper()}",
        f"indices have {main.kernel.index_bits} bits",
    ]
    if tile.is_peeled:
        lines.append("the elements before and after a row's aligned part are loaded singly")
    if main.kernel.held is not None and len(main.kernel.stages) > 1:
        lines.append("each row stays in registers")
    if main.chunks > 1:
        how = "added atomically" if main.kernel.is_atomic else "merged in order"
        lines.append(split_into(planned.nest, f"over {main.chunks} workgroups", how))
    return lines


def _strategy(launch: GridLaunch) -> str:
    tile, warp_size = launch.kernel.tile, launch.kernel.warp_size
    if not launch.kernel.stages:
        return "elementwise"
    if tile.load_axis == "m":
        return "neighbouring threads take neighbouring columns"
    if tile.k_cluster == 1:
        return "a thread for each row"
    if tile.k_cluster <= warp_size:
        return f"{'a' if tile.k_cluster == warp_size else 'part of a'} subgroup for each row"
    return f"{'a' if tile.m_cluster == 1 else 'part of a'} workgroup for each row"


def _load_bytes(launch: GridLaunch) -> int:
    operands = (launch.kernel.operands[number] for number in launch.nest.streamed)
    return max((operand.width * operand.dtype.itemsize for operand in operands), default=0)
