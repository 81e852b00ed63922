"""Times unchanged pandas functions on 256 MB, with `fuse` over them and without."""

import sys

import numpy as np
import pandas as pd
from contest import best_times

import warpfold as wf

ELEMENTS, TARGET = 32_000_000, 3


def standardise(df):
    return (df - df.mean()) / df.std()


def sharpe(df):
    returns = df.pct_change()
    return np.sqrt(252) * returns.mean() / returns.std()


def row_spread(df):
    return (df.max(axis=1) - df.min(axis=1)) / df.mean(axis=1)


def drawdown(s):
    return (1 - s / s.cummax()).max()


def members_revenue(df):
    df = df.assign(total=df.price * df.units * (1 - df.discount.fillna(0)))
    return df.loc[(df.tier > 0) & (df.units >= 3), "total"].agg(["sum", "mean", "std"])


def by_tier(df):
    return df.assign(total=df.price * df.units).groupby("tier").total.agg(["sum", "std", "max"])


def within_tier(df):
    return df["price"] - df.groupby("tier")["price"].transform("mean")


def gappy(random, shape):
    values = 100 + random.standard_normal(shape)
    values[random.random(shape) < 0.01] = np.nan
    return values


def frame(width):
    return lambda random: pd.DataFrame(gappy(random, (width, ELEMENTS // width)).T, copy=False)


def series(random):
    return pd.Series(gappy(random, ELEMENTS), copy=False)


def orders(random):
    rows = ELEMENTS // 4
    return pd.DataFrame(
        {
            "price": gappy(random, rows),
            "units": random.integers(1, 9, rows),
            "discount": gappy(random, rows) / 1000,
            "tier": random.integers(0, 3, rows),
        }
    )


#: Each title, function, and what makes its argument.
CASES = [
    ("Standardise 16 columns", standardise, frame(16)),
    ("Standardise 1,000 columns", standardise, frame(1000)),
    ("Sharpe ratios of 16 columns", sharpe, frame(16)),
    ("Range over mean, for each row of 16", row_spread, frame(16)),
    ("Largest drawdown of a Series", drawdown, series),
    ("`assign`, a mask and `agg`, on floats and integers", members_revenue, orders),
    ("`assign`, `groupby` and `agg`", by_tier, orders),
    ("A column minus its group's mean", within_tier, orders),
]


def measure(function, make):
    data, fused = make(np.random.default_rng(0)), wf.fuse(function)
    np.testing.assert_allclose(fused(data), function(data), rtol=1e-6, atol=1e-9)
    return best_times([lambda: function(data), lambda: fused(data)])


def main():
    print("| Function | pandas, ms | Fused, ms | Speed-up |\n|---|---|---|---|")
    misses = 0
    for title, function, make in CASES:
        plain, fused = measure(function, make)
        print(
            f"| {title} | {plain * 1e3:.0f} | {fused * 1e3:.0f} | {plain / fused:.1f} |", flush=True
        )
        misses += plain < TARGET * fused
    return misses


if __name__ == "__main__":
    sys.exit(main())
