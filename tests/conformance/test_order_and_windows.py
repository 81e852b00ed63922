"""Order statistics and windows, against a sort and against each window by itself."""

import numpy as np
import pytest
from support.exact import assert_same, sample, statistics, ulps
from support.layouts import HASH, hash_rows
from support.order import assert_quantiles, best_of
from support.windows import by_count, by_time, each_window, totals

import warpfold as wf

RNG = np.random.default_rng(0)


def test_quantiles():
    x = sample((37, 9), "f4")
    x[::3, :4] = np.nan
    assert_quantiles(wf.nanquantile(x, [0.3, 1], 0), x, [0.3, 1], 0, skipna=True)


def test_a_median_of_more_than_registers_hold():
    x = sample((4201,), "i2")
    assert wf.median(x) == np.median(x)


def test_a_median_by_label():
    x, by = sample((401,), "u1"), RNG.integers(-1, 3, 401)
    found = wf.reduce(x, "median", by=by, groups=3)
    assert found.tolist() == [np.median(x[by == k]) for k in range(3)]


@pytest.mark.parametrize("k", [3, 9])
def test_top_k(k):
    x = sample((2, 301), "f2")
    values, indices = wf.top_k(x, k)
    assert_same(indices, best_of(x, k))
    assert_same(values, np.take_along_axis(x, indices, 1))


def test_windows_of_a_count():
    x = sample((150, 3), "i2")
    at, hashes = each_window(hash_rows, x, by_count(150, 5), 0)
    assert_same(wf.rolling(x, HASH, 5, 0, min_count=0)[at], hashes)
    found = wf.rolling(x, "sum", 70, 0, center=True, min_count=0)
    assert_same(found, totals(x, by_count(150, 70, True), 0))


def test_a_rolling_variance():
    x = RNG.normal(1000, 1, 50).astype("f4")
    x[3] = 1e15
    assert ulps(wf.rolling(x, "var", 7)[10], statistics(x[4:11])["var"]) <= 1


def test_windows_of_time():
    x, times = sample((100,), "i2"), np.cumsum(RNG.integers(0, 3, 100))
    assert_same(wf.rolling(x, "sum", 70, times=times, min_count=0), totals(x, by_time(times, 70)))


def test_a_rolling_median():
    x = sample((2, 40), "f4")
    at, wanted = each_window(lambda y: np.median(y, -1), x, by_count(40, 6))
    assert_same(wf.rolling(x, "median", 6, min_count=1)[:, at], wanted)
