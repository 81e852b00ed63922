"""Times code that was not written for warpfold, with `fuse` over it and without."""

import numpy as np
import scipy.stats
import sklearn.metrics
from contest import best_times

import warpfold as wf

LARGE = 1 << 25


def finite_summary(x):
    good = x[np.isfinite(x)]
    mean, std = good.mean(), good.std()
    if std > 0.1:
        good = good - mean
    return np.abs(good).max()


def row_by_row(x):
    totals = np.zeros(len(x))
    for at in range(len(x)):
        totals[at] = (x[at] * 2).sum()
    return totals


def moving_average(x):
    smooth = np.zeros_like(x)
    for at in range(1, len(x)):
        smooth[at] = 0.1 * x[at] + 0.9 * smooth[at - 1]
    return smooth


#: Each title, function, and the shapes of its float64 arguments.
CASES = [
    ("`scipy.stats.skew`, 256 MiB", scipy.stats.skew, [LARGE]),
    ("`scipy.stats.zscore`, 256 MiB", scipy.stats.zscore, [LARGE]),
    ("`sklearn.metrics.r2_score`, 256 MiB", sklearn.metrics.r2_score, [LARGE // 2] * 2),
    ("A mask, statistics and an `if`, 256 MiB", finite_summary, [LARGE]),
    ("The same of 1,000 elements", finite_summary, [1000]),
    ("A Python loop over 2,000 rows of 10", row_by_row, [(2000, 10)]),
    ("A Python loop over 20,000 elements", moving_average, [20_000]),
]


def measure(function, shapes):
    random, fused = np.random.default_rng(0), wf.fuse(function)
    arrays = [random.exponential(size=shape) for shape in shapes]
    np.testing.assert_allclose(fused(*arrays), function(*arrays), atol=1e-9)
    return best_times([lambda: function(*arrays), lambda: fused(*arrays)])


def main():
    print("| Function | Plain | Fused | Speed-up |\n|---|---|---|---|")
    for title, function, shapes in CASES:
        plain, fused = measure(function, shapes)
        print(f"| {title} | {plain * 1e3:.4g} | {fused * 1e3:.4g} | {plain / fused:.2g} |")


if __name__ == "__main__":
    main()
