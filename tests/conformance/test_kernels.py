"""Kernels that authors write give on each device what they give on the simulator."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support.exact import assert_same

import warpfold as wf
from warpfold import gpu, ir

EXAMPLES = Path(__file__).parents[2] / "examples/kernels"
AFFINE = wf.Reducer(
    identity=(np.int32(1), np.int32(0)),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)


def assert_like_simulator(device, kernel, *arrays, **launch):
    expected = [array.copy() for array in arrays]
    kernel(*expected, device="sim", warp_size=device.traits.warp_size, **launch)
    kernel(*arrays, **launch)
    assert_same(list(arrays), expected)


@gpu.kernel
def collectives(x, n, floats, integers):
    i = gpu.block_id(), gpu.thread_id("y") * gpu.block_dim() + gpu.thread_id()
    neighbour, exists = gpu.shuffle(n[i], "down", 3)
    for at, result in enumerate(
        (
            gpu.warp_sum(x[i]),
            gpu.warp_max(x[i]),
            gpu.warp_min(x[i]),
            gpu.warp_inclusive_sum(x[i]),
            gpu.all_reduce(x[i]),
            gpu.subgroup_reduce(x[i], cluster_size=2, cluster_stride=2),
        )
    ):
        floats[at][i] = result
    for at, result in enumerate(
        (
            gpu.warp_prod(n[i]),
            gpu.warp_all(n[i] > 1),
            gpu.warp_any(n[i] > 8),
            gpu.warp_inclusive_prod(n[i]),
            gpu.warp_exclusive_sum(n[i]),
            gpu.warp_exclusive_prod(n[i]),
            gpu.workgroup_scan((n[i] | 1, n[i]), AFFINE),
            gpu.warp_sum(n[i]) if n[i] % 2 else 0,
            neighbour if exists else -1,
        )
    ):
        integers[at][i] = result


@pytest.mark.parametrize("block", [(7, 1), (15, 3), (65, 1), (64, 2)])
def test_collectives(device, block):
    random, shape = np.random.default_rng(0), (2, block[0] * block[1])
    x, n = random.normal(size=shape).astype("f4"), random.integers(1, 10, shape, "i4")
    x[1, 3] = np.nan
    floats, integers = np.zeros((6, *shape), "f4"), np.zeros((9, *shape), "i4")
    assert_like_simulator(device, collectives, x, n, floats, integers, grid=2, block=block)


def test_atomics_and_strided_arguments(device):
    @gpu.kernel
    def histogram(x, counts):
        me, bins = gpu.thread_id(), gpu.shared(8, np.int32)
        if me < 8:
            bins[me] = 0
        gpu.barrier()
        gpu.atomic(bins, x[gpu.global_id()] % 8, "add", 1)
        gpu.barrier()
        if me < 8:
            gpu.atomic(counts, me, "add", bins[me])

    x, both = np.random.default_rng(0).integers(0, 99, 300).astype(">i2"), np.zeros(16, "i4")
    histogram(x[::-1], both[::2], grid=3, block=100)
    assert both.tolist() == np.bincount(x % 8 * 2, minlength=16).tolist()


def test_overlapping_arguments(device, name):
    @gpu.kernel
    def copy(source, target):
        target[gpu.thread_id()] = source[gpu.thread_id()] + 1

    x = np.arange(8, dtype="i4") // 2 * 2
    copy(x[::2], x[1::2], block=4)
    assert x.tolist() == [0, 1, 2, 3, 4, 5, 6, 7]
    copy(x, x, block=8)
    assert x.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    if not name.startswith("sim"):
        with pytest.raises(wf.DeviceError, match="overlap at different offsets"):
            copy(x[:6], x[4:], block=2)


def test_softmax(device):
    x = np.random.default_rng(0).normal(0, 3, (3, 200)).astype("f4")
    out, exact = np.zeros_like(x), np.exp(x.astype("f8"))
    runpy.run_path(str(EXAMPLES / "softmax.py"))["softmax"](x, out, grid=3, block=96)
    np.testing.assert_allclose(out, exact / exact.sum(1, keepdims=True), rtol=3e-6)


def test_matrices(device):
    x, sums = np.random.default_rng(0).integers(0, 99, (32, 48)).astype("f2"), np.zeros(32, "f4")
    row_sums = runpy.run_path(str(EXAMPLES / "matrix_row_sums.py"))["row_sums"]
    row_sums(x, sums, grid=2, block=device.traits.warp_size)
    assert_same(sums, x.sum(1, np.float32))


def test_attention(device, name):
    """Later keys score higher, so that every tile scales down what came before."""
    if name == "wgpu32bit":
        pytest.skip("lavapipe takes 10 s to compile this, so only wgpu runs it")
    example, random = runpy.run_path(str(EXAMPLES / "attention.py")), np.random.default_rng(0)
    q, k, v = (random.normal(size=(n, 16)).astype("f2") for n in (32, 48, 48))
    k *= np.linspace(0.5, 3, 48, dtype="f2")[:, None]
    out = np.zeros(q.shape, "f4")
    example["attention"](q, k, v, out, head_size=16, block=2 * device.traits.warp_size)
    np.testing.assert_allclose(out, example["reference"](q, k, v), rtol=0, atol=2e-3)


PROGRAM = """
func.func @main(%data: memref<?xi32>, %threads: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.load %data[%c0] : memref<?xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %own = memref.load %data[%tx] : memref<?xi32>
    %sum = gpu.all_reduce add %own uniform {} : (i32) -> i32
    %is_small = arith.cmpi slt, %own, %first : i32
    cf.cond_br %is_small, ^store(%sum : i32), ^store(%own : i32)
  ^store(%chosen: i32):
    memref.store %chosen, %data[%tx] : memref<?xi32>
    gpu.terminator
  }
  %second = memref.load %data[%c1] : memref<?xi32>
  return %second : i32
}
"""


def test_an_mlir_program():
    data = np.int32([5, 1, 9, 2, 7, 3])
    assert gpu.run(ir.parse(PROGRAM), data, 5) == [24]
    assert data.tolist() == [5, 24, 9, 24, 7, 3]
