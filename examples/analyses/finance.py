"""Each asset's return, its largest drawdown and the date of that, and its rolling volatility."""

import numpy as np

import warpfold as wf


@wf.fuse
def analyse(prices, dates):
    """`prices` is (day, asset)."""
    cumulative = np.cumsum(np.log(prices[1:] / prices[:-1]), axis=0)
    # The first day, whose cumulative return is 0, may be the peak too.
    peak = np.maximum(np.maximum.accumulate(cumulative, axis=0), 0)
    fall = peak - cumulative
    return {
        "log return": cumulative[-1],
        "drawdown": 1 - np.exp(-fall.max(axis=0)),
        "date": dates[1:][fall.argmax(axis=0)],
    }


@wf.fuse
def volatility(prices, days=60):
    """The highest annualised volatility over so many days, and the worst day against its window."""
    returns = np.log(prices[1:] / prices[:-1])
    recent = wf.rolling(returns, ["mean", "std"], days, axis=0, ddof=1)
    return {
        "highest": np.nanmax(recent.std, axis=0) * 252**0.5,
        "worst z-score": np.nanmin((returns - recent.mean) / recent.std, axis=0),
    }


def synthetic_data(days, assets):
    """Geometric random walks, on business days."""
    random = np.random.default_rng(0)
    returns = 0.0002 + 0.01 * random.standard_normal((days, assets), np.float32)
    prices = 100 * np.exp(np.cumsum(returns, axis=0))
    return prices, np.busday_offset("1990-01-01", np.arange(days))


def main():
    data = synthetic_data(8_000, 500)
    results = analyse(*data)
    for asset in range(3):
        growth, drawdown, date = (column[asset] for column in results.values())
        print(f"Asset {asset}: log return {growth:+.2f}, down {drawdown:.0%} on {date}")
    print(f"\n{analyse.explain(*data)}")

    highest, worst = volatility(data[0]).values()
    print(f"\nAsset 0: volatility up to {highest[0]:.0%}, and a day at {worst[0]:.1f} deviations\n")
    print(volatility.explain(data[0]))


if __name__ == "__main__":
    main()
