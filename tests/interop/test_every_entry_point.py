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
