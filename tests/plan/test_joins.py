"""Jobs read through joins and writes, and a value is stored where that costs least."""

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.runtime import program


@pytest.fixture
def plans(monkeypatch):
    made, plan_for = [], program.plan_for
    monkeypatch.setattr(program, "plan_for", lambda x: made.append(plan_for(x)) or made[-1])
    program.program_for.cache_clear()
    return made


def written(plan):
    """How many elements its passes visit. Thin boxes of one shape share a pass."""
    return sum(x.nest.m * x.nest.k for x in plan.passes)


def by_rolls(u):
    return u - sum(np.roll(u, shift, axis) for axis in range(u.ndim) for shift in (1, -2))


def by_padding(u):
    wide = np.pad(u, 1, "edge")
    return wide[2:, 1:-1] - wide[:-2, 1:-1] + wide[1:-1, 2:] * wide[1:-1, :-2]


def in_place(u):
    u = u.copy()
    u[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:]
    return u


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        (by_rolls, (140_001,)),
        (by_rolls, (401, 397)),
        (by_rolls, (53, 51, 57)),
        (by_padding, (401, 397)),
        (in_place, (401, 397)),
    ],
)
def test_a_step_of_a_stencil_visits_each_element_once(step, shape, plans):
    def iterated(u, steps):
        for _ in range(steps):
            u = step(u)
        return u

    u = sample(shape, "i4")
    for steps in (3, 6):
        assert_same(fuse_strictly(iterated)(u, steps), iterated(u, steps))
        assert written(plans[-1]) == pytest.approx(steps * u.size, rel=0.01)
    short, long = ({x.kernel for x in plan.launches} for plan in plans)
    assert long == short


def test_a_padded_array_is_written_once(plans):
    x = sample((400, 400), "i2")
    assert_same(fuse_strictly(lambda x: np.pad(x, 3))(x), np.pad(x, 3))
    assert written(plans[0]) == pytest.approx(406 * 406, rel=0.02)


def test_more_writes_than_there_may_be_boxes():
    def striped(x):
        y = x * 2
        for at in range(0, 400, 10):
            y[at : at + 3, at:] = x[at : at + 3, at:]
        return y + 1

    x = sample((400, 400), "i4")
    assert_same(fuse_strictly(striped)(x), striped(x))


def test_a_join_is_laid_out_as_its_operands_are():
    z = np.ones((50, 40), "c8")
    assert "kept 2,000 (stride 8 B)" in fuse_strictly(lambda z: z.T * 2).explain(z).details


@pytest.mark.parametrize(("function", "is_stored"), [(np.sin, True), (np.abs, False)])
def test_an_operand_that_is_broadcast_is_stored_if_it_is_costly(function, is_stored, plans):
    a, b = np.linspace(0, 1, 30_000), np.ones((4, 30_000))
    assert_same(fuse_strictly(lambda a, b: function(a) * b)(a, b), function(a) * b, within=4)
    assert written(plans[0]) == b.size + is_stored * a.size


def test_statistics_of_unrelated_arrays_share_a_kernel(plans):
    arrays = list(sample((40, 1000), "i4"))
    totals = fuse_strictly(lambda xs: [x.sum() for x in xs])(arrays)
    assert totals == [x.sum() for x in arrays]
    assert len(plans[0].passes) == 10 and len({x.kernel for x in plans[0].launches}) == 1


def test_einsum_takes_the_order_that_numpy_finds(plans):
    def chain(*xs):
        return np.einsum("i,ij,jk,k->", *xs, optimize=True)

    arrays = [sample(shape, "i8") for shape in [(90,), (90, 80), (80, 70), (70,)]]
    assert fuse_strictly(chain)(*arrays) == chain(*arrays)
    assert written(plans[0]) < 2 * sum(x.size for x in arrays)


def test_what_numpy_does_far_faster_is_left_to_it_unless_strict():
    def function(a):
        return np.einsum("ij,kj->ik", a, a, optimize=True)

    a = sample((500, 400), "i8")
    assert "not compiled" in wf.fuse(function).explain(a)
    assert_same(wf.fuse(function)(a), function(a))
    assert_same(fuse_strictly(function)(a), function(a))


def test_a_long_loop_of_stencils_stays_compiled():
    def iterated(u):
        u = u.copy()
        for _ in range(12):
            u[1:-1] = u[2:] - u[:-2]
        return u

    u = sample((200_000,), "i4")
    assert "not compiled" not in wf.fuse(iterated).explain(u)
    assert_same(wf.fuse(iterated)(u), iterated(u))


@pytest.mark.parametrize(("count", "dtype"), [(2, "f4"), (2, "f2"), (3, "u1"), (3, "?"), (4, "i8")])
def test_operands_that_alternate_in_memory_are_stored_as_one_vector(count, dtype):
    arrays = list(sample((count, 7, 131), dtype))
    stack = fuse_strictly(lambda xs: np.stack(xs, -1))
    assert "memref.store" not in stack.source(arrays)
    assert_same(stack(arrays), np.stack(arrays, -1))
