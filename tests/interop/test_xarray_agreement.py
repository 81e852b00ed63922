"""`.warpfold` gives xarray's answer where data is missing, is no number, or is labelled oddly."""

import numpy as np
import pytest
from support.labelled import assert_same
from support.libraries import need

xr, pd = need("xarray"), need("pandas")
need("warpfold.xarray")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::FutureWarning")

NAN = np.nan
DAYS = np.array([[4, "NaT", 0], [2, 8, 6], [0, 2, 12], [6, 2, 2]], "m8[D]").astype("m8[s]")


@pytest.fixture(params=["NumPy", "Dask"])
def backed(request):
    """Gives its argument as it is, or in chunks."""
    if request.param == "NumPy":
        yield lambda x: x
        return
    need("dask.array")
    with need("dask").config.set(scheduler="synchronous"):
        yield lambda x: x.chunk(dict.fromkeys(x.dims, 2))


@pytest.fixture
def ds():
    both = ("t", "x")
    variables = {
        "gaps": (both, [[0, NAN, 3], [NAN, 5, 1], [0, 5, 4], [0, -2, 0]], {"units": "K"}),
        "whole": (both, np.array([[3, 1, 4], [1, 5, 9], [2, 6, 5], [3, 5, 8]])),
        "date": (both, np.datetime64("2020-01-01T00:00:00") + DAYS, {"of": "sowing"}),
        "span": (both, DAYS),
        "text": (both, np.array(list("qwertyuiopas")).reshape(4, 3)),
        "object": ("t", np.array(["b", NAN, "c", "a"], object)),
        "fixed": ("x", [1.5, NAN, 2]),
        "fixed_whole": ("x", np.array([1, 2, 3], np.int8)),
        "fixed_text": ("x", list("NES")),
        "scalar": 2,
    }
    coords = {
        "t": ("t", pd.date_range("2024-01-01", periods=4), {"axis": "T"}),
        "x": [10, 20, 30],
        "season": ("t", list("wwss")),
        "height": 2.0,
    }
    return xr.Dataset(variables, coords, {"title": "test"})


def along(ds, dim):
    return ds[[name for name in ds if dim in ds[name].dims]]


@pytest.mark.parametrize(
    "name", ["count", "any", "all", "min", "max", "mean", "sum", "prod", "std"]
)
@pytest.mark.parametrize("dim", ["t", ["x", "t"]])
def test_a_dataset_keeps_and_drops_what_xarray_does(ds, backed, name, dim):
    # For these xarray raises. They are dropped, unless they lack the dimension.
    refused = {"sum": ["date"], "prod": ["date", "span"], "std": ["date", "span", "fixed_text"]}
    expected = getattr(ds.drop_vars(refused.get(name, [])), name)(dim)
    got = backed(ds).warpfold.reduce(name, dim)
    if name == "std" and dim == "t":
        assert_same(got["fixed_text"], ds["fixed_text"])
        got = got.drop_vars("fixed_text")
    assert_same(got, expected)


@pytest.mark.parametrize("skipna", [None, True, False])
def test_several_statistics_each_follow_their_own_rule(ds, skipna):
    got = ds.warpfold.reduce(["min", "mean", "max"], "t", skipna=skipna, keepdims=True)
    assert_same(got, {x: getattr(ds, x)("t", skipna=skipna, keepdims=True) for x in got})


def test_nan_is_true_unless_it_is_skipped(ds):
    got = ds.gaps.warpfold.reduce(["any", "mean", "all"], "t")
    assert_same(got, xr.Dataset({name: getattr(ds.gaps, name)("t") for name in got}))
    assert ds.gaps.warpfold.reduce("any", "t", skipna=True).values.tolist() == [False, True, True]


def test_min_count(ds):
    numbers = ds.drop_vars(["date", "span", "scalar"])
    numbers["whole"] = numbers.whole + 2**53
    assert_same(numbers.warpfold.reduce("sum", "t", min_count=4), numbers.sum("t", min_count=4))
    assert ds.whole.warpfold.reduce("sum", "t", min_count=5).isnull().all()
    assert ds.object.warpfold.reduce("max", min_count=4).isnull()


@pytest.mark.parametrize("name", ["count", "sum", "mean", "any"])
def test_an_empty_selection(ds, name):
    empty = ds[["gaps", "whole", "text", "fixed"]].isel(t=slice(0))
    for dim in "t", "x":
        assert_same(empty.warpfold.reduce(name, dim), getattr(empty, name)(dim))


def test_a_dataset_with_nothing_to_reduce(ds):
    assert_same(ds[["text"]].warpfold.reduce("mean", "t"), ds[["text"]].mean("t"))


@pytest.mark.parametrize("name", ["argmin", "argmax", "idxmin", "idxmax"])
def test_positions(ds, backed, name):
    ds = along(ds, "t")
    assert_same(backed(ds).warpfold.reduce(name, "t"), getattr(ds, name)("t"))
    for data in ds.gaps, ds.whole, ds.text:
        assert_same(backed(data).warpfold.reduce(name, "x"), getattr(data, name)("x"))
    got = ds.gaps.warpfold.reduce(name, "x", skipna=False)
    assert_same(got, getattr(ds.gaps, name)("x", skipna=False))


@pytest.mark.parametrize("dim", [["t"], ["t", "x"], ("x", "t"), ..., None])
def test_a_list_of_dimensions_gives_an_index_for_each(ds, backed, dim):
    for data in ds.whole, ds.text:
        assert_same(backed(data).warpfold.reduce("argmax", dim), data.argmax(dim))


def test_indices_beside_other_statistics(ds):
    got = ds.gaps.warpfold.reduce(["min", "argmin"], ["x", "t"])
    assert {name: x.item() for name, x in got.items()} == {"min": -2, "argmin_x": 1, "argmin_t": 3}
    got = ds.gaps.warpfold.reduce(["idxmax", "argmax"], ["t"], keepdims=True)
    assert_same(got["idxmax"].squeeze("t").rename("t"), ds.gaps.idxmax("t"))
    with pytest.raises(ValueError, match="dim must be one dimension for argmax"):
        ds.warpfold.reduce("argmax", ["t", "x"])


def test_a_slice_with_nothing_has_no_index_and_no_label(ds, backed):
    mask = ds.x != 20
    for data in ds.gaps, ds.text.astype(object):
        holed = data.where(mask)
        for given, options in (holed, {}), (data, {"where": mask}), (data, {"weights": 1.0 * mask}):
            reduce = backed(given).warpfold.reduce
            with pytest.raises(ValueError, match=r"All-NaN slice.*idxmax gives NaN"):
                reduce(["max", "argmax"], "t", **options).compute()
            assert_same(reduce("idxmax", "t", **options), holed.idxmax("t"))
    got = backed(ds.gaps).warpfold.reduce("idxmin", "x", min_count=3)
    np.testing.assert_equal(got.values, [NAN, NAN, 10, 20])
    with pytest.raises(ValueError, match="too few elements"):
        backed(ds.gaps).warpfold.reduce("argmin", "x", min_count=3).compute()


def test_labels_of_any_kind(ds):
    named = ds.gaps.where(ds.season == "w").assign_coords(x=list("abc"))
    assert_same(named.warpfold.reduce("idxmax", "x"), named.idxmax("x"))
    cells = ds.whole.stack(cell=("x", "t"))
    assert cells.warpfold.reduce("idxmax").item() == (30, pd.Timestamp("2024-01-02"))
    with pytest.raises(ValueError, match="'x' has none: use argmax"):
        ds.gaps.drop_vars("x").warpfold.reduce("idxmax", "x")


@pytest.mark.parametrize("name", ["argmax", "idxmax"])
def test_a_variable_has_no_position_along_a_dimension_that_it_lacks(ds, name):
    with pytest.raises(ValueError, match="the variable 'fixed' has only"):
        ds.warpfold.reduce(name, "t")


def test_where_on_a_dataset(ds, backed):
    own = along(ds, "t")
    got = backed(own).warpfold.reduce(["max", "count", "mean"], "t", where=ds.season == "s")
    assert_same(got, {name: getattr(own.isel(t=[2, 3]), name)("t") for name in got})
    fixed = ds[["gaps", "fixed"]]
    assert_same(fixed.warpfold.reduce("sum", "t", where=ds.x > 10), fixed.where(ds.x > 10).sum("t"))


@pytest.mark.parametrize("name", ["sum", "mean", "var"])
@pytest.mark.parametrize("dim", ["x", None])
def test_weights_on_a_dataset(ds, name, dim):
    numbers, weights = ds[["gaps", "whole", "fixed", "scalar"]], ds.x / 10 - 1
    expected = getattr(numbers.weighted(weights), name)(dim)
    assert_same(numbers.warpfold.reduce(name, dim, weights=weights), expected)


def test_weights_leave_alone_what_is_no_number_and_lacks_the_dimension(ds):
    ds = ds[["gaps", "text", "object"]].assign(start=ds.date.isel(x=0, drop=True))
    got = ds.warpfold.reduce("mean", "x", weights=ds.x)
    assert list(got) == ["gaps", "object", "start"]
    assert_same(got.start, ds.start)


def test_dates_and_spans(ds, backed):
    times = backed(ds[["date", "span"]])
    got = times.warpfold.reduce(["ptp", "idxmax"], "x", skipna=True)
    assert (got["ptp"].to_dataarray() == np.array([4, 6, 12, 4], "m8[D]")).all()
    assert (got["idxmax"].to_dataarray() == [10, 20, 30, 10]).all()
    weighted = times.warpfold.reduce(["mean", "max"], "x", weights=ds.x // 20)
    assert not weighted["mean"]
    assert_same(weighted["max"], times.isel(x=[1, 2]).max("x"))


def test_categories_have_only_a_count(ds):
    ds = ds[["whole"]].assign(kind=("t", pd.Categorical(["a", None, "b", "a"])))
    got = ds.warpfold.reduce(["argmax", "max", "count"], "t")
    assert got.pop("count")["kind"] == 3
    assert_same(got, {name: getattr(ds, name)("t") for name in got})


def test_a_nan_weight_raises_unless_it_is_skipped(ds, backed):
    with pytest.raises(ValueError, match="`weights` cannot contain missing values"):
        backed(ds.whole).warpfold.reduce("mean", "x", weights=backed(ds.fixed)).compute()
    got = backed(ds.whole).warpfold.reduce("mean", "x", weights=ds.fixed, skipna=True)
    assert_same(got, ds.whole.weighted(ds.fixed.fillna(0)).mean("x"))


@pytest.mark.parametrize("options", [{}, {"ddof": 0}, {"ddof": 2}])
@pytest.mark.parametrize("weights", [None, [0.1, 0.2, 0.3, 0.4], [2.0, 0, 1, 5]])
def test_covariance(ds, options, weights):
    options = options | {"weights": weights and xr.DataArray(weights, dims="t")}
    got = ds.gaps.warpfold.reduce(["cov", "corr"], "t", other=ds.whole, **options)
    xr.testing.assert_allclose(got["cov"], xr.cov(ds.gaps, ds.whole, "t", **options))
    xr.testing.assert_allclose(got["corr"], xr.corr(ds.gaps, ds.whole, "t", options["weights"]))


def test_a_running_sum_of_a_dataset(ds):
    assert_same(ds.warpfold.scan("sum", "t"), ds.drop_vars("date").cumsum("t"))
    with pytest.raises(TypeError, match="'span' holds time spans"):
        ds.warpfold.scan("sum", "t", reverse=True)


TENTHS = np.arange(6) / 10
NOON = pd.date_range("2024-01-01 12:00", periods=6)
MISMATCHES = {
    "float32": (TENTHS, TENTHS.astype(np.float32), r"0\.1 \(float64\) is not 0\.10000000149"),
    "a product": (TENTHS, np.arange(6) * 0.1, r"0\.3 \(float64\) is not 0\.30000000000000004"),
    "rounded": (TENTHS / 3, (TENTHS / 3).round(3)[::-1], "nearly match"),
    "one label": ([0.1], TENTHS.astype(np.float32), "nearly match"),
    "whole numbers": (np.arange(3), [0, 1, 2 + 1e-12], r"2 \(int64\) is not 2\.000000000001"),
    "a second late": (NOON, NOON + pd.to_timedelta([0, 0, 0, 1, 0, 0], "s"), "12:00:01"),
    "midnight": (NOON, NOON.floor("D"), "nothing in common"),
    "strings": ([1, 2], ["1", "2"], "nothing in common"),
}


@pytest.mark.parametrize("kind", MISMATCHES)
def test_labels_that_were_meant_to_match(kind):
    *labels, message = MISMATCHES[kind]
    data, other = (xr.DataArray(np.ones(len(x)), {"y": x}) for x in labels)
    calls = {
        "weights": lambda: data.to_dataset(name="v").warpfold.reduce("mean", weights=other),
        "where": lambda: data.warpfold.scan("sum", where=other > 0),
        "other": lambda: data.warpfold.reduce("corr", other=other),
        "initial": lambda: data.expand_dims("t").warpfold.scan("sum", "t", initial=other),
    }
    for name, call in calls.items():
        with pytest.raises(ValueError, match=f"along 'y', .* the data and {name} .*{message}"):
            call()


@pytest.mark.parametrize("labels", [TENTHS, 1.7e9 + np.arange(6), NOON, list("abcdef")])
def test_labels_that_only_overlap_are_cut(labels):
    data = xr.DataArray(np.arange(6.0), {"y": labels})
    got = data[:4].warpfold.reduce("mean", weights=data[2:])
    assert_same(got, data[:4].weighted(data[2:]).mean())
