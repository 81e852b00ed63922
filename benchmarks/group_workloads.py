"""The workloads of groups, and how each library spells them best.

A spelling takes the arrays, builds its library's containers, and gives the call to time.
"""

from dataclasses import dataclass, replace

import numpy as np
from ceiling import CORES

import warpfold as wf

PEERS = ("numpy", "pandas", "numbagg", "torch", "boost")
# The references need more bits than float64 has.
WIDE = np.longdouble


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]
    odd_shape: tuple[int, ...]
    #: How many groups, bins or table entries there are, or how long a segment is.
    count: int
    dtype: str = "float32"
    is_skewed: bool = False

    @property
    def title(self):
        dtype = "" if self.dtype == "float32" else f" {self.dtype}"
        return f"{self.work}; {'x'.join(map(str, self.shape))}{dtype}{', skewed' * self.is_skewed}"

    def odd(self):
        return replace(self, shape=self.odd_shape)

    def scaled(self, share):
        return replace(self, shape=(int(self.shape[0] * share), *self.shape[1:]))

    def peer(self, name, *arrays):
        return getattr(self, name)(*arrays) if hasattr(self, name) else None

    def labels(self, random, dtype=np.int32):
        """Skewed ones follow Zipf's law, and the frequent ones lie anywhere."""
        if not self.is_skewed:
            return random.integers(0, self.count, self.shape[0], dtype)
        ranks = (random.zipf(1.3, self.shape[0]) - 1) % self.count
        return random.permutation(self.count).astype(dtype)[ranks]


@dataclass(frozen=True)
class ByLabel(Workload):
    names: tuple[str, ...] = ("sum",)
    has_gaps: bool = False

    @property
    def work(self):
        return f"{', '.join(self.names)} of {self.count:,} groups{', 10% NaN' * self.has_gaps}"

    def arrays(self):
        random = np.random.default_rng(0)
        x = random.random(self.shape, self.dtype)
        if not self.has_gaps:
            return x, self.labels(random)
        x[random.random(self.shape, np.float32) < 0.1] = np.nan
        days = np.datetime64("2000-01-01") + np.arange(len(x))
        months = days.astype("M8[M]").astype(np.int32) % 12
        return x, self.labels(random) if self.is_skewed else months

    def ours(self, x, by):
        return lambda: wf.reduce(x, self.names, 0, by=by, groups=self.count, skipna=self.has_gaps)

    def reference(self, x, by):
        order = np.argsort(by, kind="stable")
        present, starts, sizes = np.unique(by[order], return_index=True, return_counts=True)
        x = x[order].astype(WIDE if self.dtype == "float64" else np.float64)

        def total(terms):
            return np.add.reduceat(np.nan_to_num(terms), starts)

        with np.errstate(invalid="ignore"):
            count = np.add.reduceat(~np.isnan(x), starts, dtype=int)
            mean = total(x) / count
            formulas = {
                "sum": lambda: total(x),
                "mean": lambda: mean,
                "std": lambda: np.sqrt(total((x - np.repeat(mean, sizes, 0)) ** 2) / count),
                "min": lambda: np.fmin.reduceat(x, starts),
                "max": lambda: np.fmax.reduceat(x, starts),
            }
            shape = self.count, *x.shape[1:]
            results = [np.full(shape, 0 if n == "sum" else np.nan, x.dtype) for n in self.names]
            for name, result in zip(self.names, results, strict=True):
                result[present] = formulas[name]()
        return results

    def numpy(self, x, by):
        return (lambda: [np.bincount(by, x, self.count)]) if self.names == ("sum",) else None

    def pandas(self, x, by):
        import pandas as pd

        if x.ndim > 2:
            return None
        frame, keys = pd.DataFrame(x), pd.Categorical.from_codes(by, range(self.count))

        def call():
            groups = frame.groupby(keys, observed=False)
            return [getattr(groups, name)(**_DDOF.get(name, {})) for name in self.names]

        return call

    def numbagg(self, x, by):
        import numbagg

        def one(name):
            function = getattr(numbagg, f"group_nan{name}")
            found = function(x, by, axis=0, num_labels=self.count, **_DDOF.get(name, {}))
            return np.moveaxis(found, -1, 0)

        return lambda: [one(name) for name in self.names]

    def torch(self, x, by):
        import torch

        if self.names not in (("sum",), ("mean",)):
            return None
        x, by = torch.from_numpy(x), torch.from_numpy(by).long()

        def call():
            total = x.new_zeros(self.count, *x.shape[1:]).index_add_(0, by, x)
            if self.names == ("sum",):
                return [total]
            return [total / torch.bincount(by, minlength=self.count)[:, None]]

        return call


_DDOF = {"std": {"ddof": 0}}


class Segments(Workload):
    work = "add.reduceat and maximum.reduceat"

    def arrays(self):
        random, (size,) = np.random.default_rng(0), self.shape
        count = size // self.count
        lengths = (
            0.1 + random.pareto(1.2, count) if self.is_skewed else random.exponential(1, count)
        )
        starts = np.unique((np.cumsum(lengths) - lengths[0]) * (size / lengths.sum() * 0.999) // 1)
        return random.random(size, self.dtype), starts[starts < size].astype(np.intp)

    @staticmethod
    def function(x, starts):
        return np.add.reduceat(x, starts), np.maximum.reduceat(x, starts)

    def ours(self, *arrays):
        fused = wf.fuse(self.function, strict=True)
        return lambda: fused(*arrays)

    def reference(self, x, starts):
        return self.function(x.astype(np.float64), starts)

    def numpy(self, *arrays):
        return lambda: self.function(*arrays)

    def torch(self, x, starts):
        import torch

        x, offsets = torch.from_numpy(x), torch.from_numpy(np.append(starts, len(x)))
        return lambda: [torch.segment_reduce(x, name, offsets=offsets) for name in ("sum", "max")]


class Histogram(Workload):
    work = "histogram of 256 bins"
    # No float is a bin's width, so each element has to be held against an edge.
    limits = (-0.1, 1.1)

    def arrays(self):
        x = np.random.default_rng(0).random(self.shape, self.dtype)
        return [x**16 if self.is_skewed else x]

    def ours(self, x):
        return lambda: wf.histogram(x, self.count, self.limits)[:1]

    def reference(self, x):
        return self.numpy(x)()

    def numpy(self, x):
        return lambda: np.histogram(x, self.count, self.limits)[:1]

    def torch(self, x):
        import torch

        x = torch.from_numpy(x)
        return lambda: [torch.histc(x, self.count, *self.limits)]

    def boost(self, x):
        import boost_histogram as bh

        axis = bh.axis.Regular(self.count, *self.limits)
        return lambda: [bh.Histogram(axis).fill(x, threads=CORES).values()]


class Lookup(Workload):
    work = "t[i].sum() of uint16 into 4,096"

    def arrays(self):
        random = np.random.default_rng(0)
        return random.random(self.count, self.dtype), self.labels(random, np.uint16)

    def ours(self, *arrays):
        fused = wf.fuse(lambda t, i: (t[i].sum(),), strict=True)
        return lambda: fused(*arrays)

    def reference(self, t, i):
        return [np.bincount(i, minlength=len(t)) @ t.astype(np.float64)]

    def numpy(self, t, i):
        return lambda: [t.take(i).sum()]

    def torch(self, t, i):
        import torch

        # torch indexes by no uint16, and these fit int16.
        t, i = torch.from_numpy(t), torch.from_numpy(i.view(np.int16))
        compiled = torch.compile(lambda t, i: t[i.int()].sum(), dynamic=False)
        return lambda: [compiled(t, i)]


FOUR = ("mean", "std", "min", "max")
WORKLOADS = [
    ByLabel((2**24,), (16_700_003,), 100, "float64"),
    ByLabel((2**24,), (16_700_003,), 1000, "float64", names=FOUR),
    ByLabel((2**24,), (16_700_003,), 10**6, "float64", names=FOUR),
    ByLabel((1024, 180, 360), (1021, 181, 359), 12, names=("mean", "std"), has_gaps=True),
    ByLabel((2**20, 64), (1_000_003, 67), 10_000, names=("mean",)),
    Segments((2**24,), (16_700_003,), 40),
    Histogram((2**26,), (67_000_003,), 256),
    Lookup((2**26,), (67_000_003,), 4096),
]
