"""Indexed loads give what NumPy gives, wherever the table and the indices are cut."""

import collections

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.libraries import need

import warpfold as wf

dask, da = need("dask"), need("dask.array")

RNG = np.random.default_rng(0)
A = sample((24, 20))
X = da.from_array(A, chunks=((0, 7, 0, 17), (12, 8, 0)))
POSITIONS = RNG.integers(-20, 20, 30)
INDEX = da.from_array(POSITIONS, chunks=((10, 0, 20),))
BY_CHUNKS = "each chunk of the table loads"


def check(function, *args):
    """Gives the call's explanation."""
    fused = wf.fuse(function, as_numpy=True, strict=True)
    result, expected = fused(*args), function(*dask.compute(*args))
    assert (type(result), result.shape) == (da.Array, expected.shape)
    assert_same(result.compute(), expected)
    return fused.explain(*args)


#: Of a table, and positions along either of its axes.
PROGRAMS = {
    "rows": lambda x, i: x[i],
    "columns of a view": lambda x, i: x[::-2].T[i, 1:].sum(0),
    "two indices": lambda x, i: x[i, i[::-1]],
    "views of the result": lambda x, i: (x[i].T[::-3, None, 4:] + x[:2, :1]).max(0),
    "a reshaped result": lambda x, i: x[i].reshape(20, 30)[1:],
    "a computed table": lambda x, i: (x.max(0) - x.min(0))[i] * 2,
    "a broadcast table": lambda x, i: np.broadcast_to(x[:1], (40, 20))[i, i],
    "a table of loads": lambda x, i: x[:, 0][i][i],
    "a scan of loads": lambda x, i: x[i, 3].cumsum(),
    "a parameter": lambda x, i: x.min(0, initial=x[i, 0][2]),
    "no position": lambda x, i: x[i[:0]],
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("table", ["NumPy's", "joined", "in chunks"])
def test_chunked_indices(table, name):
    with dask.config.set({"array.chunk-size": 8} if table == "in chunks" else {}):
        check(PROGRAMS[name], A if table == "NumPy's" else X, INDEX)


def test_a_small_table_is_read_in_the_kernel_that_uses_it():
    explained = check(lambda t, i: t[i].sum(), X[:, 0], INDEX)
    assert "sum, indexed loads" in explained
    assert BY_CHUNKS not in explained


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[np.arange(24), x.argmax(1)],
        lambda x: np.take_along_axis(x, x.argmin(0, keepdims=True), 0),
        lambda x: x[[3, 23, 4]],
        lambda x: x[x[:, 0].argmax()],
        lambda x: x.ravel()[x.argmax()],
    ],
)
def test_few_loads_leave_the_table_in_its_chunks(function):
    assert BY_CHUNKS in check(function, X)


def test_a_large_table_is_never_joined():
    table = da.arange(4000.0, chunks=100)
    with dask.config.set({"array.chunk-size": "1 kB"}):
        found = wf.fuse(lambda t, i: t[i])(table, da.arange(3999, -1, -1, chunks=2000))
    names = collections.Counter(key[0].rpartition("-")[0] for key in dict(found.dask))
    assert names["take-fold"] == 40 * 2
    assert not any("rechunk" in name for name in names)
    assert_same(found.compute(), np.arange(4000.0)[::-1])


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", ">f4", "c16"])
def test_merged_loads_keep_every_bit(dtype):
    values = np.tile([-0.0, np.nan, 3, np.inf] if dtype != "u1" else [0, 255, 3, 1], 4).astype(
        dtype
    )
    picked = np.array([13, 0, 7, 2])
    found = wf.fuse(lambda t: t[picked], as_numpy=True)(da.from_array(values, 6)).compute()
    assert found.tobytes() == values[picked].astype(found.dtype).tobytes()


def test_indices_of_unknown_length_are_refused():
    with pytest.raises(ValueError, match="argument i has unknown chunk sizes"):
        wf.fuse(lambda t, i: t[i].sum(), as_numpy=True)(A[0], INDEX[INDEX > 0])


@pytest.mark.parametrize("table", [A[0, :9], da.arange(19.0, chunks=4)])
def test_an_index_out_of_bounds_raises_at_compute(table):
    result = wf.fuse(lambda t, i: t[i], as_numpy=True)(table, INDEX[:3] + 40)
    with pytest.raises(IndexError, match="out of bounds"):
        result.compute()
