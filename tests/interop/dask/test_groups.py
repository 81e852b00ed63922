"""Group k of a Dask array is the call on its values with `where=(by == k)`."""

import collections

import numpy as np
import pytest
from support.exact import assert_same, sample, statistics, ulps
from support.layouts import HASH
from support.libraries import need

import warpfold as wf
from warpfold.api.entry import entry
from warpfold.api.statistics import evaluate
from warpfold.statistics.grouping import Ranging
from warpfold.tracing.traced import traced

dask, da = need("dask"), need("dask.array")

RNG = np.random.default_rng(1)
A = sample((24, 20)) // 10  # With ties.
X = da.from_array(A, chunks=((0, 7, 0, 17), (10, 10, 0)))
# Group 3 lies in one chunk, and group 4 is empty.
ROWS = np.append(3, RNG.integers(-1, 3, 23))
EACH = RNG.integers(-1, 4, A.shape)


def one_by_one(x, names, axis, by, **options):
    each = [wf.reduce(x, names, axis, where=by == k, **options) for k in range(5)]
    if isinstance(names, list):
        return tuple(np.stack(own, axis or 0) for own in zip(*each, strict=True))
    return np.stack(each, axis or 0)


@pytest.mark.parametrize(
    ("x", "axis", "by"),
    [
        (X, 0, ROWS[:, None]),
        (X, 0, da.from_array(ROWS[:, None], 12)),
        (A, 0, da.from_array(ROWS[:, None], 12)),
        (X.rechunk({0: -1}), 0, ROWS[:, None]),
        (X, 1, da.from_array(EACH, (-1, 10))),
        (X, None, EACH),
    ],
)
def test_statistics_by_group(x, axis, by):
    names = ["mean", "var", "max", "argmax", "count"]
    lazy = wf.reduce(x, names, axis, by=by, groups=5)
    expected = one_by_one(A, names, axis, np.asarray(by))
    assert [x.shape for x in lazy] == [x.shape for x in expected]
    assert_same(dask.compute(*lazy), expected, within=8)


def test_where_weights_and_skipna():
    holes, weights = np.where(EACH == 0, np.nan, A), abs(A[:, :1]) + 1
    options = {"skipna": True, "weights": weights, "min_count": 2}
    lazy = wf.reduce(
        da.from_array(holes, 12), "mean", 0, where=X > -3, by=ROWS, groups=5, **options
    )
    expected = one_by_one(holes, "mean", 0, np.where(A > -3, ROWS[:, None], -1), **options)
    assert_same(lazy.compute(), expected, within=2)


@pytest.mark.parametrize("chunks", [(2, -1), (12, 10)])
def test_an_ordered_reducer_sees_each_group_in_c_order(chunks):
    x = A.astype("i4")
    lazy = wf.reduce(da.from_array(x, chunks), HASH, by=EACH, groups=5)
    assert_same(lazy.compute(), one_by_one(x, HASH, None, EACH))


def test_accuracy_over_many_chunks():
    x, by = RNG.normal(1e12, 1, 3000), RNG.integers(0, 2, 3000)
    lazy = wf.reduce(da.from_array(x, 100), ["mean", "var"], by=by)
    for k, (mean, var) in enumerate(zip(*dask.compute(*lazy), strict=True)):
        exact = statistics(x[by == k])
        assert ulps(mean, exact["mean"]) <= 2
        assert ulps(var, exact["var"]) <= 8


def test_only_the_labels_are_read_to_count_the_groups_and_then_each_chunk_once():
    reads = collections.Counter()

    def read(chunk, block_id=None):
        reads[block_id] += 1
        return chunk

    x = da.from_array(A, (12, -1)).map_blocks(read, meta=X._meta)
    lazy = wf.reduce(x, ["sum", "max"], 0, by=da.from_array(ROWS, 12))
    assert (lazy.sum.chunks, reads) == (((4,), (20,)), {})
    assert not any("rechunk" in str(key) for key in dict(lazy.sum.dask))
    assert_same(dask.compute(*lazy)[0], one_by_one(A, "sum", 0, ROWS[:, None])[:4])
    assert reads == {(0, 0): 1, (1, 0): 1}


@pytest.mark.parametrize("by", [ROWS, da.from_array(ROWS, 12)])
@pytest.mark.parametrize("function", [wf.reduce, wf.scan])
def test_a_bad_label_raises_at_compute(function, by):
    result = function(X, "sum", 0, by=by, groups=3)
    with pytest.raises(IndexError, match="out of bounds for 3 groups"):
        result[-1].compute()


def test_no_element_and_no_group():
    assert_same(wf.reduce(X[:0], "sum", 0, by=ROWS[:0], groups=2).compute(), np.zeros((2, 20)))
    nowhere = np.full(24, -1)
    assert wf.reduce(X, "sum", 0, by=nowhere).compute().shape == (0, 20)
    assert_same(wf.scan(X, "sum", 0, by=nowhere).compute(), np.zeros(A.shape))


def test_unknown_chunk_sizes():
    x, by = da.from_array(np.sort(A[:, 0]), 6), da.from_array(ROWS, 6)
    found = wf.reduce(x[x > 0], "sum", by=by[x > 0], groups=5)
    assert_same(found.compute(), wf.reduce(x, "sum", where=x > 0, by=by, groups=5).compute())


def test_anomalies_need_no_stage_for_the_means_at_each_element():
    @wf.fuse(as_numpy=True)
    def largest_anomaly(x, month):
        return abs(x - wf.reduce(x, "mean", 0, by=month, groups=4)[month]).max(1)

    month = abs(ROWS)
    expected = abs(A - one_by_one(A, "mean", 0, month[:, None])[month]).max(1)
    np.testing.assert_allclose(largest_anomaly(X, month).compute(), expected, rtol=1e-14)
    explained = largest_anomaly.explain(X, month)
    assert "a table of states for 4 groups" in explained
    assert "max, indexed loads" in explained


@pytest.mark.parametrize(
    ("statistic", "axis", "by", "options"),
    [
        ("sum", 0, da.from_array(ROWS, 5), {}),
        ("max", 0, ROWS, {"reverse": True, "initial": A[0]}),
        ("sum", 1, EACH, {"exclusive": True, "where": A > -3, "initial": 7}),
        ("sum", None, EACH, {}),
        (HASH, 0, ROWS, {"exclusive": True}),
    ],
)
def test_a_scan_runs_within_each_group(statistic, axis, by, options):
    lazy, by = wf.scan(X, statistic, axis, by=by, groups=5, **options), np.asarray(by)
    by = by if by.ndim == 2 else by[:, None]
    options, where = options.copy(), options.get("where", True)
    expected = wf.scan(A, statistic, axis, **options | {"where": by > 9})
    for k in range(5):
        own = wf.scan(A, statistic, axis, **options | {"where": (by == k) & where})
        np.copyto(expected, own, where=(by == k).ravel() if axis is None else by == k)
    assert_same(lazy.compute(), expected)


def test_scans_within_groups_beside_others():
    def function(x, by):
        within = wf.scan(x.cumsum(0), "sum", 0, by=by, groups=5)
        return (within - wf.scan(x, "sum", 0, by=by // 2, groups=5)).cumsum(0).max(1)

    assert_same(wf.fuse(function)(X, ROWS).compute(), function(A, ROWS))


@entry
def in_ranges(x, statistic, starts, ends):
    return evaluate(Ranging(x, traced(x.trace, starts), traced(x.trace, ends), 0), statistic)


@pytest.mark.parametrize("statistic", ["sum", HASH])
def test_ranges_that_cross_chunks_overlap_or_are_empty(statistic):
    starts, ends = np.array([0, 2, 7, 5, 9, 20]), np.array([24, 4, 8, 12, 9, 24])
    expected = np.stack(
        [wf.reduce(A[a:b], statistic, 0) for a, b in zip(starts, ends, strict=True)]
    )
    assert_same(in_ranges(X, statistic, starts, ends).compute(), expected)
    assert_same(in_ranges(X, statistic, da.from_array(starts, 3), ends).compute(), expected)
