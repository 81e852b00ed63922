"""What the planner promises: few passes, little memory, and kernels that outlive a shape."""

import numpy as np
import pytest
from fuzz.settings import setting
from support.exact import run_python
from support.tracing import fuse_strictly, stage_call

import warpfold as wf
from warpfold.graph.nodes import walk
from warpfold.plan.cpu.target import Cpu
from warpfold.plan.planner import make_plan
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import expressions


def plan(function, *args):
    return make_plan(stage_call(function, args).outputs, Cpu(Schedule(32, 16)))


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


@pytest.mark.parametrize("cores", [2, 4])
def test_strips_that_their_states_limit_are_dealt_evenly_to_the_cores(cores):
    for columns in range(200_000, 300_000, 17_000):
        outputs = stage_call(lambda x: (x.var(0), x.max(0)), [blank(100, columns)]).outputs
        (launch,) = make_plan(outputs, Cpu(Schedule(32, cores))).launches
        assert launch.item_count % cores == 0


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("base", [200, 3000])
def test_lengths_and_scalars_do_not_specialise_a_kernel(axis, base):
    def function(x, scale):
        return (x * scale).sum(axis) / len(x), x.var(axis, ddof=scale), x[scale:].max(axis)

    first = kernels(function, blank(base, base), 1)
    for step in (1, 7, 26, 51):
        assert kernels(function, blank(base + step, base + 2 * step), step) == first


def drawdown(x, axis):
    level = np.cumsum(x, axis)
    fall = np.maximum.accumulate(level, axis) - level
    return fall.max(axis), fall.argmax(axis), np.exp(level).take(-1, axis)


def group_norm(x):
    groups = x.reshape(len(x), 8, -1)
    return (groups - groups.mean(2, keepdims=True)).reshape(x.shape)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: drawdown(x, 0),
        lambda x: drawdown(x, 2),
        lambda x: np.flip(np.flip(x).cumsum()),
        lambda x: (x.sum(), x.T.max()),
        lambda x: (x.reshape(len(x), -1).argmax(1), (x * x[0, 0]).sum((1, 2))),
        lambda x: (x * 2, x.sum()),
        group_norm,
    ],
)
def test_one_pass_with_only_states_beside_it(function):
    x = blank(512, 256, 256)
    planned = plan(function, x)
    assert len(planned.passes) == 1
    assert temporary_bytes(planned) < x.nbytes / 20


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x[:, None] - x[:300]) ** 2).sum(-1).argmin(1),
        lambda x: ((x[:, None] - x[:300]) ** 2).sum(-1).min(0),
        lambda x: x.reshape(-1, 2).sum(1).max(),
        lambda x: x.cumsum(0).max(),
        lambda x: x.cumsum(1).var(0),
        lambda x: x.cumsum(0).cumsum(1),
        lambda x: np.concatenate([x, x * 2]).sum(1),
        lambda x: np.concatenate([x, x * 2], 1).sum(0),
        lambda x: np.pad(x, 1).sum(0),
        lambda x: np.roll(x, 1, 0).argmax(),
        lambda x: drawdown(np.diff(x.ravel(), prepend=x[0, 0]), 0),
        lambda x: np.maximum.accumulate(np.insert(x.cumsum()[1:], 0, 0)),
        lambda x: x.cumsum(1).cumsum(0),
        lambda x: drawdown(np.log(x).ravel(), 0),
        # Bands cannot serve here, so the logarithms are computed again.
        lambda x: (np.log(x) - np.log(x).mean()).max() + np.log(x).cumsum().var(),
        lambda x: np.diff(x.cumsum(1)).max(1),
        lambda x: np.diff(x, prepend=x[:, :1]).std(1),
        lambda x: np.insert(np.roll(x, 1, 0).cumsum(0), 0, 0, axis=0).argmax(0),
        lambda x: np.cumulative_sum(x, axis=0, include_initial=True),
    ],
)
def test_a_large_intermediate_is_held_in_bands(function):
    x = blank(50_001, 128)
    assert temporary_bytes(plan(function, x)) < x.nbytes / 10


def ops_of(kernel):
    return {str(x.op) for x in walk(expressions(kernel.stages, kernel.stores))}


def ops_of_largest_launch(function, *args):
    launches = plan(function, *args).launches[::-1]
    return ops_of(max(launches, key=lambda x: x.nest.m * x.nest.k).kernel)


def test_a_small_costly_operand_is_computed_once():
    def weighted(x, angle):
        return (x * np.cos(angle)).sum(1)

    assert "cos" not in ops_of_largest_launch(weighted, blank(999, 999), blank(999))
    assert "cos" in ops_of_largest_launch(weighted, blank(999, 999), blank(999, 999))


def test_the_costly_elements_of_a_long_scan_are_computed_once():
    launches = plan(lambda x: drawdown(np.diff(np.log(x)), 0), blank(1 << 24)).launches
    logs = [x for x in launches if "log" in ops_of(x.kernel)]
    assert sum(x.nest.m * x.nest.k for x in logs) == (1 << 24) - 1


def test_a_costly_result_is_read_back_by_a_later_pass():
    def with_column_sums(x):
        p = softmax(x)
        return p, p.sum(0)

    assert "exp" not in ops_of_largest_launch(with_column_sums, blank(99, 99))


def test_a_reduction_of_one_element_is_not_split():
    """Its state is so small beside the element that chunks would seem cheap."""
    z = np.arange(255, dtype="c16").reshape(15, 17)
    with setting("cpu", vector_bytes=16, as_if_large=True):
        assert wf.all(z, ()).tolist() == (z != 0).tolist()


def test_explain_counts_every_read_of_a_split_scan():
    text = fuse_strictly(np.cumsum).explain(blank(1 << 24))
    assert "running sum; M = 1 kept by K = 16,777,216" in text
    assert "reads 128.0 MiB, writes 64.0 MiB" in text


def test_explain_adds_up_the_bands():
    text = fuse_strictly(lambda x: x.sum(1).max()).explain(blank(1 << 22, 4))
    assert text.startswith("2 passes on the cpu, reading 80.0 MiB")
    assert "reads 64.0 MiB, writes 16.0 MiB\n  in 7 bands" in text


@pytest.mark.parametrize("shape", [(1 << 28,), (1 << 12, 1 << 16)], ids=str)
def test_any_reads_no_further_than_its_answer(shape):
    """Only the first 1/256 of the array can be read, so a kernel that goes on crashes."""
    code = f"""
        import ctypes, mmap, numpy as np, warpfold as wf
        x = np.frombuffer(mmap.mmap(-1, 1 << 28), bool)
        x[9], rest = True, x[1 << 20 :]
        address, size = ctypes.c_void_p(rest.ctypes.data), ctypes.c_size_t(rest.nbytes)
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
        print(*(f(x.reshape({shape})) for f in (wf.any, wf.all, wf.max, wf.min)))
    """
    printed = run_python(code, WARPFOLD_NUM_THREADS="1", PYTHONFAULTHANDLER="1")
    assert printed == "True False True False"
