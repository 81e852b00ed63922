"""A repeated launch compiles nothing, and sees every constant that has changed."""

import gc
import types
import weakref
from unittest import mock

import numpy as np
import pytest
from support.gpus import open_for_test
from support.kernels import from_text

from warpfold import gpu
from warpfold.devices import kernels
from warpfold.gpu import launch

HEADER = """
import collections, dataclasses, enum, functools, operator, os, types, typing
import warpfold as wf
{}
@gpu.kernel
def fill(out):
    out[0] = {}
"""
OBJECT = "class C:\n    k = 1\n    {}\nc = C()\n"
REDUCED = "gpu.all_reduce(0.0, wf.Reducer(identity=0.0, combine=operator.add, finish=f))"

#: For each, what is defined, an expression that gives 1, and a change after which it gives 2.
SEEN = {
    "global": ("K = 1", "K", "K = 2"),
    "sign of zero": ("K = 0.0", "1.5 - math.copysign(0.5, K)", "K = -0.0"),
    "type": ("K = 1", "1 + isinstance(K, float)", "K = 1.0"),
    "shadowed builtin": ("", "abs(1)", "abs = lambda x: 2"),
    "cell": ("f = (lambda k: lambda: k)(1)", "f()", "f.__closure__[0].cell_contents = 2"),
    "default": ("def f(k=1): return k", "f()", "f.__defaults__ = (2,)"),
    "keyword default": ("def f(*, k=1): return k", "f()", "f.__kwdefaults__['k'] = 2"),
    "helper": ("def f(): return 1\ndef g(): return 2", "f()", "f = g"),
    "code": ("def f(): return 1\ndef g(): return 2", "f()", "f.__code__ = g.__code__"),
    "helper's global": ("K = 1\ndef f(): return K", "f()", "K = 2"),
    "helper's attribute": ("def f(): pass\nf.k = 1", "f.k", "f.k = 2"),
    "helper without source": ("K = 1\nf = eval('lambda: K')", "f()", "K = 2"),
    "partial": ("f = functools.partial(lambda k: k, k=1)", "f()", "f.keywords['k'] = 2"),
    "module": ("m = types.ModuleType('m'); m.k = 1", "m.k", "m.k = 2"),
    "namespace": ("n = types.SimpleNamespace(k=[1])", "n.k[0]", "n.k[0] = 2"),
    "object": (OBJECT.format(""), "c.k", "c.k = 2"),
    "class": (OBJECT.format(""), "type(c).k", "C.k = 2"),
    "getattr": (OBJECT.format(""), "getattr(c, 'k')", "c.k = 2"),
    "method": (OBJECT.format("def f(self): return self.k"), "c.f()", "c.k = 2"),
    "property": (OBJECT.format("p = property(lambda self: K)") + "K = 1", "c.p", "K = 2"),
    "call": (
        OBJECT.format("def __call__(self): return 1") + "def g(self): return 2",
        "c()",
        "C.__call__ = g",
    ),
    "object in a list": (OBJECT.format("") + "L = [c]", "[x.k for x in list(L)][0]", "c.k = 2"),
    "identity": (OBJECT.format("") + "d = c", "1 if c is d else 2", "d = C()"),
    "dataclass": (
        "@dataclasses.dataclass\nclass D:\n    k: int\na, b = D(1), D(1)",
        "1 if a == b else 2",
        "b.k = 0",
    ),
    "named tuple": ("P = collections.namedtuple('P', 'a b'); K = 1", "P(K, 0).a", "K = 2"),
    "enum": ("E = enum.IntEnum('E', 'A B'); e = E.A", "e.value", "e = E.B"),
    "list": ("L = [[1]]", "L[0][0]", "L[0][0] = 2"),
    "length": ("L = [1]", "sum(L)", "L.append(1)"),
    "dict": ("D = {}", "D.get('k', 1)", "D['k'] = 2"),
    "array": ("A = np.ones(3)", "A[1]", "A[1] = 2"),
    "array's method": ("A = np.ones(3)", "A.max()", "A[1] = 2"),
    "dtype": ("T = np.int8", "np.dtype(T).itemsize", "T = np.int16"),
    "key of max": ("K = 1\nf = lambda x: -x * K", "max((1, 2), key=f)", "K = -1"),
    "reducer's global": ("K = 1\nf = lambda x: np.maximum(x, K)", REDUCED, "K = 2"),
    "reducer's object": (OBJECT.format("") + "f = lambda x: x + c.k", REDUCED, "C.k = 2"),
    "reducer's helper": (
        "m = types.ModuleType('m'); m.k = 1\ng = lambda n: n.k\nf = lambda x: x + g(m)",
        REDUCED,
        "m.k = 2",
    ),
}
DOUBTED = {
    "environment": ("", "int(os.getenv('WF_K', 1))", "os.environ['WF_K'] = '2'"),
    "operator": (OBJECT.format("def __getitem__(self, at): return self.k"), "c[0]", "c.k = 2"),
    "hasattr": (OBJECT.format(""), "1 + hasattr(c, 'j')", "c.j = 0"),
    "attrgetter": (OBJECT.format(""), "operator.attrgetter('k')(c)", "c.k = 2"),
    "constructor": (OBJECT.format("def __init__(s): s.j = C.k"), "C().j", "C.k = 2"),
    "iterator": ("I = iter([1, 1, 2])", "next(I)", ""),
    "deque": ("Q = collections.deque([1])", "Q[0]", "Q[0] = 2"),
    "large array": ("A = np.ones(1 << 18)", "A[-1]", "A[-1] = 2"),
    "cached function": (
        "K = 1\nf = functools.cache(lambda: K)",
        "f()",
        "K = 2; f.cache_clear()",
    ),
    "import": (
        "def f(x):\n    import os\n    return x + len(os.environ.get('WF_K', 'a'))",
        REDUCED,
        "os.environ['WF_K'] = 'ab'",
    ),
}


@pytest.fixture
def compilations():
    with mock.patch.object(launch, "verify", wraps=launch.verify) as verify:
        yield verify


def filled(kernel, *args, **keywords):
    out = np.zeros(1)
    kernel(out, *args, block=1, **keywords)
    return out[0]


@pytest.mark.parametrize("case", SEEN | DOUBTED)
def test_a_change_is_seen(case, tmp_path, compilations):
    setup, expression, change = (SEEN | DOUBTED)[case]
    kernel = from_text(tmp_path, HEADER.format(setup, expression))["fill"]
    with mock.patch.dict("os.environ"):
        assert [filled(kernel), filled(kernel)] == [1, 1]
        assert compilations.call_count == (1 if case in SEEN else 2)
        exec(change, kernel.__wrapped__.__globals__)
        assert filled(kernel) == 2


@gpu.kernel
def applied(out, x=1.0, *, function=abs):
    out[0] = function(x)


def test_a_kernels_own_defaults_are_seen(monkeypatch):
    assert filled(applied) == 1
    monkeypatch.setattr(applied.__wrapped__, "__defaults__", (2.0,))
    assert filled(applied) == 2
    monkeypatch.setitem(applied.__wrapped__.__kwdefaults__, "function", np.negative)
    assert filled(applied) == -2


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor


@pytest.mark.parametrize("make", [Scale, lambda factor: lambda x: x * factor])
def test_a_new_constant_like_an_old_one_compiles_nothing(make, compilations):
    factors = [2, 3, 2, 3, 2]
    assert [filled(applied, float(at), function=make(x)) for at, x in enumerate(factors)] == [
        at * x for at, x in enumerate(factors)
    ]
    assert compilations.call_count == 2


def test_arguments_are_not_kept_alive():
    scale, out = Scale(7), np.zeros(1)
    applied(out, function=scale, block=1)
    references = weakref.ref(scale), weakref.ref(out)
    del scale, out
    gc.collect()
    assert [x() for x in references] == [None, None]


def test_a_constant_that_is_gone_is_an_error():
    settings = types.SimpleNamespace(k=1)
    assert filled(applied, function=lambda x: settings.k) == 1
    del settings.k
    with pytest.raises(gpu.CompileError, match="no attribute 'k'"):
        filled(applied, function=lambda x: settings.k)


@pytest.mark.parametrize("name", ["sim32", "opencl32", "wgpu"])
def test_only_new_types_and_blocks_compile(name, compilations):
    @gpu.kernel
    def add(x, number):
        x[gpu.thread_id()] += number

    device = open_for_test(name)
    with mock.patch.object(kernels, "to_text", wraps=kernels.to_text) as printed:
        for length, number in [(4, 1), (9, 2), (5, 3)]:
            x = np.zeros(length, np.float32)
            add(x, number, block=4, device=device)
            assert x.sum() == 4 * number
    assert (compilations.call_count, printed.call_count) == (1, name != "sim32")
    x = np.zeros(8, np.float32)
    add(x[::2], 1, block=4, device=device)
    add(x, 2, block=2, device=device)
    add(x, np.float32(0.5), block=2, device=device)
    assert x.tolist() == [3.5, 2.5, 1, 0, 1, 0, 1, 0]
