"""The workloads of windows, and how each library spells them best.

Deviations have `ddof=1`, the only one that numbagg offers. pandas and Polars are handed each line
as a contiguous column.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from ceiling import copy_to_new, read_all
from group_workloads import WIDE
from order_workloads import by_sorting
from slices import Sliced

import warpfold as wf

PEERS = ("bottleneck", "numbagg", "pandas", "polars")
FORMULAS = {
    "mean": np.mean,
    "std": partial(np.std, ddof=1),
    "min": np.min,
    "max": np.max,
    "median": lambda x: by_sorting(x.astype(np.float64), [0.5], 0)[0],
}


@dataclass(frozen=True)
class Window(Sliced):
    """`count` is the window's length, and `exact` reduces one window of each array."""

    dtype: str = "float64"
    names: tuple[str, ...] = ("mean",)

    @property
    def work(self):
        return f"{', '.join(self.names)}, window {self.count:,}"

    @property
    def min_count(self):
        return 1 if self.has_gaps else self.count

    def ceiling(self, x, *others):
        return lambda: (read_all(others), copy_to_new(x, len(self.names)))

    def reference(self, *arrays):
        """At random places, at both ends, and where the window first fills."""
        random, size = np.random.default_rng(2), np.clip(2**22 // self.count, 12, 500)
        sample = [random.integers(0, length, size) for length in self.shape]
        last = self.shape[self.axis] - 1
        sample[self.axis][:5] = np.minimum(
            [0, self.count - 2, self.count - 1, self.count, last], last
        )
        exact = np.full((len(self.names), size), np.nan, WIDE)
        for at, place in enumerate(zip(*sample, strict=True)):
            end = place[self.axis] + 1
            window = [*place]
            window[self.axis] = slice(max(0, end - self.count), end)
            if end >= self.min_count:
                exact[:, at] = self.exact(*(x[tuple(window)] for x in arrays))
        return tuple(sample), exact

    def exact(self, x):
        x = x[~np.isnan(x)].astype(WIDE)
        return [FORMULAS[name](x) if len(x) else np.nan for name in self.names]

    def in_pandas(self, x, function):
        """`function` takes a series or a frame of columns, and gives a list of them."""
        import pandas as pd

        if x.ndim == 1:
            return partial(function, pd.Series(x))
        frame = pd.DataFrame(np.asfortranarray(np.moveaxis(x, self.axis, 0)))
        return lambda: [y.T if self.axis else y for y in function(frame)]

    def in_polars(self, x, function):
        """`function` takes an expression for the columns, and gives a list of them."""
        import polars as pl

        lines = np.moveaxis(x, self.axis, 0).reshape(x.shape[self.axis], -1)
        frame, steps = pl.DataFrame(np.asfortranarray(lines), nan_to_null=True), function(pl.all())
        # Collected together, the statistics of a single column can take a core each.
        return lambda: [
            Columns(y, x.shape, self.axis)
            for y in pl.collect_all([*map(frame.lazy().select, steps)])
        ]


@dataclass
class Columns:
    """A Polars frame that becomes an array only when it is checked, which is not timed."""

    frame: object
    shape: tuple[int, ...]
    axis: int

    def __array__(self, dtype=None, copy=None):
        return np.moveaxis(self.frame.to_numpy(), 0, self.axis).reshape(self.shape)


class Rolling(Window):
    def finish(self, x, results):
        """What follows the statistics, in steps that every library has."""
        return results

    def ours(self, x):
        gaps = {"skipna": True, "min_count": 1} if self.has_gaps else {}
        return lambda: wf.rolling(x, list(self.names), self.count, axis=self.axis, ddof=1, **gaps)

    def moving(self, module, x, name, **options):
        function = getattr(module, f"move_{name}")
        return function(x, window=self.count, min_count=self.min_count, axis=self.axis, **options)

    def bottleneck(self, x):
        import bottleneck

        def one(name):
            return self.moving(bottleneck, x, name, **({"ddof": 1} if name == "std" else {}))

        yield lambda: self.finish(x, [*map(one, self.names)])

    def numbagg(self, x):
        import numbagg

        if all(hasattr(numbagg, f"move_{name}") for name in self.names):
            yield lambda: self.finish(x, [self.moving(numbagg, x, name) for name in self.names])

    def pandas(self, x):
        def function(x):
            windows = x.rolling(self.count, self.min_count)
            return self.finish(x, [getattr(windows, name)() for name in self.names])

        yield self.in_pandas(x, function)

    def polars(self, x):
        def function(x):
            methods = [getattr(x, f"rolling_{name}") for name in self.names]
            return self.finish(x, [f(self.count, min_samples=self.min_count) for f in methods])

        yield self.in_polars(x, function)


@dataclass(frozen=True)
class ZScore(Rolling):
    names: tuple[str, ...] = ("mean", "std")
    # The errors of the mean and of the deviation add up.
    slack = 2

    @property
    def work(self):
        return f"z-score, window {self.count:,}"

    def finish(self, x, results):
        mean, std = results
        return [(x - mean) / std]

    def ours(self, x):
        names, window = self.names, self.count

        @wf.fuse(strict=True)
        def fused(x):
            mean, std = wf.rolling(x, names, window, ddof=1)
            return ((x - mean) / std,)

        return lambda: fused(x)

    def ceiling(self, x):
        return lambda: copy_to_new(x, 1)

    def reference(self, x):
        (places,), moments = super().reference(x)
        (exact,) = self.finish(x[places], moments)
        # A score near 0 has cancelled, and its accuracy with it.
        judged = ~(np.abs(exact) < 1)
        return places[judged], [exact[judged]]


@dataclass(frozen=True)
class Correlation(Window):
    names: tuple[str, ...] = ("corr",)
    # The bound is in ulp of 1, and these are about 0.7.
    slack = 2

    def arrays(self):
        (x,) = super().arrays()
        return x, x + np.random.default_rng(1).random(self.shape)

    def ours(self, x, y):
        return lambda: [wf.rolling((x, y), "corr", self.count)]

    def exact(self, x, y):
        return np.corrcoef(x, y, dtype=WIDE)[0, 1]

    def numbagg(self, x, y):
        import numbagg

        yield lambda: [numbagg.move_corr(x, y, window=self.count)]

    def pandas(self, x, y):
        import pandas as pd

        x, y = pd.Series(x), pd.Series(y)
        yield lambda: [x.rolling(self.count).corr(y)]

    def polars(self, x, y):
        import polars as pl

        frame = pl.DataFrame({"x": x, "y": y})
        yield lambda: frame.select(pl.rolling_corr("x", "y", window_size=self.count))


class ByTime(Window):
    """About one element a second, so `count` only has to exceed the fullest window."""

    work = "mean, 5 minutes of uneven times"
    span = np.timedelta64(5, "m")
    min_count = 1

    def arrays(self):
        steps = np.random.default_rng(1).exponential(1e9, self.shape).astype(np.int64) + 1
        return *super().arrays(), np.datetime64("2020-01-01", "ns") + np.cumsum(steps)

    def ours(self, x, times):
        return lambda: [wf.rolling(x, "mean", self.span, times=times)]

    def exact(self, x, times):
        return super().exact(x[times > times[-1] - self.span])

    def pandas(self, x, times):
        import pandas as pd

        series = pd.Series(x, times)
        yield lambda: [series.rolling("5min").mean()]

    def polars(self, x, times):
        import polars as pl

        frame = pl.DataFrame({"x": x, "times": times}).set_sorted("times")
        yield lambda: frame.select(pl.col("x").rolling_mean_by("times", "5m"))


@dataclass(frozen=True)
class Ewm(Window):
    """The reference takes the last `count` elements. Older ones weigh too little to show."""

    names: tuple[str, ...] = ("mean", "var")
    work = "ewm mean, var"
    alpha = 0.06
    min_count = 1
    # The weights are rounded too.
    slack = 2

    def ours(self, x):
        return lambda: wf.ewm(x, list(self.names), axis=self.axis, alpha=self.alpha, ddof=1)

    def exact(self, x):
        weights = (1 - WIDE(self.alpha)) ** np.arange(len(x))[::-1]
        weights /= weights.sum()
        mean = weights @ x
        return mean, weights @ (x - mean) ** 2 / (1 - weights @ weights) if len(x) > 1 else np.nan

    def numbagg(self, x):
        import numbagg

        functions = numbagg.move_exp_nanmean, numbagg.move_exp_nanvar
        yield lambda: [f(x, alpha=self.alpha, axis=self.axis) for f in functions]

    def pandas(self, x):
        yield self.in_pandas(x, lambda x: [(y := x.ewm(alpha=self.alpha)).mean(), y.var()])

    def polars(self, x):
        yield self.in_polars(x, lambda x: [f(alpha=self.alpha) for f in (x.ewm_mean, x.ewm_var)])


LONG, SHORT = ((2**24,), (16_700_003,)), ((2**22,), (4_200_007,))
PANEL, MOMENTS = ((8192, 2048), (8191, 2053)), ("mean", "std")
WORKLOADS = [
    Rolling(*LONG, 100),
    Rolling(*LONG, 1000, names=MOMENTS),
    Rolling(*PANEL, 20, names=MOMENTS),
    Rolling((2048, 16384), (2039, 16411), 250, "float32", axis=1, names=("min", "max")),
    Ewm(*PANEL, 1000),
    Rolling(*SHORT, 101, names=("median",)),
]
VARIATIONS = [
    ByTime(*LONG, 1000),
    Correlation(*LONG, 250),
    ZScore(*LONG, 100),
    Rolling(*LONG, 100, has_gaps=True),
    Rolling(*PANEL, 20, has_gaps=True),
]
