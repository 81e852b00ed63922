"""NumPy's histograms, searches, `reduceat` and `at` under `strict`, against NumPy's own."""

import numpy as np
import pytest
from support.exact import assert_fuses, assert_same, edge_values, sample

import warpfold as wf
from warpfold.graph import ops
from warpfold.graph.nodes import find
from warpfold.staging.staged import new_trace
from warpfold.tracing.traced import traced

RNG = np.random.default_rng(7)
LABELS = RNG.integers(0, 9, 200)


def strictly(function):
    return wf.fuse(function, strict=True)


def assert_raises_alike(function, *args):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        function(*args)
    with pytest.raises(expected.type) as found:
        strictly(function)(*args)
    assert not isinstance(found.value, wf.TraceError)


def tables_in(function, *args):
    return strictly(function).explain(*args).details.count("groups with states of")


@pytest.mark.parametrize("dtype", ["i8", ">i2", "u1", "u4", "?"])
def test_bincount(dtype):
    def counts(g, w):
        return np.bincount(g), np.bincount(g, w, 20), np.bincount(g[:0], w[:0], minlength=2)

    assert_fuses(counts, LABELS.astype(dtype), sample(200, "f4"))


def test_bincount_of_computed_labels_and_of_a_list():
    assert_fuses(lambda x: np.bincount((x > 0) + 2 * (x > 20)) * 2, sample(50))
    assert_fuses(lambda w: np.bincount([3, 1, 3], w), sample(3))


def test_a_mean_by_bincount_fills_one_table():
    def anomalies(x, g):
        return x - (np.bincount(g, x) / np.bincount(g))[g]

    assert_fuses(anomalies, sample(200), LABELS)
    assert tables_in(anomalies, sample(200), LABELS) == 1


def test_a_repeated_bincount_follows_its_labels():
    fused = strictly(lambda g: np.bincount(g))
    for top in (3, 3, 3, 5, 2, 3):
        assert_same(fused(LABELS % top), np.bincount(LABELS % top))


def test_labels_that_are_written_are_counted_again():
    def twice(g):
        before = len(np.bincount(g))
        g[0] = 30
        return before, np.bincount(g)

    assert_same(wf.fuse(twice)(LABELS.copy()), twice(LABELS.copy()))


def around(edges, dtype):
    """Each edge, and its neighbours."""
    edges = edges.astype(dtype)
    ends = np.array([[-np.inf], [np.inf]], dtype)
    return np.concatenate([edges, *np.nextafter(edges, ends), [np.nan], *ends], dtype=dtype)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_each_edge_starts_its_bin(dtype):
    def histogram(x, bins, limits):
        return np.histogram(x, bins, limits)

    def computed(x, ends, bins):
        return np.histogram(x, bins, (ends[0], ends[1])), np.histogram(x.clip(*ends)[:-3], bins)

    for bins, limits in [(64, (0, 1)), (32, (-4, 4)), (100, (-3.0, 3.3)), (7, (0.1, 0.7))]:
        x = around(np.histogram_bin_edges(np.zeros(0, dtype), bins, limits), dtype)
        assert_fuses(histogram, x, bins, limits)
        ends = np.array(limits, dtype)
        assert_fuses(computed, around(np.linspace(*ends, bins + 1), dtype), ends, bins)


@pytest.mark.parametrize("bins", [10, np.linspace(0.1, 0.7, 30), [0, 1, 5, 6]])
def test_only_uneven_bins_are_searched(bins):
    trace = new_trace()
    counts, _ = np.histogram(traced(trace, sample(100, "f4")), bins, (-0.3, 1.1))
    assert bool(find([counts.node], ops.Gather)) == isinstance(bins, list)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.histogram(x),
        lambda x, w: np.histogram(x.astype("i1"), 7, density=True),
        lambda x, w: np.histogram(x * 0, 3),
        lambda x, w: np.histogram(x[:0], 3),
        lambda x, w: np.histogram(x[0, 0], 3),
        lambda x, w: np.histogram(x.T, [-np.inf, -3, 0, 0, 7, 50], weights=w.T),
        lambda x, w: np.histogram(x.astype("u1"), np.arange(257)),
        lambda x, w: np.histogram(x, np.cumsum(abs(w[0])) - 90, weights=w + 1j),
        lambda x, w: np.histogram(x, 5, (2, 2), weights=w.astype("i8")),
        lambda x, w: np.histogram_bin_edges(x.astype("f4"), 13),
        lambda x, w: np.histogram2d(x[0], x[1].astype("f4"), (3, 4), weights=w[0]),
        lambda x, w: np.histogram2d(x[0], x[1], [-50, 0, 9, 30], density=True),
        lambda x, w: np.histogramdd(x.T, [2, [0, 5, 50], 3], [(-9, 9), None, None]),
        lambda x, w: np.histogramdd(x[0], 4),
    ],
)
def test_histograms(function):
    assert_fuses(function, sample((3, 41)), sample((3, 41), seed=1), within=2, signed_zeros=False)


def test_along_axes():
    x, g = sample((4, 70, 3)), LABELS.reshape(10, 20)
    found, edges = wf.histogram(x, 6, density=True, axis=1)
    assert_same(edges, np.histogram_bin_edges(x, 6))
    rows = np.apply_along_axis(lambda y: np.histogram(y, edges, density=True)[0], 1, x)
    assert_same(found, rows, within=1)
    assert_same(wf.bincount(g, axis=0), np.apply_along_axis(np.bincount, 0, g, minlength=9))
    assert_same(wf.bincount(g, g / 2, axis=(0, 1)), np.bincount(LABELS, LABELS / 2))


def test_masked_elements_are_in_no_bin():
    x = np.ma.masked_greater(LABELS, 6)
    assert_same(wf.bincount(x), np.bincount(x.compressed()))
    assert_same(wf.histogram(x, 4), np.histogram(x.compressed(), 4))


def test_edges_are_new_at_each_call():
    x = sample(20)
    for call in (wf.histogram, wf.fuse(lambda *args: np.histogram(*args))):
        for _ in range(4):
            edges = call(x, 2, (0.0, 1.0))[1]
            assert edges.tolist() == [0, 0.5, 1]
            edges[:] = 9


@pytest.mark.parametrize("dtype", ["f4", "f8", "u8", "i1"])
def test_searchsorted(dtype):
    def both(a, v):
        return np.searchsorted(a, v), a.searchsorted(v, "right"), np.searchsorted(a, 2.5)

    v = edge_values(dtype)
    for length in (0, 1, 2, 7, 50):
        assert_fuses(both, np.sort(RNG.choice(v, length)), v)
    assert_fuses(lambda a, order: np.searchsorted(a, a[:9], sorter=order), v, np.argsort(v))


@pytest.mark.parametrize("right", [False, True])
def test_digitize(right):
    x = np.append(sample(60), np.nan)
    for bins in ([-20.0, 0, 0, 7], [7.0, 0, 0, -20], [1.0, 1, 1, 1]):
        assert_fuses(lambda x, bins: np.digitize(x, bins, right), x, np.array(bins))


def test_interp():
    def curves(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, -1, 2.5), np.interp(x, xp[:1], fp[:1])

    xp = np.array([-7, -1, 0, 0, 1.5, 2.5, 3, 100.3])
    x = np.append(edge_values("f8"), RNG.normal(0, 3, 50))
    for fp in (RNG.normal(size=8), np.array([1, np.inf, np.inf, 2, -np.inf, 0, np.nan, 4])):
        assert_fuses(curves, x, xp, fp)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *((np.add, "f4"), (np.add, "i1"), (np.add, "c8"), (np.multiply, "i4")),
        *((np.maximum, "i2"), (np.fmin, "f8"), (np.logical_or, "f4"), (np.bitwise_xor, "u1")),
    ],
)
def test_reduceat(ufunc, dtype):
    def parts(x, i):
        return (
            ufunc.reduceat(x, i),
            ufunc.reduceat(x.T, [0, 5], axis=-1),
            ufunc.reduceat(x[:, 0], i),
        )

    assert_fuses(parts, sample((90, 11), dtype), np.array([0, 4, 4, 70, 3, 89, 20], "i4"))


def test_reduceats_of_the_same_indices_share_a_pass():
    def both(x, i):
        return np.add.reduceat(x, i), np.maximum.reduceat(x, i)

    x, i = sample(500), np.arange(0, 500, 40)
    assert_fuses(both, x, i)
    assert_fuses(both, x, i[:0])
    assert strictly(both).explain(x, i).details.count("each range is folded") == 1


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *((np.add, "f4"), (np.subtract, "i1"), (np.multiply, "i8"), (np.maximum, "i4")),
        *((np.minimum, "f8"), (np.fmax, "f4"), (np.logical_or, "?"), (np.bitwise_and, "u1")),
    ],
)
def test_at(ufunc, dtype):
    def scatter(x, i, v):
        d = x.copy()
        ufunc.at(d, i, v)
        return d

    assert_fuses(scatter, sample(12, dtype), LABELS[:30] - 2, sample(30, dtype, 1))


@pytest.mark.parametrize(
    "key",
    [
        lambda i: i,
        lambda i: (slice(1, None), i),
        lambda i: (i, i[::-1]),
        lambda i: (i, 2),
        lambda i: (i.reshape(5, 2), ..., i[:2]),
        lambda i: (np.arange(10), i),
        lambda i: (np.arange(10)[:, None], i.reshape(1, 10)),
        lambda i: i[:0],
    ],
)
def test_writes_and_at_by_any_index(key):
    def scatter(x, i):
        counts, totals, last = np.zeros(x.shape, int), np.zeros(x.shape), x.copy()
        values = x[key(i)].cumsum(0)
        np.add.at(counts, key(i), 1)
        np.add.at(totals, key(i), values)
        last[key(i)] = values
        return counts, totals, last

    assert_fuses(scatter, sample((10, 9, 9)), LABELS[:10])


def test_isin_among_many():
    assert_fuses(
        lambda x, t: np.isin(x, t), RNG.integers(0, 9000, 5000), np.arange(0, 9000, 7)[::-1]
    )
    assert_fuses(lambda x, t: np.isin(x, t), np.tile(edge_values("f4"), 99), sample(999) / 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: np.bincount(i - 1),
        lambda x, i: np.bincount(x),
        lambda x, i: np.bincount(i, x[1:]),
        lambda x, i: np.bincount(i.reshape(2, -1)),
        lambda x, i: np.bincount(i, minlength=-1),
        lambda x, i: np.histogram(x, 0),
        lambda x, i: np.histogram(x, 2.5),
        lambda x, i: np.histogram(x, x),
        lambda x, i: np.histogram(x, [2, 1]),
        lambda x, i: np.histogram(x, range=(1, 0)),
        lambda x, i: np.histogram(x, range=(0, np.inf)),
        lambda x, i: np.histogram(np.where(i == 3, np.nan, x)),
        lambda x, i: np.histogram(1e17 + x, 1000),
        lambda x, i: np.histogram(x, weights=x[1:]),
        lambda x, i: np.histogram2d(x, x[1:]),
        lambda x, i: np.histogramdd([x, x], [3]),
        lambda x, i: np.digitize(x, i),
        lambda x, i: np.searchsorted(i, x, "middle"),
        lambda x, i: np.searchsorted(i, x, sorter=i + 200),
        lambda x, i: np.interp(x, i, x[1:]),
        lambda x, i: np.add.reduceat(x, i - 1),
        lambda x, i: np.add.reduceat(x[:8], i),
        lambda x, i: np.add.reduceat(x[:0], i),
        lambda x, i: np.add.reduceat(x, x),
        lambda x, i: np.add.at(np.zeros(8), i, x),
        lambda x, i: np.add.at(np.zeros(9), i, x[1:]),
    ],
)
def test_numpys_errors(function):
    assert_raises_alike(function, sample(200), LABELS)


def test_a_range_of_strings_is_refused_as_by_numpy():
    with pytest.raises(TypeError):
        wf.histogram(np.arange(4.0), 2, ("0", "10"))
