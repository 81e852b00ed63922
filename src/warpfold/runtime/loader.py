"""Links object code into this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import Any

_library_numbers = itertools.count()


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def load(object_code: bytes, kernel_name: str, array_count: int) -> Any:
    """A kernel's entry point, which `targets.cpu` describes. Calling it releases the GIL."""
    import llvmlite.binding as llvm

    symbol = f"run_{kernel_name}"
    # The process supplies fma and rounding on processors that have no instruction for them.
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    library = builder.export_symbol(symbol).link(_linker(), f"library{next(_library_numbers)}")
    arguments: list[Any] = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.py_object] * array_count]
    function: Any = ctypes.CFUNCTYPE(ctypes.c_bool, *arguments)(library[symbol])
    function.library = library  # The code is unloaded when nothing holds its library.
    return function
