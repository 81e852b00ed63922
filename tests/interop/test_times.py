"""Dates and time spans in the arrays of pandas, xarray and Dask."""

import pickle

import numpy as np
import pytest
from support.times import OF_DATES, TOP, assert_exact, assert_identical, exact, hard_times, times
from support.tracing import fuse_strictly

import warpfold as wf

pd, xr, da = map(pytest.importorskip, ["pandas", "xarray", "dask.array"])
ZONE = "Europe/Paris"
NAIVE = pd.Series(pd.to_datetime(["2024-03-31 04:00", None, "2024-03-30 22:00"]), name="at")
AWARE = NAIVE.dt.tz_localize(ZONE)


def assert_same_scalar(got, expected):
    assert type(got) is type(expected) and repr(got) == repr(expected)


@pytest.mark.parametrize("wrap", [pd.Series, pd.Index, pd.array])
@pytest.mark.parametrize(
    "column", [NAIVE, AWARE, NAIVE - NAIVE[0]], ids=["naive", "aware", "spans"]
)
def test_pandas_gets_its_own_scalars(column, wrap):
    r = wf.reduce(wrap(column), ["min", "mean", "ptp", "argmin", "count"], skipna=True)
    for pair in zip(r, [column.min(), column.mean(), column.max() - column.min()], strict=False):
        assert_same_scalar(*pair)
    assert r[3:] == (2, 2) and wf.max(wrap(column)) is pd.NaT


@pytest.mark.parametrize("zone", [None, ZONE])
def test_arrow_timestamps(zone):
    column = NAIVE.dt.tz_localize(zone)
    dtype = pd.ArrowDtype(pytest.importorskip("pyarrow").timestamp("us", zone))
    assert_same_scalar(wf.nanmax(column.astype(dtype)), column.max())


def test_pandas_arrays_keep_their_zone():
    pd.testing.assert_series_equal(wf.nanmax(AWARE, keepdims=True), AWARE[:1])
    pd.testing.assert_index_equal(wf.nanmax(pd.Index(AWARE), keepdims=True), pd.Index(AWARE[:1]))


def test_a_timestamp_as_initial_keeps_its_nanoseconds():
    later = AWARE[0] + pd.Timedelta(1, "ns")
    assert_same_scalar(wf.nanmax(AWARE.dt.as_unit("ns"), initial=later), later)


def test_an_accumulator_keeps_the_zone():
    accumulator = wf.Accumulator("mean", skipna=True)
    accumulator.update(AWARE[:2])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.update(AWARE[2:].dt.tz_convert("Asia/Tokyo"))
    assert_same_scalar(accumulator.result(), AWARE.mean())
    with pytest.raises(TypeError, match="only one has a time zone"):
        accumulator.update(NAIVE)


def test_a_zone_stays_with_its_own_dates_under_fuse():
    def function(aware, days):
        first = wf.nanargmin(aware)
        return wf.nanmin(aware), days[first]

    days = times([1, 2, 3], "M8[D]")
    as_numpy = wf.fuse(strict=True, as_numpy=True)
    earliest, day = as_numpy(function)(AWARE, days)
    assert_same_scalar(earliest, AWARE.min())
    assert_identical(day, days[2])
    assert_same_scalar(as_numpy(lambda t, x: t[x.argmax()])(AWARE, np.arange(3)), AWARE[2])


def test_a_librarys_own_methods_keep_their_meaning_under_fuse():
    for column in NAIVE, AWARE:
        assert_same_scalar(wf.fuse(lambda t: t.max())(column), column.max())
        assert_same_scalar(wf.fuse(lambda t: t.mean())(column), column.mean())
    array = xr.DataArray(NAIVE.to_numpy(), dims="step")
    for given in array, array.chunk():
        xr.testing.assert_identical(wf.fuse(lambda t: t.max())(given), given.max())


def test_as_numpy_compiles_the_statistics_of_labelled_dates():
    latest = wf.fuse(lambda t: t.max(), strict=True, as_numpy=True)
    array = xr.DataArray(NAIVE.to_numpy(), dims="step")
    for given in array, array.chunk():
        xr.testing.assert_identical(latest(given[::2]).compute(), array[0])
        assert latest(given).isnull()
    assert_same_scalar(latest(AWARE[::2]), AWARE[0])


@pytest.mark.parametrize("is_lazy", [False, True])
def test_xarray(is_lazy):
    x = hard_times((6, 3), "M8[ns]", nats=0.2)
    array = xr.DataArray(x, {"site": [*"abc"]}, ("step", "site"), "seen")
    found = wf.nanmean(array.chunk(step=4) if is_lazy else array, 0)
    assert (found.chunks is not None) == is_lazy
    expected = array[0].copy(data=exact(x, "mean", 0, skipna=True))
    xr.testing.assert_identical(found.compute(), expected)


def test_xarray_keeps_a_zone():
    array = xr.DataArray(pd.Index(AWARE))
    assert wf.nanmax(array, keepdims=True).dtype == AWARE.dtype
    assert_same_scalar(wf.nanmax(array).item(), AWARE.max())


@pytest.mark.parametrize(("axis", "skipna"), [(0, False), (None, True)])
def test_dask(axis, skipna):
    x = hard_times((12, 8), ">m8[ns]", limit=TOP // 96, nats=0.03)
    r = wf.reduce(da.from_array(x, (4, 4)), [*OF_DATES, "sum", "ptp"], axis, skipna=skipna)
    found = r._make(da.compute(*r, scheduler="sync"))
    assert_exact(found, x, axis, skipna=skipna)
    assert [y.dtype for y in r] == [y.dtype for y in found]


def test_dask_raises_when_it_computes():
    total = wf.sum(da.from_array(times([TOP, 1, 1, -1], "m8[s]"), 2))
    with pytest.raises(OverflowError):
        total.compute(scheduler="sync")
    mislabelled = da.from_array(times([1, 2], "m8[s]")).map_blocks(np.copy, dtype="m8[ms]")
    with pytest.raises(TypeError, match=r"has a chunk of timedelta64\[s\]"):
        wf.max(mislabelled).compute(scheduler="sync")


def test_dask_under_fuse_and_in_an_accumulator():
    x = hard_times(8, "M8[s]")
    lazy, accumulator = da.from_array(x, 4), wf.Accumulator("max")
    accumulator.update(lazy)
    for found in fuse_strictly(lambda t: t.max())(lazy), accumulator.result():
        assert_identical(found.compute(scheduler="sync")[()], x.max())
