"""Arrays that touch protected pages: a kernel that reads past either end would crash."""

import ctypes
import math
import mmap

import numpy as np
import pytest

import warpfold as wf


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
