"""In-place steps on intermediates, seen through every view that NumPy would share."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from support.exact import assert_fuses, sample
from support.tracing import fuse_strictly

import warpfold as wf

X = sample((6, 6))

#: Each is run with `x` an argument and `d` a new array. The test compares `d`, and `v` if set.
STEPS = [
    "v = d; d -= x.max(0); d *= 2; d //= 3; d **= 2",
    "d[d < 0] = 0",
    "v = d.reshape(-1)[2:10:2]; d.fill(x.max())",
    "d[x[:, 0] > 0] = x.max()",
    "d[np.eye(6, dtype=bool)] = np.nan",
    "d[2] = 1; d[:, -1] = x[0]; d[3, 4] = 7",
    "d[::-2, 1::3] = x[:3, :2]",
    "d[1:] += d[:-1]",
    "d[1:] = d[:-1]",
    "d[...] = d.T",
    "d += d.T",
    "d[0, 0] += 5; d[1] *= 2",
    "d[0], d[1] = d[1], d[0]",
    "d[0, 0], d[1, 1] = d[1, 1], d[0, 0]",
    "d[4:2] = 1; d[0] = [1, 2, 3, 4, 5, 6]; d[1] = x[None, None, 2]",
    "d.fill(3)",
    "v = d[1:4]; d += 1",
    "v = d[1:4]; v += 1",
    "v = d.T[::2][:, 1]; v[1:] = 0; d *= 2",
    "v = d[2:]; d[:4] = 0",
    "v = d.reshape(4, 9); v[1] = 0; d[0] = 1",
    "v = d.ravel(); v[::7] = 0",
    "v = d[1, 2]; d += 1",
    "v = d[np.array(1)]; v += 1; d[np.array(2)] *= 2",
    "v = d[None][np.array(0), x[0].argmax()]; v += 1",
    "np.fill_diagonal(d, [1, 2]); np.fill_diagonal(d[1:], x); np.fill_diagonal(d, [])",
    "np.logical_xor.accumulate(x > 0, out=d); np.logical_or.reduce(x > 30, out=d[0])",
    "v = d[1, 2, ...]; d += 1; v = v + 0",
    "v = d[1, 2, ...]; v += 1; v = v + 0",
    "v = np.broadcast_to(d[0], (2, 6)); d += 1",
    "v = d.view('i8'); d += 1",
    "v = d[1:].view('u8'); v &= 2**63 - 1",
    "v = d.copy(); v += 1",
    "v = copy.copy(d[1:]); v += 1",
    "v = copy.deepcopy(x); v += 1",
    "v = d.flatten(); v += 1",
    "v = d.astype('f8'); v += 1",
    "v = d.astype('f8', copy=False); v += 1",
    "v = d.sum(0); d += 1",
    "v = s = d.sum(); s += 1",
    "v = d.astype('i2'); v[0] = 2.7; v[1] = d[1] / 4",
    "v = d.astype('f4'); v += d / 3",
    "for row in d: row -= row.max()",
    "np.negative(d, out=d, where=x > 0); np.clip(d, -9, 9, out=d)",
    "v = np.sum(x, 0, out=d[2]); x.max(1, out=d[:, 0])",
    "v = np.divmod(x, 4, out=(None, d))[0]",
    "d[0] = np.inf; np.nan_to_num(d, copy=False)",
]


def program(steps):
    names = {"np": np, "copy": copy}
    lines = ["def run(x):", "d, v = x * 2, None", *steps.splitlines(), "return d, v"]
    exec("\n    ".join(lines), names)
    return names["run"]


@pytest.mark.parametrize("steps", STEPS)
def test_steps(steps):
    assert_fuses(program(steps), X, signed_zeros=False)


@settings(max_examples=20)
@given(st.lists(st.tuples(basic_indices((6, 6)), st.booleans()), min_size=1, max_size=3))
def test_any_writes(writes):
    def run(x):
        d = x * 2
        view = d[1:, ::-1]
        for key, is_constant in writes:
            d.T[key] = 9 if is_constant else d[key] + x[key]
        return d, view.sum(0)

    assert_fuses(run, X, signed_zeros=False)


@pytest.mark.parametrize(
    "steps",
    [
        "v = d.T.reshape(-1); v[0] = 1",
        "v = d[:, :4].reshape(-1); d += 1",
        "v = d[:, 0].ravel(); v += 1",
        "d = x.T * 2; v = d.reshape(-1); d[...] = x",
        "d = x.T * 2; d[...] = x; d = d + 1; v = d.reshape(-1); v += 1",
    ],
)
def test_a_write_is_refused_where_numpy_might_have_copied(steps):
    with pytest.raises(wf.TraceError, match="reshape"):
        fuse_strictly(program(steps))(X)


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ("d[0] = x", ValueError),
        ("d[6] = 0", IndexError),
        ("d[x[0, :3] > 0] = 0", IndexError),
        ("np.broadcast_to(d, (2, 6, 6))[0] = 1", ValueError),
        ("d.astype('u1')[0] = 300", OverflowError),
        ("d.sum(0, out=d)", ValueError),
    ],
)
def test_errors_are_numpy_s(steps, error):
    for version in (program(steps), fuse_strictly(program(steps))):
        with pytest.raises(error):
            version(abs(X))


def test_a_view_of_a_scalar_is_a_copy():
    def function(x):
        total = x.sum()
        boxed = total.reshape(1)
        boxed += 1
        return total, boxed

    assert_fuses(function, np.arange(4))


def test_a_fortran_order_copy_is_not_written_through_a_reshape():
    def function(x):
        d = x.copy(order="F")
        d.reshape(-1)[0] = 99
        return d

    with pytest.raises(wf.TraceError, match="might have copied"):
        fuse_strictly(function)(np.ones((2, 3)))
