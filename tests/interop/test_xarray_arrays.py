"""DataArrays and Variables as arguments: the labels that results get, and misaligned calls."""

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf
from warpfold.arrays.libraries import unwrapped

xr, pd = need("xarray"), need("pandas")
identical = xr.testing.assert_identical
as_numpy = wf.fuse(as_numpy=True)


@pytest.fixture
def da():
    coords = {
        "time": pd.date_range("2024-01-01", periods=4),
        "x": [10, 20, 30, 40],
        "day": ("time", list("abcd")),
        "cell": (("time", "x"), np.arange(16).reshape(4, 4)),
        "height": 2,
    }
    values = np.random.default_rng(0).integers(0, 9, (4, 4)) * 1.0
    return xr.DataArray(values, coords, ("time", "x"), "t", {"units": "K"})


def test_the_data_is_not_copied(da):
    assert unwrapped(da)[0] is da.data and unwrapped(da.variable)[0] is da.data


def test_every_entry_point_answers_in_kind(da):
    identical(wf.mean(da, axis=0), da.mean("time"))
    identical(wf.sum(da), da.sum())
    identical(wf.cumsum(da, 1), da.cumsum("x"))
    identical(wf.scan(da, "sum", 0, reverse=True), da[::-1].cumsum("time")[::-1])
    identical(wf.reduce(da, ["min", "max"], 1, keepdims=True).max, da.max("x", keepdims=True))
    identical(wf.multi_reduce(da, [wf.Output("max")], 1)[0], da.max("x"))
    identical(wf.mean(da.variable, axis=0), da.variable.mean("time"))
    with wf.options(device="sim"):
        identical(wf.mean(da, axis=0), da.mean("time"))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a: a - a.mean(0), lambda a: a - a.mean("time")),
        (lambda a: a - a.max(1)[:, None], lambda a: a - a.max("x")),
        (lambda a: a.T[::-2, 1:] * 2, lambda a: a.T[::-2, 1:] * 2),
        (lambda a: a[2:2] * 2, lambda a: a[2:2] * 2),
        (lambda a: np.diff(a, axis=0), lambda a: a.diff("time")),
        (lambda a: a[:, 0] * 2, lambda a: a.isel(x=0, drop=True).drop_vars("cell") * 2),
        (lambda a: np.roll(a, 1, 0), lambda a: a.roll(time=1)),
        (lambda a: np.einsum("ij,ij->j", a, a), lambda a: (a * a).sum("time")),
        (lambda a: a[a.argmax(0), np.arange(4)], lambda a: a.max("time")),
    ],
)
def test_fused_results_have_the_labels_that_xarray_gives(da, function, expected):
    identical(as_numpy(function)(da), expected(da))


@pytest.mark.parametrize(
    ("function", "dims", "coords"),
    [
        (lambda a: a.reshape(-1), ("dim_0",), set()),
        (lambda a: a.reshape(2, 2, 4), ("dim_0", "dim_1", "x"), {"x"}),
        (lambda a: np.stack([a, -a]), ("dim_0", "time", "x"), {"time", "day", "x", "cell"}),
        (lambda a: np.concatenate([a, a]), ("time", "x"), {"x"}),
        (lambda a: a + a[::-1], ("time", "x"), {"x"}),
        (lambda a: a[0][:, None] - a[0], ("x", "dim_1"), {"x"}),
    ],
)
def test_axes_that_follow_nothing_get_no_coordinates(da, function, dims, coords):
    result = as_numpy(function)(da)
    assert result.dims == dims and set(result.coords) == {*coords, "height"}
    np.testing.assert_array_equal(result, function(da.values))


def test_a_default_name_avoids_those_in_use():
    assert as_numpy(lambda a: a[None] * 2)(xr.DataArray([1.0, 2])).dims == ("dim_0_", "dim_0")


def test_several_arrays_pool_their_coordinates(da):
    times = as_numpy(lambda a, b: a * b)
    other = xr.DataArray([1.0, 2, 3, 4], {"side": ("x", list("llrr")), "height": 3}, "x", "u")
    identical(times(da, other), (da * other).drop_attrs())
    identical(times(da, da[0]), (da * da[0]).drop_attrs())
    identical(times(da, other.values), da * other.values)
    identical(times(other.variable, da), (da * other.variable).drop_attrs())
    bare = da.drop_vars("time")
    assert "time" not in times(bare, da[0]).coords


def test_masks_and_weights_do_not_take_the_name(da):
    weights, mask = da.x / 10, da.x > 10
    identical(wf.reduce(da, "sum", 1, weights=weights), (da * weights).sum("x").rename("t"))
    identical(wf.sum(da, 1, where=mask), da.where(mask).sum("x"))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a + b,
        lambda a, b: (a * b).sum(),
        lambda a, b: a.sum(1) - b.sum(1),
        lambda a, b: a.ravel() @ b.ravel(),
        lambda a, b: np.stack([a, b]),
        lambda a, b: wf.sum(a, where=b > 0),
        lambda a, b: np.cumsum(a, 0) + b,
    ],
)
def test_arguments_that_disagree_are_named(da, function):
    names = r"dimension '(time|x)' of argument [ab] meets dimension '(time|x)' of argument [ab]"
    with pytest.raises(ValueError, match=names + ", but their names differ"):
        as_numpy(function)(da, da.T)
    with pytest.raises(ValueError, match=names + ", but their labels differ"):
        as_numpy(function)(da, da[::-1])


def test_other_disagreements(da):
    with pytest.raises(ValueError, match=r"'time' of argument weights meets dimension 'x' of arg"):
        wf.reduce(da, "mean", 1, weights=da[:, 0])
    with pytest.raises(ValueError, match="names differ"):
        as_numpy(lambda a: a - a.mean(1))(da)
    with pytest.raises(ValueError, match="names differ"):
        as_numpy(lambda a, w: a * w)(da[:1], da[:1, 0])
    with pytest.raises(TypeError, match="argument a belongs to xarray and argument b to pandas"):
        as_numpy(lambda a, b: a * b)(da, da.to_pandas())


def test_axes_that_never_meet_may_differ(da):
    other = da[::-1].rename(time="run")
    got = as_numpy(lambda a, b: a.sum(0) - b.sum(0))(da, other)
    xr.testing.assert_equal(got, da.sum("time") - other.sum("run"))
    assert as_numpy(lambda a, b: a - b)(da, da[:1]).time.equals(da.time)


def test_a_scan_of_one_element_goes_on_from_the_one_before(da):
    got = wf.scan(da[3:], "sum", 0, initial=wf.cumsum(da[:3], 0)[-1:])
    xr.testing.assert_equal(
        got.reset_coords(drop=True), da.cumsum("time")[3:].reset_coords(drop=True)
    )


def test_coordinates_serve_as_labels(da):
    when, day = as_numpy(lambda a, t, d: (t[a.argmax(0)], d[a.argmax(0)]))(da, da.time, da.day)
    xr.testing.assert_equal(when, da.idxmax("time"))
    np.testing.assert_array_equal(day, da.day[da.argmax("time")])


def test_a_dataset_is_not_an_array(da):
    with pytest.raises(TypeError, match="argument a is a Dataset, not one array"):
        wf.sum(da.to_dataset())


def test_a_tensor_result_is_not_detached(da):
    torch = need("torch")
    weights = torch.ones(4, dtype=torch.float64, requires_grad=True)
    as_numpy(lambda a, w: (a * w).sum())(da, weights).backward()
    assert weights.grad.tolist() == da.sum("time").values.tolist()


def test_coordinates_are_not_copied(da):
    assert np.shares_memory(wf.cumsum(da, 0).cell.data, da.cell.data)


def test_masked_results_have_nan(da):
    gappy = np.ma.masked_greater(da.values, 4)
    identical(as_numpy(lambda a, b: a + b)(da, gappy), da + da.where(da <= 4))
    column = xr.DataArray(pd.array([1, None, 3], "Int64"), dims="x")
    assert wf.sum(column) == 4 and wf.sum(column[1:2]).isnull()


def test_a_held_data_array_times_an_argument(da):
    xr.testing.assert_identical(as_numpy(lambda a: da * a)(da), da * da)
