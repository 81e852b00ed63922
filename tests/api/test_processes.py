"""Forks, threads and fresh interpreters."""

import os

import pytest
from exact import run_python


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_a_forked_child_can_reduce_and_compile():
    code = """
        import os, signal, numpy as np, warpfold as wf
        x = np.ones(4_000_000)
        assert wf.sum(x) == x.size
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if wf.sum(x) == x.size and wf.max(x) == 1 else 1)
        print(os.waitpid(child, 0)[1], wf.sum(x))
    """
    assert run_python(code, WARPFOLD_NUM_THREADS="4") == "0 4000000.0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_a_fork_while_another_thread_traces_and_plans():
    code = """
        import itertools, os, signal, sys, threading, numpy as np, warpfold as wf
        sys.setswitchinterval(1e-4)
        total, x = wf.fuse(lambda x: (x + 1).sum()), np.ones(5000)
        def plan_for_ever():
            for length in itertools.cycle(range(200, 4000)):
                total(x[:length])
        total(x)
        threading.Thread(target=plan_for_ever, daemon=True).start()
        for _ in range(100):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int(total(x[:4999]) != 9998))
            assert os.waitpid(child, 0)[1] == 0
        print("done", flush=True)
        os._exit(0)
    """
    assert run_python(code) == "done"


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


def test_import_loads_nothing_heavy():
    code = """
        import sys, warpfold
        print(sorted({"ml_dtypes", "typer", "rich", "safetensors"} & sys.modules.keys()))
    """
    assert run_python(code) == "[]"
