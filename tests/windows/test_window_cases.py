"""Windows where adding and subtracting goes wrong, the edges of the axis, and errors."""

import datetime

import numpy as np
import pytest
from support.exact import assert_same

import warpfold as wf

INF, NAN = np.inf, np.nan


def assert_rolls(x, name, window, expected, **options):
    assert_same(wf.rolling(np.array(x, "f8"), name, window, **options), np.array(expected, "f8"))


def test_a_spike_is_forgotten():
    found = wf.rolling(np.array([3e15, 1, 2, 3, 4]), ["mean", "var"], 3)
    assert (found.mean[-1], found.var[-1]) == (3, 2 / 3)


def test_an_infinity_is_forgotten():
    assert_rolls([1, INF, 2, 3, 4], "sum", 2, [NAN, INF, INF, 5, 7])
    assert_rolls([1, INF, 2, 3, 4], "var", 2, [NAN, NAN, NAN, 0.25, 0.25])
    assert_rolls([1, INF, NAN, 3, 4], "median", 2, [NAN, INF, NAN, NAN, 3.5])


def test_nothing_overflows_inside():
    assert_rolls([1e308, 1e308, 1, 1], "mean", 2, [NAN, 1e308, 5e307, 1])
    assert_rolls(
        [1e300, -1e300, 1e-300, 3e-300], "std", 2, [NAN, 1e300, 5e299, (3e-300 - 1e-300) / 2]
    )


def test_a_window_of_one():
    x = [0.1, -1e300, 5e-324]
    assert_rolls(x, "mean", 1, x)
    assert_rolls(x, "median", 1, x)
    assert_rolls(x, "var", 1, [0, 0, 0])


def test_a_constant_stretch():
    x = np.array([5, 1e9, 0.1, 0.1, 0.1])
    assert wf.rolling(x, "var", 3)[-1] == 0
    assert np.isnan(wf.rolling((x, np.arange(5.0)), "corr", 3)[-1])


def test_nothing_in_the_window():
    for name in ("min", "median", "mean"):
        assert_rolls([NAN, NAN, 5], name, 2, [NAN, NAN, 5], skipna=True, min_count=1)


def test_centred_and_even():
    assert_rolls(range(5), "sum", 4, [NAN, NAN, 6, 10, NAN], center=True)


@pytest.mark.parametrize("window", [4, 10**30])
def test_a_window_longer_than_the_axis(window):
    assert_rolls([1, 2, 4], "sum", window, [NAN] * 3)
    assert_rolls([1, 2, 4], "sum", window, [1, 3, 7], min_count=1)
    assert_rolls([1, 2, 6], "median", window + 2, [2, 2, 2], min_count=1, center=True)


def test_no_elements():
    assert wf.rolling(np.empty((0, 3)), "max", 2, 0).shape == (0, 3)
    assert wf.rolling(np.empty((0, 3)), "median", 2, min_count=0).shape == (0, 3)
    assert wf.rolling(np.empty(0), "median", 2, times=np.empty(0)).shape == (0,)


def test_dtypes_follow_reduce():
    x = np.array([3, 1, 2], "i2")
    found = wf.rolling(x, ["sum", "argmin", "count", "any"], 2)
    assert_same(found.sum, np.array([NAN, 4, 3]))
    assert [y.tolist() for y in found[1:]] == [[-1, 1, 1], [1, 2, 2], [True] * 3]
    assert_same(wf.rolling(x, "max", 2, min_count=0), np.array([3, 3, 2], "i2"))


def test_masked_and_complex_arrays():
    x = np.ma.array([1.0, 2, 4, 8], mask=[0, 1, 1, 0])
    assert wf.rolling(x, "sum", 2, min_count=1).tolist() == [1, 1, None, 8]
    assert wf.rolling(np.array([1j, 2, 4j]), "mean", 2, min_count=1).tolist() == [
        1j,
        1 + 0.5j,
        1 + 2j,
    ]


def test_a_window_of_time_is_open_on_the_left():
    t = np.datetime64("2030-01-01T00:00") + np.array([0, 1, 1, 5, 6, 20], "m8[m]")
    assert_rolls(
        [1, 2, 4, 8, 16, 32], "sum", np.timedelta64(5, "m"), [1, 3, 7, 14, 24, 32], times=t
    )
    assert_rolls(
        [1, 2, 4, 8, 16, 32], "max", np.timedelta64(61, "s"), [1, 2, 4, 8, 16, 32], times=t
    )
    assert_rolls([1, 2, 4], "median", 0.5, [1, 1.5, 4], times=[0, 0.25, 0.75])
    assert_rolls([1, 2, 4], "sum", 1e-30, [1, 2, 4], times=[1.0, 2.0, 3.0])


def test_a_window_of_time_may_be_longer_than_an_int64():
    t, x = np.array(["1700", "1800", "1900", "2000", "2100", "2200"], "M8[ns]"), np.ones(6)
    assert_rolls(x, "sum", np.timedelta64(450 * 365, "D"), [1, 2, 3, 4, 5, 5], times=t)
    assert_rolls(x, "sum", np.timedelta64(310 * 365, "D"), [2, 3, 3, 3, 3, 2], times=t, center=True)
    assert_rolls(x, "sum", datetime.timedelta.max, [1, 2, 3, 4, 5, 6], times=t)
    assert_rolls(x, "sum", INF, [6] * 6, times=t.view("i8"), center=True)
    assert_rolls(x[:2], "sum", 2**60 + 2, [2, 1], times=[0, 2**59 + 1], center=True)


def test_the_last_int64_ends_a_long_window():
    t = np.arange(-1299, 1) + (2**63 - 1)
    assert_rolls(np.ones(1300), "sum", 1200, np.minimum(np.arange(1, 1301), 1200), times=t)


@pytest.mark.parametrize("times", [None, np.arange(9)])
def test_a_reducer_that_breaks_its_laws_is_refused(times):
    difference = wf.Reducer(identity=0.0, combine=lambda a, b: a - b)
    with pytest.raises(ValueError, match="not associative"):
        wf.rolling(np.arange(9.0), difference, 3, times=times)


def test_no_window_has_a_huge_min_count():
    assert_rolls([1, 2], "median", 2, [NAN, NAN], min_count=10**30)


X = np.arange(3.0)
DAYS = np.arange(3).astype("M8[D]")


@pytest.mark.parametrize(
    ("window", "options", "error", "words"),
    [
        (0, {}, ValueError, "at least 1"),
        (2.0, {}, TypeError, "integer"),
        (np.timedelta64(1, "D"), {}, TypeError, "without times"),
        (2, {"min_count": -1}, ValueError, "negative"),
        (2, {"axis": 1}, np.exceptions.AxisError, "out of bounds"),
        (2, {"times": X[::-1]}, ValueError, "in order"),
        (2, {"times": [0, NAN, 1]}, ValueError, "NaN"),
        (2, {"times": X[:2]}, ValueError, "2 elements"),
        (0, {"times": X}, ValueError, "longer than 0"),
        (2, {"times": DAYS}, TypeError, "timedelta64"),
        (True, {"times": X}, TypeError, "a number"),
        (2, {"times": [-(2**63), 0, 1]}, ValueError, "an end of int64"),
        (2, {"times": [0, 1, 2**63 - 1], "center": True}, ValueError, "an end of int64"),
        (2, {"times": np.array([0, 1, 2**64 - 1], "u8")}, ValueError, "an end of uint64"),
        (np.timedelta64(1, "M"), {"times": DAYS}, TypeError, "no fixed length"),
        (np.timedelta64(-(10**6), "D"), {"times": DAYS.astype("M8[ns]")}, ValueError, "than 0"),
        (np.timedelta64("NaT", "D"), {"times": DAYS}, ValueError, "longer than 0"),
    ],
)
@pytest.mark.parametrize("name", ["mean", "median"])
def test_errors(name, window, options, error, words):
    with pytest.raises(error, match=words):
        wf.rolling(X, name, window, **options)
