"""Arrays in the memory of a device that no array library serves."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from warpfold.graph.dtypes import Array, DType, Shape

_BASIC_INDEX = (int, np.integer, slice, type(None), type(...))


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array on an `opencl` or `wgpu` device, from `wf.to_device` or a call on such arrays.

    Integers, slices and `T` give views. `np.asarray` copies it to the host.
    """

    __slots__ = ("device", "dtype", "memory", "offset", "shape", "strides")

    def __init__(
        self, device: Any, memory: Any, dtype: DType, shape: Shape, strides: Shape, offset: int = 0
    ) -> None:
        self.device, self.memory, self.dtype, self.shape = device, memory, dtype, shape
        #: In bytes. The offset is that of the element whose indices are all 0.
        self.strides, self.offset = strides, offset

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(np.broadcast_to(False, self.shape))

    def __repr__(self) -> str:
        return f"<{self.shape} array of {self.dtype} on {self.device.name}>"

    def _outline(self) -> Array:
        """A NumPy array of this layout, to work out views. It has no memory: never read it."""
        return as_strided(np.empty(1, self.dtype), self.shape, self.strides)

    def _viewed(self, method: str, *args: Any) -> DeviceArray:
        whole = self._outline()
        view = getattr(whole, method)(*args)
        offset = self.offset + view.ctypes.data - whole.ctypes.data if view.size else 0
        return DeviceArray(self.device, self.memory, view.dtype, view.shape, view.strides, offset)

    def __getitem__(self, key: Any) -> DeviceArray:
        items = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(x, _BASIC_INDEX) and type(x) is not bool for x in items):
            raise TypeError(
                "an array on a device takes only integers and slices: index it by arrays inside a "
                "fused function"
            )
        # With `...`, NumPy gives a view even of one element.
        return self._viewed("__getitem__", items if ... in items else (*items, ...))

    @property
    def T(self) -> DeviceArray:
        return self._viewed("transpose")

    def view(self, dtype: Any) -> DeviceArray:
        return self._viewed("view", np.dtype(dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"an array on {self.device.name} reaches the host only as a copy")
        if not self.size:
            return np.empty(self.shape, dtype or self.dtype)
        outline = self._outline()
        low, high = (x - outline.ctypes.data + self.offset for x in byte_bounds(outline))
        low -= low % 16  # A device copies from the start of a word.
        data = np.empty(high - low, np.uint8)
        self.device.download(self.memory, data, low)
        array = np.ndarray(self.shape, self.dtype, data, self.offset - low, self.strides)
        return np.asarray(array, dtype)

    def item(self) -> Any:
        return np.asarray(self).item()

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __index__(self) -> int:
        return operator.index(np.asarray(self))

    def _refused(self, function: Any, kinds: Any) -> Any:
        """Raises, since NumPy would quietly copy to the host, or defers to a stand-in operand."""
        if any(x not in (DeviceArray, np.ndarray) and hasattr(x, "__array_ufunc__") for x in kinds):
            return NotImplemented
        raise TypeError(
            f"np.{function.__name__} does not run on an array on {self.device.name}, unless that "
            "is an argument of a fused function and the step compiles: fuse(strict=True) says why "
            "one does not. np.asarray(x) copies the array to the host."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return self._refused(ufunc, map(type, inputs))

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Any:
        return self._refused(function, kinds)
