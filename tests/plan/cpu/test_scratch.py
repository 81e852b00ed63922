"""A costly value that two stages of a pass need is computed once, where its rows fit."""

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.tracing import fuse_strictly


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1001,), (37, 12), (3, 100), (131, 1237), (5, 3, 4096)])
def test_a_softmax_has_the_bits_of_its_stored_steps(shape, dtype):
    x = sample(shape, dtype) / 64
    e = fuse_strictly(lambda x: np.exp(x - x.max(-1, keepdims=True)))(x)
    assert_same(fuse_strictly(softmax)(x), fuse_strictly(lambda e: e / e.sum(-1)[..., None])(e))


@pytest.mark.parametrize(("length", "is_kept"), [(4096, True), (100_000, False)])
def test_only_rows_that_fit_are_kept(length, is_kept):
    text = fuse_strictly(softmax).source(np.empty((64, length), "f4"))
    assert ("scratch" in text) == is_kept
    assert text.count("math.exp") == (2 if is_kept else 4)  # A loop, and its ragged end.


def clipped_mean(frames):
    return frames.mean(0, where=abs(frames - frames.mean(0)) <= frames.std(0))


@pytest.mark.parametrize("shape", [(40, 5), (40, 37), (100, 1237), (128, 3, 700)])
def test_a_quotient_is_kept_for_a_second_walk_down_columns(shape):
    raw, flat = sample(shape, "i2"), np.linspace(1, 2, shape[-1], dtype="f4")
    fused = fuse_strictly(lambda raw, flat: clipped_mean(raw / flat))
    np.testing.assert_array_max_ulp(fused(raw, flat), fuse_strictly(clipped_mean)(raw / flat))
    assert "scratch" in fused.source(raw, flat)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(40, 37), (33, 30_011)])
def test_a_column_s_deviation_is_computed_once_for_all_its_blocks(shape, dtype):
    def outliers(x, scale):
        is_far = abs(x - x.mean(-2, keepdims=True)) > x.std(-2, keepdims=True)
        return (is_far & (np.sqrt(scale) > 1.2)).sum(-2)

    x, scale = sample(shape, dtype), np.linspace(1, 2, shape[-1], dtype=dtype)
    fused = fuse_strictly(outliers)
    assert_same(fused(x, scale), outliers(x, scale))
    assert "steady" in fused.source(x, scale)
