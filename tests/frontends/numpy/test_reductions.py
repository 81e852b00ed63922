"""Each reduction against NumPy's: values, dtypes, shapes, result types and errors."""

import functools
import inspect

import numpy as np
import pytest
from support.exact import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    assert_fuses,
    assert_same,
    is_float,
    quietly,
    sample,
)
from support.tracing import fuse_strictly

import warpfold as wf

SKIPPABLE = ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax"]
NAN_FORMS = [f"nan{name}" for name in SKIPPABLE]
NAMES = [*SKIPPABLE, "ptp", "any", "all", "count_nonzero", *NAN_FORMS]


def taking(keyword):
    return [x for x in NAMES if keyword in inspect.signature(getattr(wf, x)).parameters]


def outcomes(module, names, x, keywords):
    """Each function's result, or the built-in kind of error that it raises."""
    found = {}
    for name in names:
        try:
            found[name] = getattr(module, name)(x, **keywords)
        except (np.exceptions.AxisError, TypeError, ValueError, OverflowError) as error:
            kinds = (np.exceptions.AxisError, TypeError, ValueError, OverflowError)
            found[name] = next(kind for kind in kinds if isinstance(error, kind))
    return found


def check(names, x, within=4, **keywords):
    """All in one fused function, which needs one kernel."""
    got = fuse_strictly(lambda a: outcomes(wf, names, a, keywords))(x)
    assert_same(got, quietly(outcomes, np, names, x, keywords), within=within, signed_zeros=False)


def small(shape, dtype="f8"):
    """Values whose products stay in range."""
    values = np.random.default_rng(0).choice([1, 1, 1, 2, -1, -2], shape)
    values.flat[:1] = 0
    return values > 0 if dtype == np.dtype(bool) else values.astype(dtype)


def with_nan(shape, dtype="f8"):
    x = small(shape, dtype)
    x.flat[3::7] = np.nan
    return x


@pytest.mark.parametrize("name", NAMES)
def test_a_direct_call(name):
    x = with_nan((5, 8), "f4") if name in NAN_FORMS else small((5, 8), "f4")
    for keywords in ({}, {"axis": 0, "keepdims": True}):
        expected = quietly(getattr(np, name), x, **keywords)
        for _ in range(2):  # The second call is remembered.
            assert_same(getattr(wf, name)(x, **keywords), expected, within=4, signed_zeros=False)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_are_numpy_s(name):
    def parameters(function):
        return [(x.name, x.kind) for x in inspect.signature(function).parameters.values()]

    assert parameters(getattr(wf, name)) == parameters(getattr(np, name))


def test_numpy_functions_and_methods_inside_fuse():
    def everything(x):
        methods = {name: getattr(x, name)(1) for name in [*SKIPPABLE, "any", "all"]}
        return methods, {name: getattr(np, name)(x, 1) for name in [*NAMES, "amin", "amax"]}

    assert_fuses(everything, small((5, 7)), within=4, signed_zeros=False)


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x != BFLOAT16], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_dtypes(dtype, axis):
    check(NAMES if axis else NAMES[: -len(NAN_FORMS)], small((19, 21), dtype), axis=axis)


def test_bfloat16_is_a_float_like_the_others():
    x = with_nan((19, 21), BFLOAT16)
    x[0] = 2
    expected = quietly(outcomes, np, NAMES, x.astype("f8"), {"axis": 1})
    expected = {k: v.astype(BFLOAT16) if is_float(v.dtype) else v for k, v in expected.items()}
    got = fuse_strictly(lambda a: outcomes(wf, NAMES, a, {"axis": 1}))(x)
    assert_same(got, expected, signed_zeros=False)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_integers_of_the_whole_range_wrap(dtype):
    x = np.random.default_rng(0).integers(0, 256, (2, 320_024), "u1").view(dtype) | 1
    check(["sum", "prod", "min", "max", "ptp", "argmin", "argmax"], x, axis=1)


@pytest.mark.parametrize("axis", [None, -2, np.int8(2), (), (1,), (-1, 0), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_axis_forms(axis, keepdims):
    names = ["sum", "var", "nanmax", "any", "count_nonzero"]
    names += [] if type(axis) is tuple else ["argmin"]
    check(names, small((3, 4, 5), "f4"), axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("axis", [2, -3, (0, 0), (0, -2), (0, 2), 1.0, "0", True], ids=repr)
def test_bad_axes(axis):
    names = ["sum", "prod", "mean", "var", "max", "ptp", "any", "count_nonzero", "nansum"]
    check(names + ([] if type(axis) is tuple else ["argmax"]), small((3, 4)), axis=axis)


def test_an_index_over_several_axes_is_flat_within_them():
    x = sample((3, 4, 5))
    assert_same(wf.argmax(x, (2, 0)), x.transpose(1, 0, 2).reshape(4, 15).argmax(1))


@pytest.mark.parametrize("x", [np.array(2.5), np.float32(2), 3, True, [[1, 2], [3, 4.5]], range(5)])
def test_scalars_and_sequences(x):
    for name in ("sum", "argmax"):
        assert_same(getattr(wf, name)(x), getattr(np, name)(x))


@pytest.mark.parametrize("source", ["?", "i1", "f4", "f8"])
def test_the_dtype_keyword(source):
    x = (abs(sample((3, 20))) * 1.25).astype(source)

    def results(a):
        totals = [np.sum(a, 1, dtype) for dtype in ("?", "u1", int, "f4", float)]
        totals += [np.prod(a[:, :3], 1, dtype) for dtype in ("?", "i2", "f8")]
        means = [np.mean(a, 1, dtype) for dtype in ("i4", "f4", "f8")]
        return totals, means, np.var(a, 1, "f8"), np.nanstd(a, 1, "f4"), np.nansum(a, 1, "i8")

    assert_fuses(results, x, within=4)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("mask_shape", [(9, 21), (9, 1)], ids=str)
def test_where(dtype, mask_shape):
    x = small((9, 21), dtype) if dtype == "i2" else with_nan((9, 21), dtype)
    mask = sample(mask_shape, bool)
    mask[2] = False
    check(taking("where"), x, axis=1, where=mask)
    check(["min", "max", "nanmin", "nanmax", "sum"], x, axis=0, where=mask, initial=1)


@pytest.mark.parametrize("where", [False, np.True_, [True, False, True], [1, 0, 1]], ids=repr)
def test_where_need_not_be_an_array(where):
    check(["sum", "all"], small((4, 3)), where=where)


@pytest.mark.parametrize("where", [np.ones(3), np.ones(2, bool), np.ones((2, 4, 3), bool)])
def test_bad_masks(where):
    check(["sum", "mean", "any"], small((4, 3)), where=where)


@pytest.mark.parametrize("dtype", ["?", "u1", "f4", "f8"])
@pytest.mark.parametrize("initial", [0, 1.5, -3, np.int8(5), np.nan, -np.inf], ids=repr)
def test_initial(dtype, initial):
    x = small((4, 9), dtype) if dtype in ("?", "u1") else with_nan((4, 9), dtype)
    check(taking("initial"), x, axis=1, initial=initial)


def test_initial_must_be_a_scalar():
    with pytest.raises(ValueError, match="initial must be a scalar"):
        wf.sum(np.ones((2, 2)), 0, initial=[1, 2])


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("ddof", [1, 0.5, 5, 6, 99, -1])
def test_degrees_of_freedom(dtype, ddof):
    x = small((9, 5), dtype) if dtype == "i2" else with_nan((9, 5), dtype)
    x[1] = 2
    for keywords in ({"ddof": ddof}, {"correction": ddof}, {"ddof": 1, "correction": ddof}):
        check(taking("ddof"), x, axis=1, **keywords)


@pytest.mark.parametrize("ddof", [0, 1, 9])
def test_a_given_mean_is_used_as_it_is(ddof):
    centre = np.arange(9, dtype="f4")[:, None]
    check(taking("mean"), with_nan((9, 5), "f4"), axis=1, mean=centre, ddof=ddof)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((0,), None), ((3, 0), 1), ((3, 0), 0), ((0, 0), 1)], ids=str
)
def test_empty_input(dtype, shape, axis):
    check(NAMES, np.empty(shape, dtype), axis=axis)
    check(taking("initial"), np.empty(shape, dtype), axis=axis, initial=7)


@functools.cache
def special_rows(length):
    """Rows of ones with each pair of special values, at each end and in the middle."""
    values = [np.nan, -np.nan, np.inf, -np.inf, 0, -2]
    places = [(0, -1), (-1, length // 2), (length // 2, 0)]
    rows = np.ones((len(values), len(values), len(places), length))
    for number, (first, second) in enumerate(places):
        rows[:, :, number, first] = np.c_[values]
        rows[:, :, number, second] = values
    return rows.reshape(-1, length)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("length", "order"), [(3, "C"), (9001, "C"), (67, "F")])
def test_nan_and_infinities(dtype, length, order):
    x = special_rows(length).astype(dtype, order)
    got = fuse_strictly(lambda a: outcomes(wf, NAMES, a, {"axis": 1}))(x)
    wide = np.ascontiguousarray(x, np.longdouble)
    expected = quietly(outcomes, np, NAMES, wide, {"axis": 1})
    expected = {k: v.astype(dtype) if is_float(v.dtype) else v for k, v in expected.items()}
    assert_same(got, expected, within=8, signed_zeros=False)


def test_slices_of_nan_alone():
    x = np.array([[np.nan] * 3, [1, np.nan, 2]])
    check([name for name in NAN_FORMS if "arg" not in name], x, axis=1)
    for function in (wf.nanargmin, wf.nanargmax, fuse_strictly(np.nanargmax)):
        with pytest.raises(ValueError, match="All-NaN slice"):
            function(x, axis=1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_signed_zeros(dtype):
    x = np.where(np.eye(67), -0.0, 0.0).astype(dtype)
    names = ["min", "max", "argmin", "argmax", "sum"]
    for zeros in (x, -x):
        low, high, *indices, total = wf.reduce(zeros, names, 1)
        assert np.signbit(low).all()
        assert not np.signbit([high, total]).any()
        assert not np.any(indices)
    assert np.signbit(wf.reduce(-abs(x), names, 1).max).all()


def test_the_sign_of_a_zero_result():
    x = np.array([[-0.0, -0.0, -0.0], [-0.0, 1, 2], [-1e-200, 1e-200, 1]])
    assert_fuses(lambda a: (a.sum(1), a.prod(1), a[:1].mean(1)), x)


@pytest.mark.parametrize("name", ["sum", "mean", "nanstd", "max", "ptp", "argmin", "any"])
def test_out_is_filled_and_returned(name):
    x = small((5, 7))
    expected = getattr(np, name)(x, 0)
    out = np.zeros(14, expected.dtype.newbyteorder())[::-2]
    assert getattr(wf, name)(x, 0, out=out) is out
    assert_same(out.astype(expected.dtype), expected, within=4)


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("sum", "f8", "i4"),
        ("sum", "i1", "f4"),
        ("prod", "u1", "i8"),
        ("mean", "i2", "f4"),
        ("max", "f8", "i1"),
        ("argmax", "f4", "i4"),
        ("any", "f4", "f8"),
    ],
)
def test_out_of_another_dtype(name, source, target):
    x = (np.arange(20) * 6.25 + 1).astype(source)
    got, expected = (getattr(module, name)(x, out=np.zeros((), target)) for module in (wf, np))
    assert_same(got, expected)


def test_out_may_overlap_the_input():
    x = sample((700, 700))
    expected = x.sum(1)
    wf.sum(x, 1, out=x[-1])
    assert_same(x[-1], expected)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda out: wf.sum(np.ones((2, 3)), 0, out=out), ValueError),
        (lambda out: wf.sum(np.ones((2, 3)), out=out), ValueError),
        (lambda out: wf.sum(np.ones((2, 3)), 1, out=out, keepdims=True), ValueError),
        (lambda out: wf.max(np.ones((2, 0)), 1, out=out), ValueError),
        (lambda out: wf.nanargmax([[1, 2], [np.nan, np.nan]], 1, out=out), ValueError),
        (lambda out: wf.sum(np.ones((2, 3)), 1, out=np.broadcast_to(out, 2)), ValueError),
        (lambda out: wf.argmax(np.ones((2, 3)), 1, out=out.view("f8")), TypeError),
        (lambda out: wf.sum(np.ones((2, 3)), 1, out=list(out)), TypeError),
    ],
)
def test_an_error_leaves_out_untouched(call, error):
    out = np.array([7, 7])
    with pytest.raises(error):
        call(out)
    assert out.tolist() == [7, 7]


def test_a_remembered_call_sees_new_data_and_arguments():
    x = np.zeros((2, 2), "i8")
    first = wf.sum(x, 0, initial=1)
    x += np.array([[1, 2], [3, 4]])
    assert wf.sum(x, 0, initial=1).tolist() == [5, 7]
    assert wf.sum(x, 0, initial=2).tolist() == [6, 8]
    assert wf.sum(x, 1, initial=1).tolist() == [4, 8]
    assert wf.sum(x.T, 0, initial=1).tolist() == [4, 8]
    assert first.tolist() == [1, 1]


@pytest.mark.parametrize(
    "shape", [(3_000_017,), (37, 40_001), (40_001, 37), (9, 300, 301)], ids=str
)
@pytest.mark.parametrize("dtype", [bool, "f4"])
def test_any_and_all_stop_early_and_miss_nothing(shape, dtype):
    random, x = np.random.default_rng(0), np.zeros(shape, dtype)
    truths = fuse_strictly(lambda x, axis: (x.any(axis), (x == 0).all(axis)))
    for count in (0, 1, 1, 50, 5000):
        x[...] = 0
        x.flat[random.integers(x.size, size=count)] = 1
        for view in (x, x[..., 1:]):
            for axis in (None, 0, -1):
                assert_same(truths(view, axis), (view.any(axis), ~view.any(axis)))


@pytest.mark.parametrize("shape", [(5_000_017,), (37, 40_001), (9, 300, 301)], ids=str)
def test_extremes_of_bools_stop_early_at_the_first_one(shape):
    random, x = np.random.default_rng(0), np.zeros(shape, bool)
    for count in (0, 1, 50, 5000):
        x.flat[random.integers(x.size, size=count)] = True
        for view in (x, np.flip(x), x.T):
            for axis in (None, -1):
                assert_same(wf.argmax(view, axis), view.argmax(axis))
                assert_same(wf.argmin(~view, axis), view.argmax(axis))
                assert_same(wf.max(view, axis), view.max(axis))


@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "nanprod",
        "mean",
        "var",
        "nanstd",
        "min",
        "nanmax",
        "argmax",
        "nanargmin",
        "any",
        "ptp",
        "average",
    ],
)
def test_numpys_mark_for_no_argument_gives_the_default(name):
    theirs, x = getattr(np, name), np.float32([[1, 2, 4], [3, 9, 6]])
    parameters = inspect.signature(theirs).parameters.values()
    unset = {p.name: p.default for p in parameters if p.default is np._NoValue}
    assert "keepdims" in unset
    assert_same(getattr(wf, name)(x, 1, **unset), getattr(wf, name)(x, 1))
    assert_same(fuse_strictly(lambda x: theirs(x, 1, **unset))(x), getattr(wf, name)(x, 1))


def test_the_mark_for_no_argument_elsewhere():
    x, unset = np.float32([[1, 2, 4], [3, 9, 6]]), np._NoValue
    assert_same(wf.sum(x, None, None, None, unset, unset, unset), x.sum())
    assert_same(wf.reduce(x, "sum", keepdims=unset, where=unset), x.sum())
    assert_same(wf.norm(x, 1, 0, unset, where=unset), x.sum(0))
    assert_same(wf.scan(x, "sum", initial=unset, where=unset), x.cumsum())
    assert_fuses(lambda x: np.add.reduce(x, initial=unset), x)
    assert_fuses(lambda x: np.diff(x, prepend=unset, append=unset), x)
    assert_fuses(lambda x: np.clip(x, 2, 5, min=unset, max=unset), x)
