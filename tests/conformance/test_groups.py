"""Indexed loads, and statistics and scans by group or by range, against NumPy."""

import numpy as np
from support.exact import assert_same, sample, statistics, ulps
from support.layouts import HASH, hash_rows
from support.ranges import in_ranges
from support.tracing import fuse_strictly

import warpfold as wf

RNG = np.random.default_rng(0)


def test_indexed_loads():
    def loads(table, rows, i, j):
        return table[i].sum(), rows[::-1][j]

    table, rows = sample((50,), "i2"), sample((11, 5), "f2")
    arrays = table, rows, RNG.integers(-50, 50, 1003), RNG.integers(0, 11, 37).astype("u1")
    assert_same(fuse_strictly(loads)(*arrays), loads(*arrays))


def test_moments_by_label():
    x, by = RNG.normal(1000, 3, 1501).astype("f4"), RNG.integers(-1, 5, 1501).astype("i1")
    found = wf.reduce(x, ["mean", "var", "argmax"], by=by, groups=6)
    for k in range(5):
        exact = statistics(x[by == k])
        assert ulps(found.mean[k], exact["mean"]) <= 1 and ulps(found.var[k], exact["var"]) <= 1
        assert found.argmax[k] == np.where(by == k, x, 0).argmax()
    assert np.isnan(found.mean[5]) and found.argmax[5] == -1


def test_an_ordered_reducer_by_label():
    x, by = sample((301, 37), "i2"), RNG.integers(0, 3, 301)
    expected = np.stack([hash_rows(x[by == k].T) for k in range(3)])
    assert_same(wf.reduce(x, HASH, 0, by=by, groups=3), expected)


def test_more_groups_than_shared_memory_holds():
    x, by = sample((3001,), "i2"), (RNG.random(3001) ** 4 * 7000).astype("i4")
    assert_same(wf.reduce(x, "sum", by=by, groups=7000), np.bincount(by, x, 7000).astype("i8"))


def test_a_scan_by_label():
    x, by = sample((3, 70), "i2"), RNG.integers(-1, 4, (3, 70))
    expected = sum(np.where(by == k, np.where(by == k, x, 0).cumsum(1), 0) for k in range(4))
    assert_same(wf.scan(x, "sum", 1, by=by, groups=4), expected)


def test_ranges():
    x, starts, ends = sample((700, 3), "i2"), np.array([0, 5, 9, 700]), np.array([700, 5, 30, 700])
    expected = np.stack([x[start:end].sum(0) for start, end in zip(starts, ends, strict=True)])
    assert_same(in_ranges(x, "sum", starts, ends, 0), expected)
