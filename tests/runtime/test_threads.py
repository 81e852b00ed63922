import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.exact import run_python
from support.tracing import fuse_strictly

import warpfold as wf


def test_concurrent_callers_get_their_own_results():
    def total(value):
        with wf.options(threads=3):
            return wf.sum(np.full(1 << 20, value, np.float32))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(40))) == [value << 20 for value in range(40)]


def test_idle_threads_do_not_keep_an_input_alive():
    x = np.ones(1 << 22, np.float32)
    with wf.options(threads=4):
        assert wf.sum(x) == 1 << 22
    reference, gone = weakref.ref(x), threading.Event()
    weakref.finalize(x, gone.set)
    del x
    assert gone.wait(10) and reference() is None


def test_threads_that_make_the_first_call_at_once(tmp_path):
    code = """
        import sys, threading, numpy as np, warpfold as wf
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        barrier = threading.Barrier(4)
        def total(n):
            x = np.full(1_000_000, n, "f8")
            barrier.wait()
            return {int(wf.sum(x)) for _ in range(20)}
        print(*ThreadPoolExecutor(4).map(total, range(1, 5)))
    """
    printed = run_python(code, WARPFOLD_CACHE_DIR=str(tmp_path))
    assert printed == "{1000000} {2000000} {3000000} {4000000}"


def test_callers_that_trace_plan_and_compile_different_work_at_once():
    centred = fuse_strictly(lambda x, shift: (x - x.max(1, keepdims=True) + shift).sum(0))

    def check(seed):
        x = np.random.default_rng(seed).integers(0, 100, (40 + seed, 300), np.int16)
        for _ in range(3):
            assert np.array_equal(wf.cumsum(x, seed % 2), x.cumsum(seed % 2))
            assert np.array_equal(centred(x, seed), (x - x.max(1, keepdims=True) + seed).sum(0))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(32)))
