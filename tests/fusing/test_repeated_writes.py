"""A call that writes to its arguments is repeated too, and each write happens exactly once."""

import contextlib
import copy
import dataclasses
import types
import warnings

import numpy as np
import pytest
from support.exact import assert_same

import warpfold as wf
from warpfold.runtime import journal

INDICES = np.array([0, 2, 2])
LOG = []


def pair():
    return np.arange(8.0), np.arange(8.0)[::-1] / 4


def outcome(function, arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, IndexError, ValueError, RuntimeWarning) as error:
        return type(error).__name__


def assert_alike(function, makers):
    """Each maker gives the arguments of one call, afresh for the plain and the fused function."""
    fused = wf.fuse(function)
    for make in makers:
        ours, theirs = make(), make()
        np.testing.assert_equal(outcome(fused, ours), outcome(function, theirs))
        np.testing.assert_equal(ours, theirs)


def descend(w, g):
    w -= 0.25 * g


def two_updates(w, g):
    w[:] = 0.5 * w + g * g
    g /= np.abs(w) + 1
    return w


def centre(x, _):
    x -= x.mean()
    x /= x.max()
    return x.sum()


def clip(x, y):
    x[x > y] = 0


def stencil(u, _):
    for _ in range(3):
        u[1:-1] = (u[2:] + u[:-2]) / 2


def into(x, out):
    return np.multiply(x - x.min(), 2, out=out)


def through_views(x, y):
    x.reshape(2, 4).T[1] += y[:2]
    y[0] = x[1]


def by_index(x, y):
    np.add.at(x, INDICES, y[:3])
    y[INDICES] = 1


def whole(x, y):
    y.sort()
    np.copyto(x, y * 2)
    y.fill(3)


def read_before(x, y):
    doubled = x * 2
    x += y
    return doubled + x


def until_small(x, _):
    while x.max() > 1:
        x /= 2


def quietly(x, y):
    with np.errstate(all="ignore"):
        x /= y


WRITERS = [descend, two_updates, centre, clip, stencil, into, through_views, by_index, whole]
WRITERS += [read_before, until_small, quietly]


@pytest.mark.parametrize("function", WRITERS)
def test_it_runs_twice(function, traces):
    assert_alike(function, [pair] * 5)
    assert len(traces) == 2


@pytest.mark.parametrize("function", WRITERS)
def test_arguments_may_overlap_in_a_later_call(function):
    def same():
        return (np.arange(1.0, 9),) * 2

    def shifted():
        base = np.arange(1.0, 10)
        return base[:-1], base[1:]

    assert_alike(function, [pair, pair, pair, shifted, same, shifted, shifted, same, same, pair])


@pytest.mark.parametrize("function", [descend, centre, two_updates, stencil])
def test_a_write_with_no_test_after_it_saves_nothing(function, monkeypatch):
    saves, saved = [], journal.saved
    monkeypatch.setattr(journal, "saved", lambda *args: saves.append(1) or saved(*args))
    np_abs = np.abs  # A first use of an attribute is a test, so it comes before the writes.
    fused = wf.fuse(lambda x, y: np.abs is np_abs and function(x, y))
    fused(*pair()), fused(*pair())
    assert saves
    saves.clear()
    fused(*pair())
    assert not saves


def test_the_result_is_the_argument_itself():
    fused = wf.fuse(two_updates)
    for _ in range(4):
        w, g = pair()
        assert fused(w, g) is w


def test_a_pending_read_of_another_argument_sees_the_old_values():
    def function(a, b, c):
        a += b * 2
        doubled = c * 2
        b += 1
        return doubled + 1

    def apart():
        return np.zeros(4), np.zeros(4), np.ones(4)

    def overlapping():
        base = np.ones(5)
        return np.zeros(4), base[1:], base[:-1]

    assert_alike(function, [apart, apart, apart, overlapping, overlapping, apart])


def test_a_write_may_reach_a_held_index():
    held = np.array([0, 1, 2])

    def function(x, counts):
        counts[:] = counts[::-1]
        return x[held] * 2

    fused, x = wf.fuse(function), np.arange(3.0)
    for _ in range(3):
        assert_same(fused(x, np.arange(3)), x * 2)
    assert_same(fused(x, held[:]), x[::-1] * 2)


def test_another_branch_after_a_write():
    def function(x, order):
        x[order] += 1
        order[:] = order[::-1]
        x[: order[0]] *= 2
        return x.sum() if x[0] > 4 else -x.sum()

    def starting(first, order):
        return lambda: (np.array([first, 1.0, 2, 3]), np.array(order))

    low, high, other = starting(0, [0, 1]), starting(9, [0, 1]), starting(0, [0, 3])
    assert_alike(function, [low, low, low, high, high, low, other, high, other, low])


def test_an_index_may_change_after_its_write():
    def function(x, ranks):
        at = np.argsort(ranks)
        x[at] += 7
        at += 2
        return 1 if x[-1] > 0 else 0

    def ending(last):
        return lambda: (np.array([1.0, 2, 3, 4, last]), np.array([1, 0]))

    assert_alike(function, [ending(0)] * 3 + [ending(1), ending(0)])


def test_a_function_that_turns_out_impure_writes_once():
    def function(x):
        x += 1
        LOG.append(1)

    fused, x = wf.fuse(function), np.zeros(3)
    LOG.clear()
    for _ in range(4):
        fused(x)
    assert (x.tolist(), len(LOG)) == ([4, 4, 4], 4)


def raising(x, y, i):
    x += 1
    y[i] += 1
    x *= 2


def catching(x, y, i):
    with contextlib.suppress(IndexError):
        raising(x, y, i)


def handling(x, y, i):
    try:
        raising(x, y, i)
    except (IndexError, ValueError):
        x -= 5


@pytest.mark.parametrize("function", [raising, catching, handling])
@pytest.mark.parametrize("good_calls", [1, 3])
def test_an_error_after_a_write(function, good_calls):
    def make(index=0, is_writeable=True):
        x, y = pair()
        y.flags.writeable = is_writeable
        return x, y, np.array([index])

    bad = [lambda: make(99), lambda: make(is_writeable=False)]
    assert_alike(function, [make] * good_calls + bad + [make])


def test_a_write_that_raises_afterwards_is_not_done_again():
    def function(x, y):
        x *= y

    def huge():
        return np.array([2.0, 1e300]), np.array([2.0, 1e300])

    with warnings.catch_warnings(action="error"):
        assert_alike(function, [lambda: (np.ones(2), np.ones(2))] * 3 + [huge])


def test_a_change_of_shape_or_flags_is_not_undone_but_never_repeated():
    def function(x):
        x.shape = (2, 4)
        x.setflags(write=False)

    fused = wf.fuse(function)
    for _ in range(4):
        fused(x := np.zeros(8))
        assert (x.shape, x.flags.writeable) == ((2, 4), False)


@pytest.mark.parametrize("key", [1, slice(1, 2), [1], np.array([False, True, False])])
def test_undoing_leaves_the_other_elements_to_other_threads(key):
    x = np.zeros(3)
    entries = [journal.saved(x, key)]
    x[:] = 5
    journal.undo(entries)
    assert x.tolist() == [5, 0, 5]


@dataclasses.dataclass
class Momentum:
    w: np.ndarray
    v: np.ndarray
    rate: float = 0.5

    def step(self, g):
        self.v *= 0.5
        self.v += g
        self.w -= self.rate * self.v


def test_an_attribute_that_is_updated_in_place(traces):
    ours, fused = Momentum(*pair()), wf.fuse(Momentum.step)
    theirs = copy.deepcopy(ours)
    for _ in range(5):
        fused(ours, np.ones(8)), theirs.step(np.ones(8))
    np.testing.assert_equal(vars(ours), vars(theirs))
    assert len(traces) == 2


def test_any_other_store_to_an_attribute_happens_on_every_call():
    def function(state, x):
        state.w += x
        state.total = state.total + x
        state.count += 1
        function.calls += 1

    state = types.SimpleNamespace(w=np.zeros(2), total=np.zeros(2), count=0)
    fused, function.calls = wf.fuse(function), 0
    for _ in range(5):
        fused(state, np.ones(2))
    assert [*state.w, *state.total, state.count, function.calls] == [5] * 6


def test_a_list_of_parameters_with_a_changing_rate(traces):
    def step(parameters, gradients, rate):
        for p, g in zip(parameters, gradients, strict=True):
            p -= rate * g

    rates = [0.5, 0.25, 0.125, 2.0, 4.0, 8.0]
    assert_alike(step, [lambda rate=x: (list(pair()), list(pair()), rate) for x in rates])
    assert len(traces) <= 3


def by_name(x, y):
    np.copyto(src=y, dst=x)


def conjugated(x, y):
    (x + y).conj(x)


def beside(x, y):
    x.base[:1] += 1


def accumulated(x, y):
    np.add.at(x, INDICES, 1)


@pytest.mark.parametrize("write", [by_name, conjugated, beside, accumulated])
@pytest.mark.parametrize("is_writeable", [True, False])
def test_each_spelling_is_taken_back_for_another_branch(write, is_writeable):
    def function(x, y):
        before = float(x.sum())
        write(x, y)
        return before if y[0] > 0 else -before

    def make(sign=1, is_writeable=True):
        x = np.arange(9.0)[1:]
        x.flags.writeable = is_writeable
        return x, np.full(8, 3.0 * sign)

    fused = wf.fuse(function)
    for arguments in [(), (), (), (-1, is_writeable), ()]:
        ours, theirs = make(*arguments), make(*arguments)
        assert outcome(fused, ours) == outcome(function, theirs)
        assert_same(ours[0].base, theirs[0].base)


def test_a_write_that_only_warns():
    def function(x):
        try:
            x += 1
        except Warning as warning:
            return type(warning)

    with warnings.catch_warnings(action="error"):
        assert_alike(function, [lambda: np.broadcast_arrays(np.ones(1), np.ones(4))[:1]] * 4)


def test_a_descriptor_sees_every_store():
    class Positive:
        def __set__(self, holder, value):
            vars(holder)["w"] = np.maximum(value, 0)

    class Model:
        w = Positive()

    def step(model, g):
        model.w -= g

    fused, model = wf.fuse(step), Model()
    for _ in range(4):
        model.w = np.ones(2)
        fused(model, np.array([0.5, 2]))
        assert model.w.tolist() == [0.5, 0]


def test_a_loop_that_catches_everything_ends():
    def function(state):
        while True:
            try:
                state.count += 1
                break
            except:  # noqa: E722
                pass

    fused, state = wf.fuse(function), types.SimpleNamespace(count=0)
    for _ in range(4):
        fused(state)
    assert state.count == 4


def test_a_generator_that_is_left_suspended_ends_once():
    ends = np.zeros(1, int)

    def steps():
        try:
            yield 1
        finally:
            ends[0] += 1

    def function(state):
        suspended = steps()
        for step in suspended:
            state.step = step

    fused = wf.fuse(function)
    for _ in range(4):
        fused(types.SimpleNamespace())
    assert ends[0] == 4
