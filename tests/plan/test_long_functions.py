"""The work of planning, and the memory of a call, against the number of steps."""

import collections

import numpy as np
import pytest
from support.exact import assert_fuses, sample
from support.long_functions import FUNCTIONS
from support.tracing import fuse_strictly, stage_call

import warpfold as wf
from warpfold.plan import cutter, passes
from warpfold.plan.cpu.target import Cpu
from warpfold.plan.planner import make_plan
from warpfold.plan.schedule import Schedule
from warpfold.runtime import program


def plan(function, *args):
    return make_plan(stage_call(function, args).outputs, Cpu(Schedule(32, 16)))


def positive(side):
    return np.random.default_rng(0).random((side, side)) + 0.5


@pytest.fixture
def counts(monkeypatch):
    """Counts the nodes that the cutter visits, its jobs, and the offers of a job to a pass."""
    counted = collections.Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counted.update([name]) or function(*args))

    count(cutter._Cutter, "_operands")
    count(cutter._Cutter, "_add")
    count(passes.Pass, "try_add")
    return counted


@pytest.mark.parametrize("name", FUNCTIONS)
def test_planning_is_linear(name, counts):
    side = 400 if name in ("shrinking_stencil", "irregular_reshapes") else 40

    def nodes_visited(steps):
        counts.clear()
        launches = plan(FUNCTIONS[name], np.empty((side, side), "f4"), steps).launches
        assert len(launches) <= 10 * steps
        assert max(len(x.buffers) for x in launches) < 300
        assert counts["try_add"] <= Schedule().open_passes * counts["_add"]
        return counts["_operands"]

    # It would be 16 times as many if they grew with the square.
    assert nodes_visited(160) < 7 * nodes_visited(40)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results(name):
    x, function = positive(60), FUNCTIONS[name]
    np.testing.assert_allclose(fuse_strictly(function)(x, 25), function(x, 25), rtol=1e-11)


@pytest.mark.parametrize("name", ["moving_average", "columns", "nested_scans"])
def test_results_on_a_gpu(name):
    x, function = positive(8), FUNCTIONS[name]
    with wf.options(device="sim"):
        np.testing.assert_allclose(fuse_strictly(function)(x, 18), function(x, 18), rtol=1e-11)


def test_more_arrays_than_a_kernel_can_take():
    arrays = list(sample((1100, 3), "i8"))
    assert_fuses(lambda xs: sum(xs), arrays)
    assert_fuses(lambda xs: np.stack(xs), arrays)


def test_loads_that_multiply_are_cut():
    """Neither long nor much repeated, this has 40 loads."""
    outputs = stage_call(lambda *xs: np.diff(sum(xs), 3), sample((10, 9))).outputs
    launches = make_plan(outputs, Cpu(Schedule(largest_job=30))).launches
    assert max(len(x.buffers) for x in launches) <= 30


def test_an_ordinary_function_needs_no_temporary():
    def summary(x):
        for i in range(12):
            x = x * 0.5 + i
        return [(x**power).sum(1) for power in range(10)]

    assert len(plan(summary, positive(60)).launches) == 1


@pytest.mark.parametrize("name", ["stencil_in_place", "rolled_stencil", "crossed_scans"])
def test_memory_does_not_grow_with_the_steps(name, monkeypatch):
    x, sizes = positive(200), []

    allocation = program._allocation
    monkeypatch.setattr(program, "_allocation", lambda x: sizes.append(x.nbytes) or allocation(x))
    program.program_for.cache_clear()
    staged = stage_call(FUNCTIONS[name], (x, 60))
    result = staged.run(staged.program(), staged.arrays)
    np.testing.assert_allclose(result, FUNCTIONS[name](x, 60), rtol=1e-11)
    assert 0 < sum(sizes) < 30 * x.nbytes


def test_temporaries_of_other_sizes_and_dtypes_share_memory():
    def growing(x):
        for dtype in ["i1", "i8", "i2", "i4"] * 3:
            x = np.concatenate([x[::-1], x[:5] + 1]).astype(dtype)
            x = np.roll(x, 2)
        return x

    assert_fuses(growing, sample(9, "i1"))
