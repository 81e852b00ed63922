"""Reductions read the operands of a join in place."""

import re

import numpy as np
import pytest
from fuzz.settings import setting
from support.exact import assert_fuses, assert_same, sample, slices, statistics, ulps
from support.libraries import need
from support.tracing import fuse_strictly, stage_call

import warpfold as wf
from warpfold.runtime.program import plan_for

#: The last element less the first, which any change of order would spoil.
DRIFT = wf.Reducer(
    identity=(False, 0, 0),
    lift=lambda x: (True, x, x),
    combine=lambda p, q: (p[0] | q[0], np.where(p[0], p[1], q[1]), np.where(q[0], q[2], p[2])),
    finish=lambda state: state[2] - state[1],
    commutative=False,
)
JOINS = {
    "stack": lambda a, b: np.stack([a, b, a * 2, -b, a]),
    "rows": lambda a, b: np.concatenate([a, b[:1], a[:0], b * 2]),
    "columns": lambda a, b: np.hstack([a[:, :2], b[:, :3]]),
    "pad": lambda a, b: np.pad(a, ((1, 2), (3, 0)), "reflect"),
    "roll": lambda a, b: np.roll(a, (5, -1), (0, 1)) - b,
    "banded operands": lambda a, b: np.roll((a[..., None] * b[:3, 0]).sum(2), 7, 0),
}


def traffic(function, *args):
    """The bytes that `explain()` says are read, and held in temporaries."""
    heading = fuse_strictly(function).explain(*args).splitlines()[0]
    sizes = re.findall(r"([\d.]+) (\w?)i?B", heading)
    return [float(size) * 1024 ** ["", "K", "M"].index(unit) for size, unit in sizes]


@pytest.mark.parametrize(
    ("function", "shape", "temporary_share"),
    [
        (lambda xs: np.stack(xs).mean(0), (50, 3001), 0),
        (lambda xs: np.stack(xs, -1).argmax(-1) + 1, (7, 20_001), 0),
        (lambda xs: np.stack(xs).max(2), (50, 30, 101), 0),
        (lambda xs: np.hstack(xs).sum(1), (2, 20_001, 5), 0),
        (lambda xs: np.concatenate(xs).sum(), (200, 1001), 0.005),
        (lambda xs: np.concatenate(xs).argmax(), (200, 1001), 0.005),
        (lambda xs: np.concatenate(xs).var(0), (200, 1001, 3), 0.01),
        (lambda xs: np.concatenate([np.abs(x * x - 3) for x in xs]).min(), (60, 2501), 0.005),
        (lambda xs: (np.pad(xs[0], 2).max(), np.pad(xs[0], 2).argmin()), (1, 401, 397), 0.005),
        (lambda xs: np.pad(xs[0], 2, "symmetric").sum(0), (1, 401, 397), 0.02),
        (lambda xs: (np.roll(xs[0], 1, 0) * xs[1]).sum(1), (2, 401, 397), 0),
    ],
)
def test_the_operands_are_read_once_and_not_copied(function, shape, temporary_share):
    whole = sample(shape, "f4")
    expected = function(whole.astype("f8"))
    np.testing.assert_allclose(fuse_strictly(function)(list(whole)), expected, rtol=2e-7)
    read, temporary = traffic(function, list(whole))
    assert read < 1.05 * whole.nbytes and temporary <= temporary_share * whole.nbytes


def test_operands_of_one_shape_share_a_kernel_and_statistics_share_their_passes():
    def spread(*xs):
        joined = np.concatenate(xs)
        return joined.mean(), joined.std(), joined.argmax()

    plan = plan_for(stage_call(spread, list(sample((100, 2000)))).outputs)
    assert len(plan.passes) == 100 + 3 and len({x.kernel for x in plan.launches}) == 1 + 3


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda xs: np.stack(xs).max(0), (100, 20_001)),
        (lambda xs: np.concatenate(xs).sum(0), (30, 3, 20_001)),
    ],
)
def test_a_join_stays_in_bands_where_its_states_would_be_large(function, shape):
    whole = sample(shape, "i4")
    assert_fuses(function, list(whole))
    assert 0 < traffic(function, list(whole))[1] < whole.nbytes / 10


@pytest.mark.parametrize("axis", [0, 1, None])
def test_operands_that_are_temporaries_are_still_held_in_bands(axis):
    x = np.empty((20_001, 500, 2), "f4")
    _, temporary = traffic(lambda x: np.concatenate([x.sum(2), x.max(2)]).var(axis), x)
    assert temporary < x.nbytes / 10


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("axis", [0, -1, None])
@pytest.mark.parametrize("name", JOINS)
def test_indices_and_order_are_those_of_the_whole(name, axis, device):
    def reduced(a, b):
        joined = JOINS[name](a, b)
        return joined.argmax(axis), joined.sum(axis, initial=3), wf.reduce(joined, DRIFT, axis)

    a, b = sample((2, 37, 41), "i8")
    joined = JOINS[name](a, b)
    lines, total = slices(joined, axis), joined.sum(axis, initial=3)
    drift = (lines[:, -1] - lines[:, 0]).reshape(total.shape)[()]
    with setting(device, as_if_large=True):
        assert_same(fuse_strictly(reduced)(a, b), (joined.argmax(axis), total, drift))
        # Beside an ordered reducer, a join that is cut along several reduced axes is stored.
        if axis is None:
            assert_fuses(lambda a, b: JOINS[name](a, b).argmax(), a, b)


@pytest.mark.parametrize("join", [np.stack, np.concatenate])
def test_nan_masks_and_weights(join):
    def reduced(xs, weights):
        joined = join(xs)
        return (
            np.nanargmin(joined, 0),
            joined.argmax(0),
            np.nanvar(joined, 0, ddof=1),
            np.average(np.nan_to_num(joined), 0, join(weights)),
        )

    whole, weights = sample((4, 40, 9)), np.abs(sample((4, 40, 9), seed=1)) + 1
    whole[0], whole[2, ::3, ::2] = np.nan, np.nan
    with setting("cpu", as_if_large=True):
        assert_fuses(reduced, list(whole), list(weights), within=16, signed_zeros=False)


@pytest.mark.parametrize(("dtype", "bounds"), [("f4", (1, 1)), ("f8", (2, 8))])
@pytest.mark.parametrize(("join", "shape"), [(np.stack, (20, 50)), (np.concatenate, (60, 90, 2))])
def test_accuracy_under_an_offset_and_an_outlier(join, shape, dtype, bounds):
    whole = (np.random.default_rng(0).normal(size=shape) + 1e6).astype(dtype)
    whole[0, ..., 0] = 1e9
    with setting("cpu", as_if_large=True):
        results = fuse_strictly(lambda xs: (join(xs).mean(0), join(xs).var(0)))(list(whole))
    for at, line in enumerate(slices(join(whole), 0)):
        exact = statistics(line)
        for name, result, bound in zip(("mean", "var"), results, bounds, strict=True):
            assert ulps(result[at], exact[name]) <= bound


def test_the_thread_count_does_not_change_a_bit():
    arrays = list(np.random.default_rng(0).normal(size=(2, 1_000_003)))
    variance = fuse_strictly(lambda xs: np.concatenate(xs).var())
    with wf.options(threads=1):
        alone = variance(arrays)
    with wf.options(threads=3):
        assert variance(arrays) == alone


def test_a_device_that_binds_few_buffers_stores_the_join():
    arrays = list(sample((20, 50), "i4"))
    with setting("sim", as_if_large=True, max_buffers=7):
        assert traffic(lambda xs: np.stack(xs).max(0), arrays)[1] > 0


def spreads(a, b):
    return np.stack([a, b, a * b]).var(0).sum() + np.pad(a, 2, "reflect").std(0).sum()


def test_over_dask():
    a, b = sample((2, 40, 30))
    lazy = (need("dask.array").from_array(x, (25, 30)) for x in (a, b))
    with setting("cpu", as_if_large=True):
        assert fuse_strictly(spreads)(*lazy).compute() == pytest.approx(spreads(a, b), rel=1e-13)


def test_gradients():
    torch = need("torch")
    tensors = [torch.tensor(x, requires_grad=True) for x in sample((2, 30, 20)) / 50]
    with setting("cpu", as_if_large=True):
        assert torch.autograd.gradcheck(fuse_strictly(spreads), tensors, fast_mode=True)
