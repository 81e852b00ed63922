"""Order statistics at the edges, where NumPy is not always right, and their errors."""

import numpy as np
import pytest
from support.exact import assert_same
from support.tracing import fuse_strictly

import warpfold as wf

INF, NAN = np.inf, np.nan


def test_beside_an_infinity():
    assert wf.quantile(np.array([1, 2, INF]), [0.5, 0.75, 1]).tolist() == [2, INF, INF]
    assert wf.quantile(np.array([-INF, 1, 2]), [0, 0.25, 0.5]).tolist() == [-INF, -INF, 1]
    assert wf.median(np.array([INF, INF])) == INF
    assert np.isnan(wf.median(np.array([-INF, INF])))


def test_integers_are_interpolated_without_wrapping():
    assert wf.quantile(np.array([-100, 100], "i1"), 0.25) == -50
    assert wf.median(np.array([2**64 - 1, 2**64 - 1], "u8")) == 2.0**64


def test_a_midpoint_does_not_overflow():
    assert wf.median(np.array([1.5e308, 1.7e308])) == 1.6e308
    assert wf.quantile(np.array([-1.5e308, 1.5e308]), 0.75) == 0.75e308


def test_a_rank_is_not_computed_in_a_narrow_float():
    assert_same(wf.quantile(np.ones(70_000, "f2"), np.float16(0.5)), np.float16(1))


def test_ties_go_to_the_lower_index():
    values, indices = wf.top_k(np.array([5, 7, 7, 5]), 3)
    assert (values.tolist(), indices.tolist()) == ([7, 7, 5], [1, 2, 0])
    assert wf.top_k(np.array([-0.0, 0.0, -0.0]), 3)[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("largest", "order"), [(True, [3, 1, 4, 0, 2]), (False, [4, 1, 3, 0, 2])])
def test_nan_is_last_either_way(largest, order):
    x = np.array([NAN, 1, -NAN, INF, -INF])
    assert wf.top_k(x, 5, largest=largest)[1].tolist() == order


def test_nan_spreads_unless_it_is_skipped():
    x = np.array([[1, NAN, 3], [NAN, NAN, NAN], [4, 5, 9]])
    assert_same(wf.median(x, 1), np.array([NAN, NAN, 5]))
    assert_same(wf.nanmedian(x, 1), np.array([2, NAN, 5]))
    assert_same(wf.reduce(x, "median", 1, skipna=True, min_count=3), np.array([NAN, NAN, 5]))


def test_empty_slices_and_no_slices():
    assert_same(wf.median(np.empty((0, 2), "f4"), 0), np.full(2, NAN, "f4"))
    assert wf.quantile(np.empty((0, 2)), [0.1, 0.2], axis=1).shape == (2, 0)
    assert wf.quantile(np.ones(3), []).shape == (0,)
    assert [x.shape for x in wf.top_k(np.ones((2, 3)), 0)] == [(2, 0)] * 2
    assert wf.median(np.float32(3)) == 3


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8"])
@pytest.mark.parametrize("q", [0.5, 1, np.float32(0.5), [0.25, 1], [[0.5], [0.25]]], ids=repr)
@pytest.mark.parametrize("method", ["linear", "lower", "hazen"])
def test_dtypes_and_shapes_are_numpys(dtype, q, method):
    x = np.arange(15).reshape(3, 5).astype(dtype)
    for name in ("quantile", "percentile"):
        found, wanted = (getattr(m, name)(x, q, 1, method=method, keepdims=True) for m in (wf, np))
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)


def test_a_masked_array_gives_a_masked_result():
    x = np.ma.array([[1.0, 9, 3], [4, 5, 6]], mask=[[0, 1, 0], [1, 1, 1]])
    assert wf.median(x, 1).tolist() == [2, None]
    assert wf.quantile(x, [0, 1], 1).tolist() == [[1, None], [3, None]]


def test_out_receives_the_result_and_the_input_is_never_written():
    x, out = np.array([[3.0, 1, 2], [6, 5, 4]]), np.empty(2, "f4")
    assert wf.quantile(x, 0.5, 1, out, True) is out
    assert out.tolist() == wf.median(x, 1, overwrite_input=True).tolist() == [2, 5]
    assert x.tolist() == [[3, 1, 2], [6, 5, 4]]


X = np.arange(4.0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: wf.quantile(X, 1.5), ValueError, r"range \[0, 1\]"),
        (lambda: wf.percentile(X, [5, NAN]), ValueError, r"range \[0, 100\]"),
        (lambda: fuse_strictly(np.quantile)(X, X), ValueError, "range"),
        (lambda: wf.quantile(X, "a"), TypeError, "real numbers"),
        (lambda: wf.quantile(X, 0.5, method="best"), ValueError, "valid method"),
        (lambda: wf.quantile(X, 0.5, weights=X), ValueError, "inverted_cdf"),
        (lambda: wf.quantile(X, 0.5, method="inverted_cdf", weights=0 * X), ValueError, "all zero"),
        (lambda: wf.quantile(X, 0.5, method="inverted_cdf", weights=-X), ValueError, "negative"),
        (lambda: wf.quantile(X.astype(int), 0, where=X > 9), ValueError, "no element"),
        (lambda: wf.median(X + 1j), TypeError, "complex"),
        (lambda: wf.top_k(X, 5), ValueError, "length, 4"),
        (lambda: wf.top_k(X, -1), ValueError, "from 0"),
        (lambda: wf.top_k(X, 1.0), TypeError, "integer"),
        (lambda: wf.Accumulator("median").update(X), ValueError, "all the data"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_weighted_median_needs_a_finite_total(device):
    x, huge = np.float32([1, 2, 3, 4]), np.array([1e308, 1e308, 1e308, 1])
    with wf.options(device=device):
        for weights in (huge, np.float32([1, np.inf, 1, 1])):
            with pytest.raises(ValueError, match="finite total"):
                wf.reduce(x, "median", weights=weights)
        median = wf.reduce(x, "median", weights=np.float32([1, np.nan, 1, 1]))
        assert np.isnan(median) and median.dtype == np.float32
        assert wf.reduce(x, "median", weights=huge, by=np.array([0, 1, 2, 2])).tolist() == [1, 2, 3]
