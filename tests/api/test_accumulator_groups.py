"""An accumulator's group k is `wf.reduce` of the joined pieces with `where=(by == k)`."""

import pickle

import numpy as np
import pytest
from support import stored_states
from support.exact import assert_same, sample
from support.layouts import HASH
from support.libraries import need

import warpfold as wf
from warpfold.api.accumulator import stored
from warpfold.statistics.catalog import NAMES

A = sample((18, 3)) // 10  # With ties.
# Group 2 comes only in the last piece, and group 3 never.
BY = np.array([0, 1, -1, 1, 0, 0, 1, 1, 0, -5, 0, 1, 2, 0, 2, 1, 2, 2])
PIECES = [slice(0, 6), slice(6, 6), slice(6, 12), slice(12, 18)]
BITWISE = [x for x in NAMES if x.startswith("bitwise")]


def fed(statistics, x, *, where=True, weights=None, **options):
    accumulator = wf.Accumulator(statistics, 0, groups=4, **options)
    for part in PIECES:
        accumulator.update(
            tuple(own[part] for own in x) if isinstance(x, tuple) else x[part],
            by=BY[part],
            where=where if where is True else where[part],
            weights=None if weights is None else weights[part],
        )
    return accumulator


def one_by_one(statistics, x, *, where=True, **options):
    masks = (where & (BY[:, None] == k) for k in range(4))
    each = [wf.reduce(x, statistics, 0, where=mask, **options) for mask in masks]
    stack = np.ma.stack if np.ma.isMA(x) else np.stack
    return tuple(map(stack, zip(*each, strict=True))) if type(statistics) is list else stack(each)


@pytest.mark.parametrize(
    ("statistics", "x", "options"),
    [
        (
            [x for x in NAMES if x not in ("cov", "corr", "median", *BITWISE)],
            (A / 8).astype("f4"),
            {},
        ),
        (["sum", "var", *BITWISE], A.astype("i2"), {}),
        (["min", "argmin"], A.astype("i2"), {"min_count": 5}),
        (["cov", "corr"], (A, A[::-1] + 1), {"ddof": 1}),
        (["mean", "std"], np.where(A == 1, np.nan, A), {"skipna": True, "weights": BY + 5}),
        (["sum", "argmax"], A, {"where": A < 3}),
        (["mean"], A + 1j * A[::-1], {}),
        (["max", "mean"], np.ma.masked_less(A, 0), {}),
        (["max", "mean"], A.astype(int).astype("M8[D]"), {}),
        (HASH, A.astype("i4"), {}),
    ],
)
def test_statistics_by_group(statistics, x, options):
    found, expected = fed(statistics, x, **options).result(), one_by_one(statistics, x, **options)
    pairs = zip(found, expected, strict=True) if type(statistics) is list else [(found, expected)]
    for own, other in pairs:
        assert (type(own), own.dtype) == (type(other), other.dtype)
        if own.dtype.kind in "fc":
            tolerance = 8 * np.finfo(own.dtype).eps
            np.testing.assert_allclose(
                *(np.ma.filled(x, 99) for x in (own, other)), tolerance, tolerance
            )
        else:
            np.testing.assert_array_equal(own, other)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), ((1, -1), False), ((2, 1), True)])
def test_the_groups_take_the_place_of_the_first_reduced_axis(axis, keepdims):
    x = A.reshape(1, 6, 9)
    by = np.resize(BY, x.shape)
    accumulator, other = (wf.Accumulator("argmax", axis, keepdims=keepdims, groups=4) for _ in "ab")
    accumulator.update(x[:, :3], by=by[:, :3])
    other.update(x[:, 3:], by=by[:, 3:])
    accumulator.merge(other)
    expected = wf.reduce(x, "argmax", axis, keepdims=keepdims, by=by, groups=4)
    assert_same(accumulator.result(), expected)


def test_workers_merge_and_pickle():
    first, second = wf.Accumulator(["sum", "argmax"], 0, groups=4), fed(["sum", "argmax"], A)
    first = pickle.loads(pickle.dumps(first))
    first.update(-A, by=BY.tolist())
    first.merge(pickle.loads(pickle.dumps(second)))
    both = np.concatenate([-A, A])
    assert_same(first.result(), wf.reduce(both, ["sum", "argmax"], 0, by=[*BY, *BY], groups=4))
    assert "groups=4" in repr(first)


def test_an_axis_counted_from_the_end_is_the_same_axis():
    ours, theirs = fed("sum", A), wf.Accumulator("sum", -2, groups=4)
    theirs.update(A[:6], by=BY[:6])
    ours.merge(theirs)
    assert_same(ours.result()[2], A[BY == 2].sum(0))


@pytest.mark.parametrize("groups", [None, 3])
def test_other_groups_do_not_merge(groups):
    with pytest.raises(ValueError, match=f"differ in groups: this one has 4, .* {groups}"):
        fed("sum", A).merge(wf.Accumulator("sum", 0, groups=groups))


@pytest.mark.parametrize(
    ("by", "error", "message"),
    [
        (BY[:6] + 3, IndexError, "out of bounds for 4 groups"),
        (BY[:6] + 2**32, IndexError, "out of bounds for 4 groups"),
        (BY[:6] / 2, TypeError, "must hold integers"),
        (BY[:5], ValueError, "by has shape"),
        (None, TypeError, "needs by"),
    ],
)
def test_bad_labels_change_nothing(by, error, message):
    accumulator = fed("sum", A)
    before = accumulator.__getstate__()["checksum"]
    with pytest.raises(error, match=message):
        accumulator.update(A[:6], by=by)
    assert accumulator.__getstate__()["checksum"] == before


def test_bad_groups():
    with pytest.raises(TypeError, match="pass groups="):
        wf.Accumulator("sum").update([1], by=[0])
    with pytest.raises(TypeError, match="groups must be an integer"):
        wf.Accumulator("sum", groups=2.0)
    for groups in -1, 10**12:
        with pytest.raises(ValueError, match="groups must lie between"):
            wf.Accumulator("sum", groups=groups)


def test_an_empty_group_of_integers_has_no_minimum():
    with pytest.raises(ValueError, match="min"):
        fed("min", A.astype("i2")).result()


def test_dask_pieces():
    da = need("dask.array")
    accumulator = fed(["sum", "argmax"], da.from_array(A, (3, -1)))
    with pytest.raises(IndexError, match="out of bounds"):
        accumulator.update(A, by=da.from_array(BY + 2, 6))
    found = accumulator.result()
    assert type(found.sum) is da.Array
    assert_same(da.compute(*found), one_by_one(["sum", "argmax"], A))


def test_pandas_pieces():
    pd = need("pandas")
    frame, by = pd.DataFrame(A, columns=list("abc")), pd.Series(BY, dtype="Int8").where(BY >= 0)
    of_frame, of_column = wf.Accumulator("sum", 0, groups=3), wf.Accumulator("sum", groups=3)
    for part in PIECES:
        of_frame.update(frame[part], by=by[part])
        of_column.update(frame.b[part], by=BY[part])
    expected = frame.groupby(by).sum().reset_index(drop=True)
    pd.testing.assert_frame_equal(of_frame.result(), expected)
    pd.testing.assert_series_equal(of_column.result(), expected.b)
    with pytest.raises(ValueError, match="labels differ"):
        of_frame.update(frame[:6], by=by[6:12])


@pytest.mark.parametrize("keepdims", [False, True])
def test_xarray_pieces(keepdims):
    xr = need("xarray")
    x = xr.DataArray(A.reshape(3, 9, 2), {"lat": [5, 6, 7]}, ("lat", "time", "lon"), "rain")
    by = xr.DataArray(BY.reshape(9, 2), dims=("time", "lon"))
    accumulator = wf.Accumulator("sum", (1, 2), keepdims=keepdims, groups=4)
    for part in slice(0, 3), slice(3, 9):
        accumulator.update(x[:, part], by=by[part])
    expected = wf.reduce(x, "sum", (1, 2), keepdims=keepdims, by=by, groups=4)
    xr.testing.assert_identical(accumulator.result(), expected)


def test_tensor_pieces():
    torch = need("torch")
    accumulator = wf.Accumulator("sum", 0, groups=4)
    accumulator.update(torch.from_numpy(A), by=torch.from_numpy(BY))
    assert_same(accumulator.result().numpy(), one_by_one("sum", A))


def test_a_state_without_an_axis_for_its_groups_is_damaged():
    plain = fed("sum", A).__getstate__() | {"groups": 7}
    with pytest.raises(ValueError, match=r"damaged: .* no axis for 7 groups"):
        wf.Accumulator("sum").__setstate__(plain | {"checksum": stored.checksum(plain)})


#: Each of the pickles has these statistics of PAST, along axis 0 and with skipna.
PICKLED = ["sum", "var", "absmax", "argmin"]
PAST = np.array([[1.5, -2], [np.nan, 7], [4, 0.25], [-8, 3]])


@pytest.mark.parametrize(
    ("name", "by"), [("pickled_by_version_1", None), ("pickled_with_groups", [2, 0, 2, -1])]
)
def test_pickles_that_were_written_earlier_go_on(name, by):
    accumulator = pickle.loads((stored_states.FOLDER / f"{name}.pickle").read_bytes())
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.update(PAST * 2, by=by)
    both = np.concatenate([PAST, PAST * 2])
    expected = wf.reduce(both, PICKLED, 0, skipna=True, by=by and by * 2)
    assert_same(accumulator.result(), expected, within=8)
