"""What a fused function stores, returns and raises is what the plain function does."""

import asyncio
import collections
import concurrent.futures
import contextlib
import copy
import dataclasses
import functools
import heapq
import io
import json
import queue
import types
import typing
import warnings

import numpy as np
import pytest
from fusing.oracle import (
    Record,
    compiled,
    fused_on,
    outcome,
    snapshot,
    undecorated,
    with_and_without_fuse,
)

import warpfold as wf

X = np.array([3.0, 1, 4, 2])
OUT_OF_RANGE = np.array([0, 9])


@dataclasses.dataclass
class Model:
    w: typing.Any
    parent: typing.Any = None


@dataclasses.dataclass(frozen=True)
class Frozen:
    w: typing.Any


class Pair(typing.NamedTuple):
    low: typing.Any
    high: typing.Any


class Slotted:
    __slots__ = ("w",)


@fused_on(Model(X), X)
def test_a_dataclass_is_updated(self, g):
    self.w = self.w - g.mean()


@fused_on([X, X + 1], {})
def test_lists_and_dicts_are_updated(waiting, out):
    out["m"] = waiting.pop().mean()
    return out


@fused_on(X, [])
def test_a_logged_result_is_a_number(x, log):
    log.append(x.sum())
    log.append(f"{x.max()}")


NAMES = {x.__name__: x for x in (Frozen, Model, Pair, Record, collections, copy, dataclasses)}
NAMES |= {x.__name__: x for x in (functools, heapq, types)}
RESULTS = """
[s, (a, {"k": [s, a]})]
Pair(s, a), Pair(s, a)._replace(low=a), Pair._make([s, a])
Model(a), Frozen(s), dataclasses.replace(Frozen(0), w=a), dataclasses.asdict(Model(a))
Record(a=a, inner=Record(s=s)), types.SimpleNamespace(a=a)
copy.copy(Record(a=a))
copy.deepcopy(Record(a=a))
collections.OrderedDict(a=a), collections.defaultdict(list, a=a), collections.deque([s])
{s: 1}
{s}, frozenset([s])
dict.fromkeys("ab", a)
collections.Counter([s, s])
"""


@pytest.mark.parametrize("result", RESULTS.strip().splitlines())
def test_a_returned_container_holds_real_values(result):
    f = compiled(f"def f(x):\n s, a = x.sum(), x + 1\n return {result}", **NAMES)
    assert snapshot(wf.fuse(f)(X)) == snapshot(f(X))


#: What is held outside, and a statement that stores `s` in it.
STORES = [
    ("[]", "held.append(s)"),
    ("[]", "held.extend([s])"),
    ("[]", "held += [s]"),
    ("[]", "held[:] = [(s, [s])]"),
    ("[]", "list.append(held, s)"),
    ("[]", "heapq.heappush(held, (s, 0))"),
    ("[]", "held.append(Record(s=s))"),
    ("[0] * 1000", "held.insert(0, s)"),
    ("[[]]", "held[0].append(s)"),
    ("{}", "held.update(s=s)"),
    ("{}", "held |= {'s': s}"),
    ("{}", "held.setdefault('k', []).append(s)"),
    ("{}", "held[s] = 1"),
    ("set()", "held.add(s)"),
    ("collections.deque()", "held.extendleft([s])"),
    ("collections.defaultdict(float)", "held['k'] += s"),
    ("Record()", "held.s = s"),
    ("Record()", "setattr(held, 's', s)"),
    ("Record()", "vars(held)['s'] = s"),
    ("Frozen(0)", "object.__setattr__(held, 'w', s)"),
    ("types.SimpleNamespace()", "held.s = s"),
    ("np.zeros(1, object)", "held[0] = s"),
    ("0", "held = s"),
    ("0", "held = [s]"),
    ("0", "globals()['held'] = s"),
]


@pytest.mark.parametrize("ending", ["pass", "raise KeyError"])
@pytest.mark.parametrize(("held", "store"), STORES)
def test_a_stored_result_is_real_after_the_call(held, store, ending):
    source = f"held = {held}\ndef f(x):\n global held\n s = x.sum()\n {store}\n {ending}"

    def observed(decorate):
        f = compiled(source, **NAMES)
        return snapshot((outcome(decorate(f), X), f.__globals__["held"]))

    assert observed(wf.fuse) == observed(undecorated)


@with_and_without_fuse
def test_a_result_is_stored_in_a_closure_a_slot_and_a_queue(fuse):
    total, slotted, waiting = 0, Slotted(), queue.Queue()

    def f(x):
        nonlocal total
        total += x.sum()
        slotted.w = x + 1
        waiting.put(x.max())

    fuse(f)(X)
    return total, slotted.w, waiting.get()


@with_and_without_fuse
def test_a_result_is_stored_on_a_class_a_module_and_a_function(fuse):
    class Cache:
        pass

    module = types.ModuleType("settings")

    def f(x):
        Cache.total, module.total, f.total = x.sum(), x.max(), x.min()

    fuse(f)(X)
    return Cache.total, module.total, f.total


@with_and_without_fuse
def test_a_returned_closure_keeps_the_values_of_the_call(fuse):
    def fit(x):
        mean, centred = x.mean(), x - 1
        return lambda y: (y - mean, centred.sum(), isinstance(mean, float))

    x = X.copy()
    transform = fuse(fit)(x)
    x[:] = 0
    return transform(X), fuse(transform)(X)


@with_and_without_fuse
def test_a_returned_closure_gives_real_values(fuse):
    def fit(x):
        mean = x.mean()
        return lambda: mean

    return fuse(fit)(X)()


@with_and_without_fuse
def test_a_generator_function_runs_a_step_at_a_time(fuse):
    def totals(x):
        for _ in range(2):
            yield x.sum()
        yield x

    x = X.copy()
    steps = fuse(totals)(x)
    first = next(steps)
    x += 1
    return first, list(steps), x


@with_and_without_fuse
def test_returned_iterators_give_real_values(fuse):
    made = fuse(lambda x: ((v * 2 for v in x + 1), zip(x, x + 1, strict=True), map(abs, x - 2)))(X)
    return [list(items) for items in made]


@with_and_without_fuse
def test_a_coroutine_function_can_be_awaited(fuse):
    async def f(x):
        total = x.sum()
        await asyncio.sleep(0)
        return total

    return asyncio.run(fuse(f)(X))


@with_and_without_fuse
def test_a_method_can_be_decorated(fuse):
    class Running(Record):
        @fuse
        def add(self, x):
            self.total = self.total + x.sum()
            return self

    running = Running(total=0)
    return running.add(X).add(X), running


@with_and_without_fuse
def test_arguments_may_refer_to_themselves(fuse):
    loop, model = [X.copy()], Model(X.copy())
    loop.append(loop)
    model.parent = Model([model])
    return fuse(lambda items: items[0].sum())(loop), fuse(lambda m: m.w.sum())(model)


@with_and_without_fuse
def test_an_argument_is_not_constructed_again(fuse):
    made = []

    @dataclasses.dataclass
    class Counted:
        w: typing.Any

        def __post_init__(self):
            made.append(1)

    return fuse(lambda c: c.w.sum())(Counted(X)), made


@with_and_without_fuse
def test_the_function_runs_once_a_call(fuse):
    calls, rng = [], np.random.default_rng(0)

    @fuse
    def f(x):
        calls.append(rng.integers(100))
        return np.sort(x) + calls[-1] if x.sum() > 0 else x

    return f(X), f(X), calls


@with_and_without_fuse
def test_changed_globals_and_defaults_are_seen_by_the_next_call(fuse):
    f = compiled("k = 1\ndef f(x, log=[]):\n log.append(k)\n return x.sum() * k, len(log)")
    fused = fuse(f)
    first = fused(X)
    f.__globals__["k"] = 2
    return first, fused(X)


@fused_on(X)
def test_printing_shows_the_values_in_order(x):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        print(x.sum(), x + 1)
        x += 1
        print([x.max()], {"x": x})
    return out.getvalue()


@fused_on(X)
def test_a_warning_names_the_caller_s_line(x):
    def helper():
        warnings.warn(f"total {x.sum()}", stacklevel=2)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        helper()
    return [(str(w.message), w.filename, w.lineno) for w in caught]


@with_and_without_fuse
def test_an_exception_carries_real_values(fuse):
    class TooLargeError(Exception):
        def __init__(self, total):
            self.total = total

    def f(x):
        raise TooLargeError(x.sum()) from ValueError(x + 1)

    with pytest.raises(TooLargeError) as caught:
        fuse(f)(X)
    return caught.value.total, caught.value.__cause__.args


@fused_on(X, OUT_OF_RANGE)
def test_a_handler_sees_the_error_of_its_own_block(x, at):
    def pick():
        return x[at].sum()

    seen = []
    for attempt in (pick, lambda: x[x > 9].max(), lambda: x + x[1:], lambda: x.sum()):
        try:
            seen.append(attempt())
        except IndexError:
            seen.append("index")
        except ValueError:
            seen.append("value")
        finally:
            seen.append("finally")
    with contextlib.suppress(IndexError):
        seen.append(x[at])
    return seen


AFTER_AN_ERROR = """
return 0
raise KeyError
x[0] = 9
x += 1
log.append(1)
log.pop()
del log[0]
count += 1
record.calls = 1
namespace.calls = 1
print("done", file=out)
rng.random()
"""


@pytest.mark.parametrize("statement", AFTER_AN_ERROR.strip().splitlines())
def test_nothing_happens_after_a_step_that_fails(statement):
    source = f"def f(x, at):\n global count\n x[at].sum()\n {statement}"

    def observed(decorate):
        held = {"log": [0], "record": Record(), "namespace": types.SimpleNamespace()}
        x, out, rng = X.copy(), io.StringIO(), np.random.default_rng(0)
        f = compiled(source, count=0, out=out, rng=rng, **held)
        raised = outcome(decorate(f), x, OUT_OF_RANGE)
        return snapshot((raised, x, held, f.__globals__["count"], out.getvalue(), rng.random()))

    assert observed(wf.fuse) == observed(undecorated)


@with_and_without_fuse
def test_a_later_handler_does_not_catch_an_earlier_error(fuse):
    def guarded(y):
        try:
            return float(y.sum())
        except IndexError:
            return 0

    return outcome(fuse(lambda x, at: guarded(x[at])), X, OUT_OF_RANGE)


@with_and_without_fuse
def test_a_read_only_argument_cannot_be_written(fuse):
    def f(x):
        x += 1

    return outcome(fuse(f), np.broadcast_to(X, (2, 4)))


@np.errstate(all="raise")
def strict_reciprocal(x):
    return (1 / x).sum()


def reciprocal_in_a_block(x):
    with np.errstate(all="raise"):
        return (1 / x).sum()


def reciprocal_after_seterr(x):
    old = np.seterr(all="raise")
    try:
        return (1 / x).sum()
    finally:
        np.seterr(**old)


def reciprocal_in_a_stack(x):
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(all="raise"))
        return (1 / x).sum()


@pytest.mark.parametrize(
    "f", [strict_reciprocal, reciprocal_in_a_block, reciprocal_after_seterr, reciprocal_in_a_stack]
)
def test_an_errstate_inside_raises(f):
    with pytest.raises(FloatingPointError):
        wf.fuse(f)(np.array([0.0, 2]))


def test_an_errstate_around_the_call_raises():
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        wf.fuse(lambda x: (1 / x).sum())(np.array([0.0, 2]))


@fused_on(np.array([0.0, 2]))
def test_an_errstate_applies_only_to_the_steps_in_its_block(x):
    with np.errstate(all="ignore"):
        y = 1 / x
    with np.errstate(all="raise"):
        return y.max()


@fused_on(X)
def test_a_default_dict_accumulates_arrays(x):
    totals = collections.defaultdict(lambda: np.zeros(4))
    for key in "aba":
        totals[key] += x
    return dict(totals)


@fused_on(X)
def test_arrays_can_be_saved(x):
    file = io.BytesIO()
    np.savez(file, shifted=x + 1, total=x.sum())
    file.seek(0)
    return dict(np.load(file))


@fused_on(X)
def test_a_long_list_is_searched_again_after_a_store_to_its_start(x):
    history = [0.0] * 1000
    first = json.dumps(history + [x.max()]), json.dumps(history)  # noqa: RUF005
    history[0] = x.sum()
    return first, json.dumps(history)


@fused_on(X)
def test_each_new_long_list_is_searched_whole(x):
    return [json.dumps([x.sum() + i] * 1000) for i in range(4)]


def test_a_long_chain_of_objects_can_be_passed_and_returned():
    def extend(x, chain):
        for _ in range(3000):
            chain = Model(0, chain)
        return Model(x.sum(), chain)

    chain = wf.fuse(extend)(X, None)
    assert type(wf.fuse(extend)(X, chain).w) is type(chain.w) is np.float64


@with_and_without_fuse
def test_a_generator_that_outlives_a_failed_call_keeps_the_values_of_the_call(fuse):
    def each(*values):
        yield from values

    def f(x, log):
        log.append(each(x.sum()))
        raise KeyError

    x, log = X.copy(), []
    outcome(fuse(f), x, log)
    x[:] = 0
    return float(next(log[0]))


@with_and_without_fuse
def test_a_result_that_is_a_default_or_is_bound_by_partial_acts_as_its_value(fuse):
    def fit(x):
        return functools.partial(np.add, x.sum()), lambda y, shift=x + 1: y + shift

    x = X.copy()
    made = fuse(fit)(x)
    x[:] = 0
    return [f(X) for f in made]


@with_and_without_fuse
def test_a_cache_inside_is_keyed_by_value(fuse):
    @functools.cache
    def table(n):
        return np.arange(n)

    return fuse(lambda x: (table(x.argmax()), table(x.argmax()), table.cache_info().hits))(X)


@fused_on(X)
def test_containers_that_hold_one_array_are_equal(x):
    y = x + 1
    box = [x, y]
    json.dumps(box, default=list)
    # From Python 3.13, a dataclass compares its fields with `==`, which raises for arrays.
    are_equal = outcome(lambda: Model(y) == Model(y))
    return box == [x, y], are_equal, y in box[1:], {"x": x} == {"x": box[0]}


@with_and_without_fuse
def test_threads_may_call_one_fused_function_at_once(fuse):
    @fuse
    def f(x):
        y = x + 1
        return y.sum() if y.max() > 9 else np.sort(y)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return list(pool.map(f, [X * i for i in range(40)]))


@with_and_without_fuse
def test_an_optimiser_may_call_back_into_what_is_pending(fuse):
    optimize = pytest.importorskip("scipy.optimize")

    def f(x):
        y = x + 1
        root = optimize.brentq(lambda m: (y - m).sum(), x.min(), y.max())
        fit = optimize.minimize(lambda m: ((y - m) ** 2).sum(), x.mean())
        return round(root, 3), fit.x.round(3)

    return fuse(f)(X)


@with_and_without_fuse
def test_a_failed_call_leaves_the_next_one_alone(fuse):
    @fuse
    def f(x, at):
        if not x[at].sum():
            raise SystemExit
        return x[at]

    with contextlib.suppress(SystemExit):
        f(X * 0, OUT_OF_RANGE % 2)
    return outcome(f, X, OUT_OF_RANGE), f(X, OUT_OF_RANGE % 2)


@with_and_without_fuse
def test_a_fused_function_s_error_reaches_the_handler_of_the_one_that_calls_it(fuse):
    pick = fuse(lambda x, at: x[at].sum())

    def f(x, at):
        try:
            return pick(x, at)
        except IndexError:
            return x.sum()

    return fuse(f)(X, OUT_OF_RANGE)


@fused_on(X)
def test_a_view_of_a_view_may_be_pending_when_a_step_is_checked(x):
    y = x + 1
    view = y.reshape(2, 2).T
    try:
        return view, y[x.argmax() + 1]
    except IndexError:
        return None
