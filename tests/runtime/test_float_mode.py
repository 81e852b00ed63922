"""Flushing subnormals, as after `torch.set_flush_denormal(True)`, changes no result."""

import platform
import sys

import pytest
from support.exact import run_python


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it sets glibc's MXCSR"
)
def test_no_thread_flushes_in_a_kernel_and_the_mode_comes_back():
    run_python("""
        import ctypes, os, struct
        import numpy as np
        import warpfold as wf

        os.environ["WARPFOLD_CACHE_MIB"] = "0"
        least = np.ones(1 << 22, "i4").view("f4")
        steps = wf.fuse(lambda x: (np.spacing(x), np.nextafter(0 * x, 1), np.exp(x - 100)))
        expected = np.spacing(least[:9]), least[:9], np.exp(least[:9].astype("f8") - 100)
        expected = [x.astype("f4").tobytes() for x in expected]

        libm, mode = ctypes.CDLL(None), ctypes.create_string_buffer(32)
        libm.fegetenv(mode)
        struct.pack_into("I", mode, 28, 0x9FC0)
        libm.fesetenv(mode)
        assert not (least[:1] * 1).view("i4")

        for threads in (1, 4, 4, 4):
            with wf.options(threads=threads):
                assert wf.sum(least).view("i4") == len(least)
        for device in ("cpu", "sim"):
            with wf.options(device=device):
                assert wf.sum(least[:99]).view("i4") == 99
                assert [x.tobytes() for x in steps(least[:9])] == expected, device
        assert wf.fuse(lambda x: x + 1.4e-45)(least[:1]).view("i4") == 2
        assert not (least[:1] * 1).view("i4")
    """)
