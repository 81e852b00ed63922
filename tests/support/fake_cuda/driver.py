"""A libcuda for two imaginary GPUs, under the real cuda-bindings and NVRTC.

It is as strict as the real one about contexts and addresses, and as late as it may be: work waits
in its stream until someone synchronises that stream. So a missing wait, a wrong stream or memory
that is reused too soon gives a wrong result.
"""

import collections
import ctypes
import itertools
import subprocess
import tempfile
import threading
import time
import traceback
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import NamedTuple

import numpy as np

from support.fake_cuda import kernels

GPU_COUNT, LEGACY_STREAM, CAPACITY = 2, 1, 1 << 28
INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_CONTEXT = 1, 2, 101, 201
INVALID_HANDLE, NOT_FOUND, ILLEGAL_ADDRESS, ASSERT, NOT_SUPPORTED = 400, 500, 700, 710, 801

#: By the numbers of CUdevice_attribute. GPU 0 is of compute capability 9.0, and GPU 1 of 8.0.
_ATTRIBUTES = {1: 1024, 5: 2**31 - 1, 6: 65535, 7: 65535, 8: 48 << 10, 10: 32, 16: 4, 76: 0, 87: 2}
_MAJOR, _OPT_IN = 75, 97
#: By GPU, the most shared memory that a kernel can opt in to.
_SHARED_BYTES = 227 << 10, 163 << 10
_MAX_DYNAMIC_SHARED_SIZE = 8
_FIRST_CONTEXT = 0xC000

# The bindings look up every function through this one.
_LIBRARY = """
extern "C" {
void* (*find)(const char*);
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* status) {
    *function = find(name);
    if (status) *status = 0;
    return 0;
}
}
"""


class Refusal(Exception):
    """Carries a CUresult."""


class Launch(NamedTuple):
    entry: str
    gpu: int
    stream: int
    grid: tuple
    block: tuple
    arguments: list[bytes]


class _Contexts(threading.local):
    def __init__(self):
        self.stack = []


class Machine:
    def __init__(self):
        #: The name of each function that was called.
        self.calls, self.launches = [], []
        #: Failures of the fake itself, which cannot be raised through C.
        self.bugs = []
        #: For each GPU, the memory by its address.
        self.memory = [{} for _ in range(GPU_COUNT)]
        #: Addresses of page-locked host memory.
        self.pinned = set()
        #: A CUresult that every later call gives, as after a kernel's fault.
        self.fault = 0
        #: The streams on which a graph is being captured.
        self.capturing = set()
        #: By function, the dynamic shared memory that it has opted in to.
        self.opted_in = {}
        self.contexts = _Contexts()
        self._queues = collections.defaultdict(list)
        self._handles, self._numbers = {}, itertools.count(0x1000, 0x10)

    def handle(self, value) -> int:
        self._handles[number := next(self._numbers)] = value
        return number

    def __getitem__(self, handle):
        return self._handles[handle]

    def __setitem__(self, handle, value):
        self._handles[handle] = value

    @property
    def current(self) -> int:
        if self.fault:
            raise Refusal(self.fault)
        if not self.contexts.stack:
            raise Refusal(INVALID_CONTEXT)
        return self.contexts.stack[-1]

    def allocate(self, gpu: int, size: int) -> int:
        if size + sum(map(len, self.memory[gpu].values())) > CAPACITY:
            raise Refusal(OUT_OF_MEMORY)
        room = np.full(size + 256, 0xA5, np.uint8)
        block = room[-room.ctypes.data % 256 :][:size]
        self.memory[gpu][block.ctypes.data] = block
        return block.ctypes.data

    def bytes_from(self, gpu: int, address: int) -> np.ndarray:
        """The rest of the allocation that an address lies in."""
        for start, block in self.memory[gpu].items():
            if start <= address < start + len(block):
                return block[address - start :]
        raise Refusal(ILLEGAL_ADDRESS)

    def queue(self, gpu: int, stream: int | None) -> list:
        stream = stream or LEGACY_STREAM
        if stream != LEGACY_STREAM and self[stream] != gpu:
            raise Refusal(INVALID_HANDLE)
        return self._queues[gpu, stream]

    def synchronize(self, gpu: int, stream: int | None) -> None:
        queue = self.queue(gpu, stream)
        while queue:
            queue.pop(0)()


machine = Machine()
_functions = {}


def _callback(name, implementation, types):
    def call(*arguments):
        machine.calls.append(name)
        try:
            implementation(*arguments)
        except Refusal as refusal:
            return refusal.args[0]
        except Exception:
            machine.bugs.append(traceback.format_exc())
            return NOT_SUPPORTED
        return 0

    _functions[name] = ctypes.CFUNCTYPE(c_int, *types)(call)


def _takes(*types):
    return lambda implementation: _callback(implementation.__name__, implementation, types)


@ctypes.CFUNCTYPE(c_void_p, c_char_p)
def _find(spelling):
    def absent():
        raise NotImplementedError(f"the fake driver has no {name}")

    if (name := spelling.decode()) not in _functions:
        _callback(name, absent, ())
    return ctypes.cast(_functions[name], c_void_p).value


def install():
    """Load it as libcuda.so.1, which is for the life of the process."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/libcuda.so.1"
        command = ["g++", "-xc++", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", path]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    c_void_p.in_dll(library, "find").value = ctypes.cast(_find, c_void_p).value


@_takes(c_uint)
def cuInit(flags):
    pass


@_takes(POINTER(c_int))
def cuDriverGetVersion(version):
    version[0] = 13000


_texts = {}


@_takes(c_int, POINTER(c_char_p))
def cuGetErrorName(code, name):
    from cuda.bindings.driver import CUresult

    name[0] = _texts.setdefault(code, CUresult(code).name.encode())


_functions["cuGetErrorString"] = _functions["cuGetErrorName"]


@_takes(POINTER(c_int), c_int)
def cuDeviceGet(device, ordinal):
    if not 0 <= ordinal < GPU_COUNT:
        raise Refusal(INVALID_DEVICE)
    device[0] = ordinal


@_takes(c_void_p, c_int, c_int)
def cuDeviceGetName(name, length, gpu):
    ctypes.memmove(name, b"Fake GPU\0", 9)


@_takes(POINTER(c_int), c_int, c_int)
def cuDeviceGetAttribute(value, attribute, gpu):
    value[0] = (_ATTRIBUTES | {_MAJOR: 9 - gpu, _OPT_IN: _SHARED_BYTES[gpu]})[attribute]


@_takes(POINTER(c_void_p), c_int)
def cuDevicePrimaryCtxRetain(context, gpu):
    context[0] = _FIRST_CONTEXT + gpu


@_takes(c_void_p)
def cuCtxPushCurrent(context):
    machine.contexts.stack.append(context - _FIRST_CONTEXT)


@_takes(POINTER(c_void_p))
def cuCtxPopCurrent(context):
    context[0] = _FIRST_CONTEXT + machine.contexts.stack.pop()


@_takes(POINTER(c_void_p))
def cuCtxGetCurrent(context):
    stack = machine.contexts.stack
    context[0] = _FIRST_CONTEXT + stack[-1] if stack else None


@_takes(POINTER(c_int))
def cuCtxGetDevice(device):
    device[0] = machine.current


@_takes(POINTER(c_void_p), c_size_t)
def cuMemAlloc(address, size):
    if not size:
        raise Refusal(INVALID_VALUE)
    address[0] = machine.allocate(machine.current, size)


@_takes(c_void_p)
def cuMemFree(address):
    del machine.memory[machine.current][address]


@_takes(c_void_p, c_int, c_void_p)
def cuPointerGetAttribute(value, attribute, address):
    if address not in machine.pinned:
        raise Refusal(INVALID_VALUE)


def _host_bytes(address, size):
    return np.ctypeslib.as_array(ctypes.cast(address, POINTER(ctypes.c_uint8)), (size,))


@_takes(c_void_p, c_void_p, c_size_t, c_void_p)
def cuMemcpyHtoDAsync(target, source, size, stream):
    gpu, data = machine.current, _host_bytes(source, size)
    if source not in machine.pinned:
        data = data.copy()
    queue = machine.queue(gpu, stream)
    queue.append(lambda: np.copyto(machine.bytes_from(gpu, target)[:size], data))


@_takes(c_void_p, c_void_p, c_size_t, c_void_p)
def cuMemcpyDtoHAsync(target, source, size, stream):
    gpu, into = machine.current, _host_bytes(target, size)
    queue = machine.queue(gpu, stream)
    queue.append(lambda: np.copyto(into, machine.bytes_from(gpu, source)[:size]))


@_takes(c_void_p)
def cuStreamSynchronize(stream):
    machine.synchronize(machine.current, stream)


@_takes(c_void_p, POINTER(c_int))
def cuStreamIsCapturing(stream, status):
    status[0] = stream in machine.capturing


@_takes(POINTER(c_void_p), c_void_p)
def cuModuleLoadData(module, image):
    module[0] = machine.handle((machine.current, kernels.find_cubin(image)))


@_takes(POINTER(c_void_p), c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    if name.decode() not in machine[module][1].parameter_sizes:
        raise Refusal(NOT_FOUND)
    function[0] = machine.handle((*machine[module], name.decode()))


@_takes(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    if attribute != _MAX_DYNAMIC_SHARED_SIZE or value > _SHARED_BYTES[machine.current]:
        raise Refusal(INVALID_VALUE)
    machine.opted_in[function] = value


@_takes(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)
def cuLaunchKernel(function, *arguments):
    (gpu, cubin, entry), grid, block = machine[function], arguments[:3], arguments[3:6]
    shared_bytes, stream, pointers = arguments[6:9]
    if shared_bytes > machine.opted_in.get(function, 48 << 10):
        raise Refusal(INVALID_VALUE)
    assert shared_bytes == cubin.source.dynamic_shared_bytes
    if gpu != machine.current:
        raise Refusal(INVALID_HANDLE)
    assert cubin.architecture == f"sm_{9 - gpu}0"
    # The driver copies as many bytes as the machine code says that each parameter has.
    sizes = cubin.parameter_sizes[entry]
    arguments = [ctypes.string_at(pointers[at], size) for at, size in enumerate(sizes)]
    machine.launches.append(Launch(entry, gpu, stream, grid, block, arguments))
    machine.queue(gpu, stream).append(
        lambda: cubin.run(grid, block, arguments, lambda at: machine.bytes_from(gpu, at))
    )


@_takes(POINTER(c_void_p), c_uint)
def cuEventCreate(event, flags):
    event[0] = machine.handle(None)


@_takes(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    machine[event] = gpu, stream = machine.current, stream
    machine.queue(gpu, stream).append(lambda: machine.__setitem__(event, time.perf_counter()))


@_takes(c_void_p)
def cuEventSynchronize(event):
    if isinstance(machine[event], tuple):
        machine.synchronize(*machine[event])


@_takes(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(milliseconds, start, end):
    milliseconds[0] = (machine[end] - machine[start]) * 1e3
