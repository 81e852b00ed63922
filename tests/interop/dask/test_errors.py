"""What a call on Dask arrays refuses at once, and what its result raises when it is computed."""

import numpy as np
import pytest
from support.exact import sample
from support.libraries import need

import warpfold as wf

dask, da = need("dask"), need("dask.array")

A = sample((40, 20))
X = da.from_array(A, chunks=(10, 20))
POSITIVE = X[X > 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wf.nanargmax(da.where(np.arange(20) == 3, np.nan, X), axis=0), "All-NaN slice"),
        (lambda: wf.reduce(X, "mean", axis=0, weights=X + 49), "weights must not be negative"),
        (lambda: wf.min(X[X > 99]), "zero-size array"),
    ],
)
def test_checks_raise_at_compute(call, message):
    result = call()
    with pytest.raises(ValueError, match=message):
        result.compute()


@pytest.mark.parametrize(
    "function",
    [
        np.argmax,
        np.cumsum,
        lambda x: x[1:],
        lambda x: x.sum() / len(x),
        lambda x: x.sum() / x.size,
        lambda x: x * np.arange(7),
        lambda x: np.ones_like(x).sum(),
    ],
)
def test_unknown_chunk_sizes_where_they_matter(function):
    with pytest.raises(ValueError, match=r"argument some has unknown chunk .*compute_chunk_sizes"):
        wf.fuse(lambda known, some: function(some), as_numpy=True)(X, POSITIVE)


def test_unknown_chunk_sizes_that_turn_out_to_differ():
    x = da.arange(4, chunks=4)
    result = wf.fuse(lambda a, b: (a * b).sum(), as_numpy=True)(x[x > 0], x[x > 2])
    with pytest.raises(ValueError, match="a chunk of length 1 where another has 3"):
        result.compute()


def test_masked_chunks_are_refused_even_if_meta_hides_them():
    masked = da.ma.masked_less(X, 0)
    with pytest.raises(TypeError, match="argument weights has masked chunks"):
        wf.reduce(X, "mean", weights=masked)
    hidden = da.Array(masked.dask, masked.name, masked.chunks, meta=X._meta)
    result = wf.fuse(lambda x: x.T[1:].sum())(hidden)
    with pytest.raises(TypeError, match="has masked chunks"):
        result.compute()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: np.tile(x, (2, 1)), ValueError, r"shape \(20, 20\) where .* \(10, 20\)"),
        (lambda x: x * 1j, TypeError, "of float64 has a chunk of complex128"),
        (lambda x: x.tolist(), TypeError, "has chunks of type builtins.list"),
    ],
)
def test_chunks_that_are_not_what_the_array_says(change, error, message):
    with pytest.raises(error, match=message):
        wf.sum(X.map_blocks(change, meta=X._meta), axis=0).compute()


@pytest.mark.parametrize(
    ("x", "out"),
    [(X, np.ones(20)), (X, da.ones(20)), (A, da.ones(20))],
    ids=["numpy", "both", "out"],
)
def test_out_is_refused(x, out):
    with pytest.raises(TypeError, match=r"out cannot .* Dask"):
        wf.sum(x, axis=0, out=out)
    assert np.all(out == 1)


def test_source_needs_a_chunk():
    with pytest.raises(TypeError, match="argument x belongs to Dask"):
        wf.fuse(lambda x: x.sum()).source(X)
