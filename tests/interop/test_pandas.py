"""pandas objects as arguments, against pandas's own results."""

import itertools
import tracemalloc

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf
from warpfold.arrays.libraries import unwrapped

pd = need("pandas")
same_series, same_frame = pd.testing.assert_series_equal, pd.testing.assert_frame_equal
as_numpy = wf.fuse(as_numpy=True)


@pytest.fixture
def s():
    days = pd.date_range("2024-01-01", periods=6, name="day")
    return pd.Series([3.0, 1, 4, 1, 5, 9], days, name="price")


@pytest.fixture
def df(s):
    values = np.random.default_rng(0).integers(0, 9, (6, 3)) * 1.0
    return pd.DataFrame(values, s.index, pd.Index(list("abc"), name="stock"))


def test_numpy_backed_values_are_not_copied(s, df):
    for value in s, df, df["b"], df.T, pd.Index([1.5, 2]):
        assert np.shares_memory(unwrapped(value)[0], value.values)


def test_a_series_reduces_to_a_scalar(s):
    assert type(wf.mean(s)) is np.float64 and wf.mean(s) == s.mean()
    assert wf.reduce(s, ["max", "argmax"]) == (9, 5)
    assert wf.multi_reduce(s, [wf.Output("sum", pre=np.square)]) == ((s**2).sum(),)
    same_series(wf.max(s, keepdims=True), pd.Series([9.0], name="price"))


def test_nan_follows_the_name_of_the_function(s):
    s.iloc[2] = np.nan
    assert np.isnan(wf.sum(s)) and wf.nansum(s) == s.sum()
    same_series(wf.cumsum(s), s.cumsum(skipna=False))
    same_series(wf.nancumsum(s), s.fillna(0).cumsum())


def test_a_scan_keeps_the_index_and_the_name(s, df):
    same_series(wf.scan(s, "max"), s.cummax())
    mask = (s > 1).rename("other")
    same_series(wf.scan(s, "sum", where=mask), s.where(mask, 0).cumsum())
    same_frame(wf.cumsum(df, axis=1), df.cumsum(axis=1))


def test_frames(s, df):
    same_series(wf.sum(df, axis=0), df.sum())
    same_series(wf.max(df, axis=1), df.max(axis=1))
    assert wf.sum(df) == df.values.sum()
    same_frame(as_numpy(lambda x, m: x - m)(df, df.mean()), df - df.mean())
    same_frame(as_numpy(lambda x, w: x * w[:, None])(df, s), df.mul(s, axis=0))
    same_frame(as_numpy(lambda x: x.T[1:] * 2)(df), df.T[1:] * 2)
    same_series(as_numpy(lambda x: x[:, 1] * 2)(df[:1]), df["b"][:1].rename(None) * 2)
    assert type(as_numpy(lambda x: x[:, None] - x)(df)) is np.ndarray


def test_a_multi_index_and_duplicate_labels(s):
    for index in pd.MultiIndex.from_product([[1, 2], list("xyz")]), [0] * 6:
        own = s.set_axis(index)
        same_series(as_numpy(lambda x, y: x[1:] * y[1:])(own, own.copy()), own[1:] * own[1:])


def _differences(x):
    steps = np.zeros_like(x)
    steps[1:] = x[1:] - x[:-1]
    return steps


def _smoothed(x):
    padded = np.pad(x, 1, "edge")
    return padded[:-2] + padded[1:-1] + padded[2:]


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: x[1:] - x[:-1], slice(1, None)),
        (lambda x: x[:-1] - x[1:], slice(1, None)),
        (lambda x: np.diff(x, 2), slice(2, None)),
        (lambda x: x[::2] + x[1::2], slice(1, None, 2)),
        (lambda x: x[::-1][1:4], slice(4, 1, -1)),
        (lambda x: x[[1, 3, 5]], slice(1, None, 2)),
        (lambda x: np.diff(x, prepend=0), slice(None)),
        (lambda x: np.diff(x, prepend=x[:1]), slice(None)),
        (lambda x: np.diff(x, append=x[-1]), slice(None)),
        (lambda x: np.concatenate([[0], x[:-1]]), slice(None)),
        (lambda x: np.concatenate([x[1:3], x[3:5]]), slice(1, 5)),
        (_differences, slice(None)),
        (_smoothed, slice(None)),
        (lambda x: np.concatenate([x[:1], x[2:]]), None),
        (lambda x: np.concatenate([x[::2], x[1::2]]), None),
        (lambda x: np.pad(x, 1), None),
        (lambda x: x[[3, 0, 1]], None),
        (lambda x: x.reshape(3, 2).sum(1), None),
        (lambda x: x + x[::-1], None),
    ],
)
def test_the_rows_that_label_a_result(s, function, rows):
    got = as_numpy(function)(s)
    assert got.tolist() == function(s.to_numpy()).tolist() and got.name == "price"
    expected = pd.RangeIndex(len(got)) if rows is None else s.index[rows]
    pd.testing.assert_index_equal(got.index, expected)


def test_parts_that_are_meant_to_meet(s):
    other = (s * 2).rename("other")
    lagged = as_numpy(lambda a, b: a[:-1] * b[1:])(s, other)
    same_series(lagged, (s.shift() * other)[1:])
    same_series(as_numpy(lambda a, b: np.diff(a) * b)(s, other[1:]), (s.diff() * other)[1:])
    joined = as_numpy(lambda a, b: np.concatenate([a, b]) ** 2)(s[:3], s[3:])
    same_series(joined, (s**2).reset_index(drop=True))
    assert as_numpy(lambda a, b: a.sum() - b.sum())(s, s[::-1]) == 0


def _overwritten(a, b):
    copy = a.copy()
    copy[1:] = b[1:]
    return copy


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a - b,
        lambda a, b: a[1:] - b[:-1],
        lambda a, b: a @ b,
        lambda a, b: wf.corr(a, b),
        lambda a, b: np.average(a, weights=b),
        lambda a, b: a.reshape(3, 2).sum(1) - b.reshape(3, 2).sum(1),
        lambda a, b: np.roll(a, 1) * b,
        lambda a, b: (a + a[::-1]) * b,
        _overwritten,
    ],
)
def test_indexes_that_disagree_are_named(s, function):
    message = "axis 0 of argument [ab] meets axis 0 of argument [ab], but their labels differ"
    with pytest.raises(ValueError, match=message):
        as_numpy(function)(s, s.sort_values())


def test_a_way_out_of_the_labels(s, df):
    with pytest.raises(ValueError, match=r"argument weights meets .* argument x, .*to_numpy"):
        wf.reduce(s, "sum", weights=s[::-1])
    assert wf.reduce(s, "sum", weights=s[::-1].to_numpy()) == s.values @ s.values[::-1]
    with pytest.raises(ValueError, match="axis 1 of argument x meets axis 0 of argument w"):
        as_numpy(lambda x, w: x * w)(df[:3], s[:3])


def test_an_index_is_data():
    index = pd.Index([3.0, 1, 4], name="depth")
    assert wf.sum(index) == 8 and wf.sum(pd.RangeIndex(5)) == 10
    pd.testing.assert_index_equal(wf.cumsum(index), pd.Index([3.0, 4, 8], name="depth"))
    column = pd.Series([1.0, 2, 3], index, name="depth")
    same_series(as_numpy(lambda x, at: x * at)(column, index), column * index)


def test_columns_of_several_dtypes():
    mixed = pd.DataFrame({"n": [1, 2], "x": [0.5, 1.5], "ok": [True, False]})
    same_series(wf.sum(mixed, axis=0), mixed.sum().astype(float))
    with pytest.raises(TypeError, match=r"argument a has a column 'name' of .*select_dtypes"):
        wf.sum(mixed.assign(name=["a", "b"]))
    assert wf.sum(pd.DataFrame()) == 0


def test_dates_strings_and_categories_are_labels(s):
    at_peak = as_numpy(lambda x, labels: labels[x.argmax()])
    assert at_peak(s, s.index) == s.idxmax()
    assert at_peak(s, s.index.tz_localize("Asia/Tokyo")) == s.tz_localize("Asia/Tokyo").idxmax()
    assert at_peak(s, pd.Series(list("uvwxyz"))) == "z"
    grades = pd.Series([1, 2, 3, 1, 2, 7], dtype="category")
    assert at_peak(s, grades) == 7
    for labels in grades, s.index, pd.Series(["a"]):
        with pytest.raises(TypeError, match="is not supported"):
            wf.sum(labels)


def test_labels_that_are_looked_up_get_the_index_of_their_positions(df):
    got = as_numpy(lambda x, days: days[x.argmax(0)])(df, df.index)
    same_series(got, df.idxmax())


def test_a_column_that_the_function_holds(s):
    same_series(as_numpy(lambda x: s * x)(s.to_numpy()), s * s)
    gappy = s.astype("Float64").shift()
    same_series(as_numpy(lambda x: x * gappy)(s), s * gappy)


@pytest.mark.parametrize("dtype", ["Int16", "Float64", "int16[pyarrow]"])
def test_missing_values_are_left_out_or_kept(s, dtype):
    if "pyarrow" in dtype:
        need("pyarrow")
    column = s.astype(dtype).mask(s == 1)
    nullable = column.astype(dtype.removesuffix("[pyarrow]").title())
    assert wf.reduce(column, ["sum", "min", "count", "argmin"]) == (21, 3, 4, 0)
    assert wf.mean(column) == column.mean() and wf.mean(column[1:2]) is pd.NA
    same_series(wf.cumsum(column), nullable.cumsum(), check_dtype=False)
    same_series(as_numpy(lambda x: x * 2)(column), nullable * 2)
    same_series(as_numpy(lambda x: x > 3)(column), nullable > 3)
    assert as_numpy(lambda x: x * 2)(column.dropna()).dtype == nullable.dtype


def test_nullable_values_are_not_copied_or_shared_with_results():
    column = pd.Series([1, None, 3], dtype="Int64")
    seen, result = unwrapped(column)[0], as_numpy(lambda x: x + 0)(column)
    column[0], column[1] = pd.NA, 2
    assert seen.tolist() == [None, 2, 3] and result.isna().tolist() == [False, True, False]


def test_nullable_frames_masks_and_arrays(s, df):
    gappy = df.astype({"a": "Float64", "b": "Int64"})
    gappy.iloc[1:3, 0] = gappy.iloc[:, 1] = pd.NA
    same_series(wf.mean(gappy, axis=0), gappy.astype("Float64").mean())
    same_frame(as_numpy(lambda x: x * 2)(gappy), gappy.astype("Float64") * 2)
    mask = pd.Series([True, None, True, False, False, None], s.index, "boolean")
    assert wf.sum(s, where=mask) == s[mask].sum()
    with pytest.raises(ValueError, match="argument a meets axis 0 of argument b"):
        as_numpy(lambda a, b: a + b)(gappy["a"], s[::-1])
    values = pd.array([1, None, 2], "Int64")
    pd.testing.assert_extension_array_equal(wf.cumsum(values), pd.array([1, None, 3], "Int64"))


def test_complex_values(s, df):
    z, frame = s * (1 + 2j), df * (1 + 2j)
    assert wf.sum(z) == z.sum()
    same_series(as_numpy(lambda x: x * x)(z), z * z)
    same_series(wf.sum(frame, axis=0), frame.sum())
    same_frame(as_numpy(lambda x: x * 1j)(frame[["a"]]), frame[["a"]] * 1j)
    gappy = s.shift()
    same_series(as_numpy(lambda x: x * 1j)(gappy.astype("Float64")), gappy * 1j)


def test_three_valued_logic():
    pairs = zip(*itertools.product([1, 9, None], repeat=2), strict=True)
    a, b = (pd.Series(x, dtype="Int64") for x in pairs)

    def logic(a, b):
        p, q = a > 5, b > 5
        return p | q, p & q, p ^ q, ~p | (p & q), p | True, False & q, a | b, a**0, 1**b, a**b

    for got, expected in zip(as_numpy(logic)(a, b), logic(a, b), strict=True):
        same_series(got, expected)
    same_series(as_numpy(lambda a, b: np.logical_or(a, b - 1))(a, b), (a != 0) | (b != 1))
    assert as_numpy(lambda a, b: (a[6:].max() > 5) | (b.max() > 5))(a, b)


def test_a_nullable_infinity_is_a_value():
    column = pd.Series([1, np.inf, 0, -1, None], dtype="Float64")
    assert as_numpy(lambda x: (x / 2).max())(column) == np.inf

    def steps(x):
        return x / 0, x**2, x - x, np.log(x), np.sqrt(x), np.arctanh(x)

    with np.errstate(all="ignore"):
        for got, expected in zip(as_numpy(steps)(column), steps(column), strict=True):
            same_series(got, expected)
    counts = pd.Series([4, 0], dtype="Int64")
    assert as_numpy(lambda x: 8 // x)(counts).tolist() == [2, pd.NA]


def test_a_masked_array_beside_a_nullable_column_keeps_its_own_rules():
    masked, column = np.ma.array([1, np.inf], mask=False), pd.Series([1, np.inf], dtype="Float64")
    assert as_numpy(lambda m, x: ((m / 2).max(), (x / 2).max()))(masked, column) == (0.5, np.inf)


@pytest.fixture(params=["int64", "uint64", "Int64"])
def large(request):
    ids = pd.array([2**60, 2**60 + 1], request.param)
    return pd.DataFrame({"x": [0.5, 0.25], "id": ids, "y": [1.0, 2], "ok": [True, False]})


def test_each_column_is_reduced_in_its_own_dtype(large):
    assert wf.argmax(large, axis=0).to_dict() == {"x": 0, "id": 1, "y": 1, "ok": 0}
    r = wf.reduce(large, ["sum", "min", "std"], 0)
    assert r.sum.tolist() == [0.75, 2**61 + 1, 3, 1] and r.sum.dtype == object
    assert r.min.tolist() == [0.25, 2**60, 1, 0] and r.min.dtype.kind == "f"
    assert r.std.tolist() == [0.125, 0.5, 0.5, 0.5]
    same_frame(wf.cumsum(large, axis=0), large.cumsum())
    assert wf.max(large, -2, keepdims=True).dtypes.equals(large.dtypes)


def test_masks_and_weights_go_with_their_columns(large):
    mask = pd.DataFrame([[1, 0, 1, 1], [0, 1, 1, 0]], columns=large.columns).astype(bool)
    for where in mask, mask.to_numpy().tolist():
        assert wf.sum(large, 0, where=where).tolist() == [0.5, 2**60 + 1, 3, 1]
    assert wf.reduce(large, "sum", 0, weights=[0, 2]).tolist() == [0.5, 2**61 + 2, 4, 0]
    with pytest.raises(ValueError, match="labels differ"):
        wf.sum(large, 0, where=mask.iloc[:, ::-1])
    with pytest.raises(ValueError, match="broadcast"):
        wf.sum(pd.DataFrame({"a": [1], "b": [2], "x": [1.0], "y": [2.0]}), 0, where=[True, False])


def test_columns_that_must_meet_are_exact_or_raise(large):
    at_peak = as_numpy(lambda x: x.argmax(axis=0))
    for function in wf.argmax, at_peak, wf.Accumulator("max", 0).update:
        with pytest.raises(ValueError, match="column 'id' has integers that float64"):
            function(large)
    assert wf.max(large[:1]) == 2**60


def test_a_long_frame_of_several_arrays_is_not_copied():
    values = np.arange(1 << 19)
    columns = {"a": values, "b": values / 2, "c": -values, "d": pd.array(values, "Int64")}
    frame = pd.DataFrame(columns, copy=False)
    for own in frame, frame.copy():
        same_series(wf.sum(own, axis=0), own.sum())
        tracemalloc.start()
        wf.sum(own, axis=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < values.nbytes / 4
