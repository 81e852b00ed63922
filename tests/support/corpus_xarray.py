"""Functions in xarray's own idioms. Each takes the arguments that its parameters name."""

import copy
import inspect

import numpy as np
import pandas as pd
import xarray as xr

import warpfold as wf

#: They compile whole, under `strict`.
COMPILED = {}
#: They need a value, or have a step that xarray runs.
PARTLY = {}
#: The error that each ends in.
RAISING = {}


def arguments_of(function, shape=(12, 5, 6), chunks=None):
    random, (steps, rows, columns) = np.random.default_rng(0), shape
    coords = {
        "time": pd.date_range("2024-01-25", periods=steps, freq="5D"),
        "lat": ("lat", np.linspace(-60, 60, rows), {"units": "degrees"}),
        "lon": np.arange(columns) * 10,
        "height": 2.0,
    }

    def field(name, values, **attrs):
        return xr.DataArray(values, coords, ("time", "lat", "lon"), name, attrs)

    values = random.normal(10, 3, shape)
    values[random.random(shape) < 0.1] = values[:, 0, 0] = np.nan
    t = field("t", values, units="K")
    p = field("p", random.exponential(2, shape).astype(np.float32), units="mm", kind="rain")
    n = field("n", random.integers(0, 9, shape, np.int32))
    land = xr.DataArray(random.random(shape[1:]) < 0.6, {x: t[x] for x in ("lat", "lon")})
    ds = xr.Dataset({"t": t, "p": p, "n": n.isel(time=0, drop=True)}, attrs={"title": "run"})
    given = {"t": t, "p": p, "n": n, "land": land, "ds": ds}
    if chunks:
        given = {
            k: x.chunk({d: chunks[d] for d in x.dims if d in chunks}) for k, x in given.items()
        }
    given |= {"x": random.random(shape[1:]), "log": []}
    return [given[name] for name in inspect.signature(function).parameters]


def compiled(function):
    COMPILED[function.__name__] = function


def partly(function):
    PARTLY[function.__name__] = function


def raising(error):
    return lambda function: RAISING.update({function.__name__: (function, error)})


@compiled
def mean_skips_nan(t):
    return t.mean()


@compiled
def summary(t):
    return t.mean("time"), t.std("time", ddof=1), t.min("time"), t.max("time"), t.count("time")


@compiled
def without_skipna(t):
    return t.sum("time", skipna=False), t.max(["lat", "lon"], skipna=False)


@compiled
def least_count(t, p):
    return t.sum("time", min_count=11), p.isel(time=slice(3)).prod("time", min_count=1)


@compiled
def standardised(t):
    return (t - t.mean("time")) / t.std("time")


@compiled
def rmse(t, p):
    return np.sqrt(((t - p) ** 2).mean(("lat", "lon")))


@compiled
def integers(n):
    return n.sum("lon"), n.mean(), (n // 2).max("time"), (n % 3 == 0).any("lat"), (n > 0).all()


@compiled
def keeps_dimensions(p):
    return p.var("lat", keepdims=True), p.sum(..., keep_attrs=False)


@compiled
def global_mean(t):
    return t.weighted(np.cos(np.deg2rad(t.lat))).mean(("lat", "lon"))


@compiled
def weighted_spread(t, land):
    weighted = t.weighted(land * np.cos(np.deg2rad(t.lat)))
    return weighted.std(("lat", "lon")), weighted.sum("lon"), weighted.sum_of_weights("lat")


@compiled
def weighted_by_a_field(t, p):
    return t.weighted(p**2).mean("time")


@compiled
def weighted_dataset(ds, land):
    return ds.weighted(land * 0.5).mean(["lat", "lon"])


@compiled
def masked(t, land):
    return t.where(land).mean(["lat", "lon"]), t.where(t > 9, 0).sum("time")


@compiled
def where_by_function(t):
    return t.where(lambda v: v > v.mean()).count()


@compiled
def integers_become_floats(n):
    return n.where(n > 3), n.shift(lon=1)


@compiled
def degree_days(t):
    return xr.where(t > 10, t - 10, 0).sum("time")


@compiled
def filled_and_clipped(t):
    return t.fillna(t.mean()).clip(6, 14).round(1).astype(np.float32)


@compiled
def gaps(t):
    return t.isnull().mean("time"), t.notnull().sum()


@compiled
def region(t):
    return (t * 2).sel(lat=slice(-30, 60), time="2024-02").mean("lon")


@compiled
def nearest(t):
    return (t - 273.15).sel(lat=28, method="nearest").max("time")


@compiled
def by_position(t):
    return abs(t).isel(time=slice(1, None, 2), lon=-1).sum("time"), (-t)[0, :, 2]


@compiled
def by_loc(p):
    return (p + 1).loc[:, 0:60].mean()


@compiled
def by_list(p):
    return p.sel(lon=[40, 0, 10]).sum("lon"), p.drop_sel(lon=10).mean()


@compiled
def aligned(t, p):
    return (t.isel(time=slice(2, None)) - p.isel(time=slice(-3))).mean("time")


@compiled
def aligned_by_name(t, p):
    return (t.transpose("lon", "time", "lat") * p).sum("lat")


@compiled
def aligned_first(t, p):
    a, b = xr.align(t[1:], p[:-1])
    return (a * b).sum()


@compiled
def outer_by_name(p):
    return p.mean(["lat", "lon"]) * p.mean(["time", "lon"])


@compiled
def dot(p, n):
    return xr.dot(p, n, dim="time"), p.dot(p.lat), p @ p


@compiled
def covariance(t, p):
    return xr.cov(t, p, dim="time")


@compiled
def correlation(t, p):
    return xr.corr(t, p, dim="time"), xr.corr(t, p)


@compiled
def weighted_correlation(t, p):
    return xr.corr(t, p, dim=["lat", "lon"], weights=np.cos(np.deg2rad(t.lat)))


@compiled
def day_of_the_peak(t):
    return t.idxmax("time"), t.max("time")


@compiled
def place_of_the_least(t, n):
    return t.idxmin("lat", fill_value=-999.0), n.idxmax("lon"), t.idxmin("lon", skipna=False)


@compiled
def label_in_a_series(p):
    series = p.mean(["lat", "lon"])
    return series.idxmax(), (p.idxmax("lon") * 2).mean()


@compiled
def labels_of_a_dataset(ds):
    return ds.idxmax("lat")


@compiled
def positions(p):
    return p.argmax("time"), p.argmin(["lat", "lon"])


@compiled
def steps(t):
    return t.diff("time").max("time"), t.diff("lon", n=2, label="lower")


@compiled
def lagged(t):
    anomaly = t - t.mean("time")
    return (anomaly * anomaly.shift(time=1)).mean("time"), t.shift(time=-2, fill_value=0.0)


@compiled
def rolled(p):
    return p.roll(lon=2) - p, p.roll(lon=-1, roll_coords=True)


@compiled
def padded(p):
    return p.pad(lon=(1, 2)).mean("lat")


@compiled
def accumulated(t, n):
    return t.cumsum("time"), n.cumsum("lon").max("lon")


@compiled
def integrated(p):
    return p.integrate("lat"), p.cumulative_integrate("lon")


@compiled
def ufuncs(t, p):
    return np.maximum(np.log1p(p), np.sin(t)).mean("lon"), np.hypot(t, 2).max()


@compiled
def numpys_reductions(t):
    return np.mean(t), np.max(t, axis=0), np.sum(t, 1)


@compiled
def beside_an_array(p, x):
    return (x * p).sum("time"), (p - x.mean()).max(), np.minimum(x, p).mean()


@compiled
def around_an_array(p, x):
    scale = xr.DataArray(x / x.sum(), dims=["lat", "lon"], coords={"lat": p.lat}, name="scale")
    return scale, (p * scale).sum(["lat", "lon"])


@compiled
def by_month(t):
    anomaly = t - t.mean("time")
    return anomaly.where(anomaly.time.dt.month == 2).mean("time")


@compiled
def dataset_statistics(ds):
    return ds.mean("time"), ds.std()


@compiled
def dataset_arithmetic(ds):
    return ((ds - ds.mean("lon")) ** 2).sum("lat")


@compiled
def dataset_by_attribute(ds):
    return ds.t.where(ds["p"] > 1).mean("time"), ds[["t", "p"]].max("lon")


@compiled
def dataset_mapped(ds):
    return ds.map(lambda v, by: (v - v.min()) / by, by=2.0), ds.map(np.abs, keep_attrs=False)


@compiled
def dataset_assigned(ds):
    return ds.assign(wet=ds.p > 1, heat=lambda d: d.t * d.p).mean("time")


@compiled
def dataset_written(ds):
    ds["anomaly"] = ds.t - ds.t.mean("time")
    ds["anomaly"].attrs["long_name"] = "anomaly"
    return ds


@compiled
def dataset_built(t, p):
    out = xr.Dataset({"mean": t.mean("time"), "peak": p.max("time")}, attrs={"source": "fuse"})
    out["ratio"] = out["mean"] / out.peak
    return out


@compiled
def dataset_by_loop(ds):
    out = xr.Dataset()
    for name in ds.data_vars:
        out[f"{name}_max"] = ds[name].max("lon")
    return out, {name: v.min() for name, v in ds.items()}


@compiled
def dataset_merged(t, p):
    return xr.merge([t.mean("time").rename("a"), p.sum("time").rename("b")], compat="no_conflicts")


@compiled
def dataset_as_an_array(ds):
    return ds[["t", "p"]].to_dataarray().mean("variable")


@compiled
def described(t):
    out = (t * 1.8).mean("time")
    out.name, out.attrs = "scaled", {"units": "R"}
    out.attrs["shape"] = f"{out.shape} {out.dims} {out.sizes['lat']} {out.dtype} {len(out)}"
    return out.assign_attrs(step=1).assign_coords(lon=out.lon - 180).rename(lat="y")


@compiled
def coordinates_computed(t):
    out = t.max("time")
    out.coords["zonal"] = t.mean(["time", "lon"])
    return out, xr.DataArray(out.data * 2, out.coords, out.dims, "twice")


@compiled
def ensemble(t, p):
    return xr.concat([t, t + p, t - p], "member").std("member")


@compiled
def summed_by_python(ds):
    return sum(ds[name] * weight for name, weight in [("t", 0.5), ("p", 2)]).mean("time")


@compiled
def reshaped(p):
    points = (p * 2).stack(point=["lat", "lon"])
    return points.mean("point"), p.mean("time").expand_dims("run").squeeze().T


@compiled
def piped(t):
    return t.pipe(lambda v, dim: v - v.mean(dim), "time").pipe(np.abs).max("time")


@compiled
def reduced_by_a_function(p):
    return p.reduce(np.std, "time"), p.reduce(lambda v, axis: (v**2).sum(axis), "lon")


@compiled
def applied(t, p):
    def slope(a, b):
        return (a * b).sum(-1) / (b * b).sum(-1)

    return xr.apply_ufunc(slope, t, p, input_core_dims=[["time"]] * 2, dask="allowed")


@compiled
def alike(p):
    return (xr.ones_like(p) + xr.full_like(p, 2) * p).sum("time"), xr.zeros_like(p, dtype=int)


@compiled
def members(n):
    return n.isin([1, 4]).sum("time")


@compiled
def returns_its_argument(t):
    return t, t.isel(time=0), t.copy(deep=False), t.copy(), t.astype(float, copy=False)


@compiled
def stored_outside(t, log):
    log.append(t.mean("time"))
    log.append({"both": [(t * 2).to_dataset(), t.max()]})


@partly
def values_of_a_result(t):
    anomaly = t - t.mean("time")
    return np.nanmax(anomaly), anomaly.values[0].sum(), np.where(t > 9, t, 0).sum(), t.min().values


@partly
def statistics_as_attributes(t):
    out = t.mean("time")
    out.attrs["top"] = np.nanmax(t)
    return (out * 2).assign_attrs(range=[np.nanmin(t), 0]), out.copy(), out.median("lon")


@partly
def wrapped_by_numpy(t):
    return np.clip(t * 2, 16, None).mean("time"), np.round(t, 1)


@partly
def named_functions(p):
    return wf.mean(p * 2, axis=0), (p + 1).reduce(wf.nanmax, "lon")


@partly
def inside_numpys_steps(p, x):
    peak = (p.max("time") / 10).compute() * 1
    return x.clip(None, peak), x[peak > 0.5], np.mean([peak.min(), peak.max()])


@partly
def in_place(t):
    anomaly = t.copy()
    view = anomaly.isel(time=0)
    anomaly -= t.mean("time")
    anomaly /= 2
    return anomaly, view


@partly
def scalars_share_memory(t):
    mean, peak = t.mean().compute(), t.compute().max()
    twin = peak.copy(deep=False)
    peak.values[...] = 1
    mean += 1
    return mean, peak, twin


@partly
def as_a_float(t):
    return float(t.mean()), t.max().compute().item(), int(t.count())


@partly
def branching(t):
    anomaly = t - t.mean()
    return anomaly.std() if anomaly.max() > 0 else anomaly.min()


@partly
def printed(p):
    peak = (p * 2).max("time").compute()
    print(f"{(peak * 2).max():.2f}", repr(peak + 1), [peak * 3])


@partly
def copied_by_python(t):
    return copy.deepcopy([t * 2]), copy.copy(t + 1), max(t.min(), t.mean())


@compiled
def climatology(t):
    anomaly = (t * 2).groupby("time.month") - t.groupby("time.month").mean()
    return anomaly.std("time")


@compiled
def monthly(p):
    return (p * 2).resample(time="MS").sum().max("time")


@compiled
def anomalies(p):
    months = p.groupby("time.month")
    return months - months.mean()


@compiled
def against_a_given_climatology(ds):
    normal = xr.DataArray([1.0, 2, 4], {"month": [1, 2, 3], "source": "table"}, "month")
    return normal / ds.groupby("time.month"), normal


@compiled
def resampled_with_gaps(ds, n):
    return ds.resample(time="3D").sum(), n.resample(time="3D").max(), len(n.resample(time="MS"))


@compiled
def resampled_by_warpfold(t):
    return t.resample(time="MS").reduce(wf.nanmean)


@compiled
def by_computed_keys(t, p, ds):
    bands = t.groupby_bins(p * 2, [0, 1, 4, 50], labels=["dry", "damp", "wet"]).mean()
    return bands, ds.assign_coords(odd=ds.n % 2).groupby("odd").max()


@compiled
def totals_within_months(t, n, ds):
    running = ds[["t", "p"]].resample(time="MS").cumsum()
    return (t * 2).groupby("time.month").cumsum(), n.groupby(n.lon % 20).cumprod(), running


@compiled
def coarser(t, n, ds):
    blocks = (t + 1).coarsen(lat=2, lon=3, boundary="pad")
    return (
        (blocks.mean(), blocks.count(), blocks.reduce(wf.nanmax)),
        (n > 3).coarsen(time=5, boundary="trim").any(),
        ds.coarsen(time=4).std(),
    )


@partly
def other_steps_on_groups(t):
    months, zones = (t * 2).groupby("time.month"), (t + 1).groupby(t.lat * t.lon > 0)
    return months.mean("lat"), zones.median(), [x.max() for _, x in months], months.first()


@partly
def keeps_groups(t):
    zones = (t * 2).groupby(t.lat * t.lon > 0)
    return zones[True], (t - 1).coarsen(lon=2).median()


@raising(ValueError)
def no_such_dimension_in_groups(t):
    return (t * 2).groupby("time.month").mean("depth")


@compiled
def smoothed(t):
    return (t - 1).rolling(time=3, center=True).mean().max("time"), (t + 1).coarsen(lon=2).mean()


@partly
def order_statistics(t):
    scaled = (t / 2).compute()
    return (t * 2).median("time"), scaled.quantile([0.1, 0.9], "time").diff("quantile")


@partly
def at_the_peak(t, p):
    return (t * 2).isel(time=p.argmax("time").compute())


@partly
def dropped(p):
    series = p.mean(["lat", "lon"]).compute()
    return series.where(series > 2, drop=True), series[series > 2], (series * 2).dropna("time")


@partly
def writes_to_its_argument(t):
    before = t * 2
    t[0] = 0
    t += 1
    return before, t.sum()


@partly
def writes_to_values(t):
    t = t.compute()
    total, doubled = t.sum("time"), t * 2
    t.values[1] = 5
    doubled.values[doubled.values > 20] = 0
    doubled.loc[{"lon": 10}] = 1
    return total, doubled


@partly
def fills_an_empty_one(p):
    out = xr.DataArray(np.zeros(p.shape), p.coords, p.dims)
    for step in range(p.sizes["time"]):
        out[step] = p.isel(time=step) - p.isel(time=step).mean()
    return out


@partly
def dates(t):
    when = t.time.where(t > 12)
    return when.max("time"), t.idxmax("time").dt.day, (t.time - t.time[0]).mean()


@partly
def sorted_and_joined(t, p):
    a, b = xr.align(t[:5] * 2, p[3:], join="outer")
    return a.combine_first(b).sortby("lat", ascending=False).mean("time")


@partly
def slope_along_a_coordinate(p):
    return (p * 2).compute().differentiate("lat")


@partly
def with_options(t):
    with xr.set_options(keep_attrs=False):
        inside = t.mean("time")
    return inside, t.mean("time")


@partly
def as_a_table(p):
    return p.mean(["lat", "lon"]).to_series().max(), p.max("time").to_pandas()


@partly
def applied_to_each(p):
    options = {"dask": "parallelized", "output_dtypes": [float], "vectorize": True}
    return xr.apply_ufunc(lambda v: float(np.ptp(v)), p * 2, input_core_dims=[["lon"]], **options)


@partly
def variables(t):
    return (t * 2).variable.mean("time"), t.variable - t.variable.mean("lat")


@partly
def catches_an_error(t):
    try:
        return t.mean("depth")
    except ValueError:
        return t.mean("time")


@raising(ValueError)
def no_such_dimension(t, log):
    log.append(t.mean("time"))
    return t.mean("depth")


@raising(KeyError)
def no_such_label(t):
    return (t * 2).sel(lat=1.5)


@raising(ValueError)
def sizes_conflict(t):
    bare = t.drop_vars("time")
    return np.add(bare[:1], bare)


@raising(ValueError)
def weights_with_gaps(t, p):
    return p.weighted(t * 2).mean().compute()


@raising(ValueError)
def position_in_nothing(t, log):
    log.append(t * 2)
    return t.argmax("time").compute()


@raising(ValueError)
def truth_of_many(t):
    return 1 if t > 0 else 0


@raising(AttributeError)
def no_such_variable(ds):
    return (ds * 2).snow


@raising(KeyboardInterrupt)
def interrupted(ds, log):
    ds["twice"] = ds.t * 2
    log.append(ds.p.sum("time"))
    raise KeyboardInterrupt
