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


def load(object_code: bytes, array_count: int) -> Any:
    """A kernel's `run(first, stop, parameters, *arrays)`. Calling it releases the GIL."""
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    library = builder.export_symbol("run").link(_linker(), f"kernel{next(_library_numbers)}")
    arguments = [ctypes.c_int64, ctypes.c_int64, ctypes.c_char_p, *[ctypes.py_object] * array_count]
    function: Any = ctypes.CFUNCTYPE(None, *arguments)(library["run"])
    function.library = library  # The code is unloaded when nothing holds its library.
    return function
