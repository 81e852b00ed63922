"""Selections that the lanes of a GPU make in their registers, on the simulator."""

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.order import assert_quantiles, best_of
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.devices.sim import SimDevice

RNG = np.random.default_rng(0)
Q = [0, 0.31, 0.5, 1]


def extremes(dtype):
    if np.dtype(dtype).kind == "f":
        return [-np.inf, np.inf, np.finfo(dtype).max, 0.0, -0.0, np.nan]
    return [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, 0]


def hard_rows(length, dtype):
    """Random, rising, falling, with ties, with a mix of the extremes, and each of those alone."""
    x, special = sample((length,), dtype), np.array(extremes(dtype), dtype)
    rows = [x, np.sort(x), np.sort(x)[::-1], RNG.choice(x[:3], length), RNG.choice(special, length)]
    return np.stack([*rows, *(np.full(length, value) for value in special)])


@pytest.fixture(autouse=True, params=[32, 64])
def on_simulator(request):
    with wf.options(device="sim", warp_size=request.param):
        yield


@pytest.mark.parametrize(
    ("length", "dtype"), [(1, "f4"), (2, "i8"), (9, "u1"), (33, "f8"), (100, "i4"), (2048, "f4")]
)
def test_quantiles(length, dtype):
    x, quantiles = hard_rows(length, dtype), fuse_strictly(lambda x: np.nanquantile(x, Q, 1))
    assert "bisected" in quantiles.explain(x)
    assert_quantiles(quantiles(x), x, Q, 1, skipna=True)


def test_a_median_over_axes_that_lie_apart():
    x = sample((5, 7, 9), "f2")
    x[0, 3, 0] = np.nan
    assert_quantiles(wf.quantile(x, [0.5], (0, 2)), x, [0.5], (0, 2))


@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [(9, 9, "f4"), (150, 32, "i1"), (150, 33, "f8"), (300, 130, "i8"), (1300, 10, "u4")],
)
def test_the_best(length, k, dtype):
    x, best = hard_rows(length, dtype), fuse_strictly(lambda x: wf.top_k(x, k)[1])
    assert "in its registers" in best.explain(x)
    assert_same(best(x), best_of(x, k))


@pytest.mark.parametrize(("shape", "axis"), [((4096, 16), 1), ((400, 4096), 0)])
def test_many_short_rows_or_columns_get_a_thread_each(shape, axis):
    best = fuse_strictly(lambda x: wf.top_k(x, 9, axis=axis))
    assert "in its registers" not in best.explain(np.ones(shape, "f4"))


def test_more_of_the_best_than_registers_hold():
    device, x = SimDevice(), hard_rows(50, "f4")
    device.traits = device.traits._replace(max_slice=2)
    with wf.options(device=device, warp_size=32):
        assert_same(wf.top_k(x, 17)[1], best_of(x, 17))
