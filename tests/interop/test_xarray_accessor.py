"""`.warpfold` against xarray's own reductions."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support.labelled import assert_same
from support.libraries import need

import warpfold as wf

xr, pd = need("xarray"), need("pandas")
accessor = need("warpfold.xarray")

AFFINE = wf.Reducer(
    identity=(1.0, 0.0),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)
RANGE = wf.Reducer(
    identity=(np.inf, -np.inf),
    lift=lambda x: (x, x),
    combine=lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
)


@pytest.fixture
def da():
    values = np.random.default_rng(0).normal(size=(6, 3, 4))
    values[1, 0, 0] = values[4, 2, 1] = np.nan
    coords = {
        "time": pd.date_range("2024-01-29", periods=6),
        "lat": ("lat", [-30.0, 0, 60], {"units": "degrees"}),
        "lon": [0, 90, 180, 270],
        "day": ("time", list("abcdef")),
        "area": (("lat", "lon"), np.arange(12).reshape(3, 4)),
        "height": 2,
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "t", {"units": "K"})


@pytest.fixture
def ds(da):
    variables = {
        "t": da,
        "rain": da.drop_vars("area").isel(lon=0, drop=True) * 2,
        "land": (("lat", "lon"), da.area.values * 1.5),
    }
    extra = {"source": ("time", list("uvwxyz")), "zone": ("lat", list("SEN"))}
    return xr.Dataset(variables | extra, attrs={"title": "test"})


def test_the_module_exports_nothing_and_warpfold_does_not_load_it():
    assert not [name for name in vars(accessor) if not name.startswith("_")]
    code = "import sys, warpfold; assert not {'xarray', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dim", ["time", ["lon", "time"], None])
@pytest.mark.parametrize("keepdims", [False, True])
def test_each_statistic_is_a_variable(da, dim, keepdims):
    names = ["mean", "std", "max"]
    expected = xr.Dataset({name: getattr(da, name)(dim, keepdims=keepdims) for name in names})
    assert_same(da.warpfold.reduce(names, dim, keepdims=keepdims), expected)


def test_ways_to_name_dimensions(da):
    for dim in ..., [...], ("lat", ...), {"time", "lat", "lon"}:
        assert_same(da.warpfold.reduce("mean", dim), da.mean())
    assert_same(da.warpfold.reduce("max", []), da)
    odd = xr.DataArray(np.ones((2, 3)), dims=[("a", "b"), 7])
    assert odd.warpfold.reduce("sum", ("a", "b")).dims == (7,)
    assert odd.warpfold.reduce("sum", 7).dims == (("a", "b"),)


def test_options(da):
    reduce = da.warpfold.reduce
    assert_same(reduce("mean", "time", skipna=False), da.mean("time", skipna=False))
    assert_same(reduce("sum", "time", min_count=6), da.sum("time", min_count=6))
    assert_same(reduce("var", "time", ddof=1), da.var("time", ddof=1))
    assert_same(reduce("count", "time"), da.count("time"))
    assert_same(reduce("argmax", "time"), da.argmax("time"))
    assert_same(da.area.warpfold.reduce("sum", "lon"), da.area.sum("lon"))


def test_attributes(da):
    assert da.warpfold.reduce("mean", keep_attrs=False).attrs == {}
    with xr.set_options(keep_attrs=False):
        assert da.warpfold.reduce("mean").attrs == {}
        da.warpfold.reduce("mean", keep_attrs=True).attrs.pop("units")
    assert da.attrs == {"units": "K"}


def test_short_dimensions(da):
    one = da.isel(time=[2], lat=[1])
    assert_same(one.warpfold.reduce("mean", "time"), one.mean("time"))
    assert_same(one.warpfold.reduce("mean", "time", keepdims=True), one.mean("time", keepdims=True))
    assert_same(da[:0].warpfold.reduce("sum", "time"), da[:0].sum("time"))
    assert_same(da[:0].warpfold.reduce("sum", "lat"), da[:0].sum("lat"))
    assert_same(da[0, 0, 0].warpfold.reduce("sum"), da[0, 0, 0].sum())


def test_complex_data_skips_nan_too(da):
    z = da * (1 + 2j)
    got = z.warpfold.reduce(["mean", "std"], "lon", keepdims=True)
    for name in got:
        assert_same(got[name].rename("t"), getattr(z, name)("lon", keepdims=True))


def test_a_multi_index_is_kept(da):
    stacked = da.stack(cell=("lat", "lon"))
    got = stacked.warpfold.reduce(["mean"], "time")
    assert_same(got["mean"].unstack().rename("t"), stacked.mean("time").unstack())
    assert_same(stacked.warpfold.reduce("mean", "cell"), stacked.mean("cell"))


WEIGHTS = {
    "along one": lambda da: np.cos(np.deg2rad(da.lat)),
    "transposed": lambda da: da.area.T * 1.0,
    "in another order": lambda da: da.area[::-1] * 1.0,
    "for fewer labels": lambda da: da.area[1:, :3] * 1.0,
    "unlabelled": lambda da: xr.DataArray([1.0, 2, 0], dims="lat"),
    "with their own dimension": lambda da: xr.DataArray(
        [[1.0, 2, 3], [3, 0, 1]], {"mask": ["a", "b"]}, ("mask", "lat")
    ),
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_are_matched_as_xarray_matches_them(da, kind):
    weights = WEIGHTS[kind](da)
    got = da.warpfold.reduce(["mean", "var"], "lat", weights=weights)
    for name in got:
        expected = getattr(da.weighted(weights), name)("lat", keep_attrs=True)
        assert_same(got[name].rename("t"), expected)


def test_the_total_weight_has_the_labels_of_the_data(da):
    weights = da.lat + 40
    got = da.warpfold.reduce("count", "lat", weights=weights, skipna=False)
    assert_same(got, xr.full_like(da.sum("lat"), weights.sum()))


def test_a_scalar_coordinate_of_the_weights_labels_nothing(da):
    weights = abs(da.isel(time=0))
    for data in da, da.isel(time=[3]):
        got = data.warpfold.reduce("sum", "lat", weights=weights)
        xr.testing.assert_allclose(got, (data * weights).sum("lat"))


def test_where(da):
    mask = (da.area % 3 > 0).T[::-1]
    assert_same(da.warpfold.reduce("mean", "lon", where=mask), da.where(mask).mean("lon"))
    summer = (da.time.dt.month == 2).variable
    assert_same(da.warpfold.reduce("max", "time", where=summer), da[3:].max("time"))


def test_weights_and_masks_are_not_broadcast_in_memory():
    big = xr.DataArray(np.ones((200, 100, 100)), {"y": np.arange(100)}, ("t", "y", "x"))

    def call():
        return big.warpfold.reduce("mean", ["t", "y"], weights=big.y + 1.0, where=big.t > 3)

    call()
    tracemalloc.start()
    try:
        assert (call() == 1).all()
        assert tracemalloc.get_traced_memory()[1] < big.nbytes / 16
    finally:
        tracemalloc.stop()


def test_covariance_and_correlation(da):
    index = xr.DataArray([2.0, 7, 1, 8, 2], {"time": da.time[:0:-1].values}, "time")
    got = da.warpfold.reduce(["cov", "corr"], "time", other=index, ddof=1)
    xr.testing.assert_allclose(got["cov"], xr.cov(da, index, "time"))
    xr.testing.assert_allclose(got["corr"], xr.corr(da, index, "time"))
    wider = index.warpfold.reduce("corr", "time", other=da)
    xr.testing.assert_allclose(wider, xr.corr(index, da, "time"))


def test_reducers(da):
    low, high = da.warpfold.reduce(RANGE, "time")
    assert_same(low, da.min("time"))
    assert_same(high, da.max("time"))
    a = xr.DataArray([2.0, 3, 1, 2], dims="step")
    b = xr.DataArray([[1.0, 1, 5, 0], [0, 0, 0, 1]], dims=("run", "step"))
    assert a.warpfold.reduce(AFFINE, "step", other=b).values.tolist() == [18, 1]
    steps = a.warpfold.scan(AFFINE, "step", other=b, initial=(1.0, b.isel(step=0)))
    assert steps.dims == ("step", "run") and steps[:, 0].values.tolist() == [3, 10, 15, 30]


def test_scans(da):
    assert_same(da.warpfold.scan("sum", "time"), da.cumsum("time"))
    assert_same(da.warpfold.scan("prod", "lat", skipna=False), da.cumprod("lat", skipna=False))
    assert_same(da.warpfold.scan("sum", "time", reverse=True), da[::-1].cumsum("time")[::-1])
    assert_same(da[:, 0, 0].warpfold.scan("sum"), da[:, 0, 0].cumsum("time"))
    mask = da.lat > -10
    assert_same(da.warpfold.scan("sum", "lat", where=mask), da.where(mask).cumsum("lat"))


@pytest.mark.parametrize("cut", [3, 5])
def test_a_scan_goes_on_from_an_earlier_one(da, cut):
    last = da[:cut].warpfold.scan("sum", "time").isel(time=-1).T
    assert_same(da[cut:].warpfold.scan("sum", "time", initial=last), da.cumsum("time")[cut:])


def test_dataset(ds):
    numbers = ds.drop_vars(["source", "zone"])
    got = ds.warpfold.reduce(["mean", "std"], "time")
    assert list(got) == ["mean", "std"]
    for name in got:
        assert_same(got[name].drop_vars("zone"), getattr(numbers, name)("time"))
        xr.testing.assert_identical(got[name].zone, ds.zone)
    assert_same(ds.warpfold.reduce("max"), ds.max())
    assert_same(numbers.warpfold.reduce(RANGE, "lat")[0], numbers.min("lat"))
    assert_same(
        numbers.warpfold.reduce("sum", "lat", keepdims=True), numbers.sum("lat", keepdims=True)
    )
    weights = (ds.lat + 40)[1:]
    expected = numbers.weighted(weights).mean("lat", keep_attrs=True)
    assert_same(numbers.warpfold.reduce("mean", "lat", weights=weights), expected)


def test_dataset_scan(ds):
    got = ds.warpfold.scan("sum", "time")
    assert list(got) == ["t", "rain", "land", "zone"] and got.attrs == ds.attrs
    assert_same(got.rain, ds.rain.cumsum("time"))
    assert_same(got.land, ds.land)


@pytest.mark.parametrize(
    "grouped",
    [
        lambda da: da.groupby("time.month"),
        lambda da: da.resample(time="2D"),
        lambda da: da.coarsen(time=2, lon=2),
        lambda da: da.rolling(time=3, min_periods=1),
    ],
)
def test_functions_with_numpy_names_serve_xarrays_reduce(da, grouped):
    da = da.drop_vars("day")
    assert_same(grouped(da).reduce(wf.nanmean), grouped(da).reduce(np.nanmean))


def test_reduce_with_a_function(da):
    assert_same(da.reduce(wf.nanmean, "time"), da.mean("time"))
    assert_same(da.reduce(wf.nanstd, ["lat", "lon"], ddof=1), da.std(["lat", "lon"], ddof=1))
    assert_same(da.reduce(wf.nanmax), da.max())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.reduce("sum", "tim"), ValueError, r"dim names 'tim'.*'time', 'lat', 'lon'"),
        (lambda x: x.reduce("sum", ["lat", 0]), ValueError, "dim names 0, but"),
        (lambda x: x.reduce("sum", ["lat", "lat"]), ValueError, "dim names a dimension twice"),
        (lambda x: x.scan("sum", "tim"), ValueError, r"dim names 'tim'.*'time', 'lat', 'lon'"),
        (lambda x: x.scan("sum"), ValueError, "dim must be one dimension"),
        (lambda x: x.reduce("sum", weights=np.ones(4)), TypeError, "weights must be a DataArray"),
        (lambda x: x.reduce("sum", where=[True]), TypeError, "where must be a DataArray"),
        (lambda x: x.reduce("sum", weights=xr.Dataset()), TypeError, "weights must be a Data"),
        (lambda x: x.reduce("corr"), ValueError, "pass it as other"),
        (lambda x: x.reduce("sum", other=1.0), ValueError, "other is only for"),
        (lambda x: x.scan("sum", "lat", other=1.0), ValueError, "other is only for"),
        (lambda x: x.reduce("idxmax"), ValueError, "dim must be one dimension for idxmax"),
        (lambda x: x.reduce([]), ValueError, "one or more different names"),
        (lambda x: x.reduce("sum", "lat", min_count=-1), ValueError, "min_count"),
        (lambda x: x.reduce("mode"), ValueError, "unknown statistic 'mode'"),
        (
            lambda x: x.reduce("sum", weights=xr.DataArray([1, 2], dims="lat")),
            ValueError,
            "the data and weights do not align.*'lat'",
        ),
        (
            lambda x: x.reduce("sum", where=xr.DataArray([1.5, 2, 0], dims="lat")),
            TypeError,
            "where must be an array of bool",
        ),
        (
            lambda x: x.scan("sum", "lat", initial=xr.DataArray([1, 2, 3], dims="lat")),
            ValueError,
            "initial must not have the scanned dimension 'lat'",
        ),
    ],
)
def test_bad_arguments_are_named(da, ds, call, error, message):
    for data in da, ds:
        with pytest.raises(error, match=message):
            call(data.warpfold)


def test_data_that_holds_no_numbers(ds):
    with pytest.raises(TypeError, match="must be numbers for std, not datetime64"):
        ds.time.warpfold.reduce(["max", "std"])
    with pytest.raises(TypeError, match="must be numbers for a scan, not <U1"):
        ds.source.warpfold.scan("max")
    with pytest.raises(ValueError, match="no variable of numbers"):
        ds[["source"]].warpfold.reduce(RANGE)
    with pytest.raises(ValueError, match="unknown statistic 'mode'"):
        ds[["source"]].warpfold.reduce("mode")
    low, high = ds.warpfold.reduce(RANGE, "time")
    assert list(low) == list(high) == ["t", "rain", "land", "zone"]


def test_an_exact_join_can_be_asked_for(da):
    with xr.set_options(arithmetic_join="exact"), pytest.raises(ValueError, match="do not align"):
        da.warpfold.reduce("mean", weights=da.area[1:])


@pytest.fixture
def lazy(da):
    """`da` in chunks, and the list of those that have been read."""
    dask = need("dask")
    need("dask.array")
    reads = []

    def read(block, block_id=None):
        reads.append(block_id)
        return block

    chunked = da.chunk(time=2, lon=3)
    counted = chunked.data.map_blocks(read, meta=np.empty((0, 0, 0)))
    with dask.config.set(scheduler="synchronous"):
        yield da.copy(data=counted), reads


def test_dask_stays_lazy_and_each_chunk_is_read_once(da, lazy):
    chunked, reads = lazy
    options = {"weights": np.cos(np.deg2rad(da.lat)), "where": (da.area > 2).T.chunk(lon=3)}
    names = ["mean", "std", "argmax"]
    got = chunked.warpfold.reduce(names, ["time", "lat"], **options)
    assert not reads and all(variable.chunks == ((3, 1),) for variable in got.values())
    got = got.compute()
    assert sorted(reads) == sorted(np.ndindex(3, 1, 2))
    options["where"] = options["where"].compute()
    assert_same(got, da.warpfold.reduce(names, ["time", "lat"], **options))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x.warpfold.scan("sum", "time"), lambda x: x.cumsum("time")),
        (lambda x: x.reduce(wf.nanmean, "time"), lambda x: x.mean("time")),
        (lambda x: wf.nanmean(x.rename(None), 0), lambda x: x.rename(None).mean("time")),
        (lambda x: (x * 1j).warpfold.reduce("sum", "time"), lambda x: (x * 1j).sum("time")),
        (
            lambda x: x.groupby("time.month").reduce(wf.nanmean),
            lambda x: x.groupby("time.month").mean(),
        ),
        (
            lambda x: x.to_dataset().warpfold.reduce("mean", "time"),
            lambda x: x.to_dataset().mean("time"),
        ),
    ],
)
def test_other_calls_stay_lazy(da, lazy, call, expected):
    chunked, reads = lazy
    got = call(chunked)
    assert not reads
    assert_same(got.compute(), expected(da))


def test_unknown_chunk_sizes(lazy):
    values = lazy[0].data.ravel()
    positive = xr.DataArray(values[values > 0], dims="sample")
    xr.testing.assert_allclose(positive.warpfold.reduce("sum"), positive.sum())
