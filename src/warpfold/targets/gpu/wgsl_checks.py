"""What a WGSL kernel checks as it runs, since no WebGPU device promises it."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.dialects import cf, gpu
from warpfold.ir.types import i32
from warpfold.ir.value import Value
from warpfold.lower.threads import as_i32

#: In each thread, over all its loops together.
MESA_ITERATIONS = 65_535


def _id(name: str) -> Value:
    is_axial = name in ("gpu.thread_id", "gpu.grid_dim")
    return as_i32(build.emit(gpu.GridIdOp(name, "x") if is_axial else gpu.SubgroupIdOp(name)).res)


def check_subgroups(kernel: gpu.FuncOp, warp_size: int) -> None:
    """Assert that each subgroup is neighbouring threads, within one of the device's own."""
    with build.at_start_of(kernel.body.entry):
        is_in_order = build.compare("eq", _id("gpu.lane_id"), _id("gpu.thread_id") & warp_size - 1)
        message = f"the device did not run {warp_size} neighbouring threads in each subgroup"
        build.emit(cf.AssertOp(is_in_order & (_id("gpu.subgroup_size") >= warp_size), message))


def check_loops(kernel: gpu.FuncOp) -> None:
    """Assert at the end that a loop of two turns takes both. Past Mesa's limit, it takes one."""
    end = kernel.body.entry.operations.pop()
    with build.at_end_of(kernel.body):
        zero, one = build.constant(0, i32), build.constant(1, i32)
        # A compiler would unroll a loop whose length it knew.
        two = build.apply("arith.shrui", _id("gpu.grid_dim"), 31) + 2
        (last,) = build.for_loop(zero, two, one, [zero], lambda counter, _: [counter])
        message = (
            f"Mesa ends a thread's loops after {MESA_ITERATIONS:,} iterations in all, and this "
            "kernel needs more. Spread the work over more threads, or use device='cpu'."
        )
        build.emit(cf.AssertOp(last > 0, message))
        build.emit(end)
