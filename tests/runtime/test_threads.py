import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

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


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call_and_leaves_the_library_usable(threads, request):
    # A process that was started in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    # The timer's thread can only run if the kernel has released the GIL.
    endless = np.broadcast_to(np.ones(1 << 12, np.float32), (1 << 28, 1 << 12))
    with wf.options(threads=threads):
        assert wf.sum(endless[: 1 << 12]) == 1 << 24
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            wf.sum(endless)
        assert wf.sum(endless[: 1 << 12]) == 1 << 24
