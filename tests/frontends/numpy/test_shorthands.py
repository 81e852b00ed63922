"""The NumPy functions that are traced as views, joins and sums."""

import numpy as np
import pytest
from support.exact import assert_fuses
from support.tracing import fuse_strictly

X = np.arange(60).reshape(3, 4, 5) ** 2 % 23


def copied_where_odd(x):
    d = x * 2
    np.copyto(d, x[0], where=x % 2 == 1)
    np.copyto(d[0], 7)
    return d


def written_through_a_split(x):
    d = x * 2
    np.split(d, 2, axis=1)[1][...] = 0
    np.tile(d, 1)[...] = np.roll(d, 0)[...] = np.pad(d, 0)[...] = np.repeat(d, 1, 0)[...] = 1
    return d


SHORTHANDS = {
    "hstack": lambda x: (np.hstack([x, x[:, :1]]), np.hstack([0.5, x[0, 0]])),
    "vstack": lambda x: np.vstack([np.zeros(5), x[0]]),
    "columns": lambda x: (np.column_stack([x[0, :, 0], x[1]]), np.dstack([x[0], x[1]])),
    "append": lambda x: (np.append(x[0], 7), np.append([[0] * 5], x[0], axis=0)),
    "insert": lambda x: (np.insert(x, 0, 0.5, axis=1), np.insert(x[0], -1, x[1, :, 0], axis=1)),
    "insert several": lambda x: np.insert(x[0], 3, [8, 9]),
    "roll": lambda x: (np.roll(x, 7), np.roll(x, (-1, 6), (0, 2))),
    "pad": lambda x: (
        np.pad(x[0], ((1, 0), (2, 1)), constant_values=(8, 9)),
        np.pad(x[0], 1, "edge"),
    ),
    "repeat": lambda x: (x.repeat(2, axis=1), np.repeat(x[0], 2), np.tile(x[0], (2, 1, 3))),
    "split": lambda x: (np.split(x, [1, -1], 2), np.array_split(x, 2), np.unstack(x, axis=1)),
    "only a split is a view": written_through_a_split,
    "broadcast": lambda x: np.broadcast_arrays(x[:, :1], np.arange(4)[:, None]),
    "meshgrid": lambda x: np.meshgrid(x[0, 0], [1, 2], x[:, 0, 0]),
    "sparse grid": lambda x: np.meshgrid(x[0, 0], x[:, 0, 0], indexing="ij", sparse=True),
    "ediff1d": lambda x: (np.ediff1d(x), np.ediff1d(x[0], to_begin=0, to_end=[1, 2])),
    "gradient": lambda x: (np.gradient(x), np.gradient(x[:2].astype("u1"), 0.3, axis=0)),
    "gradient by axis": lambda x: np.gradient(x.astype("f4"), 0.1, np.float64(3), axis=(2, 0)),
    "gradient of second order": lambda x: np.gradient(x[0].astype("f4"), 0.7, edge_order=2),
    "gradient by a computed spacing": lambda x: np.gradient(x[0, 0], x.mean()),
    "trapezoid": lambda x: (np.trapezoid(x, dx=2), np.trapezoid(x, x[0, :, 0], axis=1)),
    "trapezoid on a grid": lambda x: np.trapezoid(x, x[0]),
    "triangles": lambda x: (np.tril(x), np.triu(x > 5, 1), np.tril(x[0, 0], -1)),
    "isin": lambda x: (np.isin(x, [1, 2, 12]), np.isin(np.arange(9), x[0], invert=True)),
    "copyto": copied_where_odd,
    "einsum": lambda x: (np.einsum("tij,i->jt", x, x[0, :, 0]), np.einsum("ijk->kji", x)),
    "einsum of three": lambda x: np.einsum("...j, ...j, j -> ...", x, x[0], np.ones(5)),
    "einsum with no arrow": lambda x: (np.einsum("b...,a", x, x[0, 0]), np.einsum("ij,ij", *x[:2])),
    "einsum wraps": lambda x: np.einsum("ijk->j", x.astype("i1")),
    "tensordot": lambda x: (np.tensordot(x, x[0]), np.tensordot(x[0].T, x, ([1, 0], [1, 2]))),
    "cross": lambda x: (np.cross(x[..., :3], [1, 2, 3]), np.cross(x, x[::-1] ** 2, axis=0)),
    "cross onto an axis": lambda x: np.cross(x.astype("i1"), x[0, 1, :3], axisa=0, axisc=1),
    "polyval": lambda x: (np.polyval([2, 0, -1], x), np.polyval(x[0, 0].astype("f4"), 0.3)),
    "polyval of rows": lambda x: np.polyval(x[1], x / 7),
    "inner": lambda x: (np.inner(x, x[0, 0]), np.inner(2, x[0])),
}


@pytest.mark.parametrize("name", SHORTHANDS)
def test_shorthand(name):
    assert_fuses(SHORTHANDS[name], X)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_with_an_array_s_own_elements(mode):
    def padded(x):
        lines = (x[0, 0, :length] for length in (1, 2, 5))
        return (
            [np.pad(line, (width, 17 - width), mode) for line in lines for width in (0, 4, 5)],
            np.pad(x, ((0, 0), (2, 1), (3, 0)), mode),
            np.pad(x[0], ((9, 1), (2, 13)), mode),
            np.pad(x.reshape(3, 2, 2, 5), (0, 1), mode),
            np.pad(x[:0], ((0, 0), (1, 1), (0, 0)), mode),
        )

    assert_fuses(padded, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.einsum("ij->i", x),
        lambda x: np.einsum("ijkl...", x),
        lambda x: np.einsum("i...->i", x),
        lambda x: np.einsum("ijk->ii", x),
        lambda x: np.einsum("ijk->m", x),
        lambda x: np.einsum("ijk,i", x),
        lambda x: np.einsum("i1k", x),
        lambda x: np.einsum("ijk,i", x, x[0, 0]),
        lambda x: np.tensordot(x, x[0].T),
        lambda x: np.split(x, 2),
        lambda x: np.pad(x, -1),
        lambda x: np.pad(x, -1, "wrap"),
        lambda x: np.pad(x[:0], 1, "reflect"),
        lambda x: np.pad(x, 1, "wrap", constant_values=1),
        lambda x: np.gradient(x[:2], edge_order=2),
        lambda x: np.meshgrid(x, indexing="yx"),
    ],
)
def test_what_numpy_rejects_is_rejected(function):
    for call in (function, fuse_strictly(function)):
        with pytest.raises(ValueError):
            call(X)


def test_cross_takes_no_tuple_for_an_axis():
    with pytest.raises(TypeError):
        fuse_strictly(lambda x: np.cross(x, x, axisa=(0,), axisb=0))(X)
