"""`vector.load` and `store` are right at any alignment and stride, with and without a mask."""

import numpy as np
from support.exact import assert_same

from warpfold import gpu, vector


@gpu.kernel
def move(*pairs):
    i = gpu.thread_id()
    for x, out in pairs:
        width = 16 // x.dtype.itemsize
        lanes, tile = vector.from_elements(range(width)), gpu.shared(8 * (width + 1), x.dtype)
        # Only some threads' starts are aligned.
        start = i * (width + 1)
        vector.store(vector.load(x, i, width), tile, start)
        vector.store(vector.load(tile, start, width), out[0], start)
        rest = x[i:][: width + 1 - i % 4]
        ragged = vector.load(rest, 0, width, mask=lanes < len(rest), fill=99)
        vector.store(ragged, out[1], start, mask=lanes != i - 1)


def moved(x):
    width = 16 // x.itemsize
    out = np.zeros((2, 8, width + 1), x.dtype)
    for i in range(8):
        out[:, i, :width] = x[i : i + width]
        out[1, i, width + 1 - i % 4 : width] = 99
        out[1, i, np.arange(width + 1) == i - 1] = 0
    return out.reshape(2, -1)


def test_runs_at_every_alignment_and_stride():
    numbers = np.arange(1, 49)
    arrays = [numbers.astype("f4"), numbers.astype("f2"), numbers.astype("i4")[::-2]]
    outs = [np.zeros_like(moved(x)) for x in arrays]
    move(*zip(arrays, outs, strict=True), block=8)
    for x, out in zip(arrays, outs, strict=True):
        assert_same(out, moved(x))


@gpu.kernel
def blocks(x, flags, out):
    i = gpu.thread_id()
    large = vector.load(x[:, 1:], (3 * i, 0), (3, 24))
    vector.store(large, out, (3 * i, 1), mask=vector.load(flags, i, 24))


def test_large_blocks_of_a_slice():
    x, flags = np.arange(6 * 25).reshape(6, 25), np.arange(25) % 5 > 0
    blocks(x, flags, out := np.zeros_like(x), block=2)
    kept = np.repeat([flags[:24], flags[1:]], 3, axis=0)
    assert_same(out, np.pad(x[:, 1:] * kept, ((0, 0), (1, 0))))
