"""A GPU plan in words."""

from __future__ import annotations

from warpfold.plan.explain import counted, in_words, summary
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.grid.planner import GridPass, GridPlan
from warpfold.plan.kernel import takes_states


def explain(plan: GridPlan, device: str) -> str:
    used = {buffer for launch in plan.launches for buffer in launch.buffers}
    for piece in plan.pieces:
        used -= piece.windows.keys()
        used |= {window.host for window in piece.windows.values()}
    described = [(x.nest, summary(x.jobs, x.nest) + _describe(x)) for x in plan.passes]
    return in_words(device, described, used - set(plan.outputs))


def _describe(planned: GridPass) -> list[str]:
    launches = planned.pieces[0].launches
    main = next((x for x in launches if x.kernel.stages), launches[0])
    tile, lines = main.kernel.tile, []
    if len(planned.pieces) > 1:
        lines.append(f"in {len(planned.pieces)} pieces that fit the device, of which the first has")
    lines += [
        f"{counted(main.groups, 'workgroup', 'workgroups')} of {tile.m_cluster} by "
        f"{tile.k_cluster} threads: {_strategy(main)}",
        f"each thread takes {tile.m_slice} by {tile.k_slice} elements a step, in loads of "
        f"{_load_bytes(main)} B along {tile.load_axis.upper()}",
        f"indices have {main.kernel.index_bits} bits",
    ]
    if main is not launches[-1] and takes_states(launches[-1].kernel.stages):
        how = "added atomically" if main.kernel.is_atomic else "merged in order"
        lines.append(f"K is split over {main.chunks} workgroups, whose states are {how}")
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
