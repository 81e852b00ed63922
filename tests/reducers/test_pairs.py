"""The numerical contract where blocks are summed in float32 pairs."""

import numpy as np
import pytest
from support.exact import statistics, ulps
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.devices.sim import SimDevice

LENGTH = 2048
NAMES = ["sum", "mean", "var", "std", "norm"]


def hard_rows():
    random = np.random.default_rng(0)
    noise, uniform = random.normal(size=LENGTH), random.random(LENGTH)
    cancelling = np.concatenate([uniform[::2] + 1, -(uniform[::2] + 1) * (1 - 2.5e-4)])
    rows = [noise + offset for offset in (1, 1e3, 1e6)]
    rows += [np.append(first, np.full(LENGTH - 1, 0.1)) for first in (1e-3, 7.3, 2.0**24)]
    rows += [cancelling, random.permutation(cancelling), np.exp(8 * noise)]
    rows += [(uniform + 1) * scale for scale in (1e-18, 1e-12, 1e-9, 1e17)]
    return np.array(rows, np.float32)


@pytest.fixture
def without_float64():
    device = SimDevice()
    device.traits = device.traits._replace(has_float64=False)
    # One thread for a row makes every block as long as it can be.
    with wf.options(device=device, tuning=wf.Tuning(m_cluster=16, k_cluster=1, k_groups=1)):
        yield


@pytest.mark.parametrize("skipna", [False, True])
def test_results_are_within_one_ulp(without_float64, skipna):
    x = hard_rows()
    results = wf.reduce(x, NAMES, 1, skipna=skipna)
    exact = [statistics(row) for row in x]
    errors = [ulps(y, exact[at][n]) for n in NAMES for at, y in enumerate(getattr(results, n))]
    assert max(errors) <= 0.51


def test_the_range_is_float32s_own(without_float64):
    x = np.float32([[2.0**127] * 64, [2.0**-140] * 64, [1, np.inf] * 32, [0] * 64])
    assert wf.mean(x, 1).tolist() == [2.0**127, 2.0**-140, np.inf, 0]
    assert wf.norm(x / 8, axis=1).tolist() == [2.0**127, 2.0**-140, np.inf, 0]


def test_float64_is_left_out_of_the_loop_over_slices(without_float64):
    text = fuse_strictly(lambda x: x.var(1)).source(hard_rows(), target="metal")
    loop = text.partition("wf_f32x4*)")[2].partition("}")[0]
    assert " + " in loop and "f64" not in loop
