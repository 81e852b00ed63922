"""Every strategy of the grid reduction, on ragged sizes, against exact answers."""

import ml_dtypes
import numpy as np
import pytest
from support.exact import assert_same, sample, slices, statistics, ulps
from support.layouts import HASH, as_rows, hash_rows
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.plan.grid import launch

# A shape, the axes, a tuning, and what the plan must then say.
STRATEGIES = {
    "short rows": ((300, 4), 1, {}, "a thread for each row"),
    "medium rows": ((37, 100), 1, {"k_cluster": 4}, "part of a subgroup for each row"),
    "long rows": ((3, 1501), 1, {"m_cluster": 2, "k_cluster": 128}, "part of a workgroup"),
    "held rows": ((37, 300), 1, {}, "for each row"),
    "odd rows": ((9, 1501), 1, {}, "aligned part"),
    "one row": ((5003,), 0, {"k_cluster": 128, "m_cluster": 1, "k_groups": 2}, "merged in order"),
    "columns": (
        (301, 20),
        0,
        {"k_groups": 3, "k_cluster": 16, "m_slice": 2},
        "neighbouring columns",
    ),
    "interleaved": ((101, 3), 0, {"m_slice": 3, "k_cluster": 2}, "takes 3 by"),
    "two axes": ((3, 9, 5, 8), (1, 3), {"m_slice": 2}, "takes 2 by"),
}


@fuse_strictly
def moments(x, axis):
    return wf.reduce(x, ["mean", "var", "argmax"], axis)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy(strategy):
    shape, axis, tuning, words = STRATEGIES[strategy]
    x = (np.random.default_rng(0).normal(1000, 3, shape).round(1)).astype(np.float32)
    with wf.options(tuning=wf.Tuning(**tuning)):
        assert words in moments.explain(x, axis).details
        mean, var, argmax = map(np.ravel, moments(x, axis))
    for at, row in enumerate(slices(x, axis)):
        exact = statistics(row)
        assert ulps(mean[at], exact["mean"]) <= 1 and ulps(var[at], exact["var"]) <= 1
        assert argmax[at] == row.argmax()


@pytest.mark.parametrize(
    ("shape", "axes", "tuning"),
    [((5, 777), (1,), {"k_cluster": 128, "k_groups": 2}), ((13, 6, 7), (0, 2), {"load_axis": "m"})],
)
def test_an_ordered_reducer(shape, axes, tuning):
    x = sample(shape, "i2")
    with wf.options(tuning=wf.Tuning(**tuning)):
        assert_same(wf.reduce(x, HASH, axes), hash_rows(as_rows(x, axes)))


def test_a_row_that_is_walked_twice():
    def normalised(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    x = sample((5, 1003), "f4") / 8
    exact = normalised(x.astype(np.float64)).astype(np.float32)
    assert_same(fuse_strictly(normalised)(x), exact, within=8)


def test_the_widest_float_is_accurate(real):
    x = (np.random.default_rng(1).normal(0, 1, (2, 3001)) + 1e5).astype(real)
    x[:, 1000] = np.nan
    results = wf.reduce(x, ["sum", "std"], 1, skipna=True)
    for at, row in enumerate(np.delete(x, 1000, 1)):
        exact = statistics(row)
        assert ulps(results.sum[at], exact["sum"]) <= (2 if real is np.float64 else 1)
        assert ulps(results.std[at], exact["std"]) <= (8 if real is np.float64 else 1)


def test_narrow_types_in_and_out():
    def mixed(pixels, half, brain, limit):
        flags = pixels > limit
        return flags, pixels // 3, half.max(0), brain.min(0), pixels.sum(0), flags.any(0)

    arrays = [sample((50, 7), dtype) for dtype in ("u1", "f2", ml_dtypes.bfloat16)]
    assert_same(fuse_strictly(mixed)(*arrays, 240), mixed(*arrays, 240))


def test_multi_reduce():
    x, running = sample((6, 37, 3), "f2"), np.arange(6, dtype=np.float32)
    outputs = [
        wf.Output("sum", pre=np.square, post=np.sqrt, alpha=0.5, beta=2, out=running),
        wf.Output("max", pre=np.abs),
    ]
    with wf.options(tuning=wf.Tuning(k_cluster=4, k_slice=4, k_groups=3)):
        _, peak = wf.multi_reduce(x, outputs, (1, 2))
    norms = np.sqrt(np.square(x, dtype=np.float64).sum((1, 2)))
    assert_same(running, (norms / 2 + 2 * np.arange(6)).astype(np.float32), within=2)
    assert_same(peak, abs(x).max((1, 2)))


def test_atomic_combining(real):
    x, root_of_sum = np.ones((2, 10_000), np.float32), fuse_strictly(lambda x: np.sqrt(x.sum(1)))
    with wf.options(tuning=wf.Tuning(k_cluster=32, k_groups=5, combine="atomic")):
        if real is np.float32:
            with pytest.raises(ValueError, match="which this device lacks"):
                root_of_sum(x)
        else:
            assert "added atomically" in root_of_sum.explain(x).details
            assert root_of_sum(x).tolist() == [100, 100]


def test_wide_indices(monkeypatch):
    monkeypatch.setattr(launch, "_MOST_32_BIT_INDEX", 0)
    x, peak = sample((3, 7, 59), "i4"), fuse_strictly(lambda x: (x.argmax(2), x.sum(2)))
    assert "indices have 64 bits" in peak.explain(x).details
    assert_same(peak(x), (x.argmax(2), x.sum(2)))


def test_an_array_over_the_limits_goes_in_pieces(device, monkeypatch):
    monkeypatch.setattr(
        device, "traits", device.traits._replace(max_buffer_bytes=4096, max_groups=2)
    )
    x, total = sample((64, 64), "i4"), fuse_strictly(lambda x: (x.argmax(), x + 1))
    assert "pieces that fit" in total.explain(x).details
    assert_same(total(x), (x.argmax(), x + 1))


def test_float64_is_refused_only_where_it_is_lacking(real):
    scaled, x = fuse_strictly(lambda x: (x / 4).max()), np.arange(5)
    if real is np.float64:
        assert scaled(x) == 1
        return
    with pytest.raises(wf.TraceError, match=r"(?s)np.divide in float64.*x / 4.*np.float32"):
        scaled(x)
    with pytest.raises(wf.TraceError, match="a reduction in float64"):
        wf.sum(np.ones(3))
