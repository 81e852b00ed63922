"""Shared memory up to each language's and each device's limit."""

import numpy as np
import pytest
from support.gpu_compilers import clang_hip, nvrtc
from support.gpus import open_for_test
from support.roomy import check_mirror, mirror

import warpfold as wf
from warpfold import gpu


def source(kibibytes, target, **options):
    return mirror.source(np.zeros(64), count=kibibytes << 7, block=64, target=target, **options)


def test_cuda_declares_up_to_48_kib_and_asks_the_launch_for_more():
    assert "dynamic" not in source(47, "cuda")
    # The 96 bytes of the kernel's small array take this one over.
    text = source(48, "cuda")
    assert "Launch with 49248 bytes of dynamic shared memory" in text.partition("\n\n")[0]
    ptx, _ = nvrtc(text, "sm_80")
    assert ".extern .shared .align 32" in ptx and "st.shared" in ptx
    with pytest.raises(gpu.LoweringError, match=r"232,544 bytes .* CUDA C\+\+ allows 232,448"):
        source(227, "cuda")


def test_the_stage_of_the_tensor_cores_counts():
    @gpu.kernel
    def product(a, c):
        tile = gpu.shared((768, 16), np.float32)
        left, right = (gpu.mma_load(a, (0, 0), (16, 16), role) for role in "AB")
        total = gpu.mma_compute(left, right, gpu.mma_constant(0, (16, 16), "C", np.float32))
        gpu.mma_store(total, tile, (752, 0))
        gpu.barrier()
        c[gpu.thread_id()] = tile[767, gpu.thread_id() % 16]

    a, c = np.ones((16, 16), np.float16), np.zeros(32, np.float32)
    text = product.source(a, c, block=32, target="cuda")
    assert "wmma" in text and "Launch with 49152 bytes" in text
    with wf.options(device=open_for_test("fiber-cuda")):
        product(a, c, block=32)
    assert (c == 16).all()


def test_hip_goes_up_to_what_gfx950_has():
    text = source(159, "hip", warp_size=64)
    assert "needs 162912 bytes of shared memory" in text
    clang_hip(text, "gfx950")
    with pytest.raises(gpu.LoweringError, match="HIP allows 163,840"):
        source(160, "hip")


@pytest.mark.parametrize("name", ["sim32", "fiber-cuda", "opencl32"])
def test_more_than_48_kib_runs(name):
    device = open_for_test(name)
    with wf.options(device=device):
        check_mirror(min(200, device.traits.shared_bytes // 1024 - 1) if "cl" in name else 200)


def test_opencl_refuses_more_than_its_device_has(monkeypatch):
    open_for_test("opencl32")
    from warpfold.devices import opencl

    monkeypatch.setattr(opencl.cl.Device, "local_mem_size", 16 << 10)
    refusal = pytest.raises(gpu.LoweringError, match="this device allows 16,384")
    with wf.options(device=opencl.OpenClDevice()), refusal:
        check_mirror(16)
