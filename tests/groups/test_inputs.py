"""Each kind of input, option and reducer means under `by=` what it means under `where=`."""

import numpy as np
import pytest
from support.exact import assert_same, sample

import warpfold as wf

RNG = np.random.default_rng(3)
X, BY = sample((70, 9)), RNG.integers(-1, 3, 70)
BY[BY == 1] = 3  # So one group is empty.
AFFINE = wf.Reducer(
    identity=(1, 0),
    lift=lambda x: (3, x),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)
SQUARES = wf.Reducer(identity=0.0, lift=lambda x, y: x * y, combine=np.add, commutative=True)
GAPS = np.where(X > 30, np.nan, X)
DATES = np.where(X > 30, np.datetime64("NaT"), np.datetime64("2024-01-01T00") + X.astype(int))


@pytest.mark.parametrize(
    ("x", "statistics", "options"),
    [
        (GAPS, ["sum", "var", "argmin"], {"skipna": True, "min_count": 12, "ddof": 1}),
        (GAPS, ["max", "all", "count"], {"where": X > -20, "keepdims": True}),
        (X.astype("i2"), ["bitwise_and", "bitwise_or", "prod", "mean"], {}),
        (X, ["sum", "std", "skew"], {"weights": np.arange(70) % 3}),
        (np.ma.masked_greater(X, 0), ["sum", "mean", "min", "count"], {}),
        (X + 1j * X[::-1], ["sum", "mean", "var"], {}),
        (DATES, ["min", "mean", "ptp", "argmax", "count"], {"skipna": True}),
        (DATES - DATES[0, 1], ["sum"], {}),
        ((X, X[::-1] ** 2), ["cov", "corr"], {}),
        ((X, GAPS), SQUARES, {"skipna": True, "min_count": 1}),
        (X.astype(int), AFFINE, {"where": X != 0}),
    ],
)
def test_a_group_is_the_call_under_its_mask(x, statistics, options):
    found = wf.reduce(x, statistics, 0, by=BY, **options)
    for k in range(4):
        where = options.get("where", True) & (k == BY[:, None])
        wanted = wf.reduce(x, statistics, 0, **options | {"where": where})
        place = slice(k, k + 1) if "keepdims" in options else k
        pairs = zip(found, wanted, strict=True) if isinstance(found, tuple) else [(found, wanted)]
        for own, other in pairs:
            if own.dtype.kind in "Mm":
                np.testing.assert_array_equal(own[place], other, strict=True)
            else:
                assert_same(own[place], other, within=64)


@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_an_ordered_reducer_takes_a_long_group_in_order(order):
    x, by = RNG.integers(0, 99, 600_001), order(RNG.integers(0, 3, 600_001))
    assert wf.reduce(x, AFFINE, by=by).tolist() == [wf.reduce(x[by == k], AFFINE) for k in range(3)]
    assert_same(wf.scan(x, AFFINE, by=by)[by == 1], wf.scan(x[by == 1], AFFINE))


def test_keepdims_leaves_the_other_reduced_axes():
    x = np.ones((2, 70, 3, 9))
    found = wf.reduce(x, "count", (1, 3), by=BY[None, :, None, None], keepdims=True)
    assert found.shape == (2, 4, 3, 1)
