"""Keeps Python's and NumPy's arithmetic exact in a thread that was told to flush subnormals."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator


def _flushes(least_normal: float = sys.float_info.min) -> bool:
    return least_normal / 2 * 2 != least_normal


@contextlib.contextmanager
def with_subnormals() -> Iterator[None]:
    """Runs a block in the default floating-point mode. Compiled kernels set it themselves."""
    if not _flushes() or sys.platform == "win32":
        yield
        return
    is_mac = sys.platform == "darwin"
    libm, saved = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libm.fegetenv(saved)
    try:
        libm.fesetenv(libm["_FE_DFL_ENV"] if is_mac else ctypes.c_void_p(-1))
        yield
    finally:
        libm.fesetenv(saved)
