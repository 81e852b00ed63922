"""Groups against xarray's own: under `fuse`, and as `by` on the accessor."""

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

xr, pd = need("xarray"), need("pandas")

from support.corpus_xarray import COMPILED, arguments_of  # noqa: E402
from support.same_answer import assert_same_answer  # noqa: E402
from xarray.groupers import BinGrouper, TimeResampler, UniqueGrouper  # noqa: E402

import warpfold.xarray  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def data(name, chunks=None):
    t, p, n, land, ds = arguments_of(lambda t, p, n, land, ds: None, chunks=chunks)
    x = {
        "t": t,
        "p": p,
        "n": n,
        "wet": p > 2,
        "ds": ds,
        "turned": t.transpose("lon", "time", "lat"),
    }[name]
    zone = np.where(land.values, np.arange(6) % 3, np.nan)
    return x.assign_coords(zone=(("lat", "lon"), zone), kind=("time", list("baabbacbaabb")))


#: What `groupby` and `by` take.
KEYS = {
    "month": lambda x: "time.month",
    "strings": lambda x: "kind",
    "array": lambda x: x.lon % 20,
    "map": lambda x: "zone",
    "two": lambda x: ["time.month", "kind"],
    "two_dimensions": lambda x: {"kind": UniqueGrouper(), "lat": BinGrouper([-90, 0, 90])},
    "periods": lambda x: {"time": TimeResampler("MS")},
    "empty_bins": lambda x: {"lat": BinGrouper([-40, -10, -5, 90])},
    "labels": lambda x: {"kind": UniqueGrouper(labels=np.array(["c", "a"]))},
}
STEPS = {
    "mean": lambda g: g.mean(),
    "sum": lambda g: (g.sum(), g.sum(skipna=False, keep_attrs=False)),
    "min_count": lambda g: (g.sum(min_count=3), g.prod(skipna=True, min_count=2)),
    "spread": lambda g: (g.var(), g.std(ddof=1), g.var(ddof=2, skipna=False)),
    "extremes": lambda g: (g.min(), g.max(skipna=False), g.median(), g.reduce(np.median)),
    "count": lambda g: g.count(),
    "truth": lambda g: (g.any().fillna(0), g.all().fillna(1)),
    "all_dimensions": lambda g: g.mean(...),
    "functions": lambda g: (g.reduce(wf.nanmean), g.reduce(np.std, ddof=1)),
}
NAMES = ["t", "ds", "n", "p", "turned", "wet"]


#: A third of the pairs, in which each key and each step meets three of the other.
CASES = [
    (key, step, NAMES[(row + column) % len(NAMES)])
    for row, key in enumerate(KEYS)
    for column, step in enumerate(STEPS)
    if (row - column) % 3 == 1
]


@pytest.mark.parametrize(("key", "step", "name"), CASES)
def test_a_statistic_compiles(key, step, name):
    by, take = KEYS[key], STEPS[step]
    assert_same_answer(lambda x: take(x.groupby(by(x))), lambda: [data(name)], calls=1, strict=True)


@pytest.mark.parametrize(
    "name",
    ["anomalies", "against_a_given_climatology", "resampled_with_gaps", "totals_within_months"],
)
def test_over_dask(name):
    need("dask.array")
    function = COMPILED[name]
    found = wf.fuse(function, strict=True)(*arguments_of(function, chunks={"time": 5}))
    expected = function(*arguments_of(function))
    pairs = [(found, expected)] if name == "anomalies" else [*zip(found, expected, strict=True)][:2]
    assert pairs[0][0].chunks
    assert name != "anomalies" or found.chunksizes["time"] == (5, 5, 2)
    for one, other in pairs:
        xr.testing.assert_allclose(one.compute(), other, atol=1e-5)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("name", ["turned", "ds"])
def test_the_accessor_has_xarrays_labels(key, name):
    x = data(name)
    by = KEYS[key](x)
    for statistic, found in x.warpfold.reduce(["max", "sum"], by=by).items():
        expected = getattr(x.groupby(by), statistic)()
        xr.testing.assert_allclose(found, expected)
        assert found.attrs == expected.attrs
        assert found.dtypes == expected.dtypes if name == "ds" else found.dtype == expected.dtype


@pytest.mark.filterwarnings("ignore:No index created")
def test_a_key_may_be_a_pending_variable():
    def function(ds):
        return ds.assign(odd=ds.n % 2).groupby("odd").max()

    xr.testing.assert_identical(wf.fuse(function, strict=True)(data("ds")), function(data("ds")))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.groupby("kind").reduce(np.ptp),
        lambda x: x.groupby("kind").mean("lat"),
        lambda x: x.groupby("kind").mean(dtype="f4"),
        lambda x: x.to_dataset().assign(day=x.time).groupby("kind").max(),
    ],
)
def test_other_steps_run_in_xarray(step):
    assert_same_answer(lambda x: step(x * 2), lambda: [data("n")], calls=1)
    with pytest.raises(wf.TraceError):
        wf.fuse(step, strict=True)(data("n"))


def test_the_accessors_other_arguments():
    t, p = data("t"), data("p")
    area, months = np.cos(np.deg2rad(t.lat)), t.groupby("time.month")
    same, reduce = xr.testing.assert_allclose, t.warpfold.reduce
    weighted = months.map(lambda x: x.where(p > 1).weighted(area).mean(["time", "lat"]))
    same(reduce("mean", ["time", "lat"], by="time.month", weights=area, where=p > 1), weighted)
    same(reduce("idxmax", by="time.month"), months.map(lambda x: x.idxmax("time")))
    same(reduce("cov", by="time.month", other=p), months.map(lambda x: xr.cov(x, p, "time")))
    same(reduce("std", by=[t.time.dt.month, "kind"]), t.groupby(["time.month", "kind"]).std())
    same(reduce("sum", by=t.kind[2:]), t[2:].groupby("kind").sum())
    same(t.warpfold.scan("sum", by="kind"), t.groupby("kind").cumsum())


def test_the_accessor_takes_groups_and_labels_that_do_not_occur():
    t = data("t")
    expected = t.groupby("kind").mean()
    found = t.warpfold.reduce("mean", "time", by=wf.Groups(t.kind.values))
    xr.testing.assert_allclose(found.rename(group="kind"), expected)
    pairs = t.warpfold.reduce("count", "time", by=wf.Groups(t.kind.values, t.time.dt.month.values))
    assert pairs.group.values[0] == ("a", 1)
    xr.testing.assert_equal(pairs.sum("group"), t.count("time"))
    listed = t.warpfold.reduce("mean", by={"kind": UniqueGrouper(labels=np.array(["b", "z", "a"]))})
    xr.testing.assert_allclose(listed, expected.reindex(kind=["b", "z", "a"]))


def test_the_accessor_is_lazy_over_dask():
    need("dask.array")
    chunked, t = data("t", {"time": 5}), data("t")
    found = chunked.warpfold.reduce(["mean", "std"], by={"time": TimeResampler("3D")})
    running = chunked.warpfold.scan("sum", by="kind")
    assert found["std"].chunks and running.chunks
    xr.testing.assert_allclose(found["std"].compute(), t.resample(time="3D").std())
    xr.testing.assert_allclose(running.compute(), t.groupby("kind").cumsum())


@pytest.mark.parametrize(
    ("options", "message"), [({"dim": "lat"}, "dimensions of by"), ({"keepdims": True}, "keepdims")]
)
def test_the_accessor_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        data("t").warpfold.reduce("mean", by="kind", **options)
