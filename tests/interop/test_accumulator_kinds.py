"""An accumulator of other libraries' arrays."""

import collections
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from support.exact import assert_same, run_python, sample
from support.layouts import HASH
from support.libraries import need

import warpfold as wf

torch, da, xr, pd = map(need, ("torch", "dask.array", "xarray", "pandas"))

A = sample((12, 4))
NAMES = ["mean", "argmax"]
identical = xr.testing.assert_identical


def fed(*pieces, statistics=NAMES, axis=0, **options):
    accumulator = wf.Accumulator(statistics, axis, **options)
    for piece in pieces:
        accumulator.update(piece)
    return accumulator


def labelled(data=A):
    coords = {"time": np.arange(len(data)) * 10, "x": list("abcd"), "height": 2.0}
    return xr.DataArray(data, coords, ("time", "x"), "t", {"units": "K"})


def test_numpy_pieces_go_with_a_librarys_in_any_order():
    first, later = fed(A[:3]), fed(torch.tensor(A[3:6]), A[6:])
    first.merge(later)
    torch.testing.assert_close(tuple(first.result()), tuple(wf.reduce(torch.tensor(A), NAMES, 0)))


def test_bfloat16_and_a_result_with_no_axes():
    x = torch.tensor(A).bfloat16()
    torch.testing.assert_close(fed(x[:5], x[5:], statistics="max", axis=None).result(), x.max())


def test_a_gradient_is_never_dropped():
    accumulator, x = fed(A), torch.ones(12, 4, dtype=torch.float64, requires_grad=True)
    with pytest.raises(TypeError, match=r"argument piece requires grad.*detach"):
        accumulator.update(x)
    with pytest.raises(TypeError, match="argument weights requires grad"):
        wf.Accumulator("sum").update(A, weights=x)
    with pytest.raises(TypeError, match="argument piece requires grad"):
        wf.Accumulator("sum").update(x * 1j)
    assert_same(accumulator.result(), fed(A).result())
    with torch.no_grad():
        assert fed(x, statistics="sum", axis=None).result() == 48


@pytest.mark.parametrize("statistics", [NAMES, HASH], ids=["indices", "ordered"])
def test_dask_pieces_count_as_joined(statistics):
    x = A.astype("i4")
    pieces = da.from_array(x[:7], ((3, 0, 4), (3, 1))), x[7:8], da.from_array(x[8:], 2)
    (got,) = da.compute(fed(*pieces, statistics=statistics, axis=None).result())
    assert got == wf.reduce(x, statistics)


def test_a_dask_piece_is_read_once_and_never_whole():
    reads, accumulator = collections.Counter(), wf.Accumulator(["mean", "std", "max"])

    def read(block_id=None):
        reads[block_id] += 1
        return np.full(1 << 16, float(block_id[0]))

    x = da.map_blocks(read, chunks=((1 << 16,) * 64,), meta=np.empty(0))
    with need("dask").config.set(num_workers=2):
        accumulator.update(x)
        tracemalloc.start()
        accumulator.update(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert accumulator.result().mean.compute() == 31.5
    assert set(reads.values()) == {2} and peak < x.nbytes / 8


def test_a_dask_piece_that_fails_midway_changes_nothing():
    accumulator = wf.Accumulator("mean", 0)
    accumulator.update(A, weights=1.0)
    with pytest.raises(ValueError, match="weights must not be negative"):
        accumulator.update(A, weights=da.from_array(A, 5))
    assert_same(accumulator.result(), A.mean(0), within=1)


@pytest.mark.parametrize("keepdims", [False, True])
def test_labels_are_kept_and_pickled(keepdims):
    x = labelled()
    accumulator = pickle.loads(
        pickle.dumps(fed(x[:1], x[1:5], statistics="max", keepdims=keepdims))
    )
    accumulator.update(x[5:])
    identical(accumulator.result(), wf.max(x, 0, keepdims=keepdims))


def test_a_coordinate_on_which_pieces_disagree_is_dropped():
    x = labelled()
    identical(fed(*x, statistics="max", axis=()).result(), wf.max(x, 0))
    frame = x.to_pandas()
    rows = (row for _, row in frame.iterrows())
    pd.testing.assert_series_equal(fed(*rows, statistics="max", axis=()).result(), frame.max())


def test_nothing_of_a_labelled_piece_is_held():
    piece = labelled(A.copy()).assign_coords(area=("x", np.ones(4)), cell=(("time", "x"), A + 1))
    held = [weakref.ref(x.data) for x in (piece, piece.cell, piece.area)]
    accumulator = fed(piece)
    del piece
    gc.collect()
    assert [ref() for ref in held] == [None] * 3
    assert accumulator.result().mean.area.values.tolist() == [1] * 4


def test_the_arrays_of_one_piece_must_be_aligned():
    x = labelled()
    with pytest.raises(
        ValueError, match=r"'x' of argument piece\[0\] meets .* argument piece\[1\]"
    ):
        wf.Accumulator("cov", 0).update((x, x[:, ::-1]))
    with pytest.raises(ValueError, match="argument weights"):
        wf.Accumulator("mean", 0).update(x, weights=abs(x[::-1, 0]))


def test_nullable_columns():
    column = pd.Series([None, 1, 3], dtype="Int64")
    accumulator = fed(column[:1], statistics="mean")
    assert accumulator.result() is pd.NA
    accumulator.update(column[1:])
    assert accumulator.result() == 2


@pytest.mark.parametrize(
    ("first", "later", "error", "message"),
    [
        (torch.tensor(A), da.from_array(A), TypeError, "dask.array and the earlier .* to torch"),
        (labelled(), pd.DataFrame(A), TypeError, "pandas and the earlier pieces to xarray"),
        (labelled(), labelled()[:, ::-1], ValueError, "keeps have other names or labels"),
        (pd.DataFrame(A), pd.DataFrame(A).iloc[:, ::-1], ValueError, "other names or labels"),
    ],
)
def test_what_cannot_be_combined_changes_nothing(first, later, error, message):
    accumulator = fed(first)
    before = accumulator.__getstate__()["checksum"]
    with pytest.raises(error, match=f"this piece .*{message}"):
        accumulator.update(later)
    with pytest.raises(error, match=f"the other accumulator .*{message}"):
        accumulator.merge(fed(later))
    assert accumulator.__getstate__()["checksum"] == before


def test_masked_results_cannot_be_tensors():
    with pytest.raises(TypeError, match="this piece, results would be masked and belong to torch"):
        fed(np.ma.masked_less(A, 0), torch.tensor(A))


def test_a_pickle_opens_and_goes_on_without_the_library(tmp_path):
    path = tmp_path / "states"
    path.write_bytes(pickle.dumps([fed(torch.tensor(A)), fed(da.from_array(A))]))
    run_python(f"""
        import pathlib, pickle, sys
        sys.modules["torch"] = sys.modules["dask"] = None
        path = pathlib.Path({str(path)!r})
        accumulators = pickle.loads(path.read_bytes())
        for accumulator in accumulators:
            accumulator.update([[99.0] * 4])
        path.write_bytes(pickle.dumps(accumulators))
    """)
    of_tensors, of_chunks = (x.result().argmax for x in pickle.loads(path.read_bytes()))
    assert torch.equal(of_tensors, torch.full([4], 12))
    assert of_chunks.compute().tolist() == [12] * 4
