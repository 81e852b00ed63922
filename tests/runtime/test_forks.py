"""A child of `fork` has the locks and the thread pool of its parent, and none of its threads."""

import os

import pytest
from support.exact import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")


def test_a_forked_child_can_reduce_and_compile():
    code = """
        import os, signal, threading, numpy as np, warpfold as wf
        x = np.ones(4_000_000)
        assert wf.sum(x) == x.size
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit((wf.sum(x), wf.max(x), threading.active_count()) != (x.size, 1, 4))
        print(os.waitpid(child, 0)[1], wf.sum(x))
    """
    assert run_python(code, WARPFOLD_NUM_THREADS="4") == "0 4000000.0"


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


@pytest.mark.parametrize("is_abandoned", [False, True], ids=["in another thread", "after Ctrl-C"])
def test_a_fork_waits_for_a_compile(is_abandoned):
    code = f"""
        import os, signal, threading, time, numpy as np, warpfold as wf
        from warpfold.targets import cpu
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, optimised = np.ones(100), cpu.optimised
        begun, ended = threading.Event(), threading.Event()
        def slowly(*arguments):
            cpu.optimised = optimised
            begun.set()
            if {is_abandoned}:
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)
            ended.set()
            return optimised(*arguments)
        cpu.optimised = slowly
        try:
            wf.sum(x) if {is_abandoned} else threading.Thread(target=wf.sum, args=[x]).start()
        except KeyboardInterrupt:
            pass
        begun.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(not ended.is_set() or wf.sum(x) != 100))
        print(os.waitpid(child, 0)[1], wf.sum(x))
    """
    assert run_python(code, WARPFOLD_CACHE_MIB="0") == "0 100.0"


def test_a_fork_while_the_pool_works_for_another_thread():
    code = """
        import os, signal, threading, time, numpy as np, warpfold as wf
        x = np.ones((1 << 10, 1 << 12), np.float32)
        endless = np.broadcast_to(x[0], (1 << 28, 1 << 12))
        threading.Thread(target=wf.sum, args=[endless], daemon=True).start()
        while sum(thread.name == "warpfold" for thread in threading.enumerate()) < 2:
            time.sleep(0.01)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(wf.sum(x) != x.size))
        print(os.waitpid(child, 0)[1], int(wf.sum(x)))
    """
    # The process also exits with that call still running.
    assert run_python(code, WARPFOLD_NUM_THREADS="3") == "0 4194304"
