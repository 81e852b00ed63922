"""`wf.reduce`, `ufunc.reduce`, and the reductions that NumPy has no function for."""

import pickle

import numpy as np
import pytest
from support.exact import assert_fuses, assert_same, quietly, run_python, sample
from support.tracing import fuse_strictly

import warpfold as wf

REFERENCES = {
    **{x: getattr(np, x) for x in ("sum", "prod", "mean", "var", "std", "min", "max", "ptp")},
    **{x: getattr(np, x) for x in ("any", "all", "count_nonzero")},
    "count": len,
    "absmax": lambda x: abs(x).max(),
    "norm": np.linalg.norm,
    "logsumexp": np.logaddexp.reduce,
}
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("skipna", "is_masked"), [(False, False), (True, False), (True, True)])
def test_every_statistic_of_the_selected_elements(axis, skipna, is_masked):
    x = sample((23, 37))
    x.flat[::50] = np.nan
    mask = sample(x.shape, bool, seed=1) if is_masked else True
    result = wf.reduce(x, [*REFERENCES, "argmin", "argmax"], axis, where=mask, skipna=skipna)
    selected = np.broadcast_to(mask & ~(np.isnan(x) & skipna), x.shape)
    rows = zip(np.moveaxis(x, axis, 1), np.moveaxis(selected, axis, 1), strict=True)
    for at, (row, keep) in enumerate(rows):
        for name, reference in REFERENCES.items():
            expected = np.array(quietly(reference, row[keep]))[()]
            assert_same(getattr(result, name)[at], expected, within=8, label=name)
        places = np.flatnonzero(keep)
        assert result.argmin[at] == places[row[keep].argmin()]
        assert result.argmax[at] == places[row[keep].argmax()]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_slice_with_nothing_left(dtype):
    nan = np.nan
    expected = {"sum": 0, "prod": 1, "mean": nan, "var": nan, "min": nan, "max": nan, "ptp": nan}
    expected |= {"argmin": -1, "argmax": -1, "any": False, "all": True, "count": 0}
    expected |= {"count_nonzero": 0, "absmax": nan, "norm": 0, "logsumexp": -np.inf}
    result = wf.reduce(np.full(40, nan, dtype), list(expected), skipna=True)
    np.testing.assert_equal(result._asdict(), expected)


def test_a_long_run_with_nothing_selected():
    x = np.full(1_000_003, np.nan, "f4")
    x[[700_001, 900_000]] = -np.inf, -np.inf
    assert wf.reduce(x, ["argmax", "max", "count"], skipna=True) == (700_001, -np.inf, 2)
    x[[700_001, 900_000]] = 1, 3
    assert wf.reduce(x, ["mean", "var"], skipna=True) == (2, 1)


def test_integers_have_no_extreme_of_nothing():
    x = np.array([[-128, 5], [127, -128]], "i1")
    mask = np.array([[True, False], [False, True]])
    assert np.array(wf.reduce(x, ["max", "argmax"], 1, where=mask)).tolist() == [[-128] * 2, [0, 1]]
    with pytest.raises(ValueError, match="selects nothing"):
        wf.reduce(x, "max", 1, where=mask & mask[0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_limits_of_norm_absmax_and_logsumexp(dtype):
    nan, inf = np.nan, np.inf
    x = np.array([[inf, 1], [-inf, 1], [nan, inf], [-nan, 1], [-0.0, -inf]], dtype)
    result = wf.reduce(x, ["norm", "absmax", "logsumexp"], 1)
    np.testing.assert_equal(result.norm, [inf, inf, nan, nan, inf])
    np.testing.assert_equal(result.absmax, [inf, inf, nan, nan, inf])
    np.testing.assert_equal(result.logsumexp, [inf, 1, nan, nan, 0])


def test_the_forms_of_a_result():
    x = sample((3, 4))
    assert_same(wf.reduce(x, "sum"), x.sum())
    result = wf.reduce(x, ("max", "var"), 1, keepdims=True, ddof=1)
    assert result._fields == ("max", "var")
    assert_same(result.var, x.var(1, keepdims=True, ddof=1), within=4)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    assert_same(
        fuse_strictly(lambda a: wf.reduce(a, ["max", "var"], 1, keepdims=True, ddof=1))(x), result
    )


@pytest.mark.parametrize(
    ("statistics", "error", "message"),
    [
        ("mode", ValueError, "unknown statistic 'mode'"),
        (["sum", np.mean], ValueError, "unknown statistic"),
        ([], ValueError, "one or more"),
        (["sum", "sum"], ValueError, "different"),
        (np.sum, TypeError, "a list of names"),
        ("bitwise_or", TypeError, "float64"),
    ],
)
def test_bad_statistics(statistics, error, message):
    with pytest.raises(error, match=message):
        wf.reduce(np.ones(3), statistics)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8"])
def test_bitwise_reductions_and_absmax(dtype):
    x = sample((5, 70), dtype)
    x[0] |= x[1, 0]
    expected = [
        *(getattr(np, name).reduce(x, 1) for name in BITWISE),
        abs(x.astype("i8") if dtype == "i1" else x).max(1),
    ]
    named = fuse_strictly(lambda a: [getattr(wf, name)(a, 1) for name in [*BITWISE, "absmax"]])
    assert_same(named(x), expected)
    assert_same(list(wf.reduce(x, [*BITWISE, "absmax"], 1)), expected)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("dtype", ["i1", "i2", ">i4"])
def test_absmax_of_the_lowest_integer(device, dtype):
    x = np.array([np.iinfo(dtype).min, 5], dtype)
    with wf.options(device=device):
        for found in wf.absmax(x), wf.absmax(x, initial=-1), wf.reduce(np.ma.array(x), "absmax"):
            assert_same(found, -np.int64(x[0]))


def test_an_absmax_that_int64_cannot_hold_is_refused():
    x = np.array([-(2**63), -5])
    with pytest.raises(ValueError, match="does not fit int64"):
        wf.absmax(x)
    assert wf.reduce(x, "absmax", where=[False, True]) == 5


UFUNCS = [np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax, np.hypot, np.logaddexp]
UFUNCS += [np.logical_and, np.logical_or, np.logical_xor]


@pytest.mark.parametrize("dtype", ["?", "i2", "f4"])
@pytest.mark.parametrize(
    "keywords",
    [{}, {"axis": None, "keepdims": True}, {"initial": 2, "where": np.arange(5) > 1}],
    ids=["plain", "keepdims", "masked"],
)
def test_ufunc_reduce(dtype, keywords):
    ufuncs = UFUNCS + ([] if dtype == "f4" else [getattr(np, name) for name in BITWISE])
    x = sample((3, 5), dtype)
    assert_fuses(lambda a: {f.__name__: f.reduce(a, **keywords) for f in ufuncs}, x, within=4)


def test_ufunc_reduce_of_special_values():
    x = np.array([[np.nan, 1], [np.inf, np.nan], [-np.inf, -np.inf], [np.nan, np.nan]])
    assert_fuses(lambda a: {f.__name__: f.reduce(a, 1) for f in UFUNCS}, x)


def test_ufunc_reduce_with_a_dtype():
    ufuncs = [np.add, np.maximum, np.fmin, np.hypot, np.logaddexp]
    assert_fuses(lambda a: [f.reduce(a, 1, "f4") for f in ufuncs], sample((3, 5)), within=4)


def test_a_traced_mask_on_an_ordinary_array():
    weights = sample(9)
    assert_fuses(lambda a: np.sum(weights, where=a > 0), sample(9, seed=1))
    assert fuse_strictly(lambda a: wf.sum([1, 2, 4], where=a > 0))(np.array([1, 0, 1])) == 5


def test_a_longlong_array_does_not_change_the_class_of_later_results():
    run_python("""
        import numpy as np, warpfold as wf
        wf.sum(np.ones(3, np.longlong))
        assert type(wf.sum(np.ones(3, np.int64))) is np.int64
    """)
