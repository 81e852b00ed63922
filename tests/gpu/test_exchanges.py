"""Rotations, broadcasts, ballots and subgroup barriers: their meaning, faults and lowering."""

import re

import numpy as np
import pytest
from support.core_runs import assert_agrees
from support.gpu_compilers import clang_hip, clang_metal, nvrtc
from support.lowering import kernel_text, lowered, named, run_both
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold import gpu


@gpu.kernel
def exchanges(x, out):
    i = gpu.thread_id()
    turned, is_valid = gpu.rotate(x[i], -1, 4)
    out[0, i] = turned if is_valid else -1
    out[1, i], out[2, i] = gpu.subgroup_broadcast((x[i], i), 2)
    out[3, i] = gpu.ballot(x[i] % 3)
    if i % 4:
        out[4, i], out[5, i] = gpu.subgroup_broadcast(x[i]), gpu.ballot(True)


@pytest.mark.parametrize(("width", "threads"), [(4, 8), (32, 44), (64, 128)])
def test_results_before_and_after_lowering(width, threads):
    x, out = np.arange(threads) * 7 + 1, np.zeros((6, threads), np.int64)
    i = np.arange(threads)
    lane, first, is_active = i % width, i - i % width, i % 4 != 0

    def mask(holds):
        return np.bitwise_or.reduceat(holds.astype(np.int64) << lane, i[::width])[i // width]

    expected = [np.where(lane < 4, x[first + (lane - 1) % 4], -1), x[first + 2], first + 2]
    expected += [mask(x % 3 != 0), x[first + 1] * is_active, mask(is_active) * is_active]
    text = exchanges.source(x, out, block=threads, warp_size=width)
    exchanges(x, out, block=threads, warp_size=width)
    np.testing.assert_array_equal(out, expected)
    module, _ = run_both(text, "shuffles", (threads, 1, 1), [x, out * 0], width)
    assert not named(module, "wf.", "gpu.rotate", "gpu.subgroup_broadcast")


BROADCASTS = """%two = arith.constant 2 : i32
    %tile = vector.broadcast %t : index to vector<2x2xindex>
    %point = vector.broadcast %t : index to vector<index>
    %0 = gpu.subgroup_broadcast %tile, specific_lane %two : vector<2x2xindex>
    %1 = gpu.subgroup_broadcast %point, first_active_lane : vector<index>
    %is_late = arith.cmpi ugt, %t, %c1 : index
    %2 = "wf.ballot"(%is_late) : (i1) -> i32
    "wf.subgroup_barrier"() : () -> ()
    vector.print %0 : vector<2x2xindex>
    vector.print %1 : vector<index>
    vector.print %2 : i32"""


@needs_mlir
def test_mlir_reads_the_expansions_and_core_form_runs_them():
    text = kernel_text("", BROADCASTS, block=(8, 1, 1))
    assert "gpu.subgroup_broadcast" in mlir_opt(str(lowered(text, "mlir", 4)))
    expanded = mlir_opt(str(lowered(text, "shuffles", 4)))
    assert_agrees(expanded, block=(8, 1, 1), warp_size=4)


def passes_on(partner, wait):
    @gpu.kernel
    def kernel(out):
        i, tile = gpu.thread_id(), gpu.shared(64, np.int64)
        tile[i] = i
        wait()
        out[i] = tile[i ^ partner]
        wait()
        tile[i] = 0

    return kernel


def test_a_subgroup_barrier_orders_its_own_lanes_only():
    out = np.zeros(64, np.int64)
    passes_on(31, gpu.subgroup_barrier)(out, block=64)
    assert (out == np.arange(64) ^ 31).all()
    for kernel in (passes_on(32, gpu.subgroup_barrier), passes_on(1, lambda: gpu.ballot(True))):
        with pytest.raises(gpu.SimulationError, match="data race"):
            kernel(out, block=64)


def test_an_atomic_carries_what_a_subgroup_barrier_ordered():
    @gpu.kernel
    def last_one_reads(parts, count, out, *, waits):
        i, ticket = gpu.thread_id(), 0
        parts[gpu.block_id(), i] = i
        if waits[0]:
            gpu.subgroup_barrier()
        if i == 0:
            ticket = gpu.atomic(count, 0, "add", 1)
        if waits[1]:
            gpu.subgroup_barrier()
        if gpu.subgroup_broadcast(ticket) == 1:
            out[i] = parts[0, i]

    def launch(*waits):
        arrays = np.zeros((2, 32), int), np.zeros(1, int), np.zeros(32, int)
        last_one_reads(*arrays, waits=waits, grid=2, block=32)

    launch(True, True)
    for waits in ((False, True), (True, False)):
        with pytest.raises(gpu.SimulationError, match="data race"):
            launch(*waits)


@gpu.kernel
def in_some(out, *, count, compute):
    if gpu.thread_id() < count:
        out[gpu.thread_id()] = compute(gpu.thread_id())


def waited(i):
    gpu.subgroup_barrier()
    return i


@pytest.mark.parametrize(
    ("count", "compute", "message"),
    [
        (5, waited, "only 5 of the 32 threads of a subgroup reach this barrier"),
        (5, lambda i: gpu.subgroup_broadcast(i, 5), "invalid shuffle result"),
        (32, lambda i: gpu.subgroup_broadcast(i, 32), "invalid shuffle result"),
        (32, lambda i: gpu.subgroup_broadcast(i, i), "different lanes to broadcast from"),
        (5, lambda i: gpu.rotate(i, 1, 4)[0], "invalid shuffle result"),
        (31, lambda i: gpu.rotate(i, 1)[0], "invalid shuffle result"),
        (32, lambda i: gpu.rotate(i, 1, 64)[0], "does not fit in a subgroup of 32"),
    ],
)
def test_fault(count, compute, message):
    with pytest.raises(gpu.SimulationError, match=message):
        in_some(np.zeros(64, int), count=count, compute=compute, block=64)


@pytest.mark.parametrize(
    ("compute", "target", "message"),
    [
        (waited, "wgsl", "some subgroups may not reach it"),
        (waited, "mlir", "some subgroups may not reach it"),
        (lambda i: gpu.rotate(i, 1, 64)[0], "cuda", "spans 64 lanes"),
    ],
)
def test_refusal(compute, target, message):
    with pytest.raises(gpu.LoweringError, match=message):
        in_some.source(np.zeros(64, int), count=32, compute=compute, block=64, target=target)


def test_compilers_take_the_native_subgroup_barriers():
    def source(target):
        return in_some.source(np.zeros(64, int), count=32, compute=waited, block=64, target=target)

    assert "bar.warp.sync" in nvrtc(source("cuda"), "sm_80")[0]
    assert "wave barrier" in clang_hip(source("hip"), "gfx1100")
    clang_metal(source("metal"))


def test_a_ballot_and_rsqrt_are_one_instruction_each():
    def source(target):
        return in_some.source(np.zeros(64, int), count=32, compute=compute, block=64, target=target)

    def compute(i):
        return gpu.ballot(gpu.rsqrt(np.float32(i)) > 0.3)

    for target in ("cuda", "hip", "metal", "opencl", "wgsl"):
        assert "ballot" in source(target) and not re.search("shfl|huffle|redu", source(target))
    ptx, _ = nvrtc(source("cuda"), "sm_80")
    assert "vote.sync.ballot" in ptx and "rsqrt.approx.f32" in ptx
    clang_hip(source("hip"), "gfx1100")
    clang_metal(source("metal"))
