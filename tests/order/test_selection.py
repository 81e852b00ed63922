"""Each way of selecting, against a sort."""

import tracemalloc

import numpy as np
import pytest
from fuzz.settings import setting
from support.exact import assert_same, sample
from support.order import METHODS, PATTERNS, assert_quantiles, best_of, pattern, quantile_of
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.plan import schedule
from warpfold.plan.routines.bodies import sample_for

RNG = np.random.default_rng(17)
#: The shape, the axes, and the method's words in explain().
LAYOUTS = {
    "short": ((7,), None, "network"),
    "stack": ((25, 9, 37), 0, "network"),
    "deep stack": ((531, 70), 0, "network"),
    "short rows": ((101, 3), 1, "network"),
    "rows": ((37, 301), 1, "network"),
    "two axes": ((6, 40, 21), (0, 2), "network"),
    "one row": ((1001,), 0, "partitioned"),
    "long rows": ((5, 60_001), 1, "one walk"),
    "long columns": ((30_011, 2), 0, "one walk"),
    "shared": ((600_011,), 0, "chunks"),
    "shared, two axes": ((1001, 2, 611), (0, 2), ""),
}


def with_gaps(x):
    return np.where(RNG.random(x.shape) < 0.2, np.nan, x).astype(x.dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_method(layout, dtype):
    shape, axis, words = LAYOUTS[layout]
    x, q = sample(shape, dtype), [0, 0.3, 0.5]
    median = fuse_strictly(lambda x: np.median(x, axis))
    assert words in str(median.explain(x))
    assert_quantiles(median(x), x, 0.5, axis)
    x = with_gaps(x) if dtype != "i2" else x
    where = RNG.random(shape) < 0.9
    found = wf.nanquantile(x, q, axis, where=where)
    assert_quantiles(found, x, q, axis, where=where, skipna=True)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_every_length_up_to_a_few_groups_at_each_vector_width(vector_bytes, dtype):
    with setting("cpu", vector_bytes=vector_bytes):
        for length in (*range(1, 20), 31, 32, 33, 65, 255, 257, 1025):
            x = sample((35, length), dtype, length)
            for y, axis in ((x, 1), (x.T.copy(), 0), (x[0], 0)):
                found = wf.quantile(y, [0.1, 1], axis, method="lower")
                assert_same(found, np.quantile(y, [0.1, 1], axis, method="lower"))


@pytest.mark.parametrize("method", METHODS)
def test_numpys_methods(method):
    x, q = RNG.normal(size=(20, 20)), np.linspace(0, 1, 21)
    where = np.tri(20, dtype=bool)
    found = wf.quantile(x, q, 1, method=method, where=where)
    wanted = [np.quantile(row[: n + 1], q, method=method) for n, row in enumerate(x)]
    np.testing.assert_allclose(found.T, wanted, atol=1e-14)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "u2", "i4", "u4", "u8", "f2", "bfloat16", ">f4"]
)
def test_every_dtype(dtype):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    x = sample((40, 50), dtype)
    for axis in (0, None):
        assert_quantiles(wf.median(x, axis), x, 0.5, axis)
    values, indices = wf.top_k(x.ravel(), 9, largest=False)
    assert_same(indices, best_of(x.ravel(), 9, largest=False))
    assert (values == x.ravel()[indices]).all()


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns_with_lists_and_samples_too_small_for_them(name):
    with setting("cpu", as_if_large=True):
        for length in (3001, 9001, 200_003):
            x = pattern(name, length)
            for q in (0.5, [0, 0.001, 0.999], np.linspace(0, 1, 11)):
                assert_quantiles(wf.quantile(x, q), x, q)
            rows = np.stack([x, x[::-1]] * 3)
            assert_quantiles(wf.median(rows, 1), rows, 0.5, 1)


def test_a_sample_that_sees_no_selected_element_misleads_to_no_effect():
    x = pattern("random", 700_001)
    where = np.zeros(len(x), bool)
    where[[5, 77, 600_000]] = True
    assert wf.median(x, where=where) == np.median(x[where])
    assert wf.median(x[:50_000], where=where[:50_000]) == np.median(x[[5, 77]])


@pytest.mark.parametrize(
    ("shape", "axis", "groups"),
    [
        ((365, 40), 0, 12),
        ((40, 365), 1, 12),
        ((5001,), 0, 3),
        ((70_001,), 0, 500),
        ((3, 9001), 1, 900),
        ((2001, 3), 0, 30_000),
        ((700_001,), 0, 10),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_by_label(shape, axis, groups, dtype):
    x, by = sample(shape, dtype), RNG.integers(-1, groups - 1, shape[axis])
    x = with_gaps(x) if dtype == "f4" else x
    found = wf.reduce(x, ["median", "count"], axis, by=by, groups=groups, skipna=True).median
    for k in {0, 1, groups // 2, groups - 1}:
        where = np.expand_dims(by == k, tuple(at for at in range(x.ndim) if at != axis))
        assert_quantiles(found.take(k, axis), x, 0.5, axis, where=where, skipna=True)


@pytest.mark.parametrize("axis", [0, (0, 2), None])
@pytest.mark.parametrize("labelled", [(311, 1, 1), (311, 3, 1), (311, 3, 7)])
def test_many_groups_with_labels_and_a_mask_of_any_shape(labelled, axis):
    x, by = sample((311, 3, 7), ">f8")[::-1], RNG.integers(-1, 600, labelled)
    where = RNG.random((311, 1, 7)) < 0.8

    @fuse_strictly
    def medians(x, by, where):
        return wf.reduce(x * 2, "median", axis, by=by, groups=601, where=where)

    assert "counting sort" in medians.explain(x, by, where)
    found = medians(x, by, where)
    for k in (0, by.flat[0] % 600, 599, 600):
        assert_quantiles(found[k], x * 2, 0.5, axis, where=where & (by == k))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_weights(dtype):
    x, w, q = sample((9, 41), dtype), RNG.integers(0, 4, (9, 41)), [0, 0.2, 0.5, 0.75, 1]
    found = wf.quantile(x, q, 1, method="inverted_cdf", weights=w / 4)
    assert_same(found, np.quantile(x, q, 1, method="inverted_cdf", weights=w / 4))
    repeated = [quantile_of(np.repeat(*pair), 0.5) for pair in zip(x, w, strict=True)]
    np.testing.assert_allclose(wf.reduce(x, "median", 1, weights=w), repeated, rtol=2e-7)


def test_weights_whose_total_overflows_are_refused_as_in_numpy():
    with pytest.raises(ValueError, match="Weights included NaN, inf"):
        wf.quantile(np.arange(4.0), 0.9, method="inverted_cdf", weights=np.full(4, 1e308))


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((9, 5001), 1, 10),
        ((301, 7), 0, 301),
        ((50, 8), 1, 2),
        ((600_011,), 0, 33),
        ((4, 5), None, 3),
        ((5001, 17), 0, 8),
        ((37, 1003), 1, 50),
        ((211, 19), 0, 33),
        ((3, 11), 1, 9),
        ((600_011,), 0, 20_001),
    ],
)
@pytest.mark.parametrize("name", ["random", "sorted", "constant", "periodic", "organ pipe"])
def test_top_k(shape, axis, k, name):
    x = pattern(name, np.prod(shape)).reshape(shape)
    for largest in (True, False):
        values, indices = wf.top_k(x, k, axis=axis, largest=largest)
        assert_same(indices, best_of(x, k, axis, largest))
        assert_same(values, np.take_along_axis(x, indices, axis))


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "u8", "?"])
@pytest.mark.parametrize(("length", "k"), [(403, 77), (403, 128), (403, 403), (9001, 5000)])
def test_top_k_above_a_threshold(length, k, dtype):
    x = sample((5, length), dtype)
    assert "threshold" in wf.fuse(lambda x: wf.top_k(x, k)).explain(x)
    assert_same(wf.top_k(x, k)[1], best_of(x, k, 1))


@pytest.mark.parametrize("k", [100, 129, 3000])
def test_top_k_of_keys_that_span_every_bit(k):
    limits = np.iinfo("i8")
    x = RNG.integers(limits.min, limits.max, (3, 3000), endpoint=True)
    x[:, ::7], x[1, 5::11] = limits.min, limits.max
    assert_same(wf.top_k(x, k)[1], best_of(x, k, 1))


@pytest.mark.parametrize("shape", [(1, 20_001), (3, 70_001), (1, 600_011)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_many_quantiles_in_any_order(shape, dtype):
    x, q = sample(shape, dtype), np.linspace(0, 1, 203)
    q = np.concatenate([q, q[::-1], RNG.permutation(q)[:9]])
    ordered, places = np.sort(x), (shape[1] - 1) * q
    assert_same(wf.quantile(x, q, 1, method="lower"), ordered[:, places.astype(int)].T)
    np.testing.assert_allclose(wf.quantile(x, q, 1), np.quantile(x.astype("f8"), q, 1), 1e-6, 1e-9)


@pytest.mark.parametrize("dtype", [">f4", ">u2"])
def test_digits_and_keys_of_a_byte_swapped_array(dtype):
    x, weights = np.array([300, 2, 7, 256], dtype), np.array([1, 1, 1, 3])
    assert wf.quantile(x, 0.5, weights=weights, method="inverted_cdf") == 256
    assert wf.top_k(x, 2)[1].tolist() == [0, 3]


def test_layouts_change_nothing():
    x = sample((33, 20, 18), "f4")
    for y in (x.T, x[::-1, :, ::2], np.asfortranarray(x), np.broadcast_to(x[:1], x.shape)):
        for axis in (0, 2, (0, 1), None):
            assert_quantiles(wf.median(y, axis), y, 0.5, axis)
        assert_same(wf.top_k(y, 4, axis=1)[1], best_of(y, 4, 1))
    joined = fuse_strictly(lambda x: (np.median(x.T.ravel()), wf.top_k(x.T.ravel(), 3)[1]))(x)
    assert_same(joined, (np.median(x), best_of(x.T.ravel(), 3)))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_median_deviation_stores_neither_difference(axis):
    def deviation(x):
        return np.median(np.abs(x - np.median(x, axis, keepdims=True)), axis)

    x, fused = sample((1001, 3001), "f4"), fuse_strictly(deviation)
    assert_same(fused(x), deviation(x))
    tracemalloc.start()
    fused(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_a_sample_that_sees_only_outliers_leaves_more_inside_than_can_be_kept():
    """The places are those of `partition.scattered`."""
    length = 600_011
    size, step, _ = sample_for(length, schedule.DEFAULT.narrowing_bytes // 4)
    at = np.arange(size, dtype="u8")
    bits = at * np.uint64(0x2545F4914F6CDD1D)
    bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0x3C79AC492BA7B653)
    sampled = at * step + ((bits >> np.uint64(32)) * np.uint64(step) >> np.uint64(32))
    x = pattern("random", length)
    for outliers in (np.where(at % 2, -1e9, 1e9), 1e9 + 64.0 * at):
        x[sampled] = outliers
        assert_quantiles(wf.quantile(x, [0.5, 0.499]), x, [0.5, 0.499])
