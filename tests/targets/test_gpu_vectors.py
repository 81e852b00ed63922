"""A kernel's `vector.load` and `store` as the makers' compilers translate them."""

import re

import numpy as np
import pytest
from support.gpu_compilers import clang_hip, clang_metal, nvrtc
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold import gpu, vector


@gpu.kernel
def double(x, out, *, width, is_masked=False):
    start = gpu.global_id() * width
    mask = start + vector.from_elements(range(width)) < len(x) if is_masked else None
    loaded = vector.load(x, start, width, mask=mask)
    vector.store(loaded + loaded, out, start, mask=mask)


def source(dtype, target, **options):
    x = np.zeros(64, dtype)
    return double.source(x, x, width=16 // x.itemsize, block=32, target=target, **options)


def accesses(text, space):
    """The kind and the bits of each."""
    found = re.findall(
        rf"(ld|st)\.{space}(?:\.nc)?(?:\.v(\d))?\.[bufs](\d+)", nvrtc(text, "sm_80")[0]
    )
    return [(kind, int(count or 1) * int(bits)) for kind, count, bits in found]


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1"])
def test_cuda_moves_128_bits_at_once(dtype, is_masked):
    text = source(dtype, "cuda", is_masked=is_masked)
    assert "Buffers must start" not in text
    found = accesses(text, "global")
    assert found.count(("ld", 128)) == found.count(("st", 128)) == 1


def test_an_aligned_index_into_shared_memory_needs_no_other_way():
    @gpu.kernel
    def mirror(x):
        i, tile = gpu.thread_id(), gpu.shared((32, 4), np.float32)
        vector.store(vector.load(x, 4 * i, 4), tile, (i, 0))
        gpu.barrier()
        vector.store(vector.load(tile, (31 - i, 0), 4), x, 4 * i)

    text = mirror.source(np.zeros(128, "f4"), block=32, target="cuda")
    assert accesses(text, "shared") == [("st", 128), ("ld", 128)]


def test_nvrtc_does_not_break_up_a_run_to_share_code_with_the_other_way():
    @gpu.kernel
    def sums(x, starts):
        i, tile = gpu.thread_id(), gpu.shared(512, np.float32)
        total = vector.broadcast(np.float32(0), 8)
        for row in range(len(x)):
            total += vector.load(x[:, 4:], (row, 8 * i), 8)
        vector.store(total, tile, starts[i])
        gpu.barrier()
        vector.store(vector.load(tile, starts[i + 1], 8), x, (0, 8 * i))

    text = sums.source(np.zeros((2, 300), "f4"), np.zeros(33, int), block=32, target="cuda")
    for space in ("global", "shared"):
        # The starts have 64 bits.
        wide = {x for x in accesses(text, space) if x[1] > 32 and x != ("ld", 64)}
        assert wide == {("ld", 128), ("st", 128)}


def test_the_other_languages():
    assembly = clang_hip(source("f4", "hip", is_masked=True), "gfx1100")
    assert "global_load_b128" in assembly and "global_store_b128" in assembly
    clang_metal(source("f4", "metal", is_masked=True))
    assert "array<vec4<f32>>" in source("f4", "wgsl")


@needs_mlir
def test_mlir_reads_masked_and_strided_accesses():
    x = np.zeros(64, "f4")
    assert "vector.maskedload" in mlir_opt(double.source(x[::2], x, width=4, block=8))


def test_the_simulator_checks_only_the_enabled_elements():
    x, out = np.arange(10.0), np.zeros(10)
    double(x, out, width=4, is_masked=True, block=8)
    assert (out == 2 * x).all()
    with pytest.raises(gpu.SimulationError, match=r"out\[8\], which reaches outside"):
        double(x, out[:9], width=4, is_masked=True, block=8)
