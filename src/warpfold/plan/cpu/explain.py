"""A CPU plan in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpfold.plan.cpu.launch import Launch
from warpfold.plan.explain import Described, Summary, counted, split_into
from warpfold.plan.nest import Nest
from warpfold.plan.plans import Plan
from warpfold.plan.reuse import shared_places


def summary(plan: Plan[Launch]) -> Summary:
    used = [launch.buffers for launch in plan.launches]
    places = shared_places(used, (x for buffers in used for x in buffers if x.is_temporary))
    described = [
        Described(x.jobs, nest, [launch.nest for launch in launches], _describe(nest, launches))
        for x in plan.passes
        for (nest, _), launches in x.pieces
    ]
    return Summary("the cpu", described, sum(x.nbytes for x in set(places.values())))


def _describe(nest: Nest, launches: Sequence[Any]) -> list[str]:
    main = launches[0]
    if nest.has_own_loops:
        return list(main.in_words())
    lines = [
        f"loops, outermost first: {_loops(main)}",
        f"vectors: {main.tiling.lanes} kept by {main.tiling.span_lanes} reduced; "
        f"{counted(main.item_count, 'item', 'items')} for the threads to share",
    ]
    if main.tiling.is_screened:
        lines.append("a block is tested first, and skipped if it cannot change the result")
    if len(launches) > 1:
        states = main.buffers[-1]
        lines.append(split_into(nest, f"into {states.shape[0]} chunks"))
    return lines


def _loops(launch: Launch) -> str:
    nest, tiling = launch.nest, launch.tiling
    largest = max(range(len(nest.buffers)), key=nest.footprints.__getitem__)
    loops = [
        f"{role} {axis.extent:,} (stride {axis.strides[largest]:,} B)"
        for role, axes in (("kept", tiling.kept), ("reduced", tiling.reduced))
        for axis in axes
        if axis.extent != 1
    ]
    return ", ".join(loops) or "none"
