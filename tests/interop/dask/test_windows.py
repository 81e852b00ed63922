"""Rolling windows over Dask arrays are those over their values, however the axis is chunked."""

import collections

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.layouts import HASH
from support.libraries import need

import warpfold as wf

dask, da = need("dask"), need("dask.array")

RNG = np.random.default_rng(3)
A = RNG.integers(0, 9, (40, 4)).astype("f8")
HOLED = np.where(RNG.random(A.shape) < 0.3, np.nan, A)
CHUNKS = ((7, 0, 1, 2, 14, 16), (2, 2))
TIMES = np.datetime64("2020-01-01") + np.cumsum(RNG.integers(0, 4, 40))


def test_a_window_over_several_chunks():
    found = wf.rolling(da.arange(6.0, chunks=1), "sum", 4)
    assert found.chunks == ((1,) * 6,)
    assert_same(found.compute(), np.array([np.nan, np.nan, np.nan, 6, 10, 14]))


@pytest.mark.parametrize(("window", "center"), [(1, False), (4, True), (12, False), (99, True)])
def test_statistics_by_count(window, center):
    def rolled(x):
        names = ["mean", "argmax", "median"]
        return wf.rolling(x, names, window, 0, center=center, skipna=True, min_count=1)

    assert_same(dask.compute(*rolled(da.from_array(HOLED, CHUNKS))), tuple(rolled(HOLED)), within=4)


def test_an_ordered_reducer_and_a_numpy_mask():
    values, mask = sample((4, 40), "i4"), RNG.random(40) < 0.8
    found = wf.rolling(da.from_array(values, (4, 10)), HASH, 5, where=mask, min_count=0)
    assert_same(found.compute(), wf.rolling(values, HASH, 5, where=mask, min_count=0))


def test_two_arrays_with_different_chunks():
    found = wf.rolling((da.from_array(A, (20, 4)), da.from_array(A**2, (10, 4))), "cov", 6, 0)
    np.testing.assert_allclose(found.compute(), wf.rolling((A, A**2), "cov", 6, 0), atol=1e-12)


def test_long_windows_index_the_whole_axis():
    values = RNG.normal(size=6000)
    found = wf.rolling(da.from_array(values, 1000), "argmin", 700)
    assert_same(found.compute(), wf.rolling(values, "argmin", 700))


@pytest.mark.parametrize(
    ("times", "center"), [(TIMES, False), (da.from_array(TIMES, 20), True)], ids=["numpy", "dask"]
)
def test_statistics_by_time(times, center):
    def rolled(x, times):
        window = np.timedelta64(9, "D")
        return wf.rolling(x, ["sum", "argmin", "median"], window, 0, center=center, times=times)

    found = rolled(da.from_array(A, ((8, 2, 30), (4,))), times)
    assert_same(dask.compute(*found), tuple(rolled(A, TIMES)))


def test_windows_of_time_over_no_lines():
    found = wf.rolling(da.zeros((40, 0), chunks=10), "sum", np.timedelta64(5, "D"), 0, times=TIMES)
    assert_same(found.compute(), np.zeros((40, 0)))


def test_no_lines_of_a_long_axis():
    x = da.zeros((0, 5000), chunks=1000)
    assert wf.rolling(x, "sum", 3).compute().shape == (0, 5000)
    assert wf.median(x[..., None], 2).compute().shape == (0, 5000)


def test_times_out_of_order_raise():
    x = da.from_array(A, (20, 4))
    with pytest.raises(ValueError, match="times must be in order"):
        wf.rolling(x, "sum", np.timedelta64(9, "D"), 0, times=TIMES[::-1]).compute()


def test_unknown_chunk_sizes_are_refused():
    x = da.from_array(A[:, 0], 20)
    with pytest.raises(ValueError, match="unknown chunk sizes"):
        wf.rolling(x[x > 2], "sum", 2)


def test_windows_fuse_and_read_each_chunk_once():
    def highest(x):
        r = wf.rolling(np.cumsum(x, 0), ["sum", "max"], 5, 0, min_count=1)
        return (r.sum - r.max + x).max(0)

    def read(chunk, block_id=None):
        reads[block_id] += 1
        return chunk

    reads = collections.Counter()
    x = da.from_array(A, (10, 4)).map_blocks(read, meta=A[:0, :0])
    found = wf.fuse(highest)(x)
    assert "1 read: along axis 0, a task joins up to 14 elements" in wf.fuse(highest).explain(x)
    assert not reads
    assert_same(found.compute(), highest(A))
    assert set(reads.values()) == {1}
