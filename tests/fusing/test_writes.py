"""A read sees an array as it was when the step was written, whoever writes to it afterwards."""

import array
import concurrent.futures
import contextlib
import copy
import ctypes
import functools
import io
import itertools
import operator
import random
import re
import struct
import tempfile
import threading

import numpy as np
import pytest
from fusing.oracle import Record, assert_same, compiled, fused_on, snapshot, with_and_without_fuse

import warpfold as wf
from warpfold.fusing.session import SMALL

X = np.array([3.0, 1, 4, 2])
NAMES = {x.__name__: x for x in (ctypes, io, operator, random, struct)}

WRITES = """
a[0] = 9
a[:] = 0
a[a > 2] = 0
a[[0, 1]] += 1
a += 1
a[1:] += a[:-1]
a.T[::2] *= 2
a.real[0] = 9
a.real = 9
a.flat[0] = 9
a.flat = 9
a.data[0] = 9.0
a.view("i8")[0] = 0
a.reshape(2, -1)[1] = 0
a.shape = (2, -1)
a.flags.writeable = False
a.fill(0)
a.sort()
a.put(0, 9)
a.byteswap(True)
a.clip(2, 3, a)
a.cumsum(0, None, a)
a.take(np.zeros(len(a), int), 0, a)
a.__setitem__(0, 9)
a.__iadd__(1)
np.ndarray.fill(a, 0)
np.negative(a, a)
np.add(a, 1, out=(a,), where=a > 2)
np.add.at(a, [0, 0], 1)
np.add.accumulate(a, 0, None, a)
np.dot(a.copy(), 2.0, a)
np.concatenate([a[2:] + 1, a[:2] + 1], 0, a)
np.einsum("i,i->i", a, a, out=a)
np.copyto(a, 0)
np.copyto(src=0, dst=a)
np.putmask(a, a > 2, 0)
np.place(a, a > 2, [0])
np.fill_diagonal(a.reshape(2, -1), 0)
np.median(a, overwrite_input=True)
np.median(a, overwrite_input=1)
np.asarray(a)[0] = 9
np.frombuffer(a)[0] = 9
np.split(a, 2)[1][0] = 9
np.lib.stride_tricks.as_strided(a, (2,), (16,))[:] = 9
np.ma.array(a)[0] = 9
np.ma.array(a).__imul__(2)
np.random.default_rng(0).shuffle(a)
np.random.default_rng(0).shuffle(a.reshape(4, -1))
np.random.default_rng(0).permuted(a, out=a)
np.random.default_rng(0).random(None, "f8", a); a[:] = a > 0.5
np.random.RandomState(0).shuffle(a)
random.Random(0).shuffle(a)
operator.setitem(a, 0, 9)
operator.iadd(a, 1)
operator.methodcaller("fill", 0)(a)
list(map(a.fill, [0]))
memoryview(a)[0] = 9.0
struct.pack_into("d", a, 0, 9)
io.BytesIO(bytes(8)).readinto(a)
ctypes.memset(a.ctypes.data, 0, 8)
exec("a[0] = 9")
for row in a.reshape(2, -1): row += 1
for item in np.nditer(a[:4], op_flags=["readwrite"]): item[...] = 9
"""
#: How the function comes by the array, and its length.
TARGETS = {
    "argument": ("x", 4),
    "argument_in_a_list": ("box[0]", 4),
    "intermediate": ("x + 1", 4),
    "small_global": ("held", 4),
    "large_global": ("held", SMALL),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("write", WRITES.strip().splitlines())
def test_a_write_shows_in_later_reads_only(write, target):
    origin, length = TARGETS[target]
    source = f"""def f(x, box):
        a = {origin}
        view, before = a[:], (a * x).sum()
        {write}
        return before, (view * x.ravel()).sum(), a"""

    def observed(decorate):
        x, held = np.resize(X, length), np.resize(X, length)
        return snapshot((decorate(compiled(source, held=held, **NAMES))(x, [x]), x, held))

    is_same = observed(wf.fuse) == observed(lambda f: f)
    assert is_same


class Scribbler:
    """Each of its hooks writes to the array."""

    def __init__(self, target):
        self.target = target

    def write(self, *args):
        self.target[0] += 1
        return 1

    __call__ = __getitem__ = __setitem__ = __delitem__ = __contains__ = __len__ = write
    __add__ = __radd__ = __neg__ = __pos__ = __abs__ = __lt__ = __index__ = __hash__ = write
    __enter__ = __exit__ = __copy__ = write
    written = property(write, write, write)
    cached = functools.cached_property(write)

    def __bool__(self):
        return bool(self.write())

    def __float__(self):
        return float(self.write())

    def __str__(self):
        return str(self.write())

    __repr__ = __str__
    __eq__ = write

    def __array__(self, dtype=None, copy=None):
        return np.array(self.write())

    def __iter__(self):
        yield self.write()

    def items(self):
        yield self.write()


HOOKS = """
s()
s.write()
s[0]
s[0] = 1
del s[0]
0 in s
len(s)
s + 1
1 + s
-s
+s
abs(s)
s < 1
if s: pass
while not s: pass
s and 1
_ = s or 1
_ = not s
assert s
[1 for _ in "a" if s]
any([s])
float(s)
str(s)
f"{s}"
f"{s!s:>4}"
f"{[s]}"
"%s" % s
"{}".format(s)
repr(s)
{s}
{s: 1}
s in {1}
[1, 2][s]
[1, 2][:s]
range(s)
[s] == [1]
print("", file=s)
np.asarray(s)
copy.copy(s)
s.written
s.written = 1
del s.written
s.cached
with s: pass
for _ in s: pass
[_] = s
_, *_ = s
list(s.items())
next(items)
items.send(None)
_, *_ = items
1 in items
max(*items, 0)
set().union(items)
list(itertools.chain(items))
list(itertools.islice(items, 1))
list(itertools.chain.from_iterable([items]))
list(itertools.takewhile(s, [1]))
sorted([1], key=s)
np.fromiter(items, int)
functools.partial(s.write)()
memoised()
"""


@pytest.mark.parametrize("statement", HOOKS.strip().splitlines())
def test_a_write_from_any_of_python_s_hooks_comes_after_earlier_reads(statement):
    source = f"""def f(x):
        before = x.sum()
        {statement}
        return before, x.sum()"""

    def observed(decorate):
        s = Scribbler(X.copy())
        modules = {x.__name__: x for x in (copy, functools, itertools)}
        f = compiled(source, s=s, items=s.items(), memoised=functools.cache(s.write), **modules)
        return decorate(f)(s.target)

    assert observed(wf.fuse) == observed(lambda f: f)


@with_and_without_fuse
def test_a_write_through_an_alias_does_not_change_an_earlier_sum(fuse):
    buffer = X.copy()

    def f(x):
        total = x.sum()
        buffer[:] = 0
        return total

    return fuse(f)(buffer), buffer


@with_and_without_fuse
def test_overlapping_arguments_see_each_other_s_writes(fuse):
    def f(a, b):
        before = b.sum()
        a += 1
        return before, b.sum()

    base = X.copy()
    return fuse(f)(base[:3], base[1:]), base


@pytest.mark.parametrize("length", [4, 4096, SMALL, 2**18])
def test_a_held_array_that_is_changed_and_restored_is_read_as_it_was_when_used(length):
    held = np.ones(length)

    def f(x):
        first = (x * held).sum()
        held[length // 3] = 5
        second = (x * held).sum()
        held[length // 3] = 1
        return first, second, (x * held).sum()

    x = np.arange(float(length))
    assert wf.fuse(f)(x) == f(x)


@pytest.mark.parametrize(("library", "make"), [("torch", "tensor"), ("pandas", "Series")])
def test_another_library_s_held_array_is_read_as_it_was_when_used(library, make):
    held = getattr(pytest.importorskip(library), make)(np.ones(4096))

    def f(x):
        total = (x * held).sum()
        held[7] = 100
        return total

    assert wf.fuse(f)(getattr(pytest.importorskip(library), make)(np.ones(4096))) == 4096


@pytest.mark.parametrize("make", [list, bytearray, functools.partial(array.array, "d")])
def test_a_sequence_is_read_as_it_was_when_used(make):
    def f(x):
        weights = make([1, 2, 3, 4])
        product = x * weights
        weights.reverse()
        return product

    assert_same(f, X)


@with_and_without_fuse
def test_the_buffer_under_an_argument_may_be_written(fuse):
    def f(x, buffer):
        before = x.sum()
        buffer[0] = 9
        between = x.max()
        buffer.reverse()
        return before, between, x[:2].sum()

    buffer = bytearray([1, 2, 3, 4])
    return fuse(f)(np.frombuffer(buffer, "u1"), buffer)


@fused_on(np.arange(100_000.0))
def test_a_scratch_array_can_be_set_and_cleared_in_a_loop(x):
    w, picked = np.zeros(100_000), []
    for i in range(0, 100_000, 7001):
        w[i] = 1
        picked.append((x * w).sum())
        w[i] = 0
    return picked


@fused_on(X)
def test_a_new_array_can_be_filled(x):
    out, table = np.zeros(1), np.empty((2, 4), int)
    out[0] = x.sum()
    table[0], table[1] = x, x.max()
    return out, table


@fused_on(np.arange(12.0).reshape(6, 2))
def test_native_code_shuffles_the_rows_of_an_intermediate(x):
    d = x + 1
    np.random.default_rng(0).shuffle(d)
    return d


@fused_on(X)
def test_numpy_shuffles_a_list_in_place(x):
    order, again = [0, 1, 2, 3], [0, 1, 2, 3]
    np.random.default_rng(0).shuffle(order)
    np.random.RandomState(0).shuffle(again)
    return x[order], again


@fused_on(X, [])
def test_numpy_hands_a_callback_the_very_list_that_it_was_given(x, log):
    np.apply_along_axis(lambda row, to: to.append(row.sum()) or 0, 0, x, log)


@fused_on(np.arange(25.0) * 2**25)
def test_a_recurrence_is_written_element_by_element(x):
    y = np.zeros_like(x)
    for t in range(1, len(x)):
        y[t] = 0.5 * x[t] + (1 - 0.5) * y[t - 1]
    return y


@fused_on(np.arange(36.0).reshape(3, 12))
def test_columns_are_written_one_by_one(x):
    y = x.copy()
    for j in range(12):
        y[:, j] = y[:, j - 1] + y.sum(1)
    return y


@fused_on(X)
def test_an_intermediate_can_be_resized(x):
    y = x + 1
    before = y.sum()
    y.resize(6)
    small = np.arange(3)
    small.resize(x.argmax())
    return before, y, y.shape, small


@fused_on(X)
def test_an_intermediate_that_has_an_alias_cannot_be_resized(x):
    y, named = x + 1, x + 2
    z, other = y[1:], named
    with pytest.raises(ValueError, match="cannot resize"):
        y.resize(6)
    with pytest.raises(ValueError, match="cannot resize"):
        named.resize(6)
    return y, z, other


@fused_on(X)
def test_a_scalar_is_rebound_and_a_0d_array_is_written(x):
    scalar, boxed = x.sum(), np.array(x.sum())
    old = scalar, boxed
    scalar += 1
    boxed += 1
    return scalar, boxed, old


@fused_on(X)
def test_a_selection_is_a_copy(x):
    y = x + 1
    mask = y > 2
    kept = y[mask]
    y[:] = 0
    mask[:] = False
    kept += 1
    return kept, kept.sum(), y


@fused_on(np.ma.array(X, mask=X > 3))
def test_a_mask_may_be_written(x):
    before = x.sum()
    x[0] = np.ma.masked
    between = x.sum()
    x.mask[1] = True
    return before, between, x.sum()


@with_and_without_fuse
def test_a_reader_may_fill_one_buffer_again_and_again(fuse):
    def chunks():
        buffer = np.empty(SMALL)
        for i in range(3):
            buffer[:] = i
            yield buffer

    class Reader:
        def __iter__(self):
            return chunks()

    def f(one, two, three, reader):
        return (
            [chunk.sum() for chunk in one],
            [chunk.sum() * i for i, chunk in enumerate(two)],
            [chunk.sum() for chunk in itertools.islice(three, 3)],
            [chunk.sum() * i for i, chunk in enumerate(reader)],
            [*map(np.sum, chunks())],
        )

    return fuse(f)(chunks(), chunks(), chunks(), Reader())


@contextlib.contextmanager
def zeroed(x):
    saved = x.copy()
    x[:] = 0
    yield
    x[:] = saved


@fused_on(X)
def test_a_context_manager_may_change_an_array_and_restore_it(x):
    before = x.sum()
    with zeroed(x):
        inside = x.sum()
    return before, inside, x.sum()


@fused_on(X)
def test_other_threads_may_read_and_write_what_is_pending(x):
    y, out = x + 1, np.zeros(4)

    def work(i):
        out[i] = (y * i).sum()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    return out


@fused_on(Record(w=X), X)
def test_an_attribute_may_be_updated_in_place(model, x):
    before = (model.w * x).sum()
    model.w -= x
    return before, (model.w * x).sum()


@fused_on(X)
def test_native_code_may_write_through_an_address_that_was_taken_earlier(x):
    address = x.ctypes.data
    before = x.sum()
    ctypes.memset(address, 0, 8)
    return before


@with_and_without_fuse
def test_a_read_under_a_lock_happens_under_that_lock(fuse):
    shared, lock, written = X.copy(), threading.Lock(), threading.Lock()
    may_write = threading.Lock()

    def writer():
        with may_write, lock:
            shared[:] = 0
        written.release()

    def f(x):
        with lock:
            may_write.release()
            total = x.sum()
        written.acquire()
        return total

    written.acquire()
    may_write.acquire()
    threading.Thread(target=writer).start()
    return fuse(f)(shared)


@with_and_without_fuse
def test_a_mapped_file_may_be_written(fuse):
    def f(x, file):
        before = x.sum()
        file.seek(0)
        file.write(bytes(8))
        file.flush()
        return before, x.sum()

    with tempfile.TemporaryFile() as file:
        X.tofile(file)
        return fuse(f)(np.asarray(np.memmap(file, float, "r")), file)


class Counting(dict):
    def __missing__(self, key):
        self["counts"][key] += 1


@with_and_without_fuse
def test_a_container_s_own_methods_may_write(fuse):
    def f(x, table):
        before = x.sum()
        return table[0], before

    x = X.copy()
    return fuse(f)(x, Counting(counts=x))


class Buffer(np.ndarray):
    def clear(self):
        self[:] = 0


@fused_on(X)
def test_a_subclass_s_own_method_may_write(x):
    view = x.view(Buffer)
    before = x.sum()
    view.clear()
    return before, x.sum()


@fused_on(np.zeros(4, "f8,f8"))
def test_a_record_may_be_written_through_a_field_or_an_element(table):
    table["f0"] = 1
    column = np.add(table["f0"], 0, out=table["f1"])
    before = (column * np.ones(4)).sum()
    table[0]["f1"] = 5
    return before, column.sum()


@with_and_without_fuse
def test_a_record_that_shares_an_argument_s_memory_may_be_written(fuse):
    def f(column, table):
        first = column.sum()
        table[0] = 5, 5
        second = column.sum()
        table[1]["f0"] = 7
        third = column.sum()
        table.view(np.recarray).f0 = 2
        return first, second, third, column.sum()

    table = np.ones(4, "f8,f8")
    return fuse(f)(table["f0"], table)


@with_and_without_fuse
def test_an_object_array_s_elements_may_be_written(fuse):
    def f(x, ragged):
        before = x.sum()
        ragged += 1
        return before, x.sum()

    x = X.copy()
    return fuse(f)(x, np.array([x, X[:2].copy()], object))


@fused_on(X)
def test_a_function_that_numpy_wraps_may_write(x):
    def clear(i):
        x[i] = 0

    clear_each, before = np.frompyfunc(clear, 1, 1), x.sum()
    clear_each([0, 1])
    return before, x.sum()


LIBRARY_WRITES = """
scipy.ndimage.maximum_filter1d(x + 1, 3, output=a)
scipy.special.exp2(a, out=a)
scipy.special.xlogy(0, a, a)
scipy.linalg.blas.dscal(2.0, a)
scipy.signal.detrend(a, type="constant", overwrite_data=True)
sklearn.preprocessing.scale(a, with_std=False, copy=False)
sklearn.preprocessing.binarize(a.reshape(2, 2), threshold=2, copy=False)
s = pandas.Series(a, copy=False); before = a.sum(); s.iloc[0] = 9
d = pandas.DataFrame(a, copy=False); before = a.sum(); d.clip(2, 3, inplace=True)
torch.from_numpy(a).mul_(2)
t = torch.from_numpy(a); before = a.sum(); t += 1
t = torch.from_numpy(a); before = a.sum(); t[0] = 9
"""


@pytest.mark.parametrize("origin", ["x", "x + 1"])
@pytest.mark.parametrize("write", LIBRARY_WRITES.strip().splitlines())
def test_another_library_may_write(write, origin):
    names = {}
    for module in re.findall(r"(?:scipy|sklearn)\.\w+|pandas|torch", write):
        pytest.importorskip(module)
        names[module.partition(".")[0]] = __import__(module)
    steps = f"a = {origin}; before = a.sum(); {write}"
    assert_same(compiled(f"def f(x):\n {steps}\n return before, a.sum(), a", **names), X)


@fused_on(np.ones(4), np.array([1, 13, 3]))
def test_a_write_by_a_bad_index_changes_nothing(a, i):
    plain, viewed, added, pairs = a * 2, a * 3, a * 4, a * 1j
    writes = [(plain, i), (viewed[::-1], i), (pairs, i)]
    for target, key in writes:
        try:  # noqa: SIM105
            target[key] = 7
        except IndexError:
            pass
    try:  # noqa: SIM105
        np.add.at(added, i, 7)
    except IndexError:
        pass
    return plain, viewed, added, pairs
