"""`gpu.rsqrt` keeps its bound."""

import ml_dtypes
import numpy as np

from warpfold import gpu


@gpu.kernel
def roots(*pairs):
    for x, out in pairs:
        out[gpu.global_id()] = gpu.rsqrt(x[gpu.global_id()])


def test_rsqrt(name, real):
    pairs = []
    for dtype in map(np.dtype, dict.fromkeys((np.float16, ml_dtypes.bfloat16, np.float32, real))):
        limits = ml_dtypes.finfo(dtype)
        lowest = limits.minexp - limits.nmant * (not name.startswith("wgpu"))
        x = np.exp2(np.random.default_rng(0).uniform(lowest, limits.maxexp - 1, 256)).astype(dtype)
        x[:6] = 0.0, -0.0, np.inf, -np.inf, -1, np.nan
        pairs.append((x, np.zeros_like(x)))
    roots(*pairs, grid=4, block=64)
    for x, out in pairs:
        np.testing.assert_array_equal(out[:6].astype(float), [np.inf, -np.inf, 0, *[np.nan] * 3])
        exact = 1 / np.sqrt(x[6:].astype(float).astype(np.longdouble))
        rounded, bits = exact.astype(float).astype(x.dtype), f"i{x.itemsize}"
        assert abs(out[6:].view(bits) - rounded.view(bits)).max() <= (2 if x.itemsize > 2 else 1)
