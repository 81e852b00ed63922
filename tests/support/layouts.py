"""A reducer that shows the order of its elements, and its reference."""

import numpy as np

import warpfold as wf

# A polynomial hash changes if any element is skipped, repeated or out of order.
HASH = wf.Reducer(
    identity=(np.int32(0), np.int32(1)),
    lift=lambda x: (x.astype(np.int32), 31),
    combine=lambda p, q: (p[0] * q[1] + q[0], p[1] * q[1]),
    finish=lambda state: state[0],
)


def as_rows(x, axes):
    """The reduced axes as one, last."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)


def hash_rows(rows):
    powers = np.cumprod(np.full(rows.shape[-1], 31, np.int32), dtype=np.int32)
    powers = np.append(np.int32(1), powers[:-1])[::-1]
    return (rows.astype(np.int32) * powers).sum(-1, dtype=np.int32)
