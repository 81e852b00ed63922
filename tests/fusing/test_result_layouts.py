"""A computed array lies in memory as NumPy's would, which decides if a reshape is a view."""

import numpy as np
import pytest
from fusing.oracle import assert_same, compiled, snapshot
from support.tracing import fuse_strictly

import warpfold as wf

CUBE = np.arange(120.0).reshape(4, 5, 6) % 7
LAYOUTS = {
    "C": CUBE,
    "Fortran": np.asfortranarray(CUBE),
    "rotated": CUBE.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "with gaps": np.asfortranarray(np.repeat(CUBE, 2, 1))[:, ::-2],
    "broadcast": np.broadcast_to(CUBE[0], CUBE.shape),
    "swapped": CUBE.astype(">f8"),
}
#: `x` has each layout in turn, and `c` is in C order.
STEPS = """
x + 1, x * c, c - x, x + x[0], x.T + 1, (x + 1).T * c.T, np.exp(x)[1:] * 2, x * 1j
x - x.mean(), (x - x.max()).T.cumsum(0), c / c.sum(), x[1, 2] * c
np.where(x > 1, x, 0), np.where(x > 1, c, x), np.where(c > 1, x, x), x.clip(1, c), x.round(1)
x.copy(), np.copy(x), np.array(x), x.copy("F"), x.astype("f4"), x.astype(int, "C"), x.copy("A")
np.ones_like(x + 1), np.zeros_like(x), np.full_like(x.T, 2), np.zeros_like(x.swapaxes(0, 1) * 2)
x.astype(">f4"), np.asarray(x, ">f8").T, np.asarray(x, float), x.flatten(), x[x > 1]
np.concatenate([x, x]), np.concatenate([x, c], 1), np.stack([x, x], 1), np.array([x, x])
np.hstack([x[0].T, x[1].T]), np.column_stack([x[0], c[0]]), np.stack([c, c], -1), np.append(x, x, 0)
x[:, [1, 0]], x[..., [1, 0]], x[[2, 0]], x[1:, 3, [4, 0, 1]], x[[0, 1], :, [1, 0]]
x.take([1, 0], 1), np.take_along_axis(x, x.argmax(1, keepdims=True), 1), x[:, c[0].argmin(0)]
x.sum(0), x.max(1), x.mean(2, keepdims=True), x.std(1), x.argmax(1), np.nanmean(x, 0), x.any(1)
x.cumsum(0), np.maximum.accumulate(x, 1), np.diff(x, axis=1), np.linalg.norm(x, axis=1)
np.roll(x, 1, 1), np.roll(x, 1), np.pad(x, 1), np.tile(x, 2), x.repeat(2, 1), np.tril(x)
np.pad(x, 1, "reflect"), np.pad(x, 2, "wrap"), *np.gradient(x), np.gradient(x, axis=1, edge_order=2)
np.insert(x, 1, 0, 1), np.insert(x, 4, 0, 1), np.select([x > 1], [x]), np.nan_to_num(x)
np.isin(x, [1]), np.einsum("ijk,ijk->ki", x, x), np.einsum("ijk,k->ji", c, c[0, 0])
x @ c[0, 0], np.outer(x[0], c[0, 0])
np.cross(x[:3], c[1:], axis=0), np.cross(x[..., :3], [[1, 2, 3]] * 5, axisc=1)
np.cross(x[..., 3:].reshape(2, 2, 1, 1, 5, 3), c[0, :, :3], axisc=2)
(x + 1).reshape(20, 6) * 2, (x + 1).reshape(4, 30, order="F") * 2, (x + 1)[:, None, 2] + 1
"""


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("steps", STEPS.strip().splitlines())
def test_a_result_has_numpy_s_strides_and_byte_order(steps, layout):
    def described(arrays):
        return [
            (x.dtype, [stride for stride, n in zip(x.strides, x.shape, strict=True) if n > 1])
            for x in arrays
        ]

    function, args = compiled(f"def f(x, c):\n return {steps}"), (LAYOUTS[layout], CUBE)
    fused, expected = fuse_strictly(function), function(*args)
    for _ in range(2):  # The second call may be a repeat.
        got = fused(*args) if "x[x > 1]" not in steps else wf.fuse(function)(*args)
        assert described(got) == described(expected)
        assert all(map(np.allclose, got, expected))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("order", "CFAK")
def test_astype_copies_for_an_order_even_if_told_not_to(order, layout):
    def function(x):
        given = [x, made := x + 1, made.T, made[:, ::2], x * 1j]
        return given, [y.astype(y.dtype, order, copy=False) for y in given]

    got, expected = (f(LAYOUTS[layout]) for f in (fuse_strictly(function), function))
    assert snapshot(got) == snapshot(expected)
    assert [x.strides for x in got[1]] == [x.strides for x in expected[1]]


def test_a_write_to_an_array_that_was_copied_for_its_order_leaves_the_argument():
    def function(x):
        y = x.T.astype(float, order="C", copy=False)
        y[0] = -1
        return y

    assert_same(function, CUBE)


@pytest.mark.parametrize(
    "steps",
    [
        "np.roll(x, 1, axis=()), np.einsum('ijk->kji', x, dtype=float), x",
        "np.angle(x > 1), np.sum(x[x > 1], where=None)",
        "np.tensordot(x, x, 3), np.isin(s, [1]), np.select([s > 0], [s]), np.full((), s)",
        "np.copy(s), np.roll(s, 1), np.tile(s, ()), np.pad(s, 1), np.broadcast_arrays(s, s + 1)",
        "type(np.empty_like(s))",
    ],
)
def test_a_result_has_numpy_s_class_dtype_and_aliases(steps):
    assert_same(compiled(f"def f(x):\n s = x.sum()\n return {steps}"), CUBE)


def test_a_masked_result_too():
    x = np.ma.masked_less(LAYOUTS["Fortran"], 2)
    function = compiled("def f(x, c):\n return x + c, x * 2, x[:, [1, 0]], x.copy()")
    for got, expected in zip(fuse_strictly(function)(x, CUBE), function(x, CUBE), strict=True):
        assert got.strides == expected.strides and got.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.broadcast_to(x.sum(), (2, 2)),
        lambda x: np.einsum("ijk,ijk->", x, x, optimize=True),
        lambda x: np.einsum("ijk->", x, optimize=True),
    ],
)
def test_a_result_made_of_one_number(function):
    got, expected = wf.fuse(function)(CUBE), function(CUBE)
    assert (type(got), got.flags.writeable) == (type(expected), expected.flags.writeable)
    assert np.array_equal(got, expected)


def test_a_byte_order_is_kept_beside_an_operand_whose_layout_is_not_known():
    def peaks(x):
        return np.take_along_axis(x, wf.argmax(x, 1, keepdims=True), 1)

    assert wf.fuse(peaks)(LAYOUTS["swapped"]).dtype == ">f8"
