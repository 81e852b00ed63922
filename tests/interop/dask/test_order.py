"""Order statistics of Dask arrays are those of their values, and take bounded memory."""

import collections
import weakref

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.libraries import need

import warpfold as wf

dask, da = need("dask"), need("dask.array")

RNG = np.random.default_rng(2)
A = RNG.normal(size=(48, 6)).astype("f4").round(1)  # With ties.
HOLED = np.where(RNG.random(A.shape) < [0, 0.1, 0.2, 0.5, 0.9, 1], np.float32("nan"), A)
WEIGHTS, LABELS = RNG.integers(1, 4, 48), RNG.integers(-1, 3, 48)
# What the slices' length and `array.chunk-size` make of chunks of 24 by 6.
ROOM = {"joined": "1MiB", "bands": 48 * 3 * 4, "search": 4}


def room(size):
    return dask.config.set({"array.chunk-size": size})


class Source:
    """Makes a new chunk at each read, and counts the reads and the chunks that are alive."""

    def __init__(self, values, chunks):
        self.reads, self.alive, self.peak = collections.Counter(), [], 0

        def read(chunk, block_id=None):
            made = chunk.copy()
            self.reads[block_id] += 1
            self.alive.append(None)
            weakref.finalize(made, self.alive.pop)
            self.peak = max(self.peak, len(self.alive))
            return made

        lazy = da.from_array(values, chunks)
        self.array = lazy.map_blocks(read, meta=lazy._meta, name=f"read-{id(self)}")

    def counts(self):
        return set(self.reads.values())


@pytest.mark.parametrize("size", ["1MiB", 8])
def test_a_median_across_chunks_is_exact(size):
    with room(size):
        assert wf.median(da.from_array(RNG.permutation(10).astype("f4"), 3)).compute() == 4.5


CALLS = {
    "median": lambda x: wf.median(x, 0),
    "several q": lambda x: wf.nanquantile(x, [0, 0.3, 1], 0, keepdims=True, where=A > -1),
    "weights": lambda x: wf.nanquantile(x, 0.4, 0, method="inverted_cdf", weights=WEIGHTS),
    "groups": lambda x: wf.reduce(x, "median", 0, by=LABELS, groups=4, skipna=True, min_count=3),
}


@pytest.mark.parametrize("way", ROOM)
@pytest.mark.parametrize("call", CALLS)
def test_each_way_gives_the_values_of_numpy_arrays(call, way):
    with room(ROOM[way]):
        lazy = CALLS[call](da.from_array(HOLED, ((24, 0, 24), (6,))))
    expected = CALLS[call](HOLED)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_same(lazy.compute(), expected)


def test_q_may_be_lazy_or_empty_and_slices_empty():
    x, q = da.from_array(A, (24, 3)), np.array([[0.1, 0.5], [0.6, 1]])
    assert_same(wf.quantile(x, da.from_array(q, 1), 0).compute(), wf.quantile(A, q, 0))
    assert wf.quantile(x, [], 0).compute().shape == (0, 6)
    assert np.isnan(wf.median(x[:0]).compute())


def test_unknown_chunk_sizes():
    values = np.r_[-np.ones(8), A[:16, 0]].astype("f4")
    x = da.from_array(values, 8)
    assert wf.quantile(x[x > 0], 0.5).compute() == wf.quantile(values[values > 0], 0.5)
    rows = da.from_array(A, (24, 6))[da.from_array(LABELS > 0, 24)]
    assert_same(wf.median(rows, 1).compute(), wf.median(A[LABELS > 0], 1))


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
@pytest.mark.parametrize(("dtype", "reads"), [("f4", 3), ("f8", 6)])
def test_a_search_reads_anew_and_holds_few_chunks(dtype, reads, scheduler):
    values = RNG.normal(size=40 * 1024).astype(dtype)
    source = Source(values, 1024)
    with room(1024):
        lazy = wf.median(source.array)
        assert f"  {reads} reads: " in wf.fuse(wf.median).explain(source.array)
    assert not source.reads
    assert lazy.compute(scheduler=scheduler, num_workers=2) == wf.median(values)
    assert source.counts() == {reads}
    assert source.peak <= 4


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_median_of_deviations_finds_the_inner_one_once(is_fused):
    def spread(x):
        return wf.median(abs(x - wf.median(x)))

    values = RNG.normal(size=20 * 1024).astype("f4")
    source = Source(values, 1024)
    with room(1024):
        lazy = (wf.fuse(spread, as_numpy=True) if is_fused else spread)(source.array)
    assert lazy.compute(scheduler="threads", num_workers=2) == spread(values)
    assert source.counts() == {6}
    assert source.peak <= 4


@pytest.mark.parametrize(
    ("chunks", "size", "reads"), [((-1, 1), 4, 1), (2, 384, 1), ((2, 6), 384, 3)]
)
def test_whole_slices_take_a_read_for_each_band(chunks, size, reads):
    source = Source(A, chunks)
    with room(size):
        lazy = wf.median(source.array, 0)
    assert_same(lazy.compute(scheduler="sync"), wf.median(A, 0))
    assert source.counts() == {reads}
    assert source.peak <= (24 if chunks == 2 else 2)


def test_a_search_joins_short_chunks_and_reads_expressions():
    def deepest(x):
        return np.median(np.cumsum(x, 0) * np.arange(48, dtype="i2")[:, None], 0)

    values = sample((48, 2), "i2") // 100
    with room(8 * 2 * 16):
        lazy = wf.fuse(deepest, as_numpy=True)(da.from_array(values, (8, 2)))
    assert_same(lazy.compute(), deepest(values))


def test_a_search_on_a_cluster():
    distributed = need("distributed")
    values = RNG.normal(size=4096).astype("f4")
    options = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster,
        distributed.Client(cluster),
        room(1024),
    ):
        x = da.from_array(values, 1024).persist()
        shuffled = x.rechunk(2048, method="p2p")
        found = dask.compute(*map(wf.median, (x, -x, shuffled)))
    assert found == tuple(map(wf.median, (values, -values, values)))


@pytest.mark.parametrize(("k", "axis", "largest"), [(30, 0, True), (2, 1, False), (0, 0, True)])
def test_top_k(k, axis, largest):
    x = da.from_array(HOLED, ((24, 0, 24), (3, 3)))
    lazy = wf.top_k(x, k, axis=axis, largest=largest)
    assert_same(dask.compute(*lazy), wf.top_k(HOLED, k, axis=axis, largest=largest))


def test_top_k_reads_once_and_holds_few_chunks():
    values = RNG.integers(0, 500, 40 * 64)
    source = Source(values, 64)
    lazy = wf.fuse(lambda x: wf.top_k(-x, 10))(source.array)
    assert_same(dask.compute(*lazy, scheduler="sync"), wf.top_k(-values, 10))
    assert source.counts() == {1}
    assert source.peak <= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.median(x * 2, axis=0),
        lambda x: np.nanmedian(x, 0, keepdims=True),
        lambda x: da.median(x + 1, 0, True),
        lambda x: da.median(x + 1, 0, False),
        lambda x: np.quantile(x, [0.25, 0.5], axis=0),
        lambda x: np.nanquantile(x, 0.5, axis=0),
        lambda x: da.nanpercentile(x, 30, axis=1),
        lambda x: np.percentile(x[:, 0], [30]),
        lambda x: da.percentile(x[:, 0] * 2, 30),
        lambda x: da.topk(x * 2, -3, axis=0),
        lambda x: x.argtopk(3, axis=0),
    ],
)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_fuse_keeps_dasks_meaning(function):
    x = da.from_array(HOLED.astype("f8"), (24, 3))
    found, expected = wf.fuse(function)(x), function(x)
    assert (found.dtype, found.chunks) == (expected.dtype, expected.chunks)
    np.testing.assert_allclose(found.compute(), expected.compute(), atol=1e-15)


@pytest.mark.parametrize(
    "function", [lambda x: np.median(x), lambda x: da.nanmedian(x), lambda x: np.quantile(x, 0.5)]
)
def test_fuse_keeps_dasks_errors(function):
    with pytest.raises(NotImplementedError, match="only works along an axis"):
        wf.fuse(function)(da.from_array(A, 24))


def test_fuse_compiles_dasks_median():
    text = wf.fuse(lambda x: da.median(x * 2, axis=0)).explain(da.from_array(A, 24))
    assert "median; 2 chunks" in text
    assert "1 read: chunks are joined into whole slices" in text
