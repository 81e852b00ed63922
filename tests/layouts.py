"""Random shapes, views and axes, large enough to be tiled, blocked and split in every way.

The data are small whole numbers, so NumPy's answers are exact.
"""

import math

import numpy as np

import warpfold as wf

# A polynomial hash changes if any element is skipped, repeated or out of order.
HASH = wf.Reducer(
    identity=(np.int32(0), np.int32(1)),
    lift=lambda x: (x.astype(np.int32), 31),
    combine=lambda p, q: (p[0] * q[1] + q[0], p[1] * q[1]),
    finish=lambda state: state[0],
)


def random_shape(random, large):
    rank = random.integers(1, 5)
    size = 2 ** random.uniform(*random.choice([(2, 14), large]))
    shape = [max(round(size**share), 1) for share in random.dirichlet(np.full(rank, 0.7))]
    return tuple(int(random.choice([n, 1 << n.bit_length() - 1], p=[0.8, 0.2])) for n in shape)


def random_array(random, shape, dtype):
    order = random.permutation(len(shape)) if random.random() < 0.4 else np.arange(len(shape))
    steps = random.choice([1, 2, -1, -3], len(shape), p=[0.8, 0.07, 0.1, 0.03])
    room = [shape[axis] * abs(steps[axis]) + (random.random() < 0.2) for axis in order]
    x = random.integers(0, 100, room, np.uint8).astype(dtype).transpose(np.argsort(order))
    return x[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]


def as_rows(x, axes):
    """The reduced axes as one, last."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)


def hash_rows(rows):
    powers = np.cumprod(np.full(rows.shape[-1], 31, np.int32), dtype=np.int32)
    powers = np.append(np.int32(1), powers[:-1])[::-1]
    return (rows.astype(np.int32) * powers).sum(-1, dtype=np.int32)


def sums(x, y, axes):
    return (x + y).sum(axes, dtype=np.int64), x.max(axes)


def moments(x, y, axes):
    return x.var(axes), y.mean(), np.sum(x, axes, np.float64, where=y > 30)


def heavy(x, y, axes):
    # Costly work gets narrower tiles and no unrolling.
    return (x % 7 + x // 3).sum(axes, dtype=np.int64), (x % 5).max(axes)


def chained(x, y, axes):
    above = x - x.min(axes, keepdims=True)
    return above * (y > 50), np.count_nonzero(above > y, axes)


def check_random_layout(seed, large):
    """`large` is the range of the larger sizes, in powers of two."""
    random = np.random.default_rng(seed)
    shape, dtype = random_shape(random, large), random.choice(["u1", "i2", "f4", "f4", "f8"])
    axes = tuple(sorted(random.permutation(len(shape))[: random.integers(len(shape)) + 1].tolist()))
    x = random_array(random, shape, dtype)
    y = random_array(random, tuple(n if random.random() < 0.7 else 1 for n in shape), dtype)
    if seed % 6 == 0:
        np.testing.assert_array_equal(wf.reduce(x, HASH, axes), hash_rows(as_rows(x, axes)))
    elif seed % 6 == 1:
        # A single peak, anywhere, shows a wrong index where ties would hide it.
        x[np.unravel_index(random.integers(math.prod(shape)), shape)] = 101
        np.testing.assert_array_equal(wf.argmax(x, axes), as_rows(x, axes).argmax(-1))
    else:
        function = (sums, moments, heavy, chained)[seed % 6 - 2]
        expected = function(x.astype(np.float64), y.astype(np.float64), axes)
        tolerance = 1e-7 * (function is moments)
        for pair in zip(wf.fuse(function)(x, y, axes), expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=tolerance)
