"""Indexing, transposes, reshapes and joins inside `fuse`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from support.exact import assert_fuses, sample
from support.tracing import fuse_strictly

X = np.arange(120).reshape(4, 6, 5)

VIEWS = {
    "integers": lambda x: (x[1], x[-1, 2], x[1, 2, -3], x[np.int8(1)], x[np.array(1)]),
    "slices": lambda x: (x[1:3, ::-2, 4:0:-3], x[-99:99], x[3:1]),
    "new axes": lambda x: (x[None, ..., None, 1], x[()], x[...]),
    "transposes": lambda x: (x.T, x.mT, x.transpose(1, -1, 0), np.transpose(x, [2, 0, 1])),
    "moved axes": lambda x: (x.swapaxes(0, 1), np.moveaxis(x, 0, -1), np.rollaxis(x, 2)),
    "unit axes": lambda x: (np.expand_dims(x, (0, 2)), x[:1, :, :1].squeeze(), x[:1].squeeze(0)),
    "at least": lambda x: (np.atleast_3d(x[0]), np.atleast_2d(x[0, 0], x[0, 0, 0], [1, 2])),
    "flips": lambda x: (np.flip(x), np.flip(x, (0, -1)), np.flipud(x), np.fliplr(x)),
    "reshapes": lambda x: (x.reshape(8, -1), x.reshape((2, 2, 30)), x.ravel(), x.flatten()),
    "fortran order": lambda x: (x.reshape(8, 15, order="F"), x.ravel("F"), x.flatten("F")),
    "joined axes that no stride walks": lambda x: (x.T.ravel(), x[:, 1:, ::2].reshape(20, 3)),
    "regrouped across axes": lambda x: x.T.reshape(8, 15).sum(0),
    "slice of joined axes": lambda x: (x.T.ravel()[7:90:4], x.T.ravel()[::-1], x.T.ravel()[17]),
    "index in joined axes": lambda x: (x % 17).T.reshape(5, -1).argmax(1),
    "two different regroupings": lambda x: x.T.ravel() - x.swapaxes(0, 1).ravel(),
    "reshape of a broadcast": lambda x: (x + x[0, :, :1]).reshape(15, 8).max(1),
    "broadcast": lambda x: np.broadcast_to(x[:, :1], (2, 4, 3, 5)).reshape(6, -1),
    "iteration": lambda x: [row.sum() for row in x],
    "diff": lambda x: (np.diff(x * x), np.diff(x * x, 2, 1), np.diff(x, 0), np.diff(x, 9)),
    "diff of bool": lambda x: np.diff(x % 3 == 0, axis=0),
    "diff with ends": lambda x: np.diff(x, axis=1, prepend=0.5, append=x[:, :2]),
    "concatenate": lambda x: np.concatenate([x, x[:, :0], x[:, :2] * 0.5, np.ones((4, 1, 5))], 1),
    "concatenate flat": lambda x: np.concatenate([x.T, [7]], None, dtype="f4"),
    "concatenate rows": lambda x: np.concatenate(x),
    "stack": lambda x: (np.stack([x, -x], -1), np.stack([x.min(), x.max(), 3])),
    "reduction of a join": lambda x: np.concatenate([x, -x])[1:-1].argmin(0),
}


@pytest.mark.parametrize("name", VIEWS)
def test_view(name):
    assert_fuses(VIEWS[name], X)


@settings(max_examples=25)
@given(st.data())
def test_any_sequence_of_views(data):
    steps, x = [], X
    for _ in range(data.draw(st.integers(2, 5))):
        rows = [n for n in range(1, x.size + 1) if x.size % n == 0] or [1]
        steps.append(
            data.draw(
                basic_indices(x.shape, min_dims=1, allow_newaxis=True).map(lambda k: lambda a: a[k])
                | st.permutations(range(x.ndim)).map(lambda order: lambda a: a.transpose(order))
                | st.sampled_from(rows).map(lambda n: lambda a: a.reshape(n, -1))
                | st.just(lambda a: a * 3 + np.flip(a))
            )
        )
        x = steps[-1](x)

    def program(a):
        for step in steps:
            a = step(a)
        return a, a.sum(-1)

    assert_fuses(program, X)


def test_attributes_are_plain_python_values():
    def describe(x):
        own = x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, len(x)
        return own, np.shape(x), np.ndim(x), np.size(x, 1), np.result_type(x, 1.0)

    assert_fuses(describe, sample((3, 4), "i2"))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x[4], IndexError),
        (lambda x: x[0, 0, 0, 0], IndexError),
        (lambda x: x[..., ...], IndexError),
        (lambda x: x[1.0], IndexError),
        (lambda x: x["name"], IndexError),
        (lambda x: x[::0], ValueError),
        (lambda x: x.reshape(7, -1), ValueError),
        (lambda x: x.transpose(0, 0, 1), ValueError),
        (lambda x: x.swapaxes(0, 3), np.exceptions.AxisError),
        (lambda x: x.squeeze(0), ValueError),
        (lambda x: x[0, 0].mT, ValueError),
        (lambda x: np.fliplr(x[0, 0]), ValueError),
        (lambda x: np.broadcast_to(x, (6, 5)), ValueError),
        (lambda x: np.concatenate([x, x.T]), ValueError),
        (lambda x: np.concatenate([x * 0.5], dtype=int), TypeError),
        (lambda x: np.stack([x, x[1:]]), ValueError),
        (lambda x: np.diff(x, -1), ValueError),
        (lambda x: np.diff(x.sum()), ValueError),
        (lambda x: list(x.sum()), TypeError),
    ],
)
def test_errors_are_numpy_s(function, error):
    for version in (function, fuse_strictly(function)):
        with pytest.raises(error):
            version(X)
