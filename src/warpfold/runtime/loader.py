"""Links object code into this process, and unloads what is no longer used. One thread at a time."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import sys
import weakref
from typing import Any, NamedTuple

# A linker keeps 9 KB of every library that it has unloaded, so it is given only this many and is
# freed with the last of them. One for each would cost 1.5 ms and 110 KB more a kernel.
_LIBRARIES_PER_LINKER = 32
_METH_FASTCALL = 0x80
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_INCREMENT = ctypes.cast(ctypes.pythonapi.Py_IncRef, ctypes.c_void_p).value


class _Method(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Loaded(NamedTuple):
    function: weakref.ref[Any]
    library: Any
    #: Must outlive the library.
    linker: Any


_loaded: list[_Loaded] = []
_library_numbers = itertools.count()


@functools.lru_cache(maxsize=1)
def _linker(_generation: int) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # LLVM's older linker, which Windows needs, maps code and constants apart. A large array may
    # come to lie between them, so `targets.cpu` gives it only 64-bit addresses to fill in.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


def _unload_unused() -> None:
    """A finaliser would take LLVM's lock in any thread, where a fork might cut in."""
    for at in reversed(range(len(_loaded))):
        if _loaded[at].function() is None:
            _loaded[at].library.close()
            del _loaded[at]


def load(object_code: bytes, kernel_name: str, array_count: int) -> Any:
    """A kernel's entry point, which `targets.cpu` describes. Calling it releases the GIL."""
    import llvmlite.binding as llvm

    _unload_unused()
    symbol, number = f"run_{kernel_name}", next(_library_numbers)
    linker = _linker(number // _LIBRARIES_PER_LINKER)
    # The process supplies fma and rounding on processors that have no instruction for them.
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    quick = f"quick_{kernel_name}"
    library = builder.export_symbol(symbol).export_symbol(quick).link(linker, f"library{number}")
    arguments: list[Any] = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.py_object] * array_count]
    function: Any = ctypes.CFUNCTYPE(ctypes.c_bool, *arguments)(library[symbol])
    function.method = _Method(b"kernel", library[quick], _METH_FASTCALL, None)
    _loaded.append(_Loaded(weakref.ref(function), library, linker))
    return function


def quick_call(entry: Any, parameters: bytes) -> Any:
    """The entry point as a function of its arrays, which keeps the GIL and skips ctypes."""
    header = struct.pack("PP", _INCREMENT, id(None))
    # The builtin holds the entry as its module, and so keeps the code loaded.
    return _new_builtin(ctypes.addressof(entry.method), header + parameters, entry)
