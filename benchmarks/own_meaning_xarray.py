"""Times xarray code that was not written for warpfold, with `fuse` over it and without."""

import argparse
import functools
import importlib.util
import sys

import numpy as np
import pandas as pd
import xarray as xr
from ceiling import CORES
from contest import best_times

import warpfold as wf

#: Days, latitudes and longitudes. That is 256 MB of float32.
SHAPE = (988, 180, 360)
TARGET = 3


def summary(t):
    return xr.Dataset({name: getattr(t, name)("time") for name in ("mean", "std", "min", "max")})


def global_mean(t):
    return t.weighted(np.cos(np.deg2rad(t.lat))).mean(["lat", "lon"])


def degree_days(t):
    return (t - 283).where(t > 283).sel(lat=slice(-60, 90)).sum("time")


def hot_days(t):
    score = (t - t.mean("time")) / t.std("time")
    return (score > 2).sum("time")


def persistence(t):
    return xr.corr(t[1:].drop_vars("time"), t[:-1].drop_vars("time"), dim="time")


def hottest_day(t):
    return t.idxmax("time")


def anomalies(t):
    months = t.groupby("time.month")
    return (months - months.mean()).std("time")


def monthly(t):
    return t.resample(time="MS").mean()


def monthly_by_warpfold(t):
    return t.resample(time="MS").reduce(wf.nanmean)


#: Each title, xarray's own way, warpfold's, and the speed-up to reach.
CASES = [
    *(
        (title, function, wf.fuse(function, strict=True), TARGET)
        for title, function in [
            ("Mean, std, min and max over time", summary),
            ("Mean weighted by latitude", global_mean),
            ("Degree days: `where`, `sel`, `sum`", degree_days),
            ("Days over two standard deviations", hot_days),
            ("`xr.corr` with the day before", persistence),
            ("`idxmax` over time", hottest_day),
            ("`resample(...).mean()`", monthly),
            ("Spread of anomalies: `groupby` minus its mean", anomalies),
        ]
    ),
    ("`resample(...).reduce(wf.nanmean)` beside `.mean()`", monthly, monthly_by_warpfold, 1),
]


def temperatures(days):
    values = np.random.default_rng(0).standard_normal((days, *SHAPE[1:]), np.float32)
    values *= 10
    values += 280
    values[::7, ::5, ::3] = np.nan
    coords = {
        "time": pd.date_range("2020-01-01", periods=days),
        "lat": np.linspace(-89.5, 89.5, SHAPE[1]),
        "lon": np.arange(SHAPE[2]),
    }
    return xr.DataArray(values, coords, name="t")


def agree(ours, theirs):
    """xarray's float32 sums round more, which can also move a count by one."""
    ours, theirs = (x.to_dataarray() if isinstance(x, xr.Dataset) else x for x in (ours, theirs))
    if ours.dtype.kind == "M":
        return ours.equals(theirs)
    return np.allclose(ours, theirs, 1e-4, 1 if ours.dtype.kind == "i" else 1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of days")
    t = temperatures(int(SHAPE[0] * parser.parse_args().scale))
    helpers = [x for x in ("numbagg", "flox", "opt_einsum") if importlib.util.find_spec(x)]
    print(
        f"Milliseconds on {CORES} cores, for {t.nbytes / 1e6:.0f} MB. "
        f"xarray has {', '.join(helpers) or 'no accelerator'}.\n"
    )
    print("| Function | warpfold | xarray | Speed-up | Target |\n|---|---|---|---|---|")
    held = []
    for title, theirs, ours, target in CASES:
        if not agree(ours(t), theirs(t)):
            sys.exit(f"{title}: the results differ")
        own, other = best_times([functools.partial(x, t) for x in (ours, theirs)])
        cells = [title, f"{own * 1e3:.0f}", f"{other * 1e3:.0f}", f"{other / own:.1f}", str(target)]
        print(f"| {' | '.join(cells)} |", flush=True)
        held.append(other / own >= target)
    sys.exit(0 if all(held) else "a target was missed")


if __name__ == "__main__":
    main()
