"""Inputs on which other libraries' grouped statistics go wrong, and labels that are bad or odd."""

import numpy as np
import pytest
from support.exact import INTEGERS, assert_same, sample

import warpfold as wf
from warpfold.statistics import grouping

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("x", "name", "options", "expected"),
    [
        ([inf, 1, 2], "sum", {}, inf),
        ([1e308, 1e308, -1e308], "sum", {}, 1e308),
        ([2**60, 1], "sum", {}, 2**60 + 1),
        ([2**60 + 1, 1], "max", {}, 2**60 + 1),
        (np.float32([2**24, *[1] * 8]), "sum", {}, np.float32(16777224)),
        (1e12 + np.array([1.0, 2, 4]), "var", {}, 14 / 9),
        ([nan, nan], "argmax", {"skipna": True}, -1),
        ([-inf, -inf], "argmax", {}, 0),
    ],
)
def test_one_group(x, name, options, expected):
    found = wf.reduce(x, name, by=[0] * len(x), **options)
    assert_same(found, np.array([expected]), within=name == "var")


def test_argmax_points_at_the_first_of_its_own_group():
    assert wf.reduce([5, -inf, -inf], "argmax", by=[0, 1, 1]).tolist() == [0, 1]


def test_an_empty_group():
    x, by = np.array([1.0, 2]), [0, 2]
    assert_same(wf.reduce(x, "sum", by=by, groups=3), np.array([1.0, 0, 2]))
    assert_same(wf.reduce(x, "mean", by=by, groups=3), np.array([1, nan, 2]))
    assert_same(wf.reduce(x, "sum", by=by, groups=3, min_count=1), np.array([1, nan, 2]))


def test_a_missing_key():
    assert wf.reduce(np.ones(3), "count", by=wf.Groups([1.0, nan, 1.0])).tolist() == [2]


def test_bins_share_no_running_sum():
    assert wf.histogram([0.5, 1.5, 1.5], [0, 1, 2], weights=[1e20, 1, 2])[0].tolist() == [1e20, 3]


def test_narrow_weights_do_not_wrap():
    weights = np.uint8([200, 100])
    assert wf.bincount([0, 0], weights).tolist() == [300]
    assert wf.histogram([0, 0], 1, weights=weights)[0].tolist() == [300]


def test_several_keys_of_many_levels():
    keys = np.random.default_rng(0).integers(0, 100_000, (4, 5))
    assert wf.reduce(np.ones(5), "count", by=wf.Groups(*keys)).tolist() == [1] * 5


def test_each_edge_is_in_the_bin_that_starts_there():
    edges = wf.histogram(np.array([0.1, 0.7]), 9)[1]
    assert wf.histogram(edges, 9)[0].tolist() == [1] * 8 + [2]


def test_a_narrow_index():
    take = wf.fuse(lambda t, i: t[i], strict=True)
    assert take(np.arange(200), np.int8([-1, 127])).tolist() == [199, 127]


X, BY = sample(99), np.arange(99) * 7 % 5


@pytest.mark.parametrize("dtype", [*INTEGERS, ">i2", ">u4", ">i8", "?"])
def test_labels_of_any_dtype(dtype):
    by = BY.astype(dtype)
    assert_same(wf.reduce(X, "sum", by=by), np.bincount(by.astype(int), X))
    if by.dtype.kind == "i":
        by[0] = np.iinfo(by.dtype).min
        assert_same(wf.reduce(X, "sum", by=by), np.bincount(BY[1:], X[1:]))
    if by.dtype.kind != "b":
        by[0] = np.iinfo(by.dtype).max
        with pytest.raises(IndexError, match="out of bounds for 5 groups"):
            wf.reduce(X, "sum", by=by, groups=5)


def test_labels_of_any_layout():
    packed = np.zeros(99, [("flag", "u1"), ("label", "i4")])
    packed["label"] = BY
    for by in (BY[::-1], BY.repeat(3)[::3], packed["label"], np.broadcast_to(2, 99), BY.tolist()):
        assert_same(wf.reduce(X, "sum", by=by), np.bincount(by, X))
    assert_same(
        wf.reduce(X.reshape(11, 9), "sum", by=BY.reshape(9, 11).T)[4],
        X[BY.reshape(9, 11).T.ravel() == 4].sum(),
    )
    masked = np.ma.masked_greater(np.where(BY == 4, 10**12, BY), 4)
    assert_same(wf.reduce(X, "sum", by=masked), np.bincount(BY, X)[:4])


def test_more_groups_than_the_labels_dtype_holds():
    assert_same(wf.reduce(X, "sum", by=BY.astype("i1"), groups=300), np.bincount(BY, X, 300))


def test_no_elements_and_no_groups():
    assert_same(wf.reduce(X[:0], "mean", by=[]), np.zeros(0))
    assert_same(wf.reduce(X[:0], "mean", by=BY[:0], groups=2), np.array([nan, nan]))
    assert_same(wf.reduce(X, "max", by=-1 - BY), np.zeros(0))
    assert wf.reduce(np.zeros((99, 0)), "sum", 0, by=BY).shape == (5, 0)
    assert_same(wf.scan(X, "sum", by=-1 - BY), np.zeros(99), signed_zeros=False)
    assert_same(wf.scan(X[:0], "sum", by=BY[:0]), np.zeros(0))
    assert_same(wf.bincount([]), np.zeros(0, np.intp))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wf.reduce(X, "sum", by=BY, groups=0), IndexError, "for 0 groups"),
        (lambda: wf.scan(X, "sum", by=BY, groups=4), IndexError, "for 4 groups"),
        (lambda: wf.reduce(X, "sum", by=X), TypeError, "must hold integers"),
        (lambda: wf.reduce(X, "sum", by=BY[1:]), ValueError, r"shape \(98,\)"),
        (lambda: wf.reduce(X, "sum", groups=3), TypeError, "needs by"),
        (lambda: wf.reduce(X, "sum", by=BY, groups=-1), ValueError, "negative"),
        (lambda: wf.reduce(X, "sum", by=BY, groups=2**24 + 1), ValueError, "too many"),
        (lambda: wf.reduce(X, "sum", by=BY * 10**12), ValueError, "wf.Groups"),
        (lambda: wf.scan(X, "sum", by=np.full(99, 2**64 - 1)), ValueError, "too many"),
        (lambda: wf.bincount([2**40]), ValueError, "too many"),
        (lambda: wf.bincount([1], minlength=2**40), ValueError, "too many"),
        (lambda: wf.histogram(X, 10**12), ValueError, "bins are too many"),
        (lambda: wf.Groups(X, bins=10**12), ValueError, "bins are too many"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_tables_must_fit_in_half_of_the_memory(monkeypatch):
    monkeypatch.setattr(grouping, "_memory", lambda: 2**20)
    with pytest.raises(MemoryError, match="1,000 groups for each of 50 slices"):
        wf.reduce(np.zeros((99, 50)), "sum", 0, by=BY, groups=1000)
