"""A kernel gives the simulator's answer on a device that lacks something, or is refused."""

import numpy as np
import pytest
from support.exact import assert_same
from support.gpus import LEAST_NAMES, open_for_test

import warpfold as wf
from warpfold import gpu
from warpfold.devices.base import DeviceError
from warpfold.lower.errors import LoweringError

HERE = r"(?s)test_portability\.py:\d+.*"


@gpu.kernel
def parting(x, out):
    i = gpu.thread_id()
    for row in range(gpu.subgroup_id(), 4, gpu.num_subgroups()):
        out[0, i] += gpu.warp_sum(x[i] * row)
    left = x[i]
    while left > 0:
        if left % 3 == 0:
            out[1, i] += gpu.warp_max(90 // left)
        elif left == 7:
            break
        else:
            out[2, i] += gpu.warp_exclusive_sum(left)
        left -= 2
    if i % 5 == 0:
        return
    out[3, i] = gpu.warp_sum(left)


@pytest.mark.parametrize("name", LEAST_NAMES)
def test_threads_may_part_around_collectives_without_subgroups(name):
    device, x = open_for_test(name), np.random.default_rng(0).integers(0, 12, 75, "i4")
    assert "subgroups of 32 through" in device.description
    outs = np.zeros((2, 4, 75), "i4")
    parting(x, outs[0], block=75, device=device)
    parting(x, outs[1], block=75, device="sim")
    assert_same(*outs)


@gpu.kernel
def sums_of_32(x, out, *, width=None):
    total = x[gpu.thread_id()]
    for offset in (16, 8, 4, 2, 1):
        total += gpu.shuffle(total, "xor", offset, width)[0]
    out[gpu.thread_id() // 32] = total


@gpu.kernel
def halving(x, offset):
    total = x[gpu.thread_id()]
    while offset:
        total += gpu.shuffle(total, "xor", offset)[0]
        offset //= 2
    x[gpu.thread_id()] = total


def test_a_kernel_gets_32_lanes_on_any_adapter():
    open_for_test("wgpu")
    x, out = np.arange(64, dtype="i4"), np.zeros(2, "i4")
    sums_of_32(x, out, block=64, device="wgpu")
    assert out.tolist() == [496, 1520]


@pytest.mark.parametrize("width", [None, 32])
def test_a_shuffle_for_more_lanes_is_refused(width):
    x = np.zeros(64, "i4")
    with pytest.raises(LoweringError, match=HERE + "past a subgroup of 8 lanes"):
        sums_of_32.source(x, x, width=width, block=64, warp_size=8, target="wgsl")


def test_a_broadcast_from_beyond_the_subgroup_is_refused():
    @gpu.kernel
    def from_lane_20(x):
        x[gpu.thread_id()] = gpu.subgroup_broadcast(x[gpu.thread_id()], 20)

    with pytest.raises(LoweringError, match=HERE + "past a subgroup of 8 lanes"):
        from_lane_20.source(np.zeros(32, "i4"), block=32, warp_size=8, target="wgsl")


def test_an_offset_for_more_lanes_is_reported_when_it_runs():
    open_for_test("wgpu")
    x = np.ones(32, "i4")
    halving(x, 2, block=32, device="wgpu", warp_size=4)
    assert (x == 4).all()
    with pytest.raises(DeviceError, match=HERE + "past a subgroup of 4 lanes"):
        halving(x, 16, block=32, device="wgpu", warp_size=4)


@gpu.kernel
def last_one_sums(data, flags):
    data[gpu.block_id()] = 1
    if gpu.atomic(flags, 0, "add", 1) == gpu.grid_dim() - 1:
        flags[1] = data[0] + data[1]


@gpu.kernel
def locked(data, flags):
    while gpu.atomic_cas(flags, 0, 0, 1):
        pass
    data[gpu.block_id() % 2] += 1
    gpu.atomic(flags, 0, "exchange", 0)


@gpu.kernel
def queued(data, flags):
    at = gpu.atomic(flags, 0, "add", 1)
    while at < data.size:
        data[at] += 1
        at = gpu.atomic(flags, 0, "add", 1)


@gpu.kernel
def compacted(data, flags):
    kept, count = gpu.shared(16, np.int32), gpu.shared(1, np.int32)
    count[0] = 0
    gpu.barrier()
    kept[gpu.atomic(count, 0, "add", 1)] = 1
    gpu.barrier()
    data[gpu.atomic(flags, 0, "add", 1)] = kept[gpu.thread_id()]


@gpu.kernel
def strided(data, flags):
    for at in range(gpu.global_id(), data.size, 8 * gpu.block_dim()):
        data[at] += gpu.atomic(flags, 0, "add", 1) >= 0


@gpu.kernel
def compacted_twice(data, flags):
    kept = gpu.shared(16, np.int32)
    kept[gpu.thread_id()] = 0
    for _ in range(2):
        gpu.barrier()
        seen = kept[15 - gpu.thread_id()]
        gpu.barrier()
        kept[gpu.thread_id()] = gpu.atomic(flags, 0, "max", 1) >= 0
        data[gpu.global_id()] = seen


def meet(flags, turn):
    gpu.atomic(flags, 0, "add", 1)
    while gpu.atomic(flags, 0, "add", 0) < 2 * turn:
        pass


@gpu.kernel
def read_in_the_next_turn(data, flags):
    for turn in range(1, len(data)):
        data[turn, gpu.block_id()] = data[turn - 1, 1 - gpu.block_id()] + 1
        meet(flags, turn)


@gpu.kernel
def released_in_the_next_turn(data, flags):
    for turn in range(1, len(data)):
        meet(flags, turn)
        data[turn, gpu.block_id()] = data[turn - 1, 1 - gpu.block_id()] + 1


@gpu.kernel
def updated_in_the_next_turn(data, flags):
    for turn in range(1, len(data)):
        data[0, (gpu.block_id() + turn) % 2] += 1
        meet(flags, turn)


@pytest.mark.parametrize(
    "kernel",
    [read_in_the_next_turn, released_in_the_next_turn, updated_in_the_next_turn],
    ids=lambda x: x.__name__,
)
def test_relaxed_atomics_may_not_publish_to_a_later_turn(kernel):
    data, flags = np.zeros((4, 2), "i4"), np.zeros(1, "i4")
    with wf.options(schedule=0):
        kernel(data, flags, grid=2, block=1)
    assert data.max() == 3
    with pytest.raises(LoweringError, match=HERE + "do not order other memory"):
        kernel.source(data, flags, block=1, target="wgsl")


@pytest.mark.parametrize("kernel", [last_one_sums, locked], ids=["ticket", "lock"])
def test_relaxed_atomics_may_not_publish(kernel):
    data, flags = np.zeros((2, 2), "i4")
    with pytest.raises(LoweringError, match=HERE + "do not order other memory"):
        kernel.source(data, flags, block=1, target="wgsl")
    with pytest.raises(LoweringError, match=HERE + "do not order other memory"):
        kernel(data, flags, grid=2, block=1, device=open_for_test("opencl_least"))
    kernel(data, flags, grid=2, block=1, device=open_for_test("opencl32"))
    assert data.tolist() == [1, 1]


@pytest.mark.parametrize(
    "kernel", [queued, compacted, strided, compacted_twice], ids=lambda x: x.__name__
)
def test_relaxed_atomics_may_share_out_places(kernel):
    data = np.zeros(32, "i4")
    kernel(data, np.zeros(1, "i4"), grid=2, block=16, device=open_for_test("wgpu"))
    assert (data == 1).all()


def test_a_workgroup_reduction_under_divergence_is_refused():
    @gpu.kernel
    def some(x, *, every):
        if gpu.thread_id() % every == 0:
            x[0] = gpu.all_reduce(np.int32(1), uniform=False)

    x, device = np.zeros(1, "i4"), open_for_test("wgpu")
    with pytest.raises(LoweringError, match=HERE + "some threads of the workgroup may not reach"):
        some(x, every=2, block=8, device=device)
