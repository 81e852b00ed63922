"""As much of PyTorch and CuPy as warpfold and its tests use, on the fake driver.

Like the real ones, they keep a current stream for each GPU, queue their work on it, and give freed
memory at once to the next allocation on the same stream.
"""

import collections
import contextlib
import functools
import math
import threading
import types
import weakref

import ml_dtypes
import numpy as np

from support.fake_cuda.driver import Refusal, machine


class OutOfMemoryError(Exception):
    pass


class Stream:
    def __init__(self, *, non_blocking=True, handle=None):
        self.gpu = _current_gpu()
        self.ptr = self.cuda_stream = machine.handle(self.gpu) if handle is None else handle

    def synchronize(self):
        machine.synchronize(self.gpu, self.ptr)


def _current_gpu():
    return machine.contexts.stack[-1] if machine.contexts.stack else 0


@contextlib.contextmanager
def _on_gpu(gpu):
    machine.contexts.stack.append(gpu)
    try:
        yield
    finally:
        machine.contexts.stack.pop()


class Pointer:
    def __init__(self, gpu, ptr, base=None):
        self.gpu, self.ptr, self._base = gpu, ptr, base


class Runtime:
    """One library's streams and allocator."""

    def __init__(self):
        #: The GPU, stream and size of each.
        self.allocations = []
        self.live = 0
        self._free = collections.defaultdict(list)
        self._streams = {}

    def stream(self, gpu):
        with _on_gpu(gpu):
            return self._streams.get((threading.get_ident(), gpu)) or Stream(handle=0)

    @contextlib.contextmanager
    def using(self, stream):
        key, before = (threading.get_ident(), stream.gpu), self.stream(stream.gpu)
        self._streams[key] = stream
        try:
            yield stream
        finally:
            self._streams[key] = before

    def enqueue(self, gpu, work):
        machine.queue(gpu, self.stream(gpu).ptr).append(work)

    def allocate(self, gpu, size):
        if not size:
            return Pointer(gpu, 0)
        key = gpu, self.stream(gpu).ptr, size
        self.allocations.append(key)
        try:
            address = self._free[key].pop() if self._free[key] else machine.allocate(gpu, size)
        except Refusal:
            raise OutOfMemoryError from None
        self.live += 1
        weakref.finalize(pointer := Pointer(gpu, address), self._release, key, address)
        return pointer

    def _release(self, key, address):
        self.live -= 1
        self._free[key].append(address)


class _Array:
    runtime: Runtime

    def __init__(self, shape, dtype, memptr=None, strides=None):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.data = memptr or self.runtime.allocate(_current_gpu(), size)
        memory = machine.bytes_from(self.data.gpu, self.data.ptr) if size else None
        #: What is in the memory now, whatever work is waiting.
        self.raw = np.ndarray(shape, dtype, memory, 0, strides if size else None)

    shape = property(lambda self: self.raw.shape)
    ndim = property(lambda self: self.raw.ndim)

    def __dlpack__(self, **options):
        raise AssertionError("the libraries' arrays are read without an export")

    @classmethod
    def of(cls, values, gpu):
        values = np.array(values, order="C")
        array = cls(values.shape, values.dtype, cls.runtime.allocate(gpu, values.nbytes))
        array.write(values)
        return array

    def _viewed(self, raw):
        view = object.__new__(type(self))
        address = raw.ctypes.data if self.data.ptr else 0
        view.data, view.raw = Pointer(self.data.gpu, address, self.data), raw
        return view

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        return self._viewed(self.raw[index if ... in index else (*index, ...)])

    @property
    def T(self):
        return self._viewed(self.raw.T)

    def view(self, dtype):
        return self._viewed(self.raw.view(dtype.name))

    def write(self, values):
        raw = self.raw  # The queued work must not keep the allocation alive.
        self.runtime.enqueue(self.data.gpu, lambda: np.copyto(raw, values, casting="unsafe"))

    def get(self):
        self.runtime.stream(self.data.gpu).synchronize()
        return self.raw.copy()


class TorchDType:
    def __init__(self, name):
        self.name = name

    def __str__(self):
        return f"torch.{self.name}"


_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"
_DTYPES = {name: TorchDType(name) for name in (*_NAMES.split(), ml_dtypes.bfloat16.__name__)}
TorchDevice = collections.namedtuple("TorchDevice", "type index")


class Tensor(_Array):
    __module__ = "torch"  # By this, warpfold hands it to the adapter, as it does a real one.
    runtime = Runtime()
    is_cuda, is_cpu, requires_grad, is_nested, layout = True, False, False, False, "strided"

    @property
    def dtype(self):
        return _DTYPES[self.raw.dtype.name]

    def data_ptr(self):
        return self.data.ptr

    def get_device(self):
        return self.data.gpu

    def is_neg(self):
        return False

    def resolve_neg(self):
        return self

    resolve_conj = resolve_neg

    def numel(self):
        return self.raw.size

    def stride(self, axis=slice(None)):
        return tuple(stride // self.raw.itemsize for stride in self.raw.strides)[axis]

    def expand(self, *shape):
        return self._viewed(np.broadcast_to(self.raw, shape))

    def copy_(self, other):
        self.write(other.raw)

    def cpu(self):
        return types.SimpleNamespace(numpy=self.get)


def torch():
    module, runtime = types.ModuleType("torch"), Tensor.runtime

    def empty_strided(shape, steps, *, dtype, device):
        size = np.dtype(dtype.name).itemsize
        pointer = runtime.allocate(device.index, math.prod(shape) * size)
        return Tensor(shape, dtype.name, pointer, [step * size for step in steps])

    def tensor(values, *, device):
        return Tensor.of(values, int(device.partition(":")[2] or _current_gpu()))

    vars(module).update(_DTYPES, Tensor=Tensor, device=TorchDevice, tensor=tensor)
    module.empty_strided = empty_strided
    module._C = types.SimpleNamespace(
        _autograd=None,
        _cuda_getCurrentRawStream=lambda at: runtime.stream(at).ptr,
        _get_function_stack_at=None,
        _len_torch_dispatch_stack=int,
        _len_torch_function_stack=int,
    )
    module.is_autocast_enabled, module.get_default_dtype = lambda _: False, lambda: module.float32
    module.strided, module.version = Tensor.layout, types.SimpleNamespace(hip=None)
    module.is_grad_enabled = lambda: True
    module.view_as_real = lambda z: z[..., None].view(module.float32)
    module.view_as_complex = lambda pairs: pairs.view(module.complex64)[..., 0]
    module.asarray, module.from_numpy = functools.partial(tensor, device="cuda"), np.asarray
    module.jit = types.SimpleNamespace(is_tracing=lambda: False)
    forward_ad = types.SimpleNamespace(unpack_dual=lambda x: types.SimpleNamespace(tangent=None))
    graph = types.SimpleNamespace(increment_version=lambda x: None)
    module.autograd = types.SimpleNamespace(Function=object, forward_ad=forward_ad, graph=graph)
    module.cuda = types.SimpleNamespace(
        OutOfMemoryError=OutOfMemoryError,
        Stream=Stream,
        is_available=lambda: True,
        stream=runtime.using,
    )
    return module


def _by_numpy(function, *arguments, **keywords):
    """CuPy's arithmetic, for the benchmark. Unlike the rest, it waits."""
    plain = [x.get() if isinstance(x, ndarray) else x for x in arguments]
    return ndarray.of(function(*plain, **keywords), _current_gpu())


class ndarray(_Array, np.lib.mixins.NDArrayOperatorsMixin):
    runtime = Runtime()

    dtype = property(lambda self: self.raw.dtype)
    strides = property(lambda self: self.raw.strides)
    nbytes = property(lambda self: self.raw.nbytes)
    device = property(lambda self: types.SimpleNamespace(id=self.data.gpu))

    def __array_ufunc__(self, ufunc, method, *inputs):
        return _by_numpy(ufunc, *inputs)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(
            _by_numpy, lambda x, *rest, **named: getattr(x, name)(*rest, **named), self
        )

    def __setitem__(self, index, values):
        self[index].write(values.get())

    def __bool__(self):
        return bool(self.get())


class _CuPyStream(Stream):
    def __enter__(self):
        self._using = ndarray.runtime.using(self)
        return self._using.__enter__()

    def __exit__(self, *error):
        self._using.__exit__(*error)


def cupy():
    module, runtime = types.ModuleType("cupy"), ndarray.runtime

    def copyto(target, source, casting="same_kind"):
        assert target.data.gpu == _current_gpu()
        assert np.can_cast(source.dtype, target.dtype, casting)
        target.write(source.raw)

    for function in (np.sum, np.mean, np.var, np.min, np.max):
        setattr(module, function.__name__, functools.partial(_by_numpy, function))
    module.ndarray, module.empty, module.copyto = ndarray, ndarray, copyto
    module.__version__ = "0"
    uniform = np.random.default_rng(0).random
    module.random = types.SimpleNamespace(random=functools.partial(_by_numpy, uniform))
    module.get_default_memory_pool = lambda: types.SimpleNamespace(free_all_blocks=lambda: None)
    module.asarray = lambda values: ndarray.of(values, _current_gpu())
    module.cuda = types.SimpleNamespace(
        Device=_on_gpu,
        Stream=_CuPyStream,
        alloc=lambda size: runtime.allocate(_current_gpu(), size),
        get_current_stream=lambda: runtime.stream(_current_gpu()),
        memory=types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    )
    return module
