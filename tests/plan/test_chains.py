"""Reductions that share a pass, feed each other, or come with full-size results."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.exact import assert_fuses, assert_same, sample
from support.tracing import fuse_strictly


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def three_stages(x, axis):
    below = x - x.max(axis, keepdims=True)
    scaled = below * below.sum(axis, keepdims=True)
    return scaled - scaled.min(axis, keepdims=True), scaled.sum(axis), below.min(axis)


GEOMETRIES = [
    ((1000,), None),
    ((37, 301), 1),
    ((37, 301), 0),
    ((1001, 3), 1),
    ((1001, 3), 0),
    ((3, 1001), 0),
    ((7, 5, 67), (0, 2)),
    ((7, 19, 67), 1),
    ((1, 50), 0),
    ((300, 5003), 1),
    ((100, 9001), 0),
    ((2, 400_003), 1),
    ((20_001, 40), 0),
]


@pytest.mark.parametrize(("shape", "axis"), GEOMETRIES, ids=str)
def test_each_stage_sees_the_whole_of_the_one_before(shape, axis):
    assert_fuses(three_stages, sample(shape, "i8"), axis)


@pytest.mark.parametrize("view", [np.transpose, np.flip, lambda x: x[::2, 1::3]])
def test_chains_over_views(view):
    assert_fuses(three_stages, view(sample((70, 301), "i8")), 1)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(axis):
    x = sample((37, 301), "f4") + 1000
    assert_same(
        fuse_strictly(softmax)(x / 8, axis),
        softmax(x.astype("f8") / 8, axis).astype("f4"),
        within=6,
    )


def test_layer_norm():
    def normalise(x, gain, bias):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1) * gain + bias

    x, gain, bias = sample((6, 7, 64)), sample(64, seed=1), sample(64, seed=2)
    np.testing.assert_allclose(
        fuse_strictly(normalise)(x, gain, bias), normalise(x, gain, bias), atol=1e-12
    )


CHAINS = {
    "reduction of a reduction": lambda x: x.sum(1).max(),
    "three deep": lambda x: x.reshape(4, 10, 40).max(2).sum(1).min(),
    "across axes": lambda x: (x - x.max(0)).sum(1),
    "both margins": lambda x: x - x.max(0) - x.min(1, keepdims=True) + x.sum(),
    "different axes": lambda x: (x.sum(0), x.sum(1), x.sum(), x.max(0)),
    "row results along columns": lambda x: (x - x.max(1)).sum(1),
    "reversed row results": lambda x: (x - x.max(1, keepdims=True)[::-1]).sum(1),
    "one row's result": lambda x: (x - x.max(1)[3]).sum(1),
    "shifted rows": lambda x: (x[1:] - x.max(1, keepdims=True)[:-1]).sum(1),
    "transposed use": lambda x: (x.T - x.max(1, keepdims=True)).sum(1),
    "transposed result": lambda x: (x - x.max(1, keepdims=True)).T,
    "outer product of results": lambda x: x.sum(1)[:, None] * x.max(0),
    "result as a mask": lambda x: x.sum(1, where=x > x.min(1, keepdims=True) // 2),
    "ties with the peak": lambda x: (x == x.max(1, keepdims=True)).sum(1),
    "index as a value": lambda x: (np.arange(40) < x.argmax(1, keepdims=True)).sum(1),
    "index in a later stage": lambda x: abs(x - x.sum(1, keepdims=True) // 40).argmin(1),
    "arithmetic on results": lambda x: x.max(1) * 2 - x.min(1) + x[:, 0],
    "full size beside reduced": lambda x: (x * x, (x * x).sum(0), x + 1),
    "stage returned too": lambda x: (m := x.max(1, keepdims=True), (x - m).sum(1), m + 1),
    "the same result twice": lambda x: (x.sum(0), x.sum(0)),
    "broadcast result reduced": lambda x: np.broadcast_to(x.max(1, keepdims=True), x.shape).sum(1),
    "pooling": lambda x: x.reshape(10, 4, 8, 5).max((1, 3)),
    "joined results": lambda x: np.stack([x.min(1), x.max(1)], 1).sum(0),
    "difference of results": lambda x: np.diff(x.sum(0)).max(),
    "overlapping slices": lambda x: (x[1:].sum(0), x[:-1].sum(0), x[::2].sum(0)),
    "no axes": lambda x: (x - x.max(())).sum(()) + x,
    "empty stage": lambda x: (x - x[:, :0].sum(1, keepdims=True)).sum(1),
    "empty result": lambda x: x[:, :0] - x[:, :0].sum(1, keepdims=True),
}


@pytest.mark.parametrize("name", CHAINS)
def test_chain(name):
    assert_fuses(CHAINS[name], sample((40, 40), "i8"))


def test_a_long_loop_of_passes():
    def balance(x):
        for _ in range(10):
            x = x - x.max(0)
            x = x - x.min(1, keepdims=True) + 1
        return x

    assert_fuses(balance, sample((20, 30), "i8"))


def test_results_that_are_equal_do_not_share_memory():
    x = sample((40, 40), "i8")
    first, second, copy = fuse_strictly(lambda a: (a.sum(0), a.sum(0), a.copy()))(x)
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(copy, x)


STEPS = [
    lambda x, y, axis: x - y.max(axis, keepdims=True),
    lambda x, y, axis: x + y.sum(axis, keepdims=True),
    lambda x, y, axis: x ^ y.min(axis),
    lambda x, y, axis: x * y.argmax(axis, keepdims=True),
    lambda x, y, axis: np.swapaxes(x, 0, axis or 1) + y,
    lambda x, y, axis: np.flip(x, axis) - y,
    lambda x, y, axis: x.T.reshape(3, -1).reshape(x.shape) + y,
    lambda x, y, axis: np.diff(x, axis=axis or 0, prepend=y.min()),
]


@settings(max_examples=30)
@given(
    length=st.sampled_from([3, 18, 33]),
    steps=st.lists(
        st.tuples(st.sampled_from(STEPS), st.integers(0, 3), st.sampled_from([0, 1, 2, None])),
        min_size=2,
        max_size=4,
    ),
    axis=st.sampled_from([0, 2, (0, 1), None]),
)
def test_any_chain(length, steps, axis):
    def program(x):
        values = [x]
        for step, other, step_axis in steps:
            values.append(step(values[-1], values[other % len(values)], step_axis))
        return values[-1].sum(axis), values[-2]

    assert_fuses(program, sample((length,) * 3, "i8"))
