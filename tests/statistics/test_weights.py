"""What weights and min_count mean, and `average`. Their accuracy is in `test_moments.py`."""

import tracemalloc

import numpy as np
import pytest
from support.exact import BFLOAT16, assert_fuses, assert_same, quietly, sample
from support.tracing import fuse_strictly

import warpfold as wf

nan, inf = np.nan, np.inf


@pytest.mark.parametrize("dtype", ["f4", "i1"])
def test_whole_weights_repeat_elements(dtype):
    x, w = sample((2, 7), dtype), np.array([3, 0, 1, 200, 0, 2, 1], "u1")
    x[:, 0], x[:, 1], x[:, 4] = 0, 99, -99
    names = [
        "sum",
        "mean",
        "var",
        "std",
        "norm",
        "skew",
        "min",
        "max",
        "ptp",
        "absmax",
        "count",
        "count_nonzero",
        "any",
        "all",
    ]
    got = wf.reduce(x, names, 1, weights=w, ddof=1)
    assert_same(got, wf.reduce(x.repeat(w, 1), names, 1, ddof=1), within=4)


def test_weight_zero_leaves_out_anything():
    x, w = np.array([nan, 2, inf, 6, -inf]), np.array([0, 0.75, -0.0, 0.25, 0])
    got = wf.reduce(x, ["sum", "mean", "var", "min", "argmax", "count"], weights=w)
    assert got == (3, 3, 3, 2, 3, 1)
    got = wf.reduce(x, ["sum", "mean", "var", "min", "argmax", "count"], weights=0 * w)
    np.testing.assert_equal(tuple(got), (0, nan, nan, nan, -1, 0))
    with pytest.raises(ValueError, match="weights select nothing"):
        wf.reduce([1, 2], "max", weights=0)


@pytest.mark.parametrize(
    ("dtype", "weights", "expected"),
    [
        ("f4", np.ones(2, "i8"), ["f4", "f4", "i8"]),
        ("f4", np.ones(2, "f8"), ["f8", "f8", "f8"]),
        ("f2", 1.0, ["f2", "f2", "f8"]),
        ("f2", np.ones(2, BFLOAT16), ["f4", "f4", "f8"]),
        ("u1", [True, True], ["u8", "f8", "i8"]),
        ("i2", np.ones(2, "f4"), ["f8", "f8", "f8"]),
    ],
)
def test_only_float_weights_change_a_dtype(dtype, weights, expected):
    got = wf.reduce(np.array([1, 5], dtype), ["sum", "mean", "count"], weights=weights)
    assert got == (6, 3, 2) and [x.dtype for x in got] == expected


def test_a_nan_weight_spreads_unless_skipped():
    x, w = np.float32([1, 9, 3]), np.float32([1, nan, 1])
    names = ["mean", "count", "max"]
    np.testing.assert_equal(tuple(wf.reduce(x, names, weights=w)), (nan, nan, 9))
    assert wf.reduce(x, names, weights=w, skipna=True) == (2, 2, 3)


@pytest.mark.parametrize("weights", [np.float32([1, -1, 3]), np.int8([[1, 1, 3], [1, -1, 3]])])
def test_a_negative_weight_is_refused_if_it_is_selected(weights):
    x = np.float32([[4, 1, 0], [4, 1, 0]])
    with pytest.raises(ValueError, match="must not be negative"):
        wf.reduce(x, "mean", 1, weights=weights)
    assert wf.reduce(x, "mean", 1, weights=weights, where=weights > 0)[1] == 1


def test_a_repeated_call_is_not_traced_again_and_reads_its_own_arrays(monkeypatch):
    x, y, w = np.float32([1, 3]), np.float32([0, 8]), np.float32([1, 1])
    assert wf.cov(x, x, weights=w) == 2 and wf.cov(x, y, weights=w) == 8
    monkeypatch.setattr("warpfold.api.entry.stage", None)
    assert wf.cov(2 * y, x, weights=np.float32([0.5, 1.5])) == 12
    with pytest.raises(ValueError, match="negative"):
        wf.cov(x, y, weights=-w)


def test_weights_are_read_once_and_in_place():
    x, w = np.ones((2, 1 << 10, 1 << 7), "f4")
    mean = fuse_strictly(lambda x, w: wf.reduce(x, "mean", 1, weights=w))
    assert "reading 1.0 MiB" in mean.explain(x, w)
    mean(x, w)
    tracemalloc.start()
    wf.reduce(x, "mean", 1, weights=w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < w.nbytes / 4


@pytest.mark.parametrize(
    ("statistic", "options", "error", "message"),
    [
        ("mean", {"weights": np.ones(2)}, ValueError, r"weights of shape \(2,\) .* \(2, 3\)"),
        ("mean", {"weights": np.ones((4, 2, 3))}, ValueError, r"\(4, 2, 3\) .* \(2, 3\)"),
        ("mean", {"weights": np.ones(3, complex)}, TypeError, "weights cannot hold complex"),
        (["sum", "prod"], {"weights": 2}, ValueError, "prod takes no weights"),
        ("logsumexp", {"weights": 2}, ValueError, "logsumexp takes no weights"),
        (
            wf.Reducer(identity=0.0, combine=np.add),
            {"weights": 2},
            ValueError,
            "Reducer takes no weights",
        ),
        ("any", {"min_count": 1}, ValueError, "any takes no min_count"),
        ("sum", {"min_count": -1}, ValueError, "min_count must not be negative"),
        ("sum", {"min_count": 1.5}, TypeError, "min_count must be an integer"),
    ],
)
def test_bad_options_are_named(statistic, options, error, message):
    with pytest.raises(error, match=message):
        wf.reduce(np.ones((2, 3)), statistic, **options)


def test_min_count_counts_the_elements_that_are_left():
    x = np.float32([[nan, nan, nan], [nan, 2, 9], [4, 2, 9]])
    options = {"skipna": True, "weights": np.float32([0.25, 0.5, 0])}
    for least, total, index in [(0, [0, 1, 2], [-1, 1, 0]), (2, [nan, nan, 2], [-1, -1, 0])]:
        got = wf.reduce(x, ["sum", "argmax", "count"], 1, min_count=least, **options)
        assert_same(got[:], (np.float32(total), np.array(index), np.array([0, 0.5, 0.75])))


def test_min_count_makes_integers_float64():
    x, mask = np.int8([[1, 2], [3, 4]]), np.array([[False, False], [True, True]])
    got = wf.reduce(x, ["sum", "max"], 1, where=mask, min_count=1)
    assert_same(got[:], (np.array([nan, 7]), np.array([nan, 4])))
    assert_same(
        wf.reduce(x, wf.Reducer(identity=0, combine=np.add), 1, where=mask, min_count=1), got.sum
    )
    np.testing.assert_equal(wf.reduce(x[:0], ["min", "argmin"], min_count=1)[:], (nan, -1))


@pytest.mark.parametrize(
    ("dtype", "weights", "axis"),
    [
        ("f4", None, (0, 2)),
        ("f4", sample((2, 3, 4), "f4", 1), None),
        ("f4", sample(3, "i8", 1), -2),
        ("f4", sample(3, "i2", 1), 1),
        ("i2", sample((4, 2), "f4", 1), (2, 0)),
        (bool, [0.5, 2], 0),
    ],
)
def test_average_is_numpys(dtype, weights, axis):
    x = sample((2, 3, 4), dtype)
    assert_same(wf.average(x, axis, weights), np.average(x, axis, weights), signed_zeros=False)
    assert_fuses(lambda x: np.average(x, axis, weights, True, keepdims=True), x, signed_zeros=False)


def test_average_hides_nothing_behind_a_weight_of_zero():
    x, w = np.array([[nan, 1], [inf, 1], [1, inf]]), np.array([0.0, 2])
    assert_same(wf.average(x, 1, w), quietly(np.average, x, 1, w))
    assert wf.average(np.full((3, 2), 1e300), 1, np.array([1e308, 1e308])).tolist() == [1e300] * 3


@pytest.mark.parametrize(
    ("weights", "axis", "error", "message"),
    [
        (np.ones(3), None, TypeError, r"Axis must be specified.*\(2, 3\).*\(3,\)"),
        (np.ones(3), 0, ValueError, r"Shape of weights.*\(2, 3\).*\(3,\)"),
        (np.ones(3), 2, np.exceptions.AxisError, "axis 2"),
        (np.array([[1.0, 1, 1], [2, -1, -1]]), 1, ZeroDivisionError, "sum to zero"),
    ],
)
def test_average_raises_what_numpy_raises(weights, axis, error, message):
    with pytest.raises(error):
        np.average(np.ones((2, 3)), axis, weights)
    with pytest.raises(error, match=message):
        wf.average(np.ones((2, 3)), axis, weights)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_weights_of_the_reduced_axes_shape_lie_along_them(device):
    x, w = np.arange(27.0).reshape(3, 3, 3) ** 2, np.array([1, 2, 7.0])
    cases = [(0, w), (-2, w), (2, w), ((0, 1), x[0] + 1), ((2, 0), x[0] + 1), ((0, -1), x[0] + 1)]
    with wf.options(device=device):
        for axis, weights in cases:
            expected, accumulator = np.average(x, axis, weights), wf.Accumulator("mean", axis)
            accumulator.update(x, weights=weights)
            assert_same(wf.reduce(x, "mean", axis, weights=weights), expected)
            assert_same(accumulator.result(), expected)


def test_weights_never_change_axis_with_the_datas_shape():
    x, w = np.ones((2, 3)), np.array([1, 2, 7.0])
    with pytest.raises(ValueError, match=r"\(3,\) do not fit axis 0"):
        wf.reduce(x, "sum", 0, weights=w)
    assert wf.reduce(x, "sum", 0, weights=w[None]).tolist() == [2, 4, 14]
    assert wf.reduce(x, "sum", weights=w) == 20


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_weights_that_sum_to_1_are_refused_with_ddof(device, dtype):
    x, tenths = np.arange(10, dtype=dtype), np.full(10, 0.1, dtype)
    with wf.options(device=device):
        for weights in tenths, tenths / 2, np.float32(tenths).astype(dtype), 0.1:
            with pytest.raises(ValueError, match="sum to no more than ddof"):
                wf.cov(x, x, weights=weights)
        with pytest.raises(ValueError, match="sum to no more than ddof"):
            wf.reduce(x, ["mean", "std"], weights=tenths, ddof=1, skipna=True)
        assert wf.cov(x, x, weights=tenths, ddof=0) == pytest.approx(8.25, 1e-3)
        assert wf.cov(x, x, weights=10 * tenths) == pytest.approx(55 / 6, 1e-3)


def test_weights_without_freedom_in_other_forms():
    x, w = np.arange(10.0), np.full(10, 0.1)
    with pytest.raises(ValueError, match="sum to no more than ddof"):
        wf.reduce(1j * x, "var", weights=w, ddof=1)
    assert wf.reduce(np.ma.array(x), "var", weights=w * (1 + 1e-15), ddof=1) is np.ma.masked
    assert np.isnan(wf.reduce(x, "var", weights=1.0 * (x == 3), ddof=1))  # As for one element.

    accumulator = wf.Accumulator("var", ddof=1)
    accumulator.update(x, weights=w)
    with pytest.raises(ValueError, match="sum to no more than ddof"):
        accumulator.result()
    accumulator.update(x, weights=w)
    assert accumulator.result() == pytest.approx(16.5)
