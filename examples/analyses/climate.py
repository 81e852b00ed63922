"""From daily temperatures with gaps: maps, global means, a monthly climatology and anomalies."""

import numpy as np

import warpfold as wf


@wf.fuse
def analyse(kelvin, latitude, hot=303.15):
    """`kelvin` is (time, lat, lon), with NaN where nothing was measured."""
    measured = ~np.isnan(kelvin)
    area = np.cos(np.deg2rad(latitude))[:, None]
    return {
        "mean": np.nanmean(kelvin, axis=0),
        "std": np.nanstd(kelvin, axis=0),
        "coldest": np.nanmin(kelvin, axis=0),
        "hottest": np.nanmax(kelvin, axis=0),
        "days measured": measured.sum(axis=0),
        "hot days": (kelvin > hot).sum(axis=0),
        "global mean": np.nansum(kelvin * area, axis=(1, 2)) / (measured * area).sum(axis=(1, 2)),
    }


@wf.fuse
def climatology(kelvin, month):
    """Each cell's normal for each calendar month, and how far each day lies from it."""
    normal = wf.reduce(kelvin, ["mean", "std"], axis=0, by=month, groups=12, skipna=True)
    anomaly = kelvin - normal.mean[month]
    return {
        "monthly mean": normal.mean,
        "monthly std": normal.std,
        "anomaly": anomaly,
        "unusual days": (abs(anomaly) > 2 * normal.std[month]).sum(axis=0),
    }


def months_of(days):
    """0 for January, for a record that starts on New Year's Day."""
    return (np.datetime64("2021-01-01") + np.arange(days)).astype("M8[M]").astype(int) % 12


def synthetic_data(days, latitudes, longitudes):
    """Warm tropics, opposite seasons in the two hemispheres, weather, and 10% missing."""
    random = np.random.default_rng(0)
    latitude = ((np.arange(latitudes) + 0.5) * 180 / latitudes - 90).astype(np.float32)
    north = np.sin(np.deg2rad(latitude))[:, None]
    season = np.sin(np.arange(days, dtype=np.float32) * (2 * np.pi / 365))[:, None, None]
    kelvin = 4 * random.standard_normal((days, latitudes, longitudes), np.float32)
    kelvin += 300 - 40 * north**2 + 15 * north * season
    kelvin[random.random(kelvin.shape, np.float32) < 0.1] = np.nan
    return kelvin, latitude


def main():
    data = synthetic_data(365, 90, 180)
    results = analyse(*data)
    print(f"Extremes: {results['coldest'].min():.1f} K and {results['hottest'].max():.1f} K")
    print(f"Most hot days in one cell: {results['hot days'].max()}")
    print(f"Global mean of the first days: {results['global mean'][:4]}\n")
    print(analyse.explain(*data))

    record = data[0], months_of(len(data[0]))
    monthly = climatology(*record)
    print(f"\nMonthly means at 60 degrees north: {monthly['monthly mean'][:, 75].mean(1).round()}")
    print(f"Largest anomaly: {np.nanmax(monthly['anomaly']):.1f} K")
    print(f"Most unusual days in one cell: {monthly['unusual days'].max()}\n")
    print(climatology.explain(*record))


if __name__ == "__main__":
    main()
