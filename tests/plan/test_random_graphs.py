"""Random chains of scans, reductions, views and joins. Integers make every plan's answer exact."""

import random

import numpy as np
import pytest

import warpfold as wf
from warpfold.plan import bands, passes, split, storage
from warpfold.runtime.program import program_for

EXTENTS = (1, 2, 3, 5, 8, 17, 33, 70, 301)


def scan(x, draw):
    axis = draw.choice([None, *range(x.ndim), *range(x.ndim)])
    if axis is None:
        return x.cumsum().reshape(x.shape if draw.random() < 0.5 else -1)
    ufunc = draw.choice([np.add, np.maximum, np.bitwise_xor])
    if draw.random() < 0.25:
        return np.flip(ufunc.accumulate(np.flip(x, axis), axis), axis)
    return ufunc.accumulate(x, axis)


def reduction(x, draw):
    name = draw.choice(["sum", "max", "argmax"])
    axes = tuple(axis for axis in range(x.ndim) if draw.random() < 0.5)
    axis = axes if name != "argmax" else draw.choice([None, *range(x.ndim)])
    return getattr(x, name)(axis, keepdims=draw.random() < 0.6)


def view(x, draw):
    if draw.random() < 0.3:
        return x.transpose(draw.sample(range(x.ndim), x.ndim))
    if draw.random() < 0.3 and x.ndim > 1:
        return x.reshape(draw.choice([(len(x), -1), (-1, x.shape[-1])]))
    keys = [slice(None), slice(None), -1, 0, slice(-1), slice(1, None), slice(None, None, -1)]
    return x[tuple(draw.choice(keys if extent > 1 else keys[:4]) for extent in x.shape)]


def join(x, draw):
    axis, how = draw.randrange(x.ndim), draw.random()
    if how < 0.3:
        return np.roll(x, draw.choice([0, 1, -2]), axis)
    if how < 0.4:
        return np.pad(x, 1)
    edge = x[(*[slice(None)] * axis, slice(draw.choice([0, 1, 1, None])))]
    return np.concatenate(draw.sample([edge * 2, x], 2), axis)


def analysis(x, seed):
    draw, values = random.Random(seed), [x]
    for _ in range(draw.randint(2, 6)):
        x = draw.choice([y for y in values[-2:] if y.ndim] or values[:1])
        step = draw.choice([scan, scan, reduction, reduction, view, join, None])
        if step:
            values.append(step(x, draw))
        if step is None or draw.random() < 0.4:
            fitting = [y for y in values if broadcasts(y.shape, values[-1].shape)]
            values.append(values[-1] * 3 - draw.choice(fitting))
    return [values[-1], *(y for y in values[1:-1] if draw.random() < 0.3)]


def broadcasts(a, b):
    pairs = list(zip(a[::-1], b[::-1], strict=False))
    fits = len(a) <= len(b) and all(m in (1, n) for m, n in pairs)
    return fits or (len(a) >= len(b) and all(n in (1, m) for m, n in pairs))


def check(seed, most):
    draw = random.Random(-seed)
    shape = [draw.choice(EXTENTS) for _ in range(draw.randint(1, 3))]
    while np.prod(shape) > most:
        shape[int(np.argmax(shape))] //= 2
    if draw.random() < 0.5:
        shape[draw.randrange(len(shape))] *= most // int(np.prod(shape))
    x = np.random.default_rng(seed).integers(-9, 10, shape)
    x = np.asfortranarray(x) if draw.random() < 0.3 else x
    for result, expected in zip(wf.fuse(analysis)(x, seed), analysis(x, seed), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True, err_msg=f"seed {seed}")


@pytest.fixture
def as_if_large(monkeypatch):
    """Small arrays get the chunks and bands that large ones do."""
    monkeypatch.setattr(split, "_CHUNK_BYTES", 256)
    monkeypatch.setattr(split, "_MOST_WORKSPACE", 1 / 4)
    monkeypatch.setattr(bands, "_LEAST_BYTES", 64)
    monkeypatch.setattr(bands, "_SHARE", 1 / 4)
    monkeypatch.setattr(storage, "_LEAST_ELEMENTS", 64)
    monkeypatch.setattr(passes, "_CACHED_ROW_BYTES", 4096)
    yield
    program_for.cache_clear()


@pytest.mark.parametrize("seed", range(40))
def test_on_the_cpu(seed, as_if_large):
    check(seed, 20_000)


@pytest.mark.parametrize("seed", range(40, 52))
def test_on_the_simulator(seed, as_if_large):
    with wf.options(device="sim"):
        check(seed, 1500)
