"""Group k is the same call with `where=(by == k)`, by whichever method its table is filled."""

import numpy as np
import pytest

import warpfold as wf

RNG = np.random.default_rng(5)
MOMENTS = ["sum", "mean", "std", "min", "max", "count"]
#: The data's shape, the axes, the labels' shape, the groups, and the method's words in explain().
LAYOUTS = {
    "short": ((37,), None, (37,), 5, "merged into"),
    "buckets": ((300_001,), None, (300_001,), 21, "wait in cache"),
    "large table": ((40_003,), None, (40_003,), 30_000, "ahead of time"),
    "columns": ((203, 45), 0, (203,), 6, "same along each row"),
    "middle axis": ((3, 101, 19), 1, (101,), 4, "same along each row"),
    "rows": ((5, 3001), 1, (3001,), 7, "wait in cache"),
    "short rows": ((101, 12), 1, (12,), 3, "same along each row"),
    "two axes": ((40, 3, 70), (0, 2), (40, 70), 9, "group"),
    "labels for each": ((90, 11), 0, (90, 11), 4, "merged"),
    "broadcast labels": ((50, 70), None, (50, 1), 4, "group"),
}


def one_by_one(x, names, axis, by, groups, checked, **options):
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis)
    if by.ndim != x.ndim:
        by = by.reshape([n if at in axes else 1 for at, n in enumerate(x.shape)])
    each = [wf.reduce(x, names, axis, where=by == k, **options) for k in checked]
    return [np.stack(results, min(axes)) for results in zip(*each, strict=True)]


def assert_as_masked(x, names, axis, by, groups, **options):
    checked = np.unique(np.linspace(0, groups - 1, 25).astype(int))
    found = wf.reduce(x, names, axis, by=by, groups=groups, **options)
    expected = one_by_one(x, names, axis, by, groups, checked, **options)
    first = 0 if axis is None else np.min(axis)
    for name, own, other in zip(names, found, expected, strict=True):
        tolerance = 16 * np.finfo(own.dtype).eps if own.dtype.kind == "f" else 0
        atol = tolerance * (name in ("skew", "kurtosis"))
        own = own.take(checked, first)
        np.testing.assert_allclose(own, other, tolerance, 8 * atol, err_msg=name, strict=True)


def labels(order, shape, groups):
    by = RNG.integers(-1, groups, shape)
    if order == "skewed":
        return np.minimum(RNG.zipf(1.5, shape) - 1, groups - 1)
    return np.sort(by, None).reshape(shape) if order == "sorted" else by


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_method(layout, dtype):
    shape, axis, label_shape, groups, words = LAYOUTS[layout]
    x = RNG.normal(1000, 1, shape).astype(dtype)
    x[RNG.random(shape) < 0.1] = np.nan
    for order in ("random", "sorted", "skewed"):
        by = labels(order, label_shape, groups)
        assert_as_masked(x, MOMENTS, axis, by, groups, skipna=True)
    call = wf.fuse(lambda x, by: wf.reduce(x, MOMENTS, axis, by=by, groups=groups, skipna=True))
    assert words in call.explain(x, by)


@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        (["argmin", "argmax"], "f4"),
        (["skew", "kurtosis", "logsumexp", "norm", "prod", "ptp", "absmax"], "f8"),
        (["sum", "var", "any", "all", "count_nonzero", "bitwise_xor"], "i8"),
        (["sum", "var", "max"], "u1"),
        (["sum", "max"], "f2"),
    ],
)
@pytest.mark.parametrize("layout", ["short", "rows", "columns", "two axes"])
def test_each_statistic(layout, names, dtype):
    shape, axis, label_shape, groups, _ = LAYOUTS[layout]
    x = RNG.uniform(0.9, 1.1 if dtype == "f8" else 9, shape).astype(dtype)
    by = labels("random", label_shape, groups)
    assert_as_masked(x, names, axis, by, groups, min_count=int("max" in names))


@pytest.mark.parametrize("layout", ["short", "rows", "columns"])
def test_weights(layout):
    shape, axis, label_shape, groups, _ = LAYOUTS[layout]
    x, by = RNG.normal(5, 1, shape), labels("random", label_shape, groups)
    assert_as_masked(x, ["mean", "var", "count"], axis, by, groups, weights=RNG.random(shape))


@pytest.mark.parametrize("layout", ["short", "columns", "rows", "labels for each"])
@pytest.mark.parametrize("options", [{}, {"exclusive": True, "reverse": True}])
def test_a_scan_runs_within_each_group(layout, options):
    shape, axis, label_shape, groups, _ = LAYOUTS[layout]
    x, by = RNG.integers(-99, 99, shape), labels("random", label_shape, groups)
    found = wf.scan(x, "sum", axis, by=by, **options)
    by = by if by.ndim == x.ndim else np.expand_dims(by, 1 - axis)
    expected = np.zeros_like(x)
    for k in range(groups):
        np.copyto(expected, wf.scan(x, "sum", axis, where=by == k, **options), where=by == k)
    np.testing.assert_array_equal(found, expected)


def test_a_reducer_that_breaks_a_law_is_found_under_groups():
    difference = wf.Reducer(identity=0.0, combine=lambda a, b: a - b)
    with pytest.raises(ValueError, match=r"associative|identity"):
        wf.reduce(RNG.random(100), difference, by=np.arange(100) % 3)
