"""Warp matrices on each dialect's unit: pitches, bfloat16, slots, and AMD's generations."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.exact import assert_same
from support.gpu_compilers import clang_hip, clang_metal, nvrtc
from support.gpu_samples import numbers, of_kernel, of_product
from support.gpus import open_for_test
from support.mlir_tools import mlir_opt, needs_mlir
from support.stand_in.device import StandIn

from warpfold import gpu
from warpfold.devices import kernels
from warpfold.lower.modules import kernel_of
from warpfold.sim import run
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.emit import emit_together

ATTENTION = runpy.run_path(str(Path(__file__).parents[2] / "examples/kernels/attention.py"))
TILE = (16, 16)


@gpu.kernel
def by_slots(a, b, c, *, changes_a):
    """a @ (b * 2), or -|a| in place of a. Only some lanes then add 100, to what is negative."""
    left = gpu.mma_load(a, (0, 0), TILE, "A")
    if changes_a:
        for slot in range(left.slots):
            left = gpu.mma_insert(-abs(gpu.mma_extract(left, slot)), left, slot)
    right = gpu.mma_load(b, (0, 0), TILE, "B") * 2
    total = gpu.mma_compute(left, right, gpu.mma_constant(0, TILE, "C", c.dtype))
    for slot in range(total.slots):
        element = gpu.mma_extract(total, slot)
        if element < 0:
            total = gpu.mma_insert(element + 100, total, slot)
    gpu.mma_store(total, c, (0, 0))


def of_slots(dtype, changes_a):
    arrays = [*numbers((2, *TILE), dtype), np.zeros(TILE, "f4")]
    return lambda width: of_kernel(by_slots, arrays, (width, 1, 1), changes_a=changes_a).make(width)


SAMPLES = {
    "f16": of_product("f2", "f4", transposed=("A once", "B")).make,
    "bf16": of_product(bfloat16, "f4", transposed=("A once", "B"), shift=1).make,
    "i8": of_product("i1", "i4").make,
    "u8": of_product("u1", "i4").make,
    "f32": of_product("f4", "f4").make,
    "pitch 40": of_product("f2", "f4", pitch=40).make,
    "pitch 36": of_product("f2", "f4", pitch=36).make,
    "narrow": of_product("f2", "f4", (32, 8, 16), pitch=40).make,
    "narrow bf16": of_product(bfloat16, "f4", (8, 32, 16), pitch=40).make,
    "slots of c": of_slots("f2", changes_a=False),
    "slots of f16": of_slots("f2", changes_a=True),
    "slots of bf16": of_slots(bfloat16, changes_a=True),
}


def text_of(dialect, *samples, width=32):
    return emit_together([(SAMPLES[x](width)[0], 32) for x in samples], dialect, warp_size=width)


def assert_like_simulator(device, make):
    width = device.traits.warp_size
    module, expected = make(width)
    kernel = kernel_of(module)
    run.launch(module, kernel, (1, 1, 1), kernel.known_block_size, expected, warp_size=width)
    module, arguments = make(width)
    kernels.launch(device, module, (1, 1, 1), arguments)
    assert_same(arguments, expected)


@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_slots_cover_the_matrix(dtype, width):
    (a, b), c = numbers((2, *TILE), dtype), np.zeros(TILE, "f4")
    by_slots(a, b, c, changes_a=True, block=width, warp_size=width)
    product = -abs(a.astype("f4")) @ (b.astype("f4") * 2)
    assert np.array_equal(c, np.where(product < 0, product + 100, product))


def test_a_branch_on_a_slot_parts_the_lanes():
    @gpu.kernel
    def counting(c, out):
        if gpu.mma_extract(gpu.mma_load(c, (0, 0), TILE, "C"), 0) > 0:
            out[0] = gpu.warp_sum(np.int32(1))

    # Alternate columns, so half of the lanes in the simulator's order and in the stand-in's.
    c, out = np.tile(np.float32([0, 1]), (16, 8)), np.zeros(1, "i4")
    counting(c, out, block=32, device=open_for_test("fiber-cuda"))
    assert out[0] == 16


_CHOSEN = {
    "fiber-cuda": [x for x in SAMPLES if x not in ("i8", "u8", "f32")],
    "fiber-hip32": ["bf16", "i8", "slots of f16", "slots of bf16"],
    "fiber-hip64": ["bf16", "slots of bf16"],
    "fiber-metal": ["bf16", "slots of bf16"],
    "opencl32": ["slots of bf16"],
    "wgpu32bit": ["slots of bf16"],
    "cuda": list(SAMPLES),
}


@pytest.mark.parametrize(("name", "sample"), [(x, y) for x in _CHOSEN for y in _CHOSEN[x]])
def test_like_the_simulator(name, sample):
    assert_like_simulator(open_for_test(name), SAMPLES[sample])


@pytest.mark.parametrize(
    ("macro", "width", "sample"),
    [
        *(("__gfx1201__", 32, x) for x in ("f16", "bf16", "i8")),
        *(("__gfx1030__", 32, x) for x in ("bf16", "i8", "u8")),
        ("__gfx906__", 64, "f32"),
    ],
)
def test_other_amd_generations(macro, width, sample):
    open_for_test("fiber-hip32")
    assert_like_simulator(StandIn("hip", width, macros=[macro]), SAMPLES[sample])


def test_hip_without_its_cores_rounds_as_the_simulator_does():
    open_for_test("fiber-hip32")
    a, b = np.random.default_rng(0).normal(size=(2, *TILE)).astype("f2")
    sample = of_kernel(by_slots, [a, b, np.zeros(TILE, "f4")], (32, 1, 1), changes_a=False)
    device = StandIn("hip", 32, macros=["__GFX11__", "WF_NO_MATRIX_CORES"])
    assert_like_simulator(device, sample.make)
    text = "#define WF_NO_MATRIX_CORES\n" + text_of("hip", "f16")
    assert "v_wmma" not in clang_hip(text, "gfx1100")


@pytest.mark.parametrize(
    ("architecture", "width", "products"),
    [
        ("gfx906", 64, set()),
        ("gfx908", 64, {"f16", "i8"}),
        ("gfx90a", 64, {"f16", "bf16", "i8"}),
        ("gfx950", 64, {"f16", "bf16", "i8"}),
        ("gfx1030", 32, set()),
        ("gfx1100", 32, {"f16", "bf16", "iu8"}),
        ("gfx1201", 32, {"f16", "bf16", "iu8"}),
    ],
)
def test_one_hip_text_compiles_for_every_generation(architecture, width, products):
    assembly = clang_hip(text_of("hip", "f16", "slots of bf16", "i8", width=width), architecture)
    assert set(re.findall(r"v_(?:mfma|wmma)_\w32_16x16x\d+_?([a-z]+\d+)", assembly)) == products


def test_wmma_reads_in_place_only_at_a_pitch_of_whole_fragments():
    def direct_accesses(sample):
        return re.findall(r"&([abc])\[.* % 32 == 0", text_of("cuda", sample))

    assert set(direct_accesses("f16")) == {"a", "b", "c"}
    assert set(direct_accesses("pitch 40")) == {"c"}
    assert direct_accesses("pitch 36") == []


def test_which_kernels_keep_the_tensor_cores():
    ptx, log = nvrtc(text_of("cuda", "slots of bf16", "slots of c", "narrow bf16"), "sm_80")
    assert "warning" not in log
    assert set(re.findall(r"wmma\.mma\.sync\S*?\.(m\d+n\d+k\d+\.\w+\.\w+)", ptx)) == {
        "m16n16k16.f32.bf16",
        "m16n16k16.f32.f32",
        "m8n32k16.f32.bf16",
    }
    assert "wmma" not in text_of("cuda", "slots of f16")
    assert "wmma" not in text_of(Cuda(capability=75), "bf16")


def test_metal_has_tiles_of_bfloat16():
    text = text_of("metal", "bf16", "slots of bf16")
    assert "simdgroup_bfloat8x8" in text and "simd_shuffle" not in text
    clang_metal(text)


@needs_mlir
@pytest.mark.parametrize("target", ["mlir", "shuffles"])
def test_bfloat16_matrices_are_lane_code_in_mlir(target):
    arrays = *numbers((2, *TILE), bfloat16), np.zeros(TILE, "f4")
    assert "mma" not in mlir_opt(by_slots.source(*arrays, changes_a=True, block=32, target=target))


@pytest.mark.parametrize("target", ["cuda", "wgsl"])
def test_the_header_gives_the_pitches(target):
    a, b, c = np.zeros((16, 48), "f2"), np.zeros((16, 80), "f2")[:, :16], np.zeros(TILE, "f4")
    text = by_slots.source(a, b, c, changes_a=False, block=32, target=target)
    notes = re.findall(r"// Matrix ops take the rows of argument (\d) to be (\d+) elements", text)
    assert notes == [("0", "48"), ("1", "80"), ("2", "16")]


@pytest.mark.parametrize(("dtype", "width"), [(np.float16, 8), (bfloat16, 32)])
def test_attention_does_not_overflow(dtype, width):
    random = np.random.default_rng(1)
    q, k, v = (random.normal(0, x, (32, 16)).astype(dtype) for x in (20, 20, 1))
    out = np.zeros(q.shape, "f4")
    ATTENTION["attention"](q, k, v, out, head_size=16, grid=2, block=width, warp_size=width)
    np.testing.assert_allclose(out, ATTENTION["reference"](q, k, v), rtol=0, atol=1e-2)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_attention_runs_on_tensor_cores(dtype):
    q, out = np.zeros((64, 64), dtype), np.zeros((64, 64), "f4")
    text = ATTENTION["attention"].source(q, q, q, out, head_size=64, block=128, target="cuda")
    ptx, log = nvrtc(text, "sm_90")
    # Four steps of Q K^T and four tiles of P V. Both K and V are read where they lie.
    for order in ("col", "row"):
        assert ptx.count(f"wmma.mma.sync.aligned.row.{order}.m16n16k16") == 4
    assert len(re.findall(r"load_matrix_sync\(\w+, \(const \w+\*\)&[kv]\[", text)) == 8
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}
