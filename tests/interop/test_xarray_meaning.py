"""Under `fuse`, xarray's objects mean what they mean without it."""

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

xr, pd = need("xarray"), need("pandas")

from support.corpus_xarray import COMPILED, PARTLY, RAISING, arguments_of  # noqa: E402
from support.same_answer import assert_same_answer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY = {name: (function, {"strict": True}) for name, function in COMPILED.items()}
EVERY |= {name: (function, {}) for name, function in PARTLY.items()}
EVERY |= {name: (function, {"raises": error}) for name, (function, error) in RAISING.items()}
LARGE = (24, 31, 40)
#: Dask takes other ways through xarray for these.
CHUNKED = """global_mean day_of_the_peak rolled returns_its_argument at_the_peak applied_to_each
weights_with_gaps position_in_nothing coarser"""


@pytest.mark.parametrize("name", EVERY)
def test_in_memory(name):
    function, options = EVERY[name]
    assert_same_answer(function, lambda: arguments_of(function), **options)


@pytest.mark.parametrize("name", ["global_mean", "aligned_first", "in_place", "writes_to_values"])
def test_large(name):
    function, options = EVERY[name]
    assert_same_answer(function, lambda: arguments_of(function, LARGE), calls=1, **options)


@pytest.mark.parametrize("name", CHUNKED.split())
def test_over_dask(name):
    need("dask.array")
    function, options = EVERY[name]
    assert_same_answer(
        function, lambda: arguments_of(function, chunks={"time": 6}), calls=1, **options
    )


@pytest.mark.parametrize(
    "name",
    """summary standardised global_mean weighted_correlation covariance degree_days day_of_the_peak
    aligned_first by_month dataset_built summed_by_python applied""".split(),  # noqa: SIM905
)
def test_one_pass_and_no_temporary(name):
    function = COMPILED[name]
    heading = wf.fuse(function).explain(*arguments_of(function, LARGE)).splitlines()[0]
    assert heading.startswith("1 pass ") and heading.endswith(" 0 B of temporaries")


@pytest.mark.parametrize("option", ["use_opt_einsum", "use_numbagg", "use_bottleneck"])
@pytest.mark.parametrize("is_on", [False, True])
def test_with_and_without_accelerators(option, is_on):
    with xr.set_options(**{option: is_on}):
        for function in COMPILED["global_mean"], COMPILED["standardised"]:
            assert_same_answer(function, lambda f=function: arguments_of(f), calls=1, strict=True)


def field():
    return arguments_of(lambda t: None)[0]


@pytest.mark.parametrize("name", ["as_a_float", "branching", "keeps_groups"])
def test_strict_refuses_values_and_steps_that_xarray_runs(name):
    with pytest.raises(wf.TraceError):
        wf.fuse(PARTLY[name], strict=True)(field())


def test_xarrays_own_error_comes_before_strict():
    with pytest.raises(ValueError, match="depth"):
        wf.fuse(lambda t: t.mean("depth"), strict=True)(field())


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.mean(0),
        lambda t: t.sum((1, 2)),
        lambda t: t.reshape(12, -1),
        lambda t: np.maximum.accumulate(t, axis=0),
    ],
)
def test_a_numpy_spelling_that_xarray_refuses_keeps_numpys_meaning(function):
    t = field()
    with pytest.raises((AttributeError, NotImplementedError, TypeError, ValueError)):
        function(t)
    result = wf.fuse(function)(t)
    assert type(result) is xr.DataArray
    np.testing.assert_allclose(result, function(t.values))


def test_stored_results_have_their_data_after_a_refusal_and_after_explain():
    def function(t, log):
        log.append(t.mean("time"))
        log.append(float(t.max()) if len(log) == 1 else (t * 2).to_dataset())

    t, log = field(), []
    with pytest.raises(wf.TraceError):
        wf.fuse(function, strict=True)(t, log)
    wf.fuse(function).explain(t, log)
    assert [type(x.data) for x in (*log[:2], log[2].t)] == [np.ndarray] * 3
    xr.testing.assert_allclose(log[0], t.mean("time"))


def test_a_failed_check_is_not_taken_for_a_later_steps_refusal():
    def function(t):
        return t.argmax("time"), t.astype(str)

    with pytest.raises(ValueError, match="All-NaN"):
        wf.fuse(function)(field())


def test_an_error_in_a_callback_does_not_call_it_again():
    calls = []

    def failing(v):
        calls.append(v.name)
        raise KeyError(v.name)

    with pytest.raises(KeyError):
        wf.fuse(lambda t: t.to_dataset().map(failing))(field())
    assert calls == ["t"]


def test_data_in_a_file_are_read_only_where_xarray_reads_them(tmp_path):
    need("scipy")
    ds = arguments_of(lambda ds: None, LARGE)[0]
    ds.to_netcdf(tmp_path / "run.nc", engine="scipy")

    def function(ds):
        return (ds.t - ds.t.mean("time")).std("lon"), ds.copy().p.isel(time=0).max()

    with xr.open_dataset(tmp_path / "run.nc", engine="scipy") as opened:
        assert "pass 1" in wf.fuse(function).explain(opened)
        results = wf.fuse(function, strict=True)(opened)
        assert not opened.p.variable._in_memory
    for pair in zip(results, function(ds), strict=True):
        xr.testing.assert_allclose(*pair)


@pytest.mark.parametrize(
    "labels",
    [
        list("abc"),
        np.array(["a", None, 3], object),
        pd.date_range("2024", periods=3, tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2, 3], "h"),
        pd.period_range("2024", periods=3, freq="M"),
    ],
    ids=["strings", "objects", "zoned", "spans", "periods"],
)
def test_labels_and_variables_that_are_not_numbers(labels):
    def make():
        values = [[1.0, np.nan], [3, np.nan], [2, np.nan]]
        return [xr.Dataset({"v": (["k", "x"], values), "tag": ("k", labels)}, {"k": labels})]

    def function(ds):
        return (
            ds.v[:, :1].idxmin("k", skipna=False),
            ds.v[:, :1].idxmax("k"),
            (ds.v * 2).to_dataset().merge(ds.tag),
        )

    assert_same_answer(function, make, calls=1)
    assert_same_answer(lambda ds: (ds.mean("x"), ds.count()), make, calls=1)
