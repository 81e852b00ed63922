"""A call on Dask arrays gives what it gives on NumPy's, however they are chunked."""

import itertools

import numpy as np
import pytest
from support.exact import assert_same, sample, slices, statistics, ulps
from support.layouts import HASH
from support.libraries import need

import warpfold as wf
from warpfold.statistics.catalog import NAMES

dask, da = need("dask"), need("dask.array")

A, B, ROW = sample((24, 20), seed=1), sample((24, 20), seed=2), sample(20, seed=3)
# Uneven, unlike each other, and with empty chunks at the start, inside and at the end.
X = da.from_array(A, chunks=((0, 7, 0, 17), (17, 3, 0)))
Y = da.from_array(B, chunks=((7, 12, 5), (17, 3)))


def check(function, *args, within=0):
    """Every NumPy array that `args` stand for is small, so the call on those is the reference."""
    fused = wf.fuse(function, as_numpy=True)
    lazy, expected = fused(*args), fused(*dask.compute(*args))
    lazy, expected = (x if isinstance(x, tuple) else (x,) for x in (lazy, expected))
    for result, got, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert (type(result._meta), result._meta.ndim) == (np.ndarray, wanted.ndim)
        assert_same(got, wanted, within=within)
        chunks = dask.compute(*result.to_delayed().flat)
        assert [chunk.shape for chunk in chunks] == list(itertools.product(*result.chunks))


def test_every_statistic_of_floats():
    names = [x for x in NAMES if x not in ("cov", "corr") and not x.startswith("bitwise")]
    lazy = wf.reduce(X / 64, names, axis=0)
    for got, expected in zip(dask.compute(*lazy), wf.reduce(A / 64, names, axis=0), strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, rtol=1e-13)


def test_weights_masks_and_parameters_that_are_themselves_reduced():
    def function(x, y, w):
        weights = abs(w[None]) + 1
        spread = wf.reduce(x, "var", 0, where=y > 0, weights=weights, ddof=1, keepdims=True)
        return spread, x.max(0, initial=y.min() + 90)

    check(function, X, Y, ROW, within=8)


def test_results_keep_the_chunks_of_their_kept_axes():
    assert wf.sum(Y, axis=1).chunks == ((7, 12, 5),)
    assert wf.sum(Y, axis=0, keepdims=True).chunks == ((1,), (17, 3))
    assert wf.cumsum(Y, axis=0).chunks == Y.chunks


@pytest.mark.parametrize("axis", [None, 1, (2, 0)])
def test_argmax_is_the_first_in_the_whole_array(axis):
    ties = sample((6, 6, 8)) // 40
    got = wf.reduce(da.from_array(ties, chunks=(2, 3, 4)), "argmax", axis).compute()
    assert np.ravel(got).tolist() == slices(ties, axis).argmax(1).tolist()


@pytest.mark.parametrize("chunks", [(2, -1, -1), (1, 3, -1), (3, 3, 2)])
def test_an_ordered_reducer_sees_c_order(chunks):
    x = sample((24, 6, 4), "i4")
    assert wf.reduce(da.from_array(x, chunks), HASH).compute() == wf.reduce(x, HASH)


def test_a_reducer_keeps_its_own_numbers_when_states_merge():
    decay = wf.Reducer(identity=0, combine=lambda p, q: (p + q) % 7)
    check(lambda x: wf.reduce(abs(x).astype(int), decay, axis=0), Y)


def written(x, y):
    d = x + 1
    d[:1:-2] = y[:11]
    d[:, 3] = 0
    return d


PROGRAMS = {
    "unlike chunks": lambda x, y, row: ((x - y) * row, (x * y).sum(1)),
    "chained": lambda x, y, row: (x - x.min(0)).max(1),
    "views": lambda x, y, row: (x.T[::-3, 1:] - y[:-1, None, 2].T).sum(1),
    "reshapes": lambda x, y, row: ((x * row).reshape(2, 12, 20).sum(0), (x * row).reshape(16, 30)),
    "coordinates": lambda x, y, row: np.tril(x, 2)[::-1],
    "joins": lambda x, y, row: np.concatenate([x, row[None], y]),
    "writes": lambda x, y, row: written(x, y),
    "indexing": lambda x, y, row: np.take_along_axis(y, x.argmax(0)[None], 0),
    "nested scans": lambda x, y, row: x.cumsum(0).cumsum(1).max(0),
    "scan options": lambda x, y, row: wf.scan(y, "max", 0, reverse=True, initial=row),
    "ordered scan": lambda x, y, row: wf.scan(y, HASH, 0, exclusive=True),
    "no elements": lambda x, y, row: (x[:0].sum(0), x[:0].sum(1)),
    "no Dask array": lambda x, y, row: row.sum(),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_fused(name):
    check(PROGRAMS[name], X, Y, ROW)


def test_complex_arrays():
    check(lambda z: (z.mean(0), z * z.conj() + z, abs(z).max()), X + 1j * Y, within=2)


def test_labels_are_looked_up_lazily():
    days = np.datetime64("2024-01-01") + np.arange(24)
    when = wf.fuse(lambda x, days: days[x.argmax(0)], as_numpy=True)(Y, days)
    assert (type(when), when.shape, when.dtype) == (da.Array, (20,), days.dtype)
    assert when.compute().tolist() == days[B.argmax(0)].tolist()


@pytest.mark.parametrize(("dtype", "offset", "bound"), [("f4", 1e4, 1), ("f8", 1e12, 8)])
def test_accuracy_over_many_chunks(dtype, offset, bound):
    x = (np.random.default_rng(0).normal(size=6000) + offset).astype(dtype)
    lazy, exact = da.from_array(x, chunks=60), statistics(x)
    mean, var, last = dask.compute(*wf.reduce(lazy, ["mean", "var"]), wf.cumsum(lazy)[-1])
    assert ulps(mean, exact["mean"]) <= 1
    assert ulps(last, exact["sum"]) <= 1
    assert ulps(var, exact["var"]) <= bound


def test_chunks_of_any_layout(tmp_path):
    np.save(tmp_path / "chunk.npy", A.astype(">f8"))
    chunks = [np.load(tmp_path / "chunk.npy", mmap_mode="r"), np.asfortranarray(A), A[::-1]]
    graph = {("layouts", at, 0): chunk for at, chunk in enumerate(chunks)}
    x = da.Array(graph, "layouts", ((24,) * 3, (20,)), ">f8")
    assert_same(wf.sum(x, axis=0).compute(), 3 * A.sum(0))


def test_unknown_chunk_sizes_where_they_do_not_matter():
    x = da.from_array(np.sort(A, None), chunks=100)  # The first chunks have nothing positive.
    got = dask.compute(*wf.reduce(x[x > 0], ["mean", "var", "min"]))
    assert_same(got, tuple(wf.reduce(A[A > 0], ["mean", "var", "min"])), within=8)
    assert np.isnan(wf.mean(x[x > 99]).compute())
    rows = wf.sum(Y[Y[:, 0] > 0], axis=1)
    assert np.isnan(rows.shape[0])
    assert_same(rows.compute(), B[B[:, 0] > 0].sum(1))


def test_scans_along_two_axes_of_one_grid_keep_their_own_starts():
    def function(x):
        return x.cumsum(1)[:, 0], x.cumsum(1)[:, -1], x.cumsum(0)[::2].sum(0)

    x = np.arange(96.0).reshape(8, 12)
    results = dask.compute(*wf.fuse(function)(da.from_array(x, (3, 5))))
    for result, expected in zip(results, function(x), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_chunks_of_large_integers_keep_every_bit():
    small = np.arange(100)
    x = da.from_array(1_700_000_000_000_000_000 + small, ((0, 1, 30, 69),))
    found = dask.compute(*wf.reduce(x, ["std", "max"]))
    assert found == (pytest.approx(small.std(), 1e-15), 1_700_000_000_000_000_099)
