"""PyTorch's and CuPy's arrays, used in place. devices/test_cuda.py also runs these on fakes."""

import contextlib

import numpy as np
import pytest
from support.gpus import open_for_test
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold import gpu
from warpfold.devices import autotuning
from warpfold.devices.base import DeviceError

VALUES = np.random.default_rng(0).integers(-99, 99, (37, 1000)).astype(np.float32)


class Torch:
    def __init__(self):
        self.module = torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("needs a build of PyTorch with CUDA")
        self.kind = torch.Tensor

    def put(self, values):
        return self.module.tensor(values, device="cuda")

    def get(self, array):
        return array.cpu().numpy()

    def copy(self, target, source):
        target.copy_(source)

    def new_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.kind, self.put = self.module.ndarray, self.module.asarray
        self.copy = self.module.copyto

    def get(self, array):
        return array.get()

    def new_stream(self):
        return self.module.cuda.Stream(non_blocking=True)


@pytest.fixture(params=[Torch, CuPy])
def library(request):
    open_for_test("cuda")
    return request.param()


@gpu.kernel
def scale(x, out, factor):
    row, column = gpu.block_id(), gpu.thread_id()
    out[row, column] = x[row, column] * factor


@pytest.mark.parametrize("is_default_stream", [True, False])
def test_a_result_is_the_librarys_and_follows_earlier_work(library, is_default_stream):
    with contextlib.nullcontext() if is_default_stream else library.new_stream():
        x, source = library.put(np.zeros_like(VALUES)), library.put(VALUES)
        wf.sum(x, axis=1)  # Compiling would give the copy time to end.
        library.copy(x, source)
        result = wf.sum(x, axis=1)
        library.copy(x, library.put(-VALUES))
        assert type(result) is library.kind
        np.testing.assert_array_equal(library.get(result), VALUES.sum(1), strict=True)


def test_a_view_is_read_where_it_lies(library):
    result = wf.sum(library.put(VALUES)[3:, 1::3].T, axis=1)
    np.testing.assert_array_equal(library.get(result), VALUES[3:, 1::3].sum(0), strict=True)


def test_a_reversed_view():
    open_for_test("cuda")
    library = CuPy()
    result = wf.argmax(library.put(VALUES)[::-1, ::-2], axis=1)
    np.testing.assert_array_equal(library.get(result), VALUES[::-1, ::-2].argmax(1), strict=True)


def test_a_split_sum_has_no_axes_and_its_workspace_lasts(library):
    values = np.arange(300_000, dtype=np.float32) % 7
    x = library.put(values)
    results = [wf.sum(x[start:]) for start in (0, 4, 8)]
    assert [library.get(x)[()] for x in results] == [values[at:].sum() for at in (0, 4, 8)]


def test_a_repeated_call_reads_its_own_arguments_at_any_alignment(library):
    values, energy = VALUES.ravel(), fuse_strictly(lambda x, y: (x * y).sum())
    x = library.put(values)
    for a, b in [(0, 4), (4, 0), (1, 2), (3, 3), (8, 1)]:
        one, other = slice(a, a + 600), slice(b, b + 600)
        assert library.get(energy(x[one], x[other])) == values[one] @ values[other]
        assert library.get(wf.sum(x[one])) == values[one].sum()


@pytest.mark.parametrize(("dtype", "start"), [("u1", 5), ("f2", 3), ("f4", 0), ("f8", 1)])
def test_wide_loads_of_odd_rows_are_aligned(library, dtype, start):
    values = np.random.default_rng(0).integers(0, 99, (9, 2053)).astype(dtype)
    x, rows = library.put(values), values[1:, start:]
    assert "loads of 16 B" in fuse_strictly(lambda x: x.max(1)).explain(x[1:, start:]).details
    np.testing.assert_array_equal(library.get(wf.argmax(x[1:, start:], 1)), rows.argmax(1))
    below = fuse_strictly(lambda x: x.max(1, keepdims=True) - x)
    np.testing.assert_array_equal(library.get(below(x)), below.__wrapped__(values))


def test_an_automatic_tuning_is_timed_once_and_kept(library, monkeypatch):
    timed, seconds = [], autotuning._seconds

    def favouring_wide_rows(device, call, tuning):
        timed.append(tuning)
        return seconds(device, call, tuning) + 1e3 * (tuning.k_cluster != 64)

    monkeypatch.setattr(autotuning, "_seconds", favouring_wide_rows)
    monkeypatch.setattr(autotuning, "_MOST_TRIALS", 4)
    values = VALUES[: 5 + isinstance(library, Torch), :128]
    x, peaks = library.put(values), fuse_strictly(lambda x: x.argmax(1))
    with wf.options(tuning="auto"):
        np.testing.assert_array_equal(library.get(peaks(x)), values.argmax(1))
        assert "by 64 threads" in peaks.explain(x).details
    assert len(timed) == len(set(timed)) == 5


def test_groups_are_read_in_place_under_an_automatic_tuning(library, monkeypatch):
    @wf.fuse(strict=True, as_numpy=True)
    def below_peak(x, by):
        return wf.reduce(x, "max", 0, by=by, groups=3)[by] - x

    monkeypatch.setattr(autotuning, "_MOST_TRIALS", 1)
    values, labels = VALUES[:, :5], np.arange(len(VALUES)) % 3
    with wf.options(tuning="auto"):
        found = below_peak(library.put(values), library.put(labels))
    np.testing.assert_array_equal(library.get(found), below_peak(values, labels))


def test_out_is_filled_with_a_cast(library):
    whole = library.put(np.zeros(74))
    out = whole[::2]
    assert wf.sum(library.put(VALUES), axis=1, out=out) is out
    assert library.get(whole).reshape(37, 2).T.tolist() == [VALUES.sum(1).tolist(), [0] * 37]


def test_empty_arrays(library):
    assert library.get(wf.sum(library.put(VALUES[:0]), axis=1)).shape == (0,)
    assert library.get(wf.sum(library.put(VALUES[:, :0]), axis=1)).tolist() == [0] * 37


def test_a_kernel_writes_in_place(library):
    out = library.put(np.zeros_like(VALUES))
    scale(library.put(VALUES), out, np.float32(3), grid=37, block=1000)
    np.testing.assert_array_equal(library.get(out), VALUES * 3)


def test_two_libraries_in_one_call_are_refused():
    open_for_test("cuda")
    with pytest.raises(DeviceError, match=r"PyTorch on cuda:0 .* CuPy on cuda:0.*from_dlpack"):
        fuse_strictly(lambda a, b: (a * b).sum())(Torch().put(VALUES), CuPy().put(VALUES))


def test_an_accumulator_reads_pieces_in_place_and_keeps_its_state_on_the_host(library):
    for axis in 1, None:
        accumulator = wf.Accumulator("sum", axis)
        accumulator.update(library.put(VALUES))
        accumulator.update(VALUES)
        np.testing.assert_array_equal(accumulator.result(), 2 * VALUES.sum(axis), strict=True)


def test_labels_on_the_host_are_looked_up_by_an_index_on_the_device(library):
    dates = np.datetime64("2024-01-01") + np.arange(1000)
    found = fuse_strictly(lambda x, dates: dates[x.argmax(1)])(library.put(VALUES), dates)
    np.testing.assert_array_equal(found, dates[VALUES.argmax(1)], strict=True)
