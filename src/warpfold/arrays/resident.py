"""Arrays that already lie on a GPU: PyTorch's, CuPy's and warpfold's own.

Neither library is imported here: whoever holds one of its arrays has done that.
"""

from __future__ import annotations

import contextlib
import functools
import math
import re
import sys
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from warpfold.arrays.device_array import DeviceArray
from warpfold.graph.dtypes import FLOAT8_FORMATS, DType, Shape

# DLPack's codes for memory on an NVIDIA GPU: kDLCUDA and kDLCUDAManaged.
_DLPACK_CUDA = (2, 13)
_ON_HOST = (np.ndarray, np.generic, int, float, type(None))


class Home(NamedTuple):
    library: Literal["torch", "cupy", "warpfold"]
    ordinal: int = 0
    #: Of warpfold's own arrays. The libraries' are on CUDA.
    device: Any = None

    @property
    def device_name(self) -> str:
        return str(self.device.name) if self.device else "cuda"

    @property
    def place(self) -> str:
        return f"the {self.device_name} device" if self.device else "a CUDA device"

    def __str__(self) -> str:
        if self.device:
            return self.place
        return f"{'PyTorch' if self.library == 'torch' else 'CuPy'} on cuda:{self.ordinal}"


@dataclass(eq=False, slots=True)
class Resident:
    """An array on a device, described as NumPy would."""

    #: The tensor or array itself, which keeps the memory alive.
    original: Any
    home: Home
    #: Of the element whose indices are all 0. In a `DeviceArray` it counts from its buffer.
    address: int
    dtype: DType
    shape: Shape
    #: In bytes.
    strides: Shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def is_writable(self) -> bool:
        """False for a broadcast view, as in NumPy. No library has a flag for it."""
        axes = zip(self.shape, self.strides, strict=True)
        return 0 in self.shape or all(stride or extent == 1 for extent, stride in axes)


@functools.cache
def numpy_dtype(torch_dtype: Any) -> DType:
    name = str(torch_dtype).removeprefix("torch.")
    if is_added := name == "bfloat16" or name in FLOAT8_FORMATS:
        import ml_dtypes  # noqa: F401  # It teaches NumPy the name.
    if is_added or re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)", name):
        dtype: DType = np.dtype(name)
        return dtype
    raise TypeError(
        f"dtype {torch_dtype} is not supported: warpfold takes bool, integers, float8, float16, "
        "bfloat16, float32 and float64. Convert the tensor with .to()."
    )


def _from_torch(torch: Any, tensor: Any) -> Resident:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "this tensor requires grad, and warpfold would drop its gradient. Pass "
            "tensor.detach(), or make the call under torch.no_grad()."
        )
    return describe_tensor(torch, tensor)


def describe_tensor(torch: Any, tensor: Any) -> Resident:
    if tensor.is_cuda and torch.version.hip:
        raise TypeError(
            "this tensor is on an AMD GPU, and warpfold reads in place only on NVIDIA's. Pass "
            "tensor.cpu() with device='wgpu' or device='opencl'."
        )
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError("this tensor is sparse or nested. Pass a dense one, as from .to_dense().")
    if tensor.is_neg():
        raise TypeError("this tensor's negation is still pending. Pass tensor.resolve_neg().")
    dtype = numpy_dtype(tensor.dtype)
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise TypeError(
            "this tensor has no memory of its own, as under torch.vmap or torch.func, or as "
            "a DTensor. Call warpfold outside the transform, or on the local tensor."
        )
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    home = Home("torch", tensor.get_device())
    return Resident(tensor, home, address, dtype, tuple(tensor.shape), strides)


def _is_on_cuda(value: Any) -> bool:
    # Producers refuse to describe some arrays, each with an error of its own.
    with contextlib.suppress(Exception):
        if hasattr(type(value), "__dlpack_device__"):
            return value.__dlpack_device__()[0] in _DLPACK_CUDA
        return hasattr(value, "__cuda_array_interface__")
    return False


def as_resident(value: Any) -> Resident | None:
    """Describes an array on a device, or gives None. Raises if it cannot be used in place."""
    if isinstance(value, _ON_HOST):
        return None
    if type(value) is DeviceArray:
        home = Home("warpfold", device=value.device)
        return Resident(value, home, value.offset, value.dtype, value.shape, value.strides)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(torch, value) if value.is_cuda else None
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        home = Home("cupy", value.device.id)
        return Resident(value, home, value.data.ptr, value.dtype, value.shape, value.strides)
    if not _is_on_cuda(value):
        return None
    # The protocols say when reading may start. They name no allocator, and no stream that would
    # keep the producer from reusing the memory while our kernel still reads it.
    kind = type(value)
    view = "from_dlpack(x)" if hasattr(kind, "__dlpack__") else "asarray(x)"
    raise TypeError(
        f"this {kind.__module__}.{kind.__qualname__} is on a GPU, where warpfold reads only "
        f"PyTorch and CuPy arrays. Pass cupy.{view} or torch.{view}, which make no copy."
    )
