"""`wf.ewm`: its meaning, its accuracy and its errors."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact_ewm import exact_and_sizes, worst_error

import warpfold as wf

NAN, INF = np.nan, np.inf
OF_ONE, OF_TWO = ["sum", "mean", "var", "std"], ["cov", "corr"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def by_weights(x, weights):
    """The mean and variance under a row of weights for each result."""
    shares = weights / weights.sum(1, keepdims=True)
    mean = shares @ x
    return mean, (shares * (x - mean[:, None]) ** 2).sum(1)


def test_a_gap_ages_the_weights():
    x = np.array([1, NAN, 3])
    assert_allclose(wf.ewm(x, "mean", alpha=0.5, skipna=True), [1, 1, 2.6], 1e-15)
    assert_allclose(wf.ewm(x, "sum", alpha=0.5, skipna=True), [1, 0.5, 3.25], 1e-15)
    assert_allclose(wf.ewm(x, "mean", alpha=0.5, skipna=True, ignore_na=True), [1, 1, 7 / 3], 1e-15)
    assert_array_equal(wf.ewm(x, "mean", alpha=0.5), [1, NAN, NAN])


def hard_rows(length):
    noise, steps = normal(length), np.arange(length)
    return np.stack(
        [
            noise,
            1e9 + noise,
            np.where(steps == 3, 3e15, noise),
            np.where(steps == 0, -1e17, noise),
            np.where(steps < 120, noise, 0.1),
            steps + 0.5,
            np.where((steps % 300 > 100) | (steps % 7 == 3), NAN, 1e6 + noise),
        ]
    )


@pytest.mark.parametrize(("alpha", "dtype"), [(0.001, "f8"), (0.9, "f8"), (0.06, "f4")])
def test_the_bound_holds_along_rows_and_down_columns(alpha, dtype):
    x = hard_rows(360).astype(dtype)
    y = (0.5 * x + normal(360, seed=1)).astype(dtype)
    expected = [exact_and_sizes(a, b, alpha) for a, b in zip(x, y, strict=True)]
    for axis, arrange in (1, np.asarray), (0, np.asfortranarray):
        a, b = (arrange(z) if axis else arrange(z).T for z in (x, y))
        results = wf.ewm(a, OF_ONE, axis, alpha=alpha, skipna=True)._asdict()
        results |= wf.ewm((a, b), OF_TWO, axis, alpha=alpha, skipna=True)._asdict()
        for name, result in results.items():
            assert result.dtype == dtype
            for row, exact in zip(result if axis else result.T, expected, strict=True):
                floor = 2.0 ** (-500 if name == "std" else -1000)
                assert worst_error(row, exact[name], floor) <= 4, name


def test_a_long_series_is_the_same_for_any_threads_and_forgets_its_start():
    x = 1e9 + normal(1 << 22)
    x[5], x[1000:3_000_000] = 1e100, NAN
    results = []
    for threads in 1, 2:
        with wf.options(threads=threads):
            results.append(wf.ewm(x, ["mean", "var"], alpha=0.25, skipna=True))
    assert_array_equal(*results)
    mean, var = results[0]
    assert (mean[999:3_000_000] == mean[999]).all() and var[2_999_999] == var[999] > 0
    assert (mean[3_000_000], var[3_000_000]) == (x[3_000_000], 0)
    tail = x[-400:]
    assert worst_error(var[-100:], exact_and_sizes(tail, tail, 0.25)["var"][-100:]) <= 4


@pytest.mark.parametrize("value", [0.1, -1e300, 1.7e308, 3e-308])
def test_a_constant_has_its_own_mean_and_no_variance(value):
    result = wf.ewm(np.full(999, value), ["mean", "var"], alpha=0.03)
    assert (result.mean == value).all() and not result.var.any()


def test_what_decays_reaches_zero_and_no_subnormal():
    x = np.zeros(5000)
    x[0] = 1
    for result in wf.ewm(x, ["mean", "var"], alpha=0.3):
        assert result[-1] == 0 and result[result > 0].min() >= np.finfo(float).tiny


def test_nothing_overflows_inside():
    result = wf.ewm(np.array([1.7e308, 1.7e308, -1.7e308]), ["mean", "var"], alpha=0.5)
    assert_allclose(result.mean, [1.7e308, 1.7e308, -1.7e308 / 7], 1e-15)
    assert result.var.tolist() == [0, 0, INF]
    assert wf.ewm(np.float32([3e38, -3e38]), "std", com=1e9)[1] == np.float32(3e38)


def test_only_an_alpha_of_1_forgets_inf_and_nan():
    x = np.tile([1, INF, 2, NAN, 3], 20)
    result = wf.ewm(x, OF_ONE, alpha=1)
    assert_array_equal([result.sum, result.mean], [x, x])
    assert_array_equal(result.var, np.where(np.isfinite(x), 0, NAN))
    x = np.append(INF, np.ones(1 << 22))
    result = wf.ewm(x, ["mean", "var"], alpha=0.9, skipna=True)
    assert (result.mean == INF).all() and np.isnan(result.var).all()


def test_each_way_to_give_the_rate():
    x, ages = normal(40), np.subtract.outer(np.arange(40), np.arange(40))
    expected = by_weights(x, np.tril(0.5 ** abs(ages)))
    for rate in {"alpha": 0.5}, {"span": 3}, {"com": 1}, {"halflife": np.float32(1)}:
        assert_allclose(wf.ewm(x, ["mean", "var"], **rate), expected, 1e-13)


def test_unadjusted_is_the_plain_recurrence():
    x = normal(3, 70)
    expected = x.copy()
    for at in range(1, 70):
        expected[:, at] = 0.8 * expected[:, at - 1] + 0.2 * x[:, at]
    for skipna in False, True:
        assert_allclose(wf.ewm(x, "mean", alpha=0.2, adjust=False, skipna=skipna), expected, 1e-12)


def test_uneven_times():
    x, ticks = normal(2, 60), np.cumsum(np.random.default_rng(1).integers(0, 5, 60))
    weights = np.tril(0.5 ** (abs(np.subtract.outer(ticks, ticks)) / 3))
    expected = np.stack([by_weights(row, weights) for row in x], 1)
    today = np.datetime64("2026-01-01", "ns")
    for times, halflife in [
        (ticks.tolist(), 3),
        (np.stack([ticks / 4, ticks / 4 + 7]), 0.75),
        (today + ticks.astype("m8[ns]"), np.timedelta64(3, "ns")),
        (ticks.astype("m8[D]"), datetime.timedelta(hours=72)),
    ]:
        assert_allclose(wf.ewm(x, ["mean", "var"], halflife=halflife, times=times), expected, 1e-12)


def test_too_few_elements():
    x, where = np.arange(4), np.array([False, True, False, True])
    result = wf.ewm(x, OF_ONE, alpha=0.5, where=where, ddof=1)
    assert_allclose(result[:3], [[0, 1, 0.5, 3.25], [NAN, 1, 1, 2.6], [NAN, NAN, NAN, 2]], 1e-15)
    assert_array_equal(wf.ewm(x, "sum", alpha=0.5, where=where, min_count=2), [NAN, NAN, NAN, 3.25])
    for shape in (0,), (3, 0), (0, 3), (1,):
        for options in {}, {"adjust": False}, {"times": np.arange(shape[-1])}:
            assert wf.ewm(np.ones(shape), "mean", halflife=2, **options).shape == shape


def test_masked_elements_are_passed_over_and_stay_masked():
    result = wf.ewm(np.ma.array([1.0, 9, 3], mask=[0, 1, 0]), "mean", alpha=0.5)
    assert result.tolist() == [1, None, pytest.approx(2.6)]


def test_it_fuses_with_its_neighbours():
    def largest_score(x, alpha):
        own = wf.ewm(np.log(x), ["mean", "std"], 0, alpha=alpha)
        return ((np.log(x) - own.mean) / (own.std + 1)).max(0)

    x, fused = np.exp(normal(300, 400)), wf.fuse(largest_score, strict=True)
    assert str(fused.explain(x, 0.1)).startswith("1 pass")
    for alpha in 0.1, 0.1, 0.1, 0.3, 1.0, np.float64(0.2):
        assert_allclose(fused(x, alpha), largest_score(x, alpha), 1e-12, 1e-14)
    for alpha in 1.5, np.float64(1.5):
        with pytest.raises(ValueError, match="alpha must be above 0 and at most 1"):
            fused(x, alpha)


def test_dates_under_fuse():
    def smooth(x, times):
        return wf.ewm(x + 1, "mean", halflife=np.timedelta64(2, "D"), times=times)

    x, times = normal(50), (np.arange(50) ** 2 // 9).astype("M8[D]")
    fused = wf.fuse(smooth, strict=True)
    for _ in range(3):
        assert_allclose(fused(x, times), smooth(x, times), 1e-13)
    with pytest.raises(ValueError, match="times must be in order"):
        fused(x, times[::-1].copy())


DAYS = np.arange(3).astype("M8[D]")


def test_a_halflife_may_have_more_ticks_than_an_int64():
    times = np.array(["1800-01-01", "2200-01-01"], "M8[D]")
    found = wf.ewm([1, 0], "sum", halflife=times[1] - times[0], times=times.astype("M8[ns]"))
    assert np.allclose(found, [1, 0.5])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": None}, ValueError, "was given none"),
        ({"span": 2}, ValueError, "was given alpha and span"),
        ({"alpha": 0}, ValueError, "alpha must be above 0 and at most 1, not 0"),
        ({"alpha": NAN}, ValueError, "alpha must be"),
        ({"alpha": "0.5"}, TypeError, "alpha must be a number"),
        ({"alpha": None, "span": 0.5}, ValueError, "span must be finite and at least 1"),
        ({"alpha": None, "com": INF}, ValueError, "com must be finite"),
        ({"times": [1, 2, 3]}, ValueError, "times go with halflife"),
        ({"halflife": np.timedelta64(1, "D")}, TypeError, "beside times"),
        ({"halflife": 0, "times": [1, 2, 3]}, ValueError, "halflife must be finite and above 0"),
        ({"halflife": 1, "times": [1, 3, 2]}, ValueError, "times must be in order"),
        ({"halflife": 1, "times": [1, NAN, 2]}, ValueError, "times must be finite"),
        ({"halflife": 1, "times": [1, 2]}, ValueError, r"shape \(2,\) do not fit"),
        ({"halflife": 1, "times": DAYS}, TypeError, "halflife must be a time span"),
        (
            {"halflife": DAYS[1] - DAYS[0], "times": DAYS + np.timedelta64("NaT", "D")},
            ValueError,
            "NaT",
        ),
        ({"statistics": "max"}, ValueError, "unknown statistic 'max'"),
        ({"statistics": "cov"}, ValueError, "a tuple of two arrays"),
        ({"statistics": "sum", "adjust": False}, ValueError, "ask for the mean"),
        ({"axis": None}, TypeError, "axis must be an integer"),
        ({"x": np.float64(1)}, ValueError, "at least one axis"),
        ({"x": DAYS}, TypeError, "ewm takes numbers"),
        ({"x": np.ones(3, complex)}, wf.TraceError, "complex"),
    ],
)
def test_errors(options, error, message):
    rate = {} if "halflife" in options else {"alpha": 0.5}
    with pytest.raises(error, match=message):
        wf.ewm(**{"x": np.ones(3), "statistics": "mean", **rate, **options})
