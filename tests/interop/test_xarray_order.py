"""Medians, quantiles and rolling windows against xarray's: under `fuse`, and on the accessor."""

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

xr, pd = need("xarray"), need("pandas")

from support.labelled import assert_same  # noqa: E402

import warpfold.xarray  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def by_xarray_alone():
    with xr.set_options(use_bottleneck=False, use_numbagg=False, use_flox=False):
        yield


def field():
    random = np.random.default_rng(0)
    values = np.where(random.random((20, 3)) < 0.2, np.nan, random.integers(0, 64, (20, 3)))
    days = pd.to_datetime(np.cumsum(random.integers(1, 9, 20)), unit="D")
    coords = {"time": days, "x": ("x", [5, 6, 7], {"units": "m"}), "height": 2}
    return xr.DataArray(values, coords, ("time", "x"), "t", {"units": "K"})


def several(t):
    whole = t.fillna(0).astype("i2").T
    return xr.Dataset({"t": t, "n": whole, "row": t.isel(time=0, drop=True)}, attrs={"by": "me"})


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.median("time"),
        lambda t: (t * 2).median(skipna=False),
        lambda t: several(t).median("time"),
        lambda t: t.coarsen(time=4).median(),
        lambda t: t.groupby("time.month").median(),
        lambda t: t - np.nanmedian(t),
        lambda t: t.quantile(0.25, "time"),
        lambda t: (t * 2).quantile([0.1, 0.9], method="nearest", skipna=False),
        lambda t: t.astype("f4").quantile(np.array([0.25, 0.5]), "x", keep_attrs=False),
        lambda t: several(t).quantile([0.1, 0.5], "time"),
        lambda t: t.rolling(time=4, min_periods=2).mean(),
        lambda t: (t * 2).rolling(time=4, center=True, min_periods=1).std(ddof=1).max("time"),
        lambda t: t.T.rolling(time=3).var(keep_attrs=False),
        lambda t: t.rolling(time=30, min_periods=5).min(),
        lambda t: t.astype("f4").rolling(x=2, min_periods=3).sum(),
        lambda t: (t > 9).rolling(time=3).sum(),
        lambda t: several(t).rolling(time=3, min_periods=2).max(),
        lambda t: several(t).rolling(time=4, min_periods=2, center=True).median(False),
        lambda t: several(t).rolling(time=3, min_periods=2).count(),
        lambda t: t.rolling(time=3).count(keep_attrs=False),
    ],
)
def test_it_compiles(function):
    assert_same(wf.fuse(function, strict=True)(field()), function(field()))


@pytest.mark.parametrize(
    "function",
    [
        lambda t: (t * 2).rolling(time=3, x=2, min_periods=1).mean(),
        lambda t: (t * 2).rolling(time=3).prod(),
        lambda t: (t * 2).rolling(time=3).construct("window"),
        lambda t: (t * 2).rolling(time=3).reduce(np.ptp),
        lambda t: several(t * 2).rolling(time=3).sum(dtype="f4"),
        lambda t: (t * 2).weighted(t.x).quantile(0.5, dim="x"),
        lambda t: (t * 2).groupby("time.month").quantile(0.5),
    ],
)
def test_the_rest_runs_in_xarray(function):
    assert_same(wf.fuse(function)(field()), function(field()))
    with pytest.raises(wf.TraceError):
        wf.fuse(function, strict=True)(field())


def test_over_dask_the_answer_is_xarrays():
    def function(t):
        return xr.Dataset({"a": (t * 2).rolling(time=3).mean(), "b": (t + 1).median("time")})

    need("dask.array")
    assert_same(wf.fuse(function)(field().chunk(x=2)), function(field().chunk(x=2)))


@pytest.mark.parametrize("make", [lambda t: t, several])
def test_the_accessors_order_statistics(make):
    x = make(field())
    assert_same(x.warpfold.reduce("median", "time"), x.median("time"))
    assert_same(x.warpfold.quantile(0.25), x.quantile(0.25))
    options = {"method": "lower", "skipna": False}
    assert_same(
        x.warpfold.quantile([1, 0.3], "time", **options), x.quantile([1, 0.3], "time", **options)
    )


def test_the_accessors_keys_masks_and_weights():
    t = field()
    by_month = t.warpfold.reduce(["median", "max"], by="time.month")
    assert_same(by_month["median"].rename("t"), t.groupby("time.month").median())
    assert_same(t.warpfold.quantile([0.3], where=t.x > 5), t[:, 1:].quantile([0.3]))
    got = t.warpfold.quantile(0.5, "x", weights=t.x - 5, method="inverted_cdf")
    assert_same(got, t[:, [1, 2, 2]].quantile(0.5, "x", method="inverted_cdf"))
    lower = t.warpfold.quantile(0.2, "x").warpfold.quantile([0.5], "time")
    assert_same(lower, t.quantile(0.2, "x").quantile([0.5], "time"))


def test_the_accessors_windows():
    t = field()
    got = t.warpfold.rolling(["mean", "std"], time=4, center=True, min_count=2)
    assert_same(got["std"].rename("t"), t.rolling(time=4, center=True, min_periods=2).std())
    both = several(t).drop_vars("n")
    assert_same(both.warpfold.rolling(["max"], {"time": 3})["max"], both.rolling(time=3).max())
    for span in "10D", np.timedelta64(10, "D"):
        expected = t.copy(data=t.to_pandas().rolling("10D").median())
        assert_same(t.warpfold.rolling("median", time=span), expected)
    other = t.isel(x=0, drop=True)
    expected = t.copy(data=t.to_pandas().rolling(5, 2).cov(other.to_pandas()))
    assert_same(t.T.warpfold.rolling("cov", time=5, other=other, min_count=2).T, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.rolling("mean"), "one dimension with its window"),
        (lambda x: x.rolling("mean", 3), "one dimension with its window"),
        (lambda x: x.rolling("mean", time=3, x=2), "one dimension with its window"),
        (lambda x: x.rolling("mean", depth=3), "names 'depth'"),
        (lambda x: x.rolling("mean", time=0), "at least 1"),
        (lambda x: x.rolling("mean", x="3D"), "needs dates or time spans"),
        (lambda x: x.rolling("corr", time=3), "pass it as other"),
        (lambda x: x.quantile(1.5), "must be in the range"),
        (lambda x: x.quantile([[0.5]]), "a list of numbers"),
    ],
)
def test_the_accessor_refuses(call, message):
    with pytest.raises(ValueError, match=message):
        call(field().warpfold)
