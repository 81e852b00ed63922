"""Functions in pandas's own idioms. Those in `CORE` must compile whole."""

import functools

import numpy as np
import pandas as pd

#: Each function, and what makes its arguments for a number of rows.
CORE, OTHERS = {}, {}


def _of(table, *makers):
    def add(function):
        table[function] = lambda rows: [make(rows).copy() for make in makers]
        return function

    return add


core, other = functools.partial(_of, CORE), functools.partial(_of, OTHERS)


@functools.cache
def prices(rows):
    """One block, with gaps."""
    random = np.random.default_rng(0)
    values = 100 * np.exp(random.normal(0, 0.01, (rows, 4)).cumsum(0))
    values[random.random(values.shape) < 0.05] = np.nan
    days = pd.date_range("2020-01-01", periods=rows, freq="h", name="time")
    return pd.DataFrame(values, days, pd.Index(list("wxyz"), name="stock"))


@functools.cache
def close(rows):
    series = prices(rows)["w"].rename("close")
    series.attrs["currency"] = "EUR"
    return series


@functools.cache
def sales(rows):
    """Columns of many dtypes."""
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "shop": random.choice(["north", "south", "west"], rows),
            "price": random.gamma(4, 5, rows),
            "units": random.integers(1, 9, rows),
            "discount": np.where(random.random(rows) < 0.3, np.nan, random.random(rows) / 4),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, rows), "D"),
            "member": random.random(rows) < 0.4,
            "weight": random.random(rows).astype("f4"),
            "rating": pd.array(random.choice([1, 2, 3, None], rows), "Int64"),
        }
    )


@functools.cache
def levels(rows):
    columns = pd.MultiIndex.from_product([["bid", "ask"], ["low", "high"]], names=["side", "end"])
    index = pd.MultiIndex.from_arrays([np.arange(rows) // 5, np.arange(rows) % 5], names=["a", "b"])
    return prices(rows).set_axis(columns, axis=1).set_axis(index)


@core(prices)
def standardise(df):
    return (df - df.mean()) / df.std()


@core(prices)
def min_max_scale(df):
    return (df - df.min()) / (df.max() - df.min())


@core(prices)
def row_shares(df):
    return df.div(df.sum(axis=1), axis=0)


@core(prices)
def sharpe(df):
    returns = df.pct_change()
    return np.sqrt(252) * returns.mean() / returns.std()


@core(close)
def drawdown(s):
    fall = 1 - s / s.cummax()
    return fall.max(), fall.idxmax()


@core(close)
def log_returns(s):
    return np.log(s / s.shift(1))


@core(close)
def growth(s):
    return (1 + s.pct_change().fillna(0)).cumprod().iloc[-1]


@core(close)
def winsorise(s):
    mean, std = s.mean(), s.std()
    return s.clip(mean - std, mean + std)


@core(close)
def gains_and_losses(s):
    change = s.diff()
    return change.clip(lower=0).mean() / -change.where(change < 0, 0).mean()


@core(close)
def autocorrelation(s):
    return s.corr(s.shift(2)), s.cov(s.shift(-1))


@core(close)
def numpy_spellings(s):
    return np.mean(s), np.std(s), np.max(s), np.sum(s), np.var(s, ddof=1)


@core(close)
def moments(s):
    return s.skew(), s.kurt(), s.sem(), s.count()


@core(close)
def without_gaps(s):
    known = s.dropna()
    return (known - known.mean()).abs().mean(), len(known)


@core(close)
def inliers(s):
    return s[(s - s.mean()).abs() < s.std()].agg(["count", "mean", "max"])


@core(prices)
def impute(df):
    return df.fillna(df.mean())


@core(prices)
def missing_report(df):
    return (df.isna().mean() * 100).round(1), df.notna().all(axis=1).sum()


@core(prices)
def summary(df):
    return df.agg(["min", "max", "mean"])


@core(prices)
def leader(df):
    return df.fillna(0).idxmax(axis=1), df.idxmin()


@core(prices)
def softmax(df):
    weights = np.exp(df.sub(df.max(axis=1), axis=0))
    return weights.div(weights.sum(axis=1), axis="index")


@core(prices)
def portfolio(df):
    weights = pd.Series([0.1, 0.2, 0.3, 0.4], df.columns)
    return (df * weights).sum(axis=1, min_count=4), df.fillna(0) @ weights


@core(prices)
def spread(df):
    return (df.w - df["x"]).rename("spread").to_frame()


@core(prices)
def above_average(df):
    return df[df > df.mean()].count()


@core(prices)
def grand_statistics(df):
    return df.mean(axis=None), df.max().max(), np.std(df, axis=0)


@core(prices)
def labels_of_a_result(df):
    scaled = df * 2
    names = [name.upper() for name in scaled.columns if name in scaled]
    scaled.columns = names
    return scaled.shape, len(scaled), scaled.index[3], scaled.dtypes, scaled.W.sum()


@core(prices)
def in_place_on_a_result(df):
    centred = df - 100
    first = centred["w"]
    centred *= 2
    centred += 1
    return centred, first


@core(prices)
def piped(df):
    def centre(frame, by):
        return frame - frame.mean() * by

    return df.pipe(centre, 0.5).pipe(np.abs).add_prefix("d_")


@core(prices)
def each_column(df):
    return {name: (df[name] ** 2).mean() ** 0.5 for name in df}


@core(levels)
def by_level(df):
    centred = df - df.mean()
    return centred["ask"], centred[("bid", "low")].sum()


@core(sales)
def revenue(df):
    return (df["price"] * df["units"] * (1 - df["discount"].fillna(0))).sum()


@core(sales)
def with_totals(df):
    return df.assign(total=lambda d: d.price * d.units, large=lambda d: d.total > 100, source="web")


@core(sales)
def features(df):
    df = df.copy()
    df["log_price"] = np.log1p(df["price"])
    df["price"] = df["price"] / df["price"].max()
    df["bulk"] = np.where(df["units"] > 4, 1, 0)
    df.loc[df["price"] > 0.9, "log_price"] = 0
    del df["day"]
    return df


@core(sales)
def members_mean(df):
    return df.loc[df["member"] & (df["units"] >= 3), "price"].mean()


@core(sales)
def cheap_orders(df):
    cheap = df[df.price.between(5, 15)]
    return cheap.units.sum(), (cheap.price * cheap.units).max(), cheap.shape


@core(sales)
def returned_rows(df):
    return df[df["price"] > df["price"].mean()]


@core(sales)
def numeric_means(df):
    return df.drop(columns="rating").mean(numeric_only=True)


@core(sales)
def mixed_standardise(df):
    numbers = df[["units", "price", "discount"]]
    return (numbers - numbers.mean()) / numbers.std(ddof=0)


@core(sales)
def mixed_rows(df):
    return df[["price", "units", "weight"]].mean(axis=1)


@core(sales)
def floats_only(df):
    return df.select_dtypes("float").rename(columns=str.upper).abs().max()


@core(sales)
def weighted_price(df):
    return df.price.dot(df.units) / df.units.sum(), np.average(df.price, weights=df.weight)


@core(sales)
def packs(df):
    return df.units // 3, df.units % 3, (df.price // df.units).astype(int)


@core(sales)
def tidy(df):
    return df.fillna({"discount": 0}).astype({"units": "float32"}).round({"price": 1})


@core(sales)
def flags(df):
    return (~df.member | (df.units == 1)).astype("int8").cumsum(), df.member.mean()


@core(sales)
def to_numpy_and_back(df):
    values = (df.price * 2).to_numpy()
    return pd.Series(np.sqrt(values), index=df.index, name="root"), (df.units + 1).values


@core(sales)
def complete_cases(df):
    return df.dropna(subset=["discount"])[["price", "discount"]].std()


@core(prices)
def report(df):
    return pd.DataFrame({"mean": df.mean(), "range": df.max() - df.min()})


@core(sales)
def by_shop(df):
    df = df.assign(total=df.price * df.units)
    return df.groupby("shop")["total"].sum() / df.total.sum()


@core(sales)
def group_residuals(df):
    return (df.price - df.groupby("shop").price.transform("mean")).std()


@core(close)
def bollinger(s):
    return s.rolling(5).mean() + 2 * s.rolling(5).std(), (s * 2).ewm(span=4).mean()


@core(prices)
def robust(df):
    return (df - df.median()) / (df.quantile(0.75) - df.quantile(0.25))


@other(close)
def unequal_labels(s):
    return s.iloc[3:] * 2 + s.iloc[:-3] * 3


@other(sales)
def writes_to_its_argument(df):
    before = df.price.sum()
    df["total"] = df.price * df.units
    df.loc[df.units > 4, "price"] = 0.0
    df["units"] *= 2
    return before, df.price.sum()


@other(close)
def in_place_on_its_argument(s):
    doubled = s * 2
    s -= s.mean()
    s.fillna(0, inplace=True)
    return doubled, s


@other(sales)
def strings_and_dates(df):
    chosen = df[(df.shop.str.upper() == "WEST") & (df.day.dt.month == 2)]
    return chosen.price.mean(), chosen.day.max(), (df.rating * df.units).sum()


@other(sales)
def queried(df):
    limit = df.price.mean()
    return len(df.query("price > @limit and member")), df.eval("price * units") / limit


@other(sales)
def top_orders(df):
    df = df.assign(total=df.price * df.units)
    return df.sort_values("total", ascending=False).head(3).reset_index(drop=True)


@other(prices)
def branching(df):
    centred = df - df.mean()
    if (centred.abs() > 1).any().any():
        centred = centred.clip(-1, 1)
    return f"{centred.w.std():.3f}", centred.T.iloc[:, :3]


@other(prices)
def applied(df):
    return (df + 1).apply(lambda column: column.max() - column.min()), (df * 2).corr()


@other(prices)
def side_by_side(df):
    return pd.concat([df.diff(), df.cumsum()], axis=1, keys=["step", "total"]).describe()


@other(sales)
def binned(df):
    return pd.cut(np.log(df.price), 4).value_counts(sort=False)


@core(close)
def resampled(s):
    return np.log(s).diff().resample("D").sum().abs().cummax()


@other(prices)
def iterated(df):
    totals = []
    for name, column in (df * 2).items():
        totals.append((name, column.sum()))
    return totals, [row.w for row in (df + 1).head(2).itertuples()]


@other(sales)
def pivoted(df):
    df = df.assign(total=df.price * df.units)
    return df.pivot_table("total", "shop", "member").pipe(lambda t: t / t.sum())


@other(prices)
def converted(df):
    means = df.mean()
    return means.round(3).to_dict(), list(means.index), means["x"], means.y, max(means)
