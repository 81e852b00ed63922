"""`wf.ewm` on GPUs, held against the CPU."""

import numpy as np
import pytest
from support.gpu_compilers import nvrtc
from support.gpus import open_for_test

import warpfold as wf


@pytest.mark.parametrize("name", ["sim32", "opencl32", "wgpu", "wgpu32bit", "cuda"])
def test_devices_agree_with_the_cpu(name):
    device, random = open_for_test(name), np.random.default_rng(0)
    real = np.float64 if device.traits.has_float64 else np.float32
    # Threads share a long line, whose kernels take the CPU's drivers many seconds to compile.
    shape = (700, 3) if name in ("sim32", "cuda") else (12, 300)
    x = (1000 + random.normal(size=shape)).astype(real)
    x[random.random(shape) < 0.1] = np.nan
    times = np.cumsum(random.integers(0, 4, len(x))).astype(np.int32)

    def statistics():
        names = ["mean", "var"] if real is np.float64 else ["mean"]
        return wf.ewm(x, names, 0, halflife=9, times=times, adjust=False, skipna=True)

    expected = statistics()
    with wf.options(device=device):
        np.testing.assert_allclose(statistics(), expected, 100 * np.finfo(real).eps, strict=True)


def test_the_cuda_text_compiles():
    spread = wf.fuse(lambda x: wf.ewm(x, "std", span=20), strict=True)
    ptx, _ = nvrtc(spread.source(np.empty((4, 1000), np.float32), target="cuda"), "sm_90")
    assert "fma.rn.f64" in ptx
