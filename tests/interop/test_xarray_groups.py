"""Groups against xarray's own: under `fuse`, and as `by` on the accessor."""

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

xr, pd = need("xarray"), need("pandas")

from support.corpus_xarray import arguments_of  # noqa: E402
from support.same_answer import assert_same_answer  # noqa: E402
from xarray.groupers import BinGrouper, TimeResampler, UniqueGrouper  # noqa: E402

import warpfold.xarray  # noqa: E402, F401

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
    "empty_bins": lambda x: {"lat": BinGrouper([-40, -10, -5, 90])},
    "periods": lambda x: {"time": TimeResampler("MS")},
    "labels": lambda x: {"kind": UniqueGrouper(labels=np.array(["b", "z", "a"]))},
}
STEPS = {
    "mean": lambda g: g.mean(),
    "sum": lambda g: (g.sum(), g.sum(skipna=False, keep_attrs=False)),
    "min_count": lambda g: (g.sum(min_count=3), g.prod(skipna=True, min_count=2)),
    "spread": lambda g: (g.var(), g.std(ddof=1), g.var(ddof=2, skipna=False)),
    "extremes": lambda g: (g.min(), g.max(skipna=False)),
    "count": lambda g: g.count(),
    "truth": lambda g: (g.any(), g.all()),
    "all_dimensions": lambda g: g.mean(...),
    "functions": lambda g: (g.reduce(wf.nanmean), g.reduce(np.std, ddof=1)),
}
NAMES = ["t", "ds", "n", "p", "turned", "wet"]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("step", STEPS)
def test_a_statistic_compiles(key, step):
    name = NAMES[([*KEYS].index(key) + [*STEPS].index(step)) % len(NAMES)]
    by, take = KEYS[key], STEPS[step]
    assert_same_answer(lambda x: take(x.groupby(by(x))), lambda: [data(name)], calls=1, strict=True)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("name", ["turned", "n", "ds"])
def test_the_accessor_has_xarrays_labels(key, name):
    x = data(name)
    by = KEYS[key](x)
    for statistic, found in x.warpfold.reduce(["max", "sum"], by=by).items():
        expected = getattr(x.groupby(by), statistic)()
        xr.testing.assert_allclose(found, expected)
        assert found.attrs == expected.attrs
        assert found.dtypes == expected.dtypes if name == "ds" else found.dtype == expected.dtype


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
