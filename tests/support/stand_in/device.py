"""Builds a kernel's text into a shared object, and launches it through ctypes."""

import ctypes
import functools
import hashlib
import pathlib
import re
import shutil
import subprocess
import tempfile

import numpy as np

from warpfold.devices.arguments import bind, pack
from warpfold.devices.base import Compiled, Device, DeviceError
from warpfold.plan.grid.traits import Traits
from warpfold.targets.gpu.emit import DIALECTS, emit

HERE = pathlib.Path(__file__).parent
_CHECKS = (
    "shift,signed-integer-overflow,integer-divide-by-zero,float-cast-overflow,bounds,alignment"
)
_KERNEL_FLAGS = (
    *("-O0", "-nostdinc", f"-I{HERE / 'include'}", "-ffp-contract=off", "-fsigned-char"),
    *(f"-fsanitize={_CHECKS}", "-fno-sanitize-recover=all", "-nostdlib", "-lgcc", "-lm"),
)
_RUNTIME_FLAGS = ("-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none")
#: As cudaMalloc gives.
_ALIGNMENT = 256
#: Becomes a pointer, a number or a structure, whichever the kernel's parameter is.
_ARGUMENT = """
struct Argument {
    void* at;
    template <typename T> operator T*() const { return (T*)at; }
    template <typename T> operator T() const { return *(T*)at; }
};"""
_METAL_BUILT_INS = {
    "thread_index_in_threadgroup": "fibers::self->id",
    "thread_index_in_simdgroup": "fibers::self->lane",
    "simdgroup_index_in_threadgroup": "fibers::self->subgroup",
    "threadgroup_position_in_grid": "fibers::block",
    "threadgroups_per_grid": "fibers::grid",
}


@functools.cache
def _build(text: str, *flags: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.PyDLL:
    """A PyDLL keeps the interpreter's lock, so that only one launch runs at a time."""
    with tempfile.TemporaryDirectory() as folder:
        # The loader knows a library by its path, so that is never used for two.
        library = f"{folder}/{hashlib.sha256(text.encode()).hexdigest()[:16]}.so"
        common = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fno-exceptions", f"-I{HERE}"]
        command = ["g++", *common, "-xc++", "-", "-o", library, *flags]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr[:4000]
        return ctypes.PyDLL(library, mode)


@functools.cache
def _launcher():
    text = (HERE / "fibers.cpp").read_text()
    launch = _build(text, *_RUNTIME_FLAGS, mode=ctypes.RTLD_GLOBAL).launch
    launch.restype = ctypes.c_char_p
    return launch


class StandIn(Device):
    def __init__(self, language: str, warp_size: int, dialect=None, macros=()):
        """`language` chooses the headers, and the dialect unless one is given.

        `macros` are those by which a compiler tells which GPU it compiles for.
        """
        if not shutil.which("g++"):
            raise DeviceError("the stand-ins are compiled by g++. Install it.")
        self._language, self._dialect = language, dialect or DIALECTS[language]
        self._flags = (*_KERNEL_FLAGS, *(f"-D{x}" for x in macros))
        self.name = f"fiber-{language}{warp_size}"
        self.description = f"{self._dialect.name} under g++, with {warp_size} lanes"
        self.traits = Traits(
            warp_size=warp_size,
            processors=4,
            max_block=1024,
            shared_bytes=min(self._dialect.shared_bytes, 48 << 10),
            has_float64="f64" not in self._dialect.lacks,
        )

    def allocate(self, size):
        # Narrow atomics work on whole words.
        padded = size + -size % 4
        room = np.full(padded + _ALIGNMENT, 0xA5, np.uint8)
        return room[-room.ctypes.data % _ALIGNMENT :][:padded]

    def upload(self, data):
        memory = self.allocate(data.nbytes)
        memory[: data.nbytes] = data.reshape(-1).view(np.uint8)
        return memory

    def download(self, memory, into):
        into.reshape(-1).view(np.uint8)[:] = memory[: into.nbytes]

    def compile(self, module, *, index_bits):
        width = self.traits.warp_size
        return self.load(emit(module, self._dialect, warp_size=width, index_bits=index_bits))

    def load(self, source):
        _launcher()
        if self._language == "metal":
            # Arguments are found by their attributes, as Metal finds them.
            head = source.text.partition(f"void {source.entry}(")[2].partition("{")[0]
            attributes = re.findall(r"\[\[(\w+)(?:\((\d+)\))?]]", head)
            arguments = [_METAL_BUILT_INS.get(x, f"Argument{{p[{n}]}}") for x, n in attributes]
        else:
            arguments = [f"Argument{{p[{at}]}}" for at in range(len(source.parameters))]
        call = f'extern "C" void run(void** p) {{ {source.entry}({", ".join(arguments)}); }}'
        implied = ("-include", "cuda_runtime.h") if self._language == "cuda" else ()
        # Dynamic shared memory has the size that the launch gives it.
        text = re.sub(
            r"extern (__shared__ .*)\[]", rf"\1[{source.dynamic_shared_bytes}]", source.text
        )
        library = _build(f"{text}{_ARGUMENT}\n{call}\n", *self._flags, *implied)
        return Compiled(library.run, source)

    def launch(self, kernel, grid, arguments):
        function, source = kernel
        values, status = bind(source.parameters, arguments), np.zeros(1, np.int32)
        values += [status] if source.assertions else []
        if self._language == "metal":
            scalars = self.upload(np.frombuffer(pack(values), np.uint8))
            values = [*(x for x in values if isinstance(x, np.ndarray)), scalars]
        held = [np.asarray(x) for x in values]
        pointers = (ctypes.c_void_p * len(held))(*(x.ctypes.data for x in held))
        sizes = (ctypes.c_uint * 5)(*grid, source.block[0], self.traits.warp_size)
        error = _launcher()(function, pointers, sizes).decode(errors="replace")
        if status[0] or error:
            raise DeviceError(source.assertions[status[0] - 1] if status[0] else error)
