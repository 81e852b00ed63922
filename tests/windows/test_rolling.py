"""Each way of sliding a window, against the windows one by one."""

import tracemalloc

import numpy as np
import pytest
from fuzz.settings import setting
from support.exact import assert_same, sample, statistics, ulps
from support.layouts import HASH, hash_rows
from support.tracing import fuse_strictly
from support.windows import by_count, by_time, each_window, totals

import warpfold as wf

RNG = np.random.default_rng(18)
LAYOUTS = [((3001,), 0), ((7, 333), 1), ((333, 45), 0), ((3, 201, 5), 1), ((150, 9), 1)]


def uneven_times(length):
    """With repeated times, bursts and long gaps."""
    return np.cumsum(RNG.choice([0, 1, 2, 300], length, p=[0.2, 0.5, 0.29, 0.01]))


@pytest.mark.parametrize("as_if_large", [False, True])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_every_window_has_its_own_elements_in_order(shape, axis, as_if_large):
    x, times = sample(shape, "i2"), uneven_times(shape[axis])
    with setting("cpu", as_if_large=as_if_large):
        for window in (1, 2, 5, 8, 9, 30, 100, 513, 1100, 5000):
            for center in (False, True):
                for edges, options in (
                    (by_count(shape[axis], window, center), {}),
                    (by_time(times, window, center), {"times": times}),
                ):
                    options |= {"center": center, "min_count": 0}
                    assert_same(
                        wf.rolling(x, "sum", window, axis, **options), totals(x, edges, axis)
                    )
                    at, hashes = each_window(hash_rows, x, edges, axis)
                    assert_same(wf.rolling(x, HASH, window, axis, **options).take(at, axis), hashes)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS[:3])
def test_medians(shape, axis, dtype):
    x, times = sample(shape, dtype), uneven_times(shape[axis])
    taken = RNG.random(shape) < 0.8

    def median(y):
        return wf.nanmedian(np.ascontiguousarray(y), -1)

    gaps = np.where(taken, x, np.nan).astype("f4" if dtype == "f4" else "f8")
    for window, center, options in (
        *((n, n % 2 == 0, {}) for n in (2, 7, 101, 600)),
        (40, False, {"times": times}),
        (900, True, {"times": times}),
    ):
        edges = by_time(times, window, center) if options else by_count(shape[axis], window, center)
        found = wf.rolling(
            x, "median", window, axis, center=center, min_count=1, where=taken, **options
        )
        at, wanted = each_window(median, gaps, edges, axis)
        assert_same(found.take(at, axis), wanted)


@pytest.mark.parametrize("vector_bytes", [16, 32])
def test_other_vector_widths(vector_bytes):
    x = sample((70, 300), "f4")
    wanted = [wf.rolling(x, ["max", "median", "sum"], 20, axis) for axis in (0, 1)]
    with setting("cpu", vector_bytes=vector_bytes):
        for axis in (0, 1):
            assert_same(
                tuple(wf.rolling(x, ["max", "median", "sum"], 20, axis)), tuple(wanted[axis])
            )


@pytest.mark.parametrize(("dtype", "bounds"), [("f4", (1, 1)), ("f8", (2, 8))])
@pytest.mark.parametrize("window", [3, 500, 2000])
def test_each_window_keeps_the_bounds_of_a_reduction(dtype, bounds, window):
    x = RNG.normal(1e4, 1, 6000).astype(dtype)
    x[[100, 2500]] = 1e15, 3e12
    found = wf.rolling(x, ["mean", "var"], window)
    for end in (*range(window, 6000, 397), 100 + window, 101 + window):
        exact = statistics(x[end - window : end])
        assert ulps(found.mean[end - 1], exact["mean"]) <= bounds[0]
        assert ulps(found.var[end - 1], exact["var"]) <= bounds[1]


@pytest.mark.parametrize("window", [17, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_every_statistic_is_that_of_reduce(window, dtype):
    names = ["sum", "mean", "std", "skew", "kurtosis", "min", "max", "ptp", "argmin", "argmax"]
    names += ["count", "count_nonzero", "absmax", "norm", "logsumexp", "any", "all"]
    x, y = (RNG.normal(3, 9, 1500).astype(dtype) for _ in range(2))
    taken = RNG.random(1500) < 0.9
    for inputs, own in ((x, names), ((x, y), ["cov", "corr"])):
        found = wf.rolling(
            inputs, own, window, where=taken, min_count=0 if dtype != "i8" else None, ddof=1
        )
        for end in (window, 1024, 1025, 1500):
            inside = taken & (np.arange(1500) < end) & (np.arange(1500) >= end - window)
            least = window * (dtype == "i8")
            for name, result in zip(own, found, strict=True):
                count = least * (name not in ("any", "all"))
                wanted = wf.reduce(inputs, name, where=inside, ddof=1, min_count=count)
                tolerance = 1e-6 if dtype == "f4" else 1e-13
                np.testing.assert_allclose(
                    result[end - 1], wanted, tolerance, tolerance, err_msg=name
                )


@pytest.mark.parametrize("window", [50, 1500])
def test_no_bit_depends_on_what_lies_outside_or_on_the_threads(window):
    x = RNG.normal(size=300_000)
    y = x.copy()
    y[[1000, 100_000]] = 1e300, np.nan
    with wf.options(threads=1):
        alone = wf.rolling(x, ["mean", "std"], window)
    assert_same(tuple(wf.rolling(x, ["mean", "std"], window)), tuple(alone))
    outside = np.r_[:1000, 1000 + window : 100_000, 100_000 + window : len(x)]
    for changed, own in zip(wf.rolling(y, ["mean", "std"], window), alone, strict=True):
        assert_same(changed[outside], own[outside])


def z_score(x, axis):
    r = wf.rolling(np.log(x), ["mean", "std"], 30, axis)
    return (np.log(x) - r.mean) / r.std


def largest_deviation(x, axis):
    return np.nanmax(wf.rolling(x, "std", 600, axis), axis)


def smoothed_median(x, axis):
    return wf.rolling(wf.rolling(x, "median", 5, axis, min_count=1), "mean", 9, axis)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2_000_003,), 0), ((2001, 1001), 0), ((201, 10_001), 1)]
)
@pytest.mark.parametrize("function", [z_score, largest_deviation, smoothed_median])
def test_neighbours_fuse(function, shape, axis):
    x, fused = RNG.uniform(1, 2, shape), fuse_strictly(function)
    np.testing.assert_allclose(fused(x, axis), function(x, axis), 1e-12, 1e-12)
    tracemalloc.start()
    result = fused(x, axis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < x.nbytes * (1.1 if function is smoothed_median else 0.15)


def test_unsigned_times_may_start_at_zero():
    found = wf.rolling(np.ones(4), "sum", 2, times=np.arange(4, dtype="u8"))
    assert found.tolist() == [1, 2, 2, 2]


def test_only_the_same_windows_of_time_share_a_pass():
    def sums(x, times):
        return [wf.rolling(x, "sum", n, times=times) for n in (5, 90)]

    x, times = sample((300,), "f8"), uneven_times(300)
    for found, window in zip(fuse_strictly(sums)(x, times), (5, 90), strict=True):
        np.testing.assert_array_equal(found, totals(x, by_time(times, window)))
    both = fuse_strictly(lambda x, times: wf.rolling(x, ["std", "max"], 5, times=times))
    assert both.explain(x, times).count("folded outwards") == 1


def test_long_windows_wait_for_all_the_bands_of_their_states():
    """Two fields of this state are one, so a temporary of states has no reader."""
    x, y = np.random.default_rng(0).integers(2, size=(2, 32, 24, 16))
    pair = x.astype(bool), y.astype("i1")
    with setting("cpu", as_if_large=True):
        found = wf.rolling(pair, "cov", 200, 1, center=True, min_count=1)
    expected = np.broadcast_to(wf.reduce(pair, "cov", 1, keepdims=True), x.shape)
    np.testing.assert_allclose(found, expected, atol=1e-15)
