"""Arrays that touch protected pages: a kernel that went past either end would crash."""

import ctypes
import functools
import math
import mmap

import numpy as np
import pytest
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.runtime import program


def fenced(shape, dtype, *, at_end):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, mmap.PAGESIZE + room):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (room - size) * at_end
    x = memory[start : start + size].view(dtype).reshape(shape)
    x[...] = np.random.default_rng(0).integers(0, 100, shape)
    return x


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(37, 3), (5, 7), (41, 67), (300_001, 5)], ids=str)
@pytest.mark.parametrize("step", [1, -1, 2])
def test_no_kernel_reads_outside_its_array(dtype, shape, step):
    for at_end in (False, True):
        x = fenced(shape, dtype, at_end=at_end)[:, ::step]
        for axis in (0, 1, None):
            np.testing.assert_allclose(wf.var(x, axis), x.var(axis, np.float64), rtol=1e-7)
            assert np.array_equal(wf.cumsum(x, axis, np.int32), x.cumsum(axis, np.int32))


def test_an_empty_array_is_never_read():
    full = fenced((4,), np.float32, at_end=True)
    empty = np.ndarray((0,), np.float32, full, offset=full.nbytes)
    assert empty.ctypes.data == full.ctypes.data + full.nbytes
    assert np.isnan(wf.var(empty))
    assert np.isnan(wf.var(empty.reshape(3, 0), axis=1)).all()


def check(function, *arrays):
    """The data are small integers, so NumPy is a good reference even in narrow floats."""
    for ours, numpys in zip(fuse_strictly(function)(*arrays), function(*arrays), strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=1e-3)


@pytest.fixture(params=[False, True], ids=["at the start", "at the end"])
def array(request, monkeypatch):
    """Makes inputs against a protected page, where results and temporaries are put too."""

    def allocate(shape, dtype, strides):
        return np.ndarray(shape, dtype, fenced(shape, dtype, at_end=request.param), 0, strides)

    monkeypatch.setattr(program, "_allocation", lambda x: (allocate, x.shape, x.dtype, x.strides))
    program.program_for.cache_clear()
    request.addfinalizer(program.program_for.cache_clear)
    return functools.partial(fenced, at_end=request.param)


LAYOUTS = {
    "bool": lambda array: array((9, 131), bool),
    "reversed int8": lambda array: array((9, 131), np.int8)[::-1, ::-1],
    "every third int16": lambda array: array((9, 130), np.int16)[:, ::3],
    "float16 columns": lambda array: array((131, 9), np.float16).T,
    "swapped": lambda array: array((9, 35), ">f8"),
    "packed field": lambda array: array((9, 35), "u1,f4")["f1"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_narrow_dtypes(array, layout):
    check(lambda x: (x.max(0), x.argmin(1), x.any(), np.where(x > 0, x, 1)), LAYOUTS[layout](array))


@pytest.mark.parametrize("shape", [(3, 5), (41, 67)], ids=str)
def test_scans_and_their_stores(array, shape):
    def scans(x):
        return np.maximum.accumulate(x[:, ::-1], 1), x[::-1].cumsum(0, x.dtype)

    check(scans, array(shape, np.int16))


def test_the_states_of_a_split_pass(array):
    check(lambda x: (x.cumsum(dtype=np.int32), x.argmax()), array((3_000_017,), np.uint8))


@pytest.mark.parametrize("axis", [0, 1])
def test_weights_and_masks(array, axis):
    def weighted(x, weights, mask):
        return np.average(x, axis, weights), x.sum(axis, where=mask)

    shape = (41, 67)
    check(weighted, array(shape, np.float32), array((shape[axis],), np.uint8), array(shape, bool))


def test_stages_joins_and_writes(array):
    def edited(x):
        centred = x - x.max(1, keepdims=True)
        centred[1:, 2:] = x[:-1, :-2]
        return centred, np.diff(x).sum(0), np.concatenate([x, x[:, ::-1]], 1).max(1)

    check(edited, array((41, 67), np.float32))


def test_indices_also_those_out_of_bounds(array):
    def pick(x, at):
        return x[np.arange(len(x)), at], x[0][at]

    x, at = array((41, 101), np.float32), array((41,), np.int32)
    check(pick, x, at)
    for outside in 101, -102, 2**31 - 1:
        at[0] = at[-1] = outside
        with pytest.raises(IndexError):
            fuse_strictly(pick)(x, at)


def test_medians_of_many_short_groups(array):
    x, labels = array((12_001,), np.float32), array((12_001,), np.int32)
    labels[labels == 0] = 1
    labels[:3] = 0  # The first group is shorter than a vector.
    found = wf.reduce(x, "median", by=labels, groups=101)
    np.testing.assert_equal(found, [*(np.median(x[labels == k]) for k in range(100)), np.nan])
