"""Rotations, broadcasts, ballots and subgroup barriers, as shuffles and workgroup barriers."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, vector, wf
from warpfold.ir.types import ScalarType, VectorType, i32, i64, index, lane_count
from warpfold.ir.value import Value
from warpfold.lower.errors import refusal
from warpfold.lower.rewrite import rewrite
from warpfold.lower.sites import Sites
from warpfold.lower.threads import as_i32, lane_bit, lane_id, shuffle, union_of_lanes
from warpfold.lower.uniformity import Varies, control_of

_EXCHANGES = (gpu.RotateOp, gpu.SubgroupBroadcastOp, wf.BallotOp, wf.SubgroupBarrierOp)


def expand_exchanges(
    module: Operation, warp_size: int, keep: Callable[[Operation], bool] = lambda _: False
) -> None:
    """Expand all but those that `keep` chooses. `expand_collectives` takes over from there."""
    chosen = dict.fromkeys(x for x in module.walk() if isinstance(x, _EXCHANGES) and not keep(x))
    if not chosen:
        return
    sites, control = Sites(module), control_of(module)
    sites.assert_width(chosen, warp_size)

    def expand(operation: Operation) -> Value | list[Value] | None:
        if operation not in chosen:
            return None
        if isinstance(operation, gpu.RotateOp):
            return _rotate(operation, warp_size)
        if isinstance(operation, gpu.SubgroupBroadcastOp):
            return _broadcast(operation, warp_size)
        if isinstance(operation, wf.BallotOp):
            return _ballot(operation, warp_size)
        # A shuffle would make the lanes meet, but it orders no memory.
        threads = sites[operation].workgroup_size
        if control[operation] != Varies.NEVER and not (threads and threads <= warp_size):
            raise refusal(
                operation,
                "is a workgroup barrier on this target, but some subgroups may not reach it; "
                "move it out of the control flow that varies by thread",
            )
        return build.emit(gpu.BarrierOp()).results

    rewrite(module, [expand])


def _rotate(operation: gpu.RotateOp, warp_size: int) -> list[Value]:
    lane, width = as_i32(lane_id()), operation.width
    if width > warp_size:
        raise refusal(operation, f"spans {width} lanes, and a subgroup has only {warp_size}")
    read = shuffle("idx", operation.value, (lane + operation.offset) & (width - 1), width)
    return [read.res, build.compare("ult", lane, width)]


def _ballot(operation: wf.BallotOp, warp_size: int) -> Value:
    element = operation.res.element
    if element.bits < warp_size:
        raise refusal(operation, f"of {warp_size} lanes does not fit in {element}; use i64")
    vote = build.select(operation.predicate, lane_bit(warp_size), 0)
    return build.resize(union_of_lanes(vote), element)


def _broadcast(operation: gpu.SubgroupBroadcastOp, warp_size: int) -> Value:
    value, lane, type_ = operation.value, operation.lane, operation.value.type
    assert isinstance(type_, ScalarType | VectorType)
    if lane is None:
        lane = build.resize(build.apply("math.cttz", union_of_lanes(lane_bit(warp_size))), i32)
    # A shuffle takes no index, and only vectors of one dimension.
    is_index, is_block = type_.element == index, type_ != type_.element and len(type_.shape) != 1
    if is_block:
        value = build.emit(vector.ShapeCastOp(value, (lane_count(type_),))).res
    if is_index:
        value = build.cast("index_cast", value, i64)
    value = shuffle("idx", value, lane, warp_size).res
    if is_index:
        value = build.cast("index_cast", value, index)
    return build.emit(vector.ShapeCastOp(value, type_.shape)).res if is_block else value
