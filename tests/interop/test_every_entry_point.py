"""Every entry point takes every kind of array, answers in kind, and names what it cannot mix."""

import numpy as np
import pytest
from support.exact import sample
from support.libraries import need

import warpfold as wf

A = sample((6, 4))
MASK = A > 20


def labelled(data):
    return need("xarray").DataArray(data, {"x": list("abcd")}, ("time", "x"))


def chunked(data):
    return need("dask.array").from_array(data, (4, 3))


#: Each makes its array from NumPy's, which it is then compared with.
KINDS = {
    "masked": (np.ma.array(A, mask=MASK), np.ma.copy),
    "complex": (A + 1j * A[::-1], np.copy),
    "PyTorch": (A, lambda x: need("torch").tensor(x)),
    "complex PyTorch": (A * (1 - 2j), lambda x: need("torch").tensor(x)),
    "Dask": (A, chunked),
    "complex Dask": (A * (1 - 2j), chunked),
    "xarray": (A, labelled),
    "xarray over Dask": (A, lambda x: labelled(chunked(x))),
    "pandas": (A, lambda x: need("pandas").DataFrame(x, columns=list("abcd"))),
}


def accumulated(x, **options):
    accumulator = wf.Accumulator("sum", 0)
    accumulator.update(x, **options)
    return accumulator.result()


#: With the method that each stands for. All take `where`.
ENTRY_POINTS = {
    "fuse": (
        wf.fuse(
            lambda x, where=None: x.sum(0) if where is None else x.sum(0, where=where),
            as_numpy=True,
        ),
        "sum",
    ),
    "named": (lambda x, **options: wf.mean(x, 0, **options), "mean"),
    "reduce": (lambda x, **options: wf.reduce(x, ["sum", "mean"], 0, **options).mean, "mean"),
    "scan": (lambda x, **options: wf.scan(x, "sum", 0, **options), "cumsum"),
    "multi_reduce": (lambda x: wf.multi_reduce(x, [wf.Output("sum")], 0)[0], "sum"),
    "Accumulator": (accumulated, "sum"),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_is_in_kind(kind, entry_point):
    (values, make), (call, method) = KINDS[kind], ENTRY_POINTS[entry_point]
    x = make(values)
    got = call(x)
    own = getattr(x, method)(**({"dim": "time"} if "xarray" in kind else {"axis": 0}))
    assert (type(got), got.shape) == (type(own), own.shape)
    if "xarray" in kind:
        assert (got.dims, type(got.data)) == (own.dims, type(own.data))
        assert got.coords.identical(own.coords)
    if kind == "pandas":
        assert all(a.equals(b) for a, b in zip(got.axes, own.axes, strict=True))
    if kind == "masked":
        assert (got.mask == own.mask).all()
        got, own = got.filled(0), own.filled(0)
    np.testing.assert_allclose(np.asarray(got), np.asarray(own), rtol=1e-14, strict=True)


def padded(windows):
    return np.vstack([np.full((1, 4), np.nan), windows])


#: With NumPy's answer, and the dimensions that a DataArray gets.
BY_ORDER_OR_WINDOW = {
    "median": (lambda x: wf.median(x, 0), np.median(A, 0), ("x",)),
    "reduce": (lambda x: wf.reduce(x, ["median", "max"], 0).median, np.median(A, 0), ("x",)),
    "percentile": (lambda x: wf.nanpercentile(x, 30, 0), np.percentile(A, 30, 0), ("x",)),
    "quantile": (
        lambda x: wf.quantile(x, [0, 0.3], 0),
        np.quantile(A, [0, 0.3], 0),
        ("dim_0", "x"),
    ),
    "top_k": (lambda x: wf.top_k(x, 2, axis=0)[0], np.sort(A, 0)[:-3:-1], ("time", "x")),
    "indices": (lambda x: wf.top_k(x, 1, axis=0)[1], A.argmax(0)[None], ("time", "x")),
    "rolling": (lambda x: wf.rolling(x, "sum", 2, 0), padded(A[1:] + A[:-1]), ("time", "x")),
}


@pytest.mark.parametrize("entry_point", BY_ORDER_OR_WINDOW)
@pytest.mark.parametrize("kind", ["xarray", "pandas"])
def test_order_statistics_and_windows_are_labelled(kind, entry_point):
    call, expected, dims = BY_ORDER_OR_WINDOW[entry_point]
    x, times = KINDS[kind][1](A), np.arange(10, 16)
    has_times = len(expected) == len(times)
    if kind == "xarray":
        got = call(x.assign_coords(time=times).rename("t"))
        assert (got.dims, got.name, "time" in got.coords) == (dims, "t", has_times)
        assert got.x.identical(x.x)
    else:
        got = call(x.set_axis(times))
        assert got.axes[-1].equals(x.columns)
        assert got.ndim == 1 or list(got.index) == list(times if has_times else range(len(got)))
        assert np.allclose(call(x["a"]), expected[..., 0], equal_nan=True)
    np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-14, strict=True)


def test_the_axes_of_quantiles():
    q = need("xarray").DataArray([0.1, 0.9], {"level": ["low", "high"]})
    assert wf.quantile(labelled(A), q, 0).coords.identical((q * labelled(A)[0]).coords)
    assert wf.median(labelled(A)[:1, :1], 0).coords.identical(labelled(A)[0, :1].coords)
    mixed = KINDS["pandas"][1](A).astype({"b": "f4"})
    got = wf.quantile(mixed, [0, 1], 0, keepdims=True)
    np.testing.assert_allclose(got, np.quantile(mixed, [0, 1], 0, keepdims=True), strict=True)


@pytest.mark.parametrize("entry_point", [x for x in ENTRY_POINTS if x != "multi_reduce"])
@pytest.mark.parametrize("pair", [("PyTorch", "Dask"), ("xarray", "pandas")], ids=" and ".join)
def test_libraries_that_cannot_be_combined_are_named(pair, entry_point):
    x, where = (KINDS[kind][1](values) for kind, values in zip(pair, (A, MASK), strict=True))
    names = (
        f"argument (a|x|piece) (belongs )?to {pair[0]}",
        f"argument where (belongs )?to {pair[1]}",
    )
    message = "".join(f"(?=.*{name})" for name in names)
    with pytest.raises(TypeError, match=message):
        ENTRY_POINTS[entry_point][0](x, where=where)


def test_a_list_of_a_librarys_arrays_is_refused():
    with pytest.raises(TypeError, match=r"a list of Dask arrays .* stack them"):
        wf.sum([chunked(A)] * 2)


@pytest.mark.parametrize("call", [wf.sum, wf.cumsum])
def test_a_dimensions_name_as_the_axis_leads_to_the_accessor(call):
    with pytest.raises(TypeError, match=r"axis takes numbers, not 'time'.*warpfold\.xarray"):
        call(labelled(A), "time")


@pytest.mark.parametrize("entry_point", ["scan", "Accumulator"])
@pytest.mark.parametrize(
    "key", [lambda x: x > 0, lambda x: (..., x[0] > 0)], ids=["reduced", "kept"]
)
def test_unknown_chunk_sizes_are_named(key, entry_point):
    x = chunked(A)
    with pytest.raises(ValueError, match=r"argument (x|piece) has unknown chunk sizes"):
        ENTRY_POINTS[entry_point][0](x[key(x)])
