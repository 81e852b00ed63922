"""The workloads of order statistics, and how each library spells them best.

The peer `by_hand` is NumPy's vectorised sort or partition and then indexing, which can beat its
own median. PyTorch's median is the lower of the middle two. Polars is handed each slice contiguous,
and its top-k gives no indices.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from group_workloads import WIDE
from slices import Sliced

import warpfold as wf

PEERS = ("numpy", "by_hand", "polars", "torch", "bottleneck", "numbagg")
# Each rearranges or replaces random data along its last axis.
PATTERNS = {
    "random": lambda x: x,
    "sorted": np.sort,
    "reversed": lambda x: np.sort(x)[..., ::-1],
    "constant": np.ones_like,
    "two-valued": np.round,
    "organ-pipe": lambda x: np.minimum(y := np.sort(x), y[..., ::-1]),
    # A sample taken at a stride of 64, or of a multiple, sees one value.
    "periodic": lambda x: np.tile(x[..., :64], x.shape[-1] // 64 + 1)[..., : x.shape[-1]],
}


def by_sorting(x, q, axis, dtype=WIDE):
    """The quantiles `q`, stacked, with NaN skipped, and interpolated in `dtype`."""
    x = np.sort(np.moveaxis(x, axis, -1))
    has_gaps = np.isnan(x[..., -1]).any()
    count = np.sum(x == x, -1, keepdims=True) if has_gaps else np.full([1] * x.ndim, x.shape[-1])
    rank = (count - 1) * np.array(q)
    low, high = (np.take_along_axis(x, f(rank).astype(int), -1) for f in (np.floor, np.ceil))
    return np.moveaxis(low + (high.astype(dtype) - low) * (rank % 1).astype(dtype), -1, 0)


def by_partition(x, axis):
    """The median. NumPy's own partitions at several ranks, which is not vectorised."""
    length = x.shape[axis]
    x = np.partition(np.moveaxis(x, axis, -1), length // 2)
    high = x[..., length // 2]
    return high if length % 2 else 0.5 * x[..., : length // 2].max(-1) + 0.5 * high


@dataclass(frozen=True)
class Selection(Sliced):
    pattern: str = ""

    @property
    def title(self):
        return super().title + f", {self.pattern}" * bool(self.pattern)

    def arrays(self):
        return [np.ascontiguousarray(PATTERNS[self.pattern or "random"](*super().arrays()))]

    def series(self, x):
        """A Polars series of numbers, or of one array for each slice."""
        import polars as pl

        rows = np.moveaxis(x, self.axis, -1).reshape(-1, x.shape[self.axis])
        return pl.Series(np.ascontiguousarray(rows) if x.ndim > 1 else x)


class FromMedian(Selection):
    """A workload that `apply` spells with any library's median."""

    def numpy(self, *arrays):
        yield lambda: self.apply(np.median, *arrays)

    def by_hand(self, *arrays):
        yield lambda: self.apply(by_partition, *arrays)

    def bottleneck(self, *arrays):
        import bottleneck

        yield lambda: self.apply(bottleneck.median, *arrays)

    def numbagg(self, *arrays):
        import numbagg

        yield lambda: self.apply(numbagg.nanmedian, *arrays)

    def torch(self, *arrays):
        import torch

        def median(x, axis):
            return x.median(axis).values if x.ndim > 1 else x.median()

        tensors = [*map(torch.from_numpy, arrays)]
        yield lambda: self.apply(median, *tensors)

    def reference(self, *arrays):
        return ..., self.apply(lambda x, axis: by_sorting(x, [0.5], axis)[0], *arrays)


class Median(FromMedian):
    work = "median"

    def apply(self, median, x):
        return [median(x, axis=self.axis)]

    def ours(self, x):
        return lambda: self.apply(wf.median, x)

    def polars(self, x):
        series, kept = self.series(x), np.delete(x.shape, self.axis)
        yield lambda: [
            series.arr.median().to_numpy().reshape(kept) if x.ndim > 1 else series.median()
        ]


class ClippedMean(FromMedian):
    work = "mean within 3 median deviations of the median"

    @staticmethod
    def kept(median, x):
        distance = abs(x - median(x, axis=0))
        return distance <= 3 * median(distance, axis=0)

    def apply(self, median, x):
        kept = self.kept(median, x)
        return [(x * kept).sum(0) / kept.sum(0)]

    def ours(self, x):
        fused = wf.fuse(lambda x: (np.mean(x, 0, where=self.kept(np.median, x)),), strict=True)
        return lambda: fused(x)

    def reference(self, x):
        # The medians round to float32, since that decides which elements are kept.
        kept = self.kept(lambda x, axis: by_sorting(x, [0.5], axis)[0].astype(x.dtype), x)
        return ..., [x.mean(0, np.float64, where=kept)]

    def numbagg(self, x):
        """Left out: it takes about 7 seconds a call."""


class MedianByLabel(FromMedian):
    """NumPy gathers each label's rows for the peers that have no median by group."""

    @property
    def work(self):
        return f"median by {self.count:,} labels"

    def arrays(self):
        return *super().arrays(), self.labels(np.random.default_rng(1))

    def apply(self, median, x, by):
        # NumPy sorts 16-bit integers by radix.
        order = np.argsort(by.astype(np.uint16), kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(by))[:-1])
        return [np.stack([median(x[rows], axis=0) for rows in groups])]

    def torch(self, x, by):
        """Left out: the gathering is NumPy's."""

    def ours(self, x, by):
        return lambda: wf.reduce(x, ["median"], 0, by=by, groups=self.count)

    def polars(self, x, by):
        import polars as pl

        if x.ndim == 1:
            frame = pl.DataFrame({"x": x, "by": by})
            yield lambda: [frame.group_by("by").median().sort("by")["x"]]


@dataclass(frozen=True)
class Quantiles(Selection):
    q: tuple[float, ...] = (0.1, 0.5, 0.9)

    @property
    def work(self):
        return f"{len(self.q):,} quantiles"

    def ours(self, x):
        function = wf.nanquantile if self.has_gaps else wf.quantile
        return lambda: [function(x, list(self.q), axis=self.axis)]

    def reference(self, x):
        return ..., [by_sorting(x, self.q, self.axis)]

    def numpy(self, x):
        # nanquantile loops over the slices in Python, which takes many seconds.
        if not self.has_gaps:
            yield lambda: [np.quantile(x, self.q, self.axis)]

    def by_hand(self, x):
        yield lambda: [by_sorting(x, self.q, self.axis, x.dtype)]

    def polars(self, x):
        if x.ndim == 1:
            series = self.series(x)
            yield lambda: [series.quantile(list(self.q), "linear")]

    def torch(self, x):
        import torch

        x = torch.from_numpy(x)
        q = torch.tensor(self.q, dtype=x.dtype)
        yield lambda: [(x.nanquantile if self.has_gaps else x.quantile)(q, self.axis)]

    def numbagg(self, x):
        import numbagg

        yield lambda: [numbagg.nanquantile(x, self.q, axis=self.axis)]


class WeightedQuantile(Sliced):
    work = "weighted quantile"
    q = 0.9

    def arrays(self):
        return *super().arrays(), np.random.default_rng(1).random(self.shape)

    def call(self, quantile, x, weights):
        return [quantile(x, self.q, method="inverted_cdf", weights=weights)]

    def ours(self, *arrays):
        return partial(self.call, wf.quantile, *arrays)

    def reference(self, x, weights):
        order = np.argsort(x)
        totals = np.cumsum(weights[order], dtype=WIDE)
        return ..., [x[order[np.searchsorted(totals, self.q * totals[-1])]]]

    def numpy(self, *arrays):
        yield partial(self.call, np.quantile, *arrays)


class TopK(Selection):
    """Along the last axis."""

    @property
    def work(self):
        return f"top {self.count:,}"

    def ours(self, x):
        return lambda: wf.top_k(x, self.count, axis=-1)

    def reference(self, x):
        # A stable sort is slow, so it sees about a million elements, or the one series.
        rows = np.linspace(0, len(x) - 1, 2**20 // x.shape[-1], dtype=int) if x.ndim > 1 else ...
        indices = np.argsort(-x[rows], kind="stable")[..., : self.count]
        return rows, [np.take_along_axis(x[rows], indices, -1), indices]

    def numpy(self, x):
        def call():
            indices = np.argpartition(x, -self.count)[..., -self.count :]
            values = np.take_along_axis(x, indices, -1)
            order = np.argsort(-values)
            return [np.take_along_axis(y, order, -1) for y in (values, indices)]

        yield call

    def polars(self, x):
        import polars as pl

        series, top = self.series(x), pl.element().top_k(self.count).sort(descending=True)
        if x.ndim == 1:
            yield lambda: [series.top_k(self.count).sort(descending=True)]
        elif len(x) <= 10**4:  # Each row is a call of its own.
            lists = series.arr.to_list()
            yield lambda: [lists.list.eval(top).list.to_array(self.count)]

    def torch(self, x):
        import torch

        x = torch.from_numpy(x)
        yield lambda: x.topk(self.count)


FLAT = Median((2**26,), (67_000_003,))
ROWS = Median((8192, 4096), (8191, 4099), axis=1)
STACK = Median((25, 1024, 1024), (27, 1021, 1019))
TOP = TopK((1024, 50_000), (1021, 50_021), 10, axis=1)
WORKLOADS = [
    FLAT,
    ROWS,
    STACK,
    Quantiles((512, 180, 360), (509, 181, 359), has_gaps=True),
    TOP,
    ClippedMean((32, 1024, 1024), (31, 1021, 1031)),
]
PATTERNED = [FLAT, ROWS, TOP]
SERIES = (2**24,), (16_700_003,)
VARIATIONS = [
    MedianByLabel((512, 180, 360), (509, 181, 359), 12),
    MedianByLabel(*SERIES, 1000),
    Quantiles(*SERIES, q=tuple(np.arange(101) / 100)),
    Quantiles((400_000,), (400_009,), q=tuple(np.arange(1001) / 1000), dtype="float64"),
    WeightedQuantile((2**22,), (4_200_007,)),
    Median((256, 100_000), (251, 100_003), axis=1),
    *(
        replace(x, dtype=dtype)
        for dtype in ("uint8", "float64")
        for x in (Median(*SERIES), ROWS, STACK)
    ),
    TopK(*SERIES, 1000),
    TopK(*SERIES, 10**6),
    TopK((2**21, 8), (2_100_001, 7), 2, axis=1),
]
