"""A repeated call of a pure function skips its Python, and never gives a stale answer."""

import collections
import dataclasses
import functools
import gc
import math
import types
import typing
import weakref

import numpy as np
import pytest
from support.exact import assert_same
from support.libraries import need

import warpfold as wf
from warpfold.caches import Cache
from warpfold.devices.sim import SimDevice
from warpfold.runtime.shortcuts import Writer

X = np.arange(12.0).reshape(3, 4)
GAIN, GAINS, TABLE = 2, [2], np.array([2.0])
LARGE = np.arange(1e5)
settings = types.ModuleType("settings")
settings.gain = 2


@dataclasses.dataclass
class Model:
    gain: int = 2
    names: tuple = ("min", "max")

    @property
    def twice(self):
        return 2 * self.gain

    def shifted(self, x):
        return x + self.gain


MODEL = Model()


def often(fused, *args, **keywords):
    """The first call traces, the second is taped, and the third takes it."""
    return [fused(*args, **keywords) for _ in range(3)][-1]


def scaled(x, power=1, *, shift=0):
    return (x * GAIN) ** power + shift


def sorted_in_place(x):
    y = x * 2
    y.sort(0)
    y[0] = 0
    return y.sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.mean(), x.max(0)),
        lambda x: {"rows": [np.linalg.norm(x, 1, 1)], "shape": x.shape},
        lambda x: scaled(np.asarray(x)).sum() * math.pi,
        lambda x: sum(x[i] * i for i in range(len(x))) + np.arange(4),
        lambda x: x[x > 3].sum(),
        lambda x: wf.max(x * settings.gain, axis=0),
        lambda x: x / TABLE.sum() + TABLE,
        lambda x, xp=np: [getattr(xp, name)(x) for name in MODEL.names],
        np.cumsum,
        lambda x: x.sum() * float(x[1, 1]) + math.atan(x.mean()),
        lambda x: x.sum() + x[1, 1],
        lambda x: x[x > 3],
        lambda x: (np.sort(x, None)[0] + x).sum() - np.median(x),
        lambda x: (x.sum(), x[0], x, x.tolist(), int(x.argmax()), (x > 0).any()),
        lambda x: wf.reduce(x * GAINS[0], ["min", "max"]),
        lambda x: x * (MODEL.twice + MODEL.shifted(x)),
        lambda x: x * LARGE[:4] + LARGE.sum() + LARGE[5],
        lambda x: x * np.arange(1e5).mean(),
        lambda x: [row.max() for row in x.reshape(12, 1)],
        lambda x, is_loud=False: print(x) if is_loud else x + 1,
        sorted_in_place,
        MODEL.shifted,
        functools.partial(scaled, shift=1.5),
    ],
)
def test_a_pure_function_runs_twice(function, traces):
    fused = wf.fuse(function)
    for x in (X, X + 4, -X, X * 3):
        np.testing.assert_equal(fused(x), function(x))
    assert len(traces) == 2


def test_each_path_through_its_branches_is_taped_once(traces):
    fused = wf.fuse(lambda x: x.sum() if x.sum() > 0 else x.min() if x[0, 0] else x.max())
    for x in (X, -X, -X - 1, X + 1) * 3:
        assert fused(x) == fused.__wrapped__(x)
    assert len(traces) == 1 + 3


def caught(x):
    try:
        return np.linalg.cholesky(x[:1, :1])
    except ValueError:
        return -x.sum()


def caught_from_a_kernel(x):
    try:
        return x[0][x[0].astype(int)]
    except IndexError:
        return -x.sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: any(x[0] > 3),
        lambda x: x.sum() * len(x[x > 3]),
        lambda x: np.unique(x // 5).sum(),
        lambda x: x[: int(x[0, 0]) % 3].sum(),
        lambda x: x[: (x > 5).sum() // 4].sum(),
        lambda x: x * len(f"{x.sum():.0f}"),
        lambda x: x * [1, 2, 3][np.argsort(x[:, 0])[0]],
        lambda x: x * ((x[0, 0], 1) == (0, 1)),
        lambda x: x * sorted([x.sum(), 1.0])[0],
        lambda x: x ** float(x[0, 1] > 0),
        lambda x: np.full(3, np.median(x)),
        lambda x: ((x > 0).any(), (x > 20).any(), (x < 0).all()),
        caught,
        caught_from_a_kernel,
    ],
)
def test_what_python_has_read_is_read_again(function):
    fused = wf.fuse(function)
    for x in (X + 1, X + 1, X + 4, X, -X, X * 3, -X - 1, X + 1):
        np.testing.assert_equal(fused(x), function(x))


def test_arrays_in_containers_and_objects_are_read_anew(traces):
    @dataclasses.dataclass
    class Layer:
        weights: np.ndarray

        @wf.fuse
        def __call__(self, xs, gains):
            return sum(xs) * self.weights * gains["gain"]

    for n in range(5):
        xs = [X + n, X - 1]
        assert_same(Layer(X[0] + n)(xs, {"gain": 2}), sum(xs) * (X[0] + n) * 2)
    assert len(traces) == 2


def test_a_change_to_an_argument_happens_once_a_call():
    def grow(xs):
        xs.append(xs[0] + 1)

    def shrink(xs):
        return xs.pop().sum()

    def bump(xs):
        xs[0] += 1

    for function in (grow, shrink, bump):
        fused = wf.fuse(function)
        for _ in range(3):
            own, expected = [X.copy()], [X.copy()]
            assert fused(own) == function(expected)
            np.testing.assert_equal(own, expected)


def test_a_container_that_is_returned_is_the_callers():
    fused = wf.fuse(lambda xs: (xs, xs[0] + 1))
    assert often(fused, xs := [X])[0] is xs


def test_a_constant_that_is_returned_is_new_each_time():
    fused = wf.fuse(lambda x: (x + 1, np.arange(3)[1:]))
    assert not np.shares_memory(often(fused, X)[1], fused(X)[1])


def test_a_large_global_is_read_anew():
    fused, before = wf.fuse(lambda x: x.sum() + LARGE[:3].sum() + sum([LARGE, LARGE])[0]), LARGE[0]
    first = often(fused, X)
    LARGE[0] += 1
    assert fused(X) == first + 3
    LARGE[0] = before


CHANGES = {
    "global": (scaled, lambda patch: patch.setitem(globals(), "GAIN", 3)),
    "helper's global": (lambda x: scaled(x), lambda patch: patch.setitem(globals(), "GAIN", 3)),
    "helper": (lambda x: scaled(x), lambda patch: patch.setitem(globals(), "scaled", np.negative)),
    "default": (scaled, lambda patch: patch.setattr(scaled, "__defaults__", (2,))),
    "keyword": (scaled, lambda patch: patch.setitem(scaled.__kwdefaults__, "shift", 1)),
    "code": (
        scaled,
        lambda patch: patch.setattr(scaled, "__code__", (lambda x, power, *, shift: -x).__code__),
    ),
    "module": (lambda x: x * settings.gain, lambda patch: patch.setattr(settings, "gain", 3)),
    "module by name": (
        lambda x, module=settings: x * getattr(module, "gain"),  # noqa: B009
        lambda patch: patch.setattr(settings, "gain", 3),
    ),
    "attribute": (lambda x: x * MODEL.gain, lambda patch: patch.setattr(MODEL, "gain", 3)),
    "property": (lambda x: x * MODEL.twice, lambda patch: patch.setattr(MODEL, "gain", 3)),
    "f-string": (lambda x: x * len(f"{MODEL}"), lambda patch: patch.setattr(MODEL, "gain", 30)),
    "format": (
        lambda x: x * len("%s" % MODEL),  # noqa: UP031
        lambda patch: patch.setattr(MODEL, "gain", 30),
    ),
    "repr": (lambda x: x * len(str([MODEL])), lambda patch: patch.setattr(MODEL, "gain", 30)),
    "equality": (
        lambda x, other=Model(): x * ([other] == [MODEL]),  # noqa: B008
        lambda patch: patch.setattr(MODEL, "gain", 3),
    ),
    "builtin": (lambda x: abs(x), lambda patch: patch.setitem(globals(), "abs", np.negative)),
    "list": (lambda x: x * GAINS[0], lambda patch: GAINS.insert(0, GAINS[0] + 1)),
    "array": (lambda x: x * TABLE[0], lambda patch: TABLE.fill(TABLE[0] + 1)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_what_it_loads_is_seen(name, monkeypatch):
    function, change = CHANGES[name]
    fused = wf.fuse(function)
    before = often(fused, X)
    change(monkeypatch)
    assert_same(fused(X), function(X))
    assert not np.array_equal(function(X), before)


def test_an_array_that_is_both_held_and_passed():
    held = np.ones(3)
    fused = wf.fuse(lambda x: (x + held) * (1 if x is held else 2))
    for x, expected in [(held, 2), (held * 2, 6), (held, 2), (held * 3, 8)]:
        assert often(fused, x).tolist() == [expected] * 3


def test_a_write_to_a_held_array_happens_on_every_call():
    count = np.zeros(1)

    def function(x):
        count[0] += 1
        return x.sum()

    fused = wf.fuse(function)
    for _ in range(2):
        count[0] = 0
        assert (fused(X), count[0]) == (66, 1)


def test_a_change_to_its_closure_is_seen():
    gain = 2
    fused = wf.fuse(lambda x: x.sum() * gain)
    assert often(fused, X) == 132
    gain = 3
    assert fused(X) == 198


def test_side_effects_happen_on_every_call(capsys):
    count = 0

    def counting(x):
        nonlocal count
        count += 1
        return x.sum()

    def remembering(x, seen=[]):  # noqa: B006
        seen.append(1)
        return x.sum() * len(seen)

    printing = wf.fuse(lambda x: print(x.shape) or x.sum())
    noisy = wf.fuse(lambda x: x.sum() + np.random.normal())
    calls = [wf.fuse(counting), wf.fuse(remembering), printing, noisy]
    first, second = ([call(X) for call in calls] for _ in range(2))
    assert (count, second[1], capsys.readouterr().out) == (2, 132, "(3, 4)\n" * 2)
    assert first[3] != second[3]


def test_arguments_that_only_look_alike_are_kept_apart():
    fused = wf.fuse(lambda x, y: x * y)
    for y in (X, X + 1, X[:, ::-1], 0.0, -0.0, 0, False, np.float32(0), (0.0,), (-0.0,)):
        assert_same(often(fused, X, y), X * y)


def test_results_are_new_each_time():
    fused = wf.fuse(lambda x: [x + 1, [1]])
    first, second = often(fused, X), fused(X)
    first[1].append(2)
    assert not np.shares_memory(first[0], second[0])
    assert second[1] == fused(X)[1] == [1]
    twice = wf.fuse(lambda x: [x + 1] * 2)
    assert all(a is b for a, b in (twice(X), twice(X)))


def test_checks_and_modes_apply_to_a_repeated_call():
    pick, divide = wf.fuse(lambda x, at: x[at]), wf.fuse(lambda x: 1 / x)
    assert pick(X[0], np.array([1])) == 1
    with pytest.raises(IndexError):
        pick(X[0], np.array([7]))
    assert often(divide, X)[0, 0] == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        divide(X)


def test_a_shortcut_needs_no_look_up(monkeypatch):
    fused = wf.fuse(lambda x, *, gain: {"rows": [x.sum(1) * gain, x.shape], "all": x.max()})
    often(fused, X, gain=0.5)
    often(wf.argmax, X, axis=1)
    monkeypatch.delattr(Cache, "get")
    np.testing.assert_equal(fused(-X, gain=1 / 2), fused.__wrapped__(-X, gain=0.5))
    assert wf.argmax(-X, axis=1).tolist() == [0, 0, 0]


def test_a_shortcut_is_only_for_its_own_arguments():
    fused = wf.fuse(lambda x, y=1, z=1: (x * y + z).sum(0))
    twin, swapped = X.copy(), X.astype(">f8")
    calls = [((X, twin), {}), ((X, X), {}), ((X, twin), {}), ((X,), {"y": 2}), ((X,), {"z": 2})]
    calls += [((x,), {}) for x in (X, X.view("i8"), swapped, X[::-1], X[:2], np.ma.array(X))]
    for args, keywords in calls:
        assert_same(often(fused, *args, **keywords), fused.__wrapped__(*args, **keywords))


def test_a_shortcut_sees_a_list_change():
    names = ["min", "max"]
    assert often(wf.reduce, X, names) == (0, 11)
    names[0] = "sum"
    assert wf.reduce(X, names) == (66, 11)


@pytest.mark.parametrize("function", [wf.sum, wf.fuse(lambda x: x.sum())])
def test_a_shortcut_follows_the_device(function, monkeypatch):
    often(function, X)
    monkeypatch.setattr(SimDevice, "launch", lambda *_: 1 / 0)
    with wf.options(device="sim"), pytest.raises(ZeroDivisionError):
        function(X)
    monkeypatch.setenv("WARPFOLD_DEVICE", "sim")
    with pytest.raises(ZeroDivisionError):
        function(X)


def test_a_shortcut_is_not_taken_inside_another_fused_function():
    inner = wf.fuse(lambda x: x * 2)
    outer, held = wf.fuse(lambda y: (inner(held) + y).sum(), strict=True), np.ones(1 << 15)
    often(inner, held)
    assert outer.explain(held + 1).startswith("1 pass")
    assert outer(held + 1) == 1 << 17


def test_complex_arguments_are_read_anew(traces):
    product, z = wf.fuse(lambda a, b: (a * b.conj()).sum(0)), X + 1j
    for a, b in [(z, z[:]), (z, z * 2), (z + 1, z), (z, z[:]), (z - 1j, -z)]:
        assert_same(product(a, b), product.__wrapped__(a, b))
    assert len(traces) == 2


def test_no_argument_is_kept_alive():
    fused, x = wf.fuse(lambda x: x.sum() + 1), X.copy()
    alive = weakref.ref(x)
    gc.disable()
    try:
        assert often(fused, x) == 67
        del x
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("wrap", "function"),
    [
        (lambda y: lambda x: x * y, lambda x, step: step(x).sum()),
        (lambda y: wf.fuse(lambda x: x * y), lambda x, step: step(x).sum()),
        (lambda y: functools.partial(np.multiply, y), lambda x, step: step(x).sum()),
        (lambda y: (y, collections.deque([y])), lambda x, pair: (x * pair[0]).sum()),
    ],
)
def test_what_holds_an_array_may_be_new_each_time_and_is_not_kept(wrap, function, traces):
    fused, alive = wf.fuse(function), []
    for gain in range(5):
        y = np.full(4, float(gain))
        alive.append(weakref.ref(y))
        assert fused(X, wrap(y)) == 66 * gain
    del y
    gc.collect()
    assert len(traces) == 2 and all(x() is None for x in alive)


def test_a_few_held_integers_do_not_keep_a_large_array_alive():
    fused, labels = wf.fuse(lambda x, batch: x[batch.rows].sum()), np.arange(100_000)
    alive = weakref.ref(labels)
    assert often(fused, X, types.SimpleNamespace(rows=labels[:2])) == 28
    del labels
    gc.collect()
    assert alive() is None


def test_functions_with_one_code_are_told_apart():
    def step():
        return lambda x: x

    fused, one = wf.fuse(lambda x, f, g: x.sum() * (f is g)), step()
    assert often(fused, X, one, step()) == 0 and fused(X, one, one) == 66


class Reading(typing.NamedTuple):
    x: np.ndarray

    def sum(self):
        return self.x.sum() * GAIN

    @property
    def size(self):
        return GAIN

    def __mul__(self, other):
        return self.x.sum() * GAIN * other


@pytest.mark.parametrize(
    "function",
    [
        lambda r: r.sum(),
        lambda r: r.x.sum() * r.size,
        lambda r: r * 1,
    ],
)
@pytest.mark.parametrize("is_passed", [True, False])
def test_the_code_of_a_named_tuple_sees_a_change(function, is_passed, monkeypatch):
    fused = wf.fuse(function if is_passed else lambda x: function(Reading(x)))
    given = Reading(X) if is_passed else X
    assert often(fused, given) == 132
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert fused(given) == 198


def test_a_named_tuple_without_code_is_taped(traces):
    pair = typing.NamedTuple("pair", [("x", np.ndarray), ("gain", int)])  # noqa: UP014
    assert often(wf.fuse(lambda p: pair(p.x.sum() * p.gain, 1)), pair(X, 2)) == (132, 1)
    assert len(traces) == 2


def test_match_sees_a_mapping_and_a_sequence_of_any_class():
    @wf.fuse
    def scaled_by(x, options):
        match options:
            case {"gain": gain} | [gain]:
                return x.sum() * gain
        return 0

    assert often(scaled_by, X, collections.OrderedDict(gain=2)) == 132
    assert often(scaled_by, X, collections.deque([2])) == 132


def test_equal_time_spans_in_other_units_are_kept_apart():
    fused = wf.fuse(lambda x, span: x.sum() * int(span.astype(int)))
    assert often(fused, X, np.timedelta64(1, "h")) == 66
    assert fused(X, np.timedelta64(60, "m")) == 66 * 60


def test_a_function_that_reads_the_clock_runs_on_every_call(traces):
    fused = wf.fuse(lambda x: x.sum() + int(np.datetime64("now").astype(int)))
    often(fused, X)
    traces.clear()
    fused(X)
    assert len(traces) == 1


def test_a_constant_that_numpy_hands_back_is_new_each_time():
    fused = wf.fuse(lambda x: np.broadcast_arrays(x.sum().item(), np.arange(3.0))[1])
    often(fused, X)[:] = 7
    assert fused(X).tolist() == [0, 1, 2]


def test_ways_that_never_come_back_are_not_tried_for_ever(monkeypatch):
    tried, returning = [], Writer.returning

    def counted(writer, expression):
        shortcut = returning(writer, expression)
        return lambda *call: tried.append(1) or shortcut(*call)

    monkeypatch.setattr(Writer, "returning", counted)
    fused, rows = wf.fuse(lambda x: x[: int(x.argmax())].size), np.eye(20)
    assert [*map(fused, rows[:12])] == [*range(12)] and tried
    tried.clear()
    assert fused(rows[12]) == 12 and not tried


def test_a_call_on_tensors_is_repeated_with_and_without_gradients(traces):
    torch = need("torch")
    energy = wf.fuse(lambda x, y: (x * y).sum())
    x, y = torch.arange(4.0), torch.ones(4)
    assert energy(x, y) == 6 and energy(x + 1, y) == 10
    energy(x, y.requires_grad_()).backward()
    energy(x + 1, y).backward()
    energy(x + 2, y).backward()
    assert y.grad.equal(3 * x + 3) and len(traces) == 4
    assert energy(x, x) == 14 and len(traces) == 4
    gone = weakref.ref(x)
    del x
    assert gone() is None


AFFINE = wf.Reducer(
    identity=(1.0, 0.0),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)
SPAN = wf.Reducer(
    identity=(np.inf, -np.inf),
    lift=lambda x: (x, x),
    combine=lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: wf.scan((x / 16, x), AFFINE, axis=0),
        lambda x: wf.reduce(x, SPAN, axis=1)[1] - SPAN.identity[1],
    ],
)
def test_a_call_with_a_reducer_is_repeated(function, traces):
    fused = wf.fuse(function)
    for x in (X, X + 4, -X, X * 3):
        assert_same(fused(x), function(x))
    assert len(traces) == 2


@pytest.mark.parametrize("gains", [(2, 3, 4), (2.0, 3.0, 4.0), [np.array(x) for x in (2.0, 3.0)]])
@pytest.mark.parametrize("kind", ["module", "object", "function", "named tuple"])
@pytest.mark.parametrize("is_set_at_first", [False, True])
def test_a_change_to_what_a_reducer_reads_is_seen(gains, kind, is_set_at_first):
    holder = {
        "module": types.ModuleType("holder"),
        "object": types.SimpleNamespace(),
        "function": lambda: None,
        "named tuple": collections.namedtuple("Holder", "field"),
    }[kind]
    total = wf.Reducer(identity=0.0, lift=lambda x: x * getattr(holder, "gain", 1), combine=np.add)
    fused = wf.fuse(lambda x: wf.reduce(x, total))
    if not is_set_at_first:
        assert often(fused, X) == X.sum()
    for gain in gains:
        holder.gain = gain
        assert often(fused, X) == gain * X.sum()


@pytest.mark.parametrize("make", [object, dict, lambda: float("1.5"), lambda: tuple(range(2))])
def test_a_reducer_tells_objects_apart_by_their_identity(make):
    usual = mode = make()
    total = wf.Reducer(identity=0.0, lift=lambda x: x if mode is usual else 2 * x, combine=np.add)
    fused = wf.fuse(lambda x: wf.reduce(x, total))
    assert often(fused, X) == X.sum()
    mode = make()
    assert often(fused, X) == 2 * X.sum()
    mode = usual
    assert often(fused, X) == X.sum()


def test_a_reducer_reads_the_special_attributes_of_the_real_function():
    def named():
        pass

    total = wf.Reducer(identity=0.0, lift=lambda x: x * len(named.__name__), combine=np.add)
    fused = wf.fuse(lambda x: wf.reduce(x, total))
    for named.__name__ in ("a", "abc"):
        assert often(fused, X) == len(named.__name__) * X.sum()


def test_a_reducer_that_is_passed_is_told_by_its_parts(traces):
    fused = wf.fuse(lambda x, reducer: wf.reduce(x, reducer))
    for combine, identity, wanted in [(np.add, 0.0, 66), (np.maximum, 0.0, 11), (np.fmax, -1, 11)]:
        assert often(fused, X, wf.Reducer(identity=identity, combine=combine)) == wanted


def test_the_effects_of_a_reducer_happen_on_every_call():
    seen = []
    total = wf.Reducer(identity=0.0, combine=np.add, finish=lambda x: seen.append(1) or x)
    fused = wf.fuse(lambda x: wf.reduce(x, total))
    fused(X)
    each = len(seen)
    often(fused, X)
    assert len(seen) == 4 * each


def _power_iteration(a, v):
    for _ in range(12):
        v = a @ v
        v = v / np.linalg.norm(v)
    return v


@pytest.mark.parametrize(
    ("function", "runs"),
    [(_power_iteration, 2), (lambda a, v: v if (a @ v).sum() > 0 else -v, 5)],
    ids=["no branch", "a branch"],
)
def test_large_work_is_repeated_unless_a_test_follows_it(function, runs, traces):
    a, fused = np.random.default_rng(0).random((1100, 1100)), wf.fuse(function)
    for v in a[:4]:
        np.testing.assert_allclose(fused(a, v), function(a, v), 1e-13)
    assert len(traces) == runs
