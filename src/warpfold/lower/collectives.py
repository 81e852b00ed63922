"""The pass that turns reductions and scans over threads into shuffles and shared memory."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, wf
from warpfold.ir.dialects.gpu.collectives import ClusteredOp, CollectiveOp
from warpfold.ir.dialects.gpu.matrices import MatrixOp
from warpfold.ir.value import types_of
from warpfold.lower.combiners import State, combiner_of
from warpfold.lower.errors import refusal
from warpfold.lower.rewrite import rewrite
from warpfold.lower.sites import Site, Sites
from warpfold.lower.subgroups import ActiveLanes, TeamLanes, is_ballot
from warpfold.lower.threads import Team
from warpfold.lower.uniformity import WORKGROUP_COLLECTIVES, mark_uniform
from warpfold.lower.workgroups import Workgroup

_NEED_OTHER_THREADS = (
    *(CollectiveOp, MatrixOp, gpu.ShuffleOp, gpu.RotateOp, gpu.SubgroupBroadcastOp),
    *(gpu.BarrierOp, wf.SubgroupBarrierOp),
)


def expand_collectives(
    module: Operation, warp_size: int, keep: Callable[[CollectiveOp], bool] = lambda _: False
) -> None:
    """Expand all but the ballots and those that `keep` chooses, once `uniform` is inferred."""
    collectives = [x for x in module.walk() if isinstance(x, CollectiveOp)]
    if not collectives:
        return
    mark_uniform(module)
    sites = Sites(module)
    chosen = {x: sites[x] for x in collectives if not (keep(x) or is_ballot(x))}
    for operation in chosen:
        _require_expandable(operation, sites, warp_size)
    sites.assert_width(chosen, warp_size)

    def expand(operation: Operation) -> State | None:
        if isinstance(operation, CollectiveOp) and operation in chosen:
            return _expand(operation, chosen[operation], warp_size)
        return None

    # Function by function, so that the modules stay whole while symbols are added to them.
    for owner in dict.fromkeys(site.owner for site in chosen.values()):
        rewrite(owner, [expand])


def _require_expandable(operation: CollectiveOp, sites: Sites, warp_size: int) -> None:
    if isinstance(operation, WORKGROUP_COLLECTIVES) and not operation.uniform:
        if not sites[operation].kernels:
            raise refusal(
                operation,
                "needs barriers, but no kernel calls its function, so it is not known which "
                "threads reach it; mark it `uniform` if all of a workgroup do",
            )
        raise refusal(
            operation,
            "needs barriers, but some threads of the workgroup may not reach it; move it out of "
            "the control flow that varies by thread, or mark it `uniform` if all or none do",
        )
    if isinstance(operation, ClusteredOp) and (size := operation.cluster_size):
        stride = operation.cluster_stride
        if size * stride > warp_size:
            raise refusal(
                operation,
                f"has clusters of size {size} and stride {stride}, which span more than a "
                f"subgroup of {warp_size} lanes; use smaller clusters or wider subgroups",
            )
    for inner in (y for x in (operation, *sites.callees(operation)) for y in x.walk()):
        if inner is not operation and isinstance(inner, _NEED_OTHER_THREADS):
            raise refusal(
                operation,
                f"combines with '{inner.name}', which needs other threads; "
                "compute that before or after the region",
            )


def _expand(operation: CollectiveOp, site: Site, warp_size: int) -> State:
    count = len(operation.results)
    state, first = operation.operands[:count], operation.operands[count:]
    combiner = combiner_of(operation, site)
    if isinstance(operation, WORKGROUP_COLLECTIVES):
        workgroup = Workgroup(site, warp_size, types_of(state), combiner)
        is_scan = isinstance(operation, wf.ScanOp)
        return workgroup.scan(state, first) if is_scan else workgroup.reduce(state)
    lanes = (
        TeamLanes(Team.workgroup(site.workgroup_size, warp_size))
        if operation.uniform
        else ActiveLanes(warp_size, site.workgroup_size)
    )
    if isinstance(operation, ClusteredOp):
        return lanes.reduce(state, combiner, operation.cluster_size, operation.cluster_stride)
    scanned = lanes.scan(state, combiner)
    return lanes.shift(scanned, first) if first else scanned
