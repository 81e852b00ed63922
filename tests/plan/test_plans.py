"""What the planner promises: few passes, little memory, and kernels that outlive a shape."""

import numpy as np
import pytest

from warpfold.api.staging import stage_call
from warpfold.plan.planner import make_plan
from warpfold.plan.tiling import Machine


def plan(function, *args):
    return make_plan(stage_call(function, args, {}).outputs, Machine(vector_bytes=32, cores=16))


def temporary_bytes(planned):
    buffers = {buffer for launch in planned.launches for buffer in launch.buffers}
    return sum(x.nbytes for x in buffers if x.slot is None and x not in planned.outputs)


def kernels(function, *args):
    return {launch.kernel for launch in plan(function, *args).launches}


def blank(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (lambda x: (x.mean(1), x.var(1), x.min(1), x.argmax(1)), 1),
        (lambda x: np.sqrt((x * x).sum(0) / len(x)) - x[0], 1),
        (lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1), 1),
        (softmax, 1),
        (lambda x: (x.T.ravel() * x.ravel()).argmax(), 1),
        (lambda x: (x * x[0]).sum(1) / x[0].sum(), 2),
        (lambda x: (x.sum(0), x.sum(1)), 2),
        # Each row needs every row's mean here, so they must all be finished first.
        (lambda x: (x - x.mean(1)).sum(1), 2),
    ],
)
def test_pass_count(function, passes):
    assert len(plan(function, blank(300, 300)).passes) == passes


def test_a_row_too_long_for_the_cache_gets_a_threaded_pass_for_each_step():
    assert len(plan(softmax, blank(2, 1 << 22)).passes) == 3


def test_statistics_share_their_common_state():
    (launch,) = plan(lambda x: (x.mean(1), x.var(1), x.std(1), x.sum(1)), blank(99, 99)).launches
    assert len(launch.kernel.stages[0].block) == 3


def test_repeated_differences_read_each_offset_once():
    (launch,) = plan(lambda x: np.diff(x, 12).sum(), blank(999)).launches
    assert len(launch.buffers) == 13 + 1


@pytest.mark.parametrize("shape", [(1 << 24,), (4096, 4096), (64, 1 << 18), (1 << 22, 3)], ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_large_passes_have_work_for_many_cores_and_little_workspace(shape, dtype):
    x = blank(*shape, dtype=dtype)
    for axis in range(x.ndim):
        planned = plan(lambda x, axis=axis: (x.var(axis), x.argmax(axis)), x)
        assert planned.launches[0].item_count >= 4
        assert temporary_bytes(planned) < x.nbytes / 40


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("base", [200, 3000])
def test_lengths_and_scalars_do_not_specialise_a_kernel(axis, base):
    def function(x, scale):
        return (x * scale).sum(axis) / len(x), x.var(axis, ddof=scale), x[scale:].max(axis)

    first = kernels(function, blank(base, base), 1)
    for step in (1, 7, 26, 51):
        assert kernels(function, blank(base + step, base + 2 * step), step) == first
