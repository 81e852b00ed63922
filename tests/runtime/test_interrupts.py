"""Ctrl-C. The long calls would take many minutes, so a test that ends has stopped them."""

import sys
import textwrap

import pytest
from support.exact import run_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

PRELUDE = """
import os, signal, sys, threading, numpy as np, warpfold as wf
# A process that was started in the background inherits a SIGINT that is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
def press():
    os.kill(os.getpid(), signal.SIGINT)
"""


def run(code, **environment):
    return run_python(PRELUDE + textwrap.dedent(code), **environment)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_it_stops_a_long_call_and_leaves_the_library_usable(threads):
    code = """
        from warpfold.runtime import threads
        def press_soon(*arguments, run_shared=threads.run_shared):
            threads.run_shared = run_shared
            # This thread can only run if the kernel has released the GIL.
            threading.Timer(0.1, press).start()
            run_shared(*arguments)
        latest = wf.Reducer(identity=0.0, combine=lambda p, q: np.where(q == 0, p, q))
        calls = [
            lambda x: wf.sum(x, 1),
            lambda x: wf.reduce(x, latest, 1),
            wf.fuse(lambda x: x.cumsum(1).max(1)),
            wf.fuse(lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1)),
        ]
        rows = np.ones((4, 1 << 16), np.float32)
        for call in calls:
            threads.run_shared = press_soon
            try:
                call(np.broadcast_to(rows[0], (1 << 26, 1 << 16)))
            except KeyboardInterrupt:
                print(int(call(rows)[3]), end=" ")
    """
    assert run(code, WARPFOLD_NUM_THREADS=threads) == "65536 1 65536 65536"


def test_no_thread_still_reads_the_array_afterwards():
    code = """
        import mmap, time
        memory = mmap.mmap(-1, 1 << 22)
        rows = np.ndarray((1 << 26, 1 << 20), np.float32, memory, strides=(0, 4))
        wf.sum(rows[:64], 1)
        threading.Timer(0.3, press).start()
        try:
            wf.sum(rows, 1)
        except KeyboardInterrupt:
            memory.close()
            time.sleep(0.1)
            print("stopped")
    """
    assert run(code, WARPFOLD_NUM_THREADS="4") == "stopped"


@pytest.mark.parametrize("module", ["llvmlite.binding.ffi", "warpfold.generate.cpu"])
def test_it_neither_waits_for_the_compiler_nor_cuts_into_it(module):
    code = f"""
        noticed, imports = threading.Event(), []
        class Pressing:
            def find_spec(name, *_):
                if name == {module!r}:
                    imports.append(name)
                    if not noticed.is_set():
                        press()
                        noticed.wait()
        sys.meta_path.insert(0, Pressing)
        try:
            wf.sum(np.ones(100))
        except KeyboardInterrupt:
            noticed.set()
        print(wf.sum(np.ones(100)), len(imports))
    """
    assert run(code, WARPFOLD_CACHE_MIB="0") == "100.0 1"
