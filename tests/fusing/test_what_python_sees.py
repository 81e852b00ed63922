"""Inside a fused function, Python cannot tell a stand-in from the real array or scalar."""

import collections
import enum
import functools
import importlib
import json
import operator
import pickle
import typing

import numpy as np
import pytest
from fusing.oracle import (
    Record,
    assert_same,
    compiled,
    fused_on,
    outcome,
    snapshot,
    with_and_without_fuse,
)

import warpfold as wf

X = np.array([3.0, 1, 4, 2])
MODULES = """array bisect collections copy datetime decimal fractions functools hashlib heapq io
itertools json math numbers operator pickle statistics struct time weakref"""
NAMES = {name: importlib.import_module(name) for name in MODULES.split()}
NAMES["abc"] = importlib.import_module("collections.abc")

#: `v` is each of the kinds of value in turn.
QUESTIONS = """
isinstance(v, np.ndarray), isinstance(v, np.generic), isinstance(v, float), isinstance(v, int)
isinstance(v, numbers.Number), isinstance(v, numbers.Integral), isinstance(v, bool)
isinstance(v, abc.Iterable), isinstance(v, abc.Sized), isinstance(v, abc.Hashable)
type(v), v.__class__, type(v).__name__, [*map(type, [v])]
np.isscalar(v), np.ndim(v), np.shape(v), np.size(v), np.ma.isMaskedArray(v), callable(v)
np.iterable(v)
[hasattr(v, name) for name in ("device", "shape", "mask", "__len__", "__iter__", "keys", "hex")]
getattr(v, "values", None), getattr(v, "ndim", None)
len(v)
list(v)
[*v]
bool(v)
int(v)
float(v)
operator.index(v)
hash(v)
round(v)
round(v, 1)
repr(v), str(v), f"{v}", "%s" % (v,), "{}".format(v)
f"{v:.2f}"
"%d" % v
pickle.loads(pickle.dumps(v))
copy.copy(v), copy.deepcopy([v, v])
bytes(v)
memoryview(v).tobytes()
hashlib.sha1(v).hexdigest()
b"".join([v])
json.dumps({"v": v})
v.tolist()
v.item()
v.flags.writeable, v.strides, v.nbytes
v is True, v is np.True_, v is None, v is v
np.asarray(v) is v, np.array(v) is v
v in [v], [v].index(v), [v] == [v]
v * [1, 2]
[1, 2] * v
"ab" * v
v * "ab"
v == "auto"
v == None
list(range(v))
[5, 6, 7, 8][v]
{v: 1}[v]
math.sqrt(v), math.floor(v), math.isnan(v)
fractions.Fraction(v)
decimal.Decimal(v)
datetime.timedelta(seconds=v)
time.sleep(v * 0)
divmod(v, 2), pow(v, 2), abs(v)
struct.pack("d", v)
statistics.mean([v, v])
np.array([v, v], dtype=object)
np.result_type(v), np.can_cast(v.dtype, float)
"""
VALUES = {
    "argument": "x",
    "array": "x + 1",
    "selection": "x[x > 1]",
    "new_array": "np.zeros(2)",
    "0d_array": "np.asarray(x.sum())",
    "float": "x.sum()",
    "integer": "x.argmax()",
    "numpy_bool": "x.any()",
    "python_bool": "any(x)",
}


def assert_same_outcome(source):
    function = compiled(source, **NAMES)
    plain, fused = X.copy(), X.copy()
    expected = snapshot((outcome(function, plain), plain))
    assert snapshot((outcome(wf.fuse(function), fused), fused)) == expected, source


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("question", QUESTIONS.strip().splitlines())
def test_a_question_gets_the_real_value_s_answer(question, value):
    assert_same_outcome(f"def f(x):\n v = {VALUES[value]}\n return {question}")


EXPRESSIONS = """
sum(x), sum(x, 1), sum(x > 1), sum(x.reshape(2, 2)), min(x), max(x), any(x), all(x)
max(x.sum(), 3), min(x.sum(), 3), max(x.sum(), x.max()), max(x[x > 9], default=0)
max(x[x > 9])
sum(x[x > 9]), sum(x[x > 9], 0.5), sum(x[x > 1]), any(x[x > 9]), all(x[x > 9])
sum(x.astype("u1") * 6), sum(x.astype("f4"), 0.5), sum(x, [1, 2])
sorted(x), list(reversed(x)), list(enumerate(x)), dict(zip("abcd", x))
max(range(4), key=x.__getitem__), sorted(range(4), key=lambda i: x[i])
functools.reduce(np.add, [x, x, x]), functools.reduce(operator.mul, x)
list(itertools.accumulate(x)), list(itertools.pairwise(x + 1)), math.fsum(x), math.prod(x)
heapq.nsmallest(2, x + 1), bisect.bisect(x.cumsum(), 5), collections.Counter(x > 1)
operator.itemgetter(0, 1)(x + 1), operator.attrgetter("T")(x), operator.methodcaller("sum")(x)
any(x) + all(x), any(x) & all(x), not any(x), [0, 1][any(x)]
eval("x.sum() + 1"), sorted(locals())
x[1:].base is x, (x + 1).base, np.shares_memory(x, x[1:]), np.shares_memory(x, x + 0)
x.astype(float, copy=False) is x, np.ascontiguousarray(x) is x, np.atleast_1d(x) is x
x.real is x, x.squeeze() is x, x[...] is x, x.view() is x, (+x) is x
(lambda y: (y[0], y[0], y[:, 1]))(np.outer(x, x)), (lambda y: (y[::2], y[1::2]))(x + 1)
x + 0, x * 1, x + 0, x.copy(), x[x > 0]
x, x[:], x.reshape(2, 2).T, x.ravel(), x.flatten(), np.broadcast_to(x, (2, 4))
np.broadcast_to(x + 1, (2, 4)), np.diagonal(x.reshape(2, 2) + 1)
(x.reshape(2, 2).T + 1).flags.f_contiguous, (x.reshape(2, 2).T + 1).ravel("K")
x.reshape(2, 2).copy("F").flags.f_contiguous, np.array(x.reshape(2, 2), order="F").tobytes("A")
np.zeros_like(x.reshape(2, 2).T).strides, np.zeros((2, 3), order="F").strides
np.full((2, 3), (1, 2, 3))
np.full(2, x.sum()), np.full_like(x, 2.5, int), np.ones((2,), bool), np.zeros(()), np.zeros(0)
np.zeros(2, "U3"), np.zeros(2, "i4,f8"), np.zeros(2, (int, 3)), np.full(2, None), np.ones(2, ">f8")
np.zeros(-1)
np.zeros(2.0)
np.zeros(x.argmax()), np.zeros((x.argmax(), 2)), np.arange(x.argmax()), x[: x.argmax()]
np.array([x.sum(), 1]), np.array([[x.sum(), 1], [2, x.max()]]), np.array([x, x + 1])
np.array([x.sum(), None]), np.array([x.sum(), "a"])
np.array([x, x[1:]])
np.array([x.astype("f4").sum(), 1.5]), np.array([x.argmax(), 2**63], "u8")
np.r_[x, x.sum()], np.c_[x, x + 1], x[np.s_[1:]], np.ix_(x > 1)
np.float32(x.sum()), np.float64(x), np.int8(x.max()), np.bool_(x.sum())
np.where(x > 1), np.nonzero(x + 1), np.unique(x + 1, return_counts=True), np.split(x + 1, 2)
np.apply_along_axis(lambda row: row.sum() + x.sum(), 0, x.reshape(2, 2))
np.vectorize(lambda v: v + x.max())(x), np.fromiter((v + 1 for v in x), float)
np.piecewise(x, [x > 2], [lambda v: v * x.sum(), 0])
np.polynomial.Polynomial(x + 1)(2), np.poly1d(x + 1)(x)
np.ma.masked_less(x + 1, 3).sum(), np.ma.array(x + 1, mask=x > 2)
np.testing.assert_array_equal(x + 1, x + 1), np.allclose(x, x + 1), np.array_equal(x, x)
np.random.default_rng(0).normal(x.sum(), 1, 2), np.random.default_rng(0).permutation(x + 1)
x[x > 1][0], x[x > 1][::-1], x[x > 1].shape, x[x > 1].cumsum(), x[x > 1].argmax()
x[x > 1] + x[x < 4], x[x > 3] + x, x[x > 1] * [1, 2, 3]
x[x > 1] + x
x[x > 9].max()
x[x > 9].sum(), x[x > 9].prod(), x[x > 9].size, x[x > 9] + 1
np.where(x[x > 1]), np.where(x[x > 1] > 2)
np.clip(x[x > 1], 2, 3), x[x > 1].astype(int), x[x > 1].sum(keepdims=True), x[x > 1].max(initial=9)
np.divmod(x[x > 1], 2), np.add.reduce(x[x > 1]), x[x > 1] @ x[x > 1]
x[np.array([True, False])]
x[x.argmax() + 9]
x[x.sum()]
x.reshape(3)
x.sum(axis=2)
x.sum(colour=2)
x.no_such_thing
x + x[1:]
x & x
-(x > 1)
(x > 1).round(1)
np.select([x], [x])
x.copy("Z")
np.ones_like(x, x)
x.astype(int) ** -1
x.astype(int) ** (x.astype(int) - 2)
x.astype("u1") + 300
x[:0].max()
x[:0].argmax()
np.nanargmax(x * np.nan)
np.take(x + 1, slice(1))
np.take(x + 1, None)
np.insert(x + 1, True, 0)
np.logical_or.reduce(x + 1, dtype=int)
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_an_expression_gives_the_same_value_or_error(expression):
    assert_same_outcome(f"def f(x):\n return {expression}")


ARRAYS = {
    "masked": np.ma.array(X, mask=X > 3),
    "dates": X.astype(int).astype("M8[D]"),
    "strings": X.astype(str),
    "objects": X.astype(object),
    "records": np.rec.fromarrays([X, X], names="a,b"),
    "swapped": X.astype(">f8"),
    "long_double": X.astype(np.longdouble),
    "no_axes": np.array(2.0),
    "scalar": np.float32(2),
    "empty": X[:0],
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_any_kind_of_array_is_seen_as_itself(kind):
    def f(x):
        return type(x), np.ma.isMaskedArray(x), x.dtype, x, x.copy(), x == x, np.ravel(x)[::-1]

    assert_same(f, ARRAYS[kind])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@with_and_without_fuse
def test_a_matrix_keeps_its_own_product(fuse):
    return fuse(lambda m: (m * m, m.sum(0), m[0]))(np.matrix(X.reshape(2, 2)))


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", "metres")

    def doubled(self):
        return self * 2


@fused_on(X.view(Tagged), X)
def test_a_subclass_keeps_its_class_and_methods(x, y):
    return x + 1, (x + y).tag, x.doubled(), (y + 1).view(Tagged).doubled()


@fused_on(X, X)
def test_one_array_given_twice_is_identical(a, b):
    return a.sum() if a is b else (a + b).sum()


@with_and_without_fuse
def test_an_argument_is_the_array_that_is_held_elsewhere(fuse):
    held = X.copy()
    return fuse(lambda x, box: (x is held, x is box[0], held is not x))(held, [held])


@with_and_without_fuse
def test_an_argument_has_the_id_of_the_real_array(fuse):
    held = X.copy()
    names = {id(held): "held"}
    return fuse(lambda x: names.get(id(x)))(held)


@with_and_without_fuse
def test_an_argument_is_found_in_a_list_that_holds_it(fuse):
    held = X.copy()
    return fuse(lambda x, seen: (x in seen, seen.index(x)))(held, [held])


@fused_on(X)
def test_a_match_statement_sees_the_real_class(x):
    def kind(value):
        match value:
            case np.ndarray(ndim=1):
                return "line"
            case float(number):
                return number
            case np.integer():
                return "integer"
        return "other"

    return [kind(v) for v in (x + 1, x.sum(), x.argmax(), x.any())]


@fused_on(X)
def test_a_match_statement_knows_python_s_true(x):
    match any(x):
        case True:
            return "some"
        case _:
            return "none"


@functools.singledispatch
def describe(value):
    return "other"


describe.register(np.ndarray, lambda value: value.sum())


@fused_on(X)
def test_single_dispatch_finds_the_array_s_function(x):
    return describe(x + 1), describe(x.sum())


@fused_on(X)
def test_an_except_clause_meets_no_error_of_ours(x):
    try:
        return float(x.mean()), int(x.sum()), np.sort(x), x.tolist()
    except TypeError:
        return 0


def test_a_strict_refusal_cannot_be_swallowed():
    def f(x):
        try:
            return float(x.mean())
        except Exception:
            return 0

    with pytest.raises(wf.TraceError):
        wf.fuse(f, strict=True)(X)


@fused_on(X)
def test_many_results_can_be_written_as_json(x):
    total = x.sum()
    return json.dumps([total] * 1000)


@fused_on(X)
def test_an_object_with_results_can_be_pickled(x):
    return pickle.loads(pickle.dumps(Record(total=x.sum(), shifted=x + 1)))


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


@fused_on(X)
def test_an_enum_can_be_iterated_by_builtins(x):
    return list(Colour), sorted(Colour), max(Colour), [x[c] for _, c in enumerate(Colour)]


class Pipeline(Record):
    def __call__(self, x):
        return functools.reduce(lambda y, step: step(y), self.steps, x)

    def __iter__(self):
        return iter(self.steps)


@fused_on(X)
def test_an_object_can_be_both_called_and_iterated(x):
    pipeline = Pipeline(steps=[np.negative, np.cumsum])
    return pipeline(x), [(at, step(x)) for at, step in enumerate(pipeline)]


class Setting(typing.NamedTuple):
    dtype: type
    key: typing.Any


@fused_on(X)
def test_a_named_tuple_keeps_the_callables_that_it_is_given(x):
    setting = Setting(np.float32, key=np.sum)
    return setting.key is np.sum, x.astype(setting.dtype)


@fused_on(X)
def test_a_dict_keeps_the_callables_that_it_is_given(x):
    options = collections.OrderedDict(key=np.sum)
    options.update(key=np.max)
    return options["key"] is np.max, functools.reduce(lambda a, b: a, [1], np.sum) is np.sum


class Countdown(Record):
    def __next__(self):
        self.left -= 1
        return self.left


@fused_on(X)
def test_next_needs_no_iter_method(x):
    return x[next(Countdown(left=3))]


@with_and_without_fuse
def test_iter_of_a_generator_is_that_generator(fuse):
    return fuse(lambda x, items: iter(items) is items)(X, (i for i in range(3)))


class Unit(Record):
    __array_ufunc__ = None

    def __rmul__(self, other):
        return Record(value=other)

    def __add__(self, other):
        return other.sum()


@fused_on(X)
def test_another_class_s_operators_get_their_turn(x):
    return (x + 1) * Unit(), x.sum() * Unit(), Unit() + (x + 1), operator.mul(x, Unit())


class Base(Record):
    def score(self, x):
        return x.sum()

    @property
    def twice(self):
        return self.w * 2

    @classmethod
    def of(cls, x):
        return cls(w=x + 1)


class Derived(Base):
    def score(self, x):
        return super().score(x) + super().twice + self.cached

    @functools.cached_property
    def cached(self):
        return self.w.max()


@fused_on(X)
def test_methods_properties_and_super_work(x):
    model = Derived.of(x)
    return model.score(x), model


@fused_on(X)
def test_every_form_of_call_and_statement_is_followed(x):
    def helper(a, /, b=2, *rest, c=3, **more):
        return a * b + c + sum(rest) + len(more)

    class Local:
        total = x.sum()

    first, *others = x + 1
    assert 0 < x.min() <= x.max() < 9, "out of range"
    chosen = (helper if x.sum() > 3 else max)(x, *[1, 2] if first else (), c=1, d=0)
    while (x := x - 1).max() > 0:
        if x.min() > -1:
            continue
        break
    else:
        x = None
    return chosen, others, x, Local.total + 1, {k: x * k for k in (1, 2)}, x.any() and x.sum()


@with_and_without_fuse
def test_a_fused_function_may_call_itself(fuse):
    @fuse
    def total(x):
        return x[0] if len(x) == 1 else total(x[: len(x) // 2]) + total(x[len(x) // 2 :])

    return total(X)


@fused_on(X)
def test_recursion_goes_as_deep(x):
    def down(n):
        return down(n - 1) if n else x.sum()

    return down(700)


#: Each makes `y` and `z`, which may or may not share memory.
ALIASES = """
y = m + 1; z = y.T
y = m.T + 1; z = y.ravel()
y = m.T + 1; z = y.T.reshape(-1)
y = m.T * 2; z = y.reshape(-1)
y = m.T.copy(); z = y.ravel()
y = np.array(m.T); z = y.ravel()
y = m.T.astype(int); z = y.T.ravel()
y = np.zeros_like(m.T); z = y.ravel()
y = np.ones_like(m.T + 1); z = y.ravel()
y = np.concatenate([m.T, m.T]); z = y.ravel()
y = m[:, [1, 0]]; z = y.ravel()
y = np.where(m.T > 1, m, m.T); z = y.ravel()
y = (x + 1)[::2]; eval("0"); z = y.ravel()
y = x.astype(">f8"); z = np.asarray(y, float)
y = m.T.cumsum(0); z = y.ravel()
y = np.where(m.T > 1, m.T, 0); z = y.ravel()
y = np.stack([x, x], 1); z = y.ravel()
y = m + 1; z = np.ascontiguousarray(y)
y = m + 1; z = np.asarray(y, float)
y = m + 1; z = y.astype(float, copy=False)
y = m + 1; z = y.conj()
y = m + 1; z = np.real(y)
y = m + 1; z = np.einsum("ij->ji", y)
y = m + 1; z = np.einsum("ii->i", y)
y = m + 1; z = np.flip(y)
y = m + 1; z = np.roll(y, 0)
y = m + 1; z = np.diff(y, 0)
y = m + 1; z = np.tile(y, 1)
y = m + 1; z = y.sum(())
y = m + 1; z = np.concatenate([y])
y = m + 1; z = np.pad(y, 0)
y = m + 1; z = np.nan_to_num(y, copy=False)
y = m + 1; z = np.broadcast_arrays(y, y)[0]
y = m + 1; z = np.meshgrid(y[0], y[1])[0]
y = m + 1; z = y[True]
y = m + 1; z = y[0, 0, ...]
y = m + 1; z = y[np.array(0)]
y = m + 1; z = y[x.argmin()]
y = m + 1; z = y[x.argmin() :]
y = m + 1; z = y[:, x.argmin()]
y = m + 1; z = y.take(0, 0)
y = m + 1; z = y[np.arange(2)]
y = m + 1; z = y[range(2)]
y = m + 1; z = max(y, key=np.sum)
y = m + 1; z = sum([y])
y = m + 1; z = sum(y[:1])
y = m + 1j; z = y.imag
y = m.astype(int); z = y.round()
y = m.astype(int); z = np.floor(y)
y = m.astype(int); z = y.clip(None, None)
y = x[x > 1]; z = y[1:]
y = x[x > 1]; z = y.copy()
y = x[x > 1]; z = y.astype(float)
y = x[x > 1]; z = y[y > 0]
y = np.zeros(4); z = y[1:]
y = np.zeros(4); z = y + 0
y = np.zeros(4); z = np.zeros(4)
y = m; z = y[x.argmin()]
y = m; z = y[np.array(0)]
"""


@pytest.mark.parametrize("written", "yz")
@pytest.mark.parametrize("making", ALIASES.strip().splitlines())
def test_arrays_share_memory_exactly_where_numpy_s_do(making, written):
    steps = f"m = x.reshape(2, 2); {making}; {written} += 1"
    assert_same_outcome(f"def f(x):\n {steps}\n return y.sum(), z.sum(), y, z")


WRITES_THAT_CAST = """
y = x.astype(int); y += 0.5
y = x.astype(int); y /= 2
y = x.astype(int); y[:] = x / 2
y = x.astype(int); y[0] = np.nan
y = x.astype("u1"); y[0] = 300
y = x.astype("u1"); y[0] = x.argmax() + 300
y = x > 1; y += 1
y = x > 1; y[0] = x.sum()
y = x + 1; y += np.ones((2, 4))
y = x + 1; y[:] = np.ones((1, 4))
y = x + 1; y[0] = x
y = x + 1; y[0] = None
y = x + 1; y[0] = "2"
y = x + 1; y[0] = 1j
y = x + 1; y[9] = 0
y = x + 1; y[x.argmax() + 9] = 0
y = x + 1; y[[0, 0]] = [5, 6]
y = x + 1; y[x > 1] = [5, 6, 7]
y = x + 1; y[x > 1] = [5, 6]
y = x + 1; y[x > 1] = x
y = x + 1; y[x > 3] = x[x > 3].sum()
y = x + 1; y[y > 2] = y[y > 2][::-1]
y = x + 1; np.broadcast_to(y, (2, 4))[0] = 0
y = x + 1; y.imag[0] = 1
y = np.imag(x + 1)[1:]
y = x.astype(">f8").copy().view("u8")
y = np.outer(x, x + 1); y[:, -1] = y.ravel()[4:8]
y = np.outer(x, x + 1); np.copyto(y[:, 2], y[1])
y = np.tile(x, 2); y[::2] = y[:4]
y = np.tile(x, 2); y[1:] = y[:-1]; y[:] = y[::-1]
y = x + 1; y.flags.writeable = False; y[0] = 0
y = x + 1; np.add(y, 1, out=y[:2])
y = x + 1; np.sum(y, out=y[0, ...])
y = x + 1; del y[0]
y = x.sum(); y[...] = 0
y = x[x > 1]; y += np.ones(3)
y = x[x > 1].astype(int); y *= 0.5
y = np.zeros(4, int); y[x > 1] = x[x > 1] / 2
y = np.zeros(4); y[:2] = [x.sum(), 1]
y = np.zeros((2, 2)); y += x[:2]; y @= y
"""


@pytest.mark.parametrize("steps", WRITES_THAT_CAST.strip().splitlines())
def test_a_write_casts_broadcasts_and_fails_as_in_numpy(steps):
    assert_same_outcome(f"def f(x):\n {steps}\n return y")


SECOND_CALLS = """
a + b if a is b else a - b
a.sum() + a[0]
a + sum(v for v in b)
a + a.flat[1]
a + a.data[1]
a + a.item(1)
a + a.tolist()[1]
a + len(b[b > 2])
a + b[b > 2].size
a + np.bincount(b.astype(int)).size
a[: b.argmax()] + 1
a + np.shares_memory(a, b)
a + np.may_share_memory(a, b)
a + (b.base is None)
a + b.flags["W"]
a + len(str(b))
a + (4 in b)
a + max(b.sum(), 9)
a + np.sort(b)
a.sum(), np.zeros(2), np.arange(2)
a.sum(), b[1:]
"""


@pytest.mark.parametrize("expression", SECOND_CALLS.strip().splitlines())
def test_a_second_call_sees_its_own_arguments(expression):
    f = compiled(f"def f(a, b):\n return {expression}")
    fused, frozen = wf.fuse(f), X - 1
    frozen.flags.writeable = False
    pairs = [(X, X.copy()), (X, X[:]), (X, X), (X + 1, X[::-1] * 10), (X, frozen)]
    assert snapshot([fused(*x) for x in pairs]) == snapshot([f(*x) for x in pairs])
