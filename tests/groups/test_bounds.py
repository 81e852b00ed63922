"""The error bounds hold in long groups by each method, with the same bits on any threads."""

import numpy as np
import pytest
from support.exact import assert_same, statistics, ulps
from support.exact_moments import error_in_ulps, exact_moments, hard_rows

import warpfold as wf

BOUNDS = {"sum": 2, "mean": 2, "var": 8, "std": 8, "norm": 8}
HIGHER = {"skew": 16, "kurtosis": 16, "cov": 8, "corr": 8}
#: How many groups there are room for, the data's columns, and the method's words in explain().
METHODS = {
    "buckets": (11, 0, "wait in cache"),
    "runs": (11, 0, "come in runs"),
    "scattered": (100_000, 0, "ahead of time"),
    "rows": (11, 8, "folded in blocks"),
    "direct": (11, 0, "merged into"),
}


def dealt(method, *arrays):
    """Row k of each array becomes group k, in its own order. Gives the labels and the data."""
    count, length = arrays[0].shape
    by = np.arange(count).repeat(length)
    by = by if method == "runs" else np.random.default_rng(0).permutation(by)
    places, columns = np.argsort(np.argsort(by, kind="stable")), METHODS[method][1]
    data = [x.ravel()[places] for x in arrays]
    if columns:
        data = [x[:, None].repeat(columns, 1) for x in data]
    if method == "direct":
        return by.reshape(-1, 5), *(x.reshape(-1, 5) for x in data)
    return by, *data


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", METHODS)
def test_long_groups(method, dtype):
    rows = hard_rows(dtype, 40_000)[0]
    (by, x), (groups, _, words) = dealt(method, rows), METHODS[method]
    axes = tuple(range(by.ndim))
    call = wf.fuse(lambda x, by: wf.reduce(x, list(BOUNDS), axes, by=by, groups=groups))
    assert words in call.explain(x, by)
    found = call(x, by)
    for k, row in enumerate(rows):
        for name, exact in statistics(row).items():
            error = ulps(getattr(found, name)[k].flat[0], exact)
            assert error <= (BOUNDS[name] if dtype == "f8" else 1), (name, k)
    for threads in (1, 5):
        with wf.options(threads=threads):
            assert_same(call(x, by), found)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("method", ["buckets", "scattered", "rows"])
def test_higher_moments_and_weights(method, is_weighted):
    rows = hard_rows("f8", 3000)
    by, x, y, w = dealt(method, *rows)
    options = {"by": by, "groups": METHODS[method][0], "weights": w if is_weighted else None}
    found = wf.reduce(x, ["mean", "var", "skew", "kurtosis"], 0, **options)._asdict()
    found |= wf.reduce((x, y), ["cov", "corr"], 0, **options)._asdict()
    for k, (a, b, weights) in enumerate(zip(*rows, strict=True)):
        exact = exact_moments(a, b, weights if is_weighted else np.ones(len(a)))
        for name, values in found.items():
            assert error_in_ulps(values[k].flat[0], *exact[name]) <= (BOUNDS | HIGHER)[name], (
                name,
                k,
            )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_sums_by_the_other_methods(dtype):
    rows = hard_rows(dtype, 40_000)[0]
    reduceat = wf.fuse(lambda x, starts: np.add.reduceat(x, starts), strict=True)
    along = reduceat(rows.ravel(), np.arange(0, rows.size, rows.shape[1]))
    across = reduceat(rows.T.copy(), np.array([0]))[0]
    by, x = dealt("buckets", rows)
    running, lone = wf.scan(x, "sum", by=by), wf.reduce(x, "sum", by=by)
    for k, row in enumerate(rows):
        for found in (along[k], across[k], lone[k], running[by == k][-1]):
            assert ulps(found, statistics(row)["sum"]) <= (2 if dtype == "f8" else 1)
