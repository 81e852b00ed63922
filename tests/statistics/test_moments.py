"""skew, kurtosis, cov and corr, and the accuracy of every statistic under weights."""

from fractions import Fraction

import numpy as np
import pytest
from support.exact import BFLOAT16, assert_same, sample, ulps
from support.exact_moments import OF_ONE, OF_TWO, exact_moments, hard_rows, worst_errors
from support.tracing import fuse_strictly, stage_call

import warpfold as wf
from warpfold.devices.sim import SimDevice
from warpfold.reducers.states import SharedState

FLOAT64_BOUNDS = dict.fromkeys(OF_ONE + OF_TWO, 8) | {
    "sum": 2,
    "mean": 2,
    "skew": 16,
    "kurtosis": 16,
}
CENTRAL = ["var", "std", "skew", "kurtosis"]
nan, inf = np.nan, np.inf


def assert_within_bounds(errors, dtype):
    bounds = FLOAT64_BOUNDS if dtype == "f8" else dict.fromkeys(errors, 1)
    assert {name: error for name, error in errors.items() if error > bounds[name]} == {}


@pytest.mark.parametrize(("dtype", "axis"), [("f4", 0), ("f4", 1), ("f8", 0)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_hard_data_stays_within_the_bounds(dtype, axis, is_weighted):
    for seed in range(3 if is_weighted else 1):
        x, y, w = hard_rows(dtype, 700, seed)
        assert_within_bounds(worst_errors(x, y, w if is_weighted else None, axis), dtype)


def test_a_device_without_float64_keeps_the_bounds():
    device = SimDevice()
    device.traits = device.traits._replace(has_float64=False)
    x, y, w = hard_rows("f4", 48, 1)
    with wf.options(device=device, tuning=wf.Tuning(m_cluster=16, k_cluster=2, k_groups=1)):
        assert_within_bounds(worst_errors(x, y, w), "f4")
        # The square underflows in float32, and its weight makes it count.
        tiny = np.float32([1.1 * 2.0**-72])
        assert wf.reduce(tiny, "norm", weights=np.float32([2.0**100])) == tiny * 2.0**50
        with pytest.raises(wf.TraceError, match="weighted reduction in float64"):
            wf.skew(x, weights=w.astype("f8"))


def test_an_element_counts_however_light_it_is():
    x, y, w = np.ones((3, 11, 700))
    rows = np.arange(11)
    x[rows, 69 * rows], y[rows, 69 * rows], w[rows, 69 * rows] = 1 + 2.0**-52, -7, 2.0**-800
    assert_within_bounds(worst_errors(x * 2.0**600, y, w * 2.0**100, 0), "f8")


def test_known_values():
    x, y = np.array([0.0, 0, 0, 4]), np.array([3.0, 1, 2, 6])
    assert wf.skew(x) == pytest.approx(2 / 3**0.5) and wf.skew(-x) == -wf.skew(x)
    assert wf.kurtosis(x) == pytest.approx(-2 / 3)
    assert wf.cov(x, y) == np.cov(x, y)[0, 1] == 4
    assert wf.cov(x, y, ddof=0) == wf.reduce((x, y), "cov") == 3
    assert wf.corr(x, y) == pytest.approx(np.corrcoef(x, y)[0, 1])


@pytest.mark.parametrize("dtype", [bool, "u1", "i8", "f2", BFLOAT16])
def test_every_kind_of_dtype_gives_the_dtype_of_its_mean(dtype):
    x, y = sample(9, dtype), sample(9, dtype, seed=1)
    got = fuse_strictly(lambda x, y: {"kurtosis": wf.kurtosis(x), "corr": wf.corr(x, y)})(x, y)
    for name, value in got.items():
        assert value.dtype == x.mean().dtype
        exact = float(exact_moments(x, y, np.ones(9))[name][0])
        assert float(value) == pytest.approx(exact, rel=1e-13 if value.itemsize == 8 else 1e-2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_constants_and_values_that_are_not_finite(dtype, is_weighted):
    _, y, w = hard_rows(dtype, 700)
    x = np.full_like(y, 0.1)
    x[1], x[2] = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    x[-2, 300], x[-1, 300] = inf, nan
    x, y, w = (v.T.copy() for v in (x, y, w + (w == 0)))
    one = wf.reduce(x, OF_ONE, 0, weights=w if is_weighted else None)
    two = wf.reduce((x, y), OF_TWO, 0, weights=w if is_weighted else None)
    assert_same(one.mean, x[300])
    for spread in (one.var, two.cov):
        assert_same(spread, np.array([0] * 9 + [nan] * 2, dtype))
    assert np.isnan([one.skew, one.kurtosis, two.corr]).all()
    assert one.sum[-2] == one.norm[-2] == inf


def test_empty_blocks_merge_and_empty_slices_are_nan():
    x, y, w = hard_rows("f8", 700)
    w[:, :200], w[:, 300:500], w[:, 650:] = 0, 0, 0
    w[:, 200] = w[:, 299] = w.max(1)
    x, y = x + np.arange(700) * x.max(1, keepdims=True) * 1e-9, y * np.linspace(1, 2, 700)
    assert_within_bounds(worst_errors(x, y, w, 0), "f8")
    x, y, nothing = (v.T.copy() for v in (x, y, 0 * w))
    one, two = (
        wf.reduce(x, OF_ONE, 0, weights=nothing),
        wf.reduce((x, y), OF_TWO, 0, weights=nothing),
    )
    assert not one.sum.any() and not one.norm.any()
    assert np.isnan([one.mean, one.var, one.skew, one.kurtosis, *two]).all()
    assert np.isnan([wf.skew(np.empty(0, "f4")), wf.corr([], [])]).all()


def test_a_correlation_stays_within_one():
    x = np.random.default_rng(0).normal(size=(2000, 4))
    slopes = np.linspace(-3, 3, 2000)[:, None]
    got = wf.corr(x, x * slopes, 1)
    assert abs(got).max() == 1 and np.allclose(got, np.sign(slopes[:, 0]), rtol=1e-14)


def test_ddof_may_cancel_most_of_the_weight():
    x, w = np.array([1.0, 2, 4]), np.array([0.1, 0.2, 0.701])
    total = sum(map(Fraction, w))
    exact = exact_moments(x, x, w)["var"][0] * total / (total - 1)
    assert ulps(wf.reduce(x, "var", weights=w, ddof=1), exact) <= 8
    assert wf.reduce(x, "var", weights=[1, 0, 1], ddof=2) == inf


def test_skipna_takes_complete_pairs_of_arrays_that_broadcast():
    x = np.float32([[1, 2, nan, 4, 9], [nan, nan, 5, 1, nan]])
    y = np.float32([2, 1, 7, nan, 6])
    got = wf.reduce((x, y), ["cov", "corr", "count"], 1, keepdims=True, skipna=True, ddof=1)
    pairs = [1, 2, 9], [2, 1, 6]
    expected = [np.cov(*pairs)[0, 1], nan], [np.corrcoef(*pairs)[0, 1], nan]
    assert_same(got[:2], tuple(np.float32(v)[:, None] for v in expected))
    assert got.count.tolist() == [[3], [1]]


def test_the_higher_moments_add_only_their_own_fields():
    def fields(names, dtype, **options):
        parts = []

        def note(x):
            results = [y.node for y in wf.reduce(x, names, **options)]
            parts.extend((y.op.algebra, y.args) for y in results)

        stage_call(note, [np.ones(3, dtype)])
        return len(SharedState(parts).block)

    assert fields(["mean", "var", "skew", "kurtosis"], "f4") == fields(["var"], "f4") + 2
    assert fields(["var", "skew", "kurtosis"], "f8") == fields(["var"], "f8") + 4
    assert fields(["sum", "mean"], "f4", weights=0.5) == fields(["mean"], "f4", weights=0.5)


@pytest.mark.parametrize(
    ("x", "statistics", "message"),
    [
        (np.ones((2, 3)), "cov", "cov takes a tuple of two arrays"),
        ((np.ones(3),) * 3, ["corr"], "corr takes a tuple of two arrays.* given 3"),
        ((np.ones(3),) * 2, ["cov", "mean"], "mean takes one array"),
        ((np.ones(3), np.ones(4)), "cov", r"\(3,\) \(4,\)"),
    ],
)
def test_the_wrong_arrays_are_refused(x, statistics, message):
    with pytest.raises(ValueError, match=message):
        wf.reduce(x, statistics)


def test_the_covariance_of_an_infinite_element_is_nan():
    x, y = np.float32([1, 4, np.inf]), np.float32([4, 6, 3])
    assert np.isnan(wf.cov(x, y)) and np.isnan(wf.cov(y, x))


def large_integers(dtype, length):
    """Rows that float64 cannot tell apart, rows with outliers, and rows over the whole range."""
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    ramp, epoch = np.arange(length, dtype=dtype), 1_700_000_000_000_000_123
    noise = random.integers(0, 9, length).astype(dtype)
    rows = [epoch + ramp, limits.max - noise, limits.min + noise**2, epoch + noise * ramp**3]
    for at in (0, length // 3, length - 1):
        rows += [epoch + (ramp == at).astype(dtype), np.where(ramp == at, 0, epoch + noise)]
    return np.array([*rows, random.integers(limits.min, limits.max, length, dtype)], dtype)


@pytest.mark.parametrize(
    ("dtype", "axis", "length", "device"),
    [("i8", 1, 20_001, "cpu"), ("u8", 0, 700, "cpu"), ("i8", 1, 300, "sim")],
)
@pytest.mark.parametrize("selection", ["all", "where", "weights"])
def test_64_bit_integers_keep_every_bit(dtype, axis, length, device, selection):
    x, w, options = large_integers(dtype, length), None, {}
    if selection == "weights":
        w = np.where(x == 0, 1e-60, np.random.default_rng(1).uniform(0.1, 1, x.shape))
    elif selection == "where":
        options = {"where": np.array(True)}
    with wf.options(device=device):
        errors = worst_errors(x, np.roll(x, 1, 0), w, axis, names=CENTRAL, **options)
    assert_within_bounds(errors, "f8")


def test_64_bit_integers_by_every_other_way():
    small = np.arange(100)
    x, expected = 1_700_000_000_000_000_000 + small, pytest.approx(small.std(), 1e-15)
    assert wf.std(x) == expected and wf.std(x, dtype="f4") == np.float32(small.std())
    assert wf.std(x, mean=x[7]) == pytest.approx(np.sqrt(np.mean((small - 7) ** 2)), 1e-15)
    assert wf.std(np.ma.array([0, *x], mask=[True] + [False] * 100)) == expected
    assert wf.multi_reduce(x, [wf.Output("std", dtype="f8")]) == (expected,)
    assert wf.corr(x, small / 3) == wf.corr(small / 3, x) == pytest.approx(1, 1e-15)
    accumulator = wf.Accumulator(["std", "max"], skipna=True)
    for piece in np.split(x, [0, 1, 1, 60]):
        accumulator.update(piece)
    assert accumulator.result() == (expected, x[-1])
