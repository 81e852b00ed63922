"""The arrays of a kernel: its arguments, and shared and private ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from warpfold.generate import casts
from warpfold.gpu.context import current
from warpfold.gpu.variables import Kind, Variable, as_index, converted, is_number, weak_int
from warpfold.graph.dtypes import DType, supported
from warpfold.ir import build, types
from warpfold.ir.dialects import memref
from warpfold.ir.types import MemRefType
from warpfold.ir.value import Value


@dataclass(frozen=True, eq=False)
class MemRef:
    value: Value
    dtype: DType
    #: The elements from one row to the next, which matrix ops need as a constant.
    pitch: int | None


@dataclass(frozen=True, eq=False)
class Array:
    """An array, or the part of one that some leading indices pick."""

    memory: MemRef
    leading: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"a {self.ndim}-D array of {self.dtype}"

    @property
    def dtype(self) -> DType:
        return self.memory.dtype

    @property
    def _extents(self) -> types.Extents:
        return self.memory.value.type_as(MemRefType).shape

    @property
    def ndim(self) -> int:
        return len(self._extents) - len(self.leading)

    def _extent(self, axis: int) -> Variable | int:
        if (known := self._extents[axis]) is not None:
            return known
        return weak_int(build.emit(memref.DimOp(self.memory.value, as_index(axis))).res)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self._extent, range(len(self.leading), len(self._extents))))

    @property
    def size(self) -> Any:
        first, *rest = self.shape or (1,)
        return math.prod(rest, start=first)

    def _picked(self, key: Any) -> Array:
        given, indices = key if isinstance(key, tuple) else (key,), list(self.leading)
        if len(given) > self.ndim:
            raise IndexError(f"{self!r} cannot take {len(given)} indices")
        for index in given:
            if not is_number(index):
                raise TypeError(
                    "a kernel indexes an array by integers alone: vector.load reads a block"
                )
            is_from_end = isinstance(index, int | np.integer) and index < 0
            whole = self._extent(len(indices)) + int(index) if is_from_end else index
            indices.append(weak_int(as_index(whole)))
        return Array(self.memory, tuple(indices))

    def address(self, key: Any) -> list[Value]:
        """The memref, then an index for each of its dimensions."""
        picked = self._picked(key)
        if picked.ndim:
            raise IndexError(f"{self!r} needs {self.ndim} indices here")
        return [self.memory.value, *map(as_index, picked.leading)]

    def loaded(self, stored: Value) -> Variable:
        return Variable(casts.from_stored(stored, self.dtype), self.dtype)

    def stored(self, number: Any, shape: tuple[int, ...] = ()) -> Value:
        return casts.to_stored(converted(number, Kind(self.dtype, shape)).value)

    def __getitem__(self, key: Any) -> Array | Variable:
        picked = self._picked(key)
        if picked.ndim:
            return picked
        return self.loaded(build.emit(memref.LoadOp(*picked.address(()))).res)

    def __setitem__(self, key: Any, number: Any) -> None:
        build.emit(memref.StoreOp(self.stored(number), *self.address(key)))

    def _refuse_whole(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a kernel works on an array's elements, as x[i], not on the whole array")

    __iter__ = __bool__ = __array__ = __array_ufunc__ = _refuse_whole
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __neg__ = _refuse_whole
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse_whole
    # Python's own `==` would call a row unequal to any number, and hide a missing index.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_whole
    __hash__ = object.__hash__


def require_array(array: Any) -> Array:
    if not isinstance(array, Array):
        raise TypeError(f"expected an argument, gpu.shared or gpu.private array, not {array!r:.60}")
    return array


def static_shape(shape: Any) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    if any(extent < 1 for extent in extents):
        raise ValueError(f"a shape needs positive extents, not {extents}")
    return extents


def _local_array(shape: int | Sequence[int], dtype: Any, space: str) -> Array:
    extents, dtype = static_shape(shape), supported(np.dtype(dtype))
    function = current().function
    value = function.add_buffer(MemRefType(extents, casts.stored_type(dtype), space=space))
    function.verify_arguments(function.function_type.inputs)
    return Array(MemRef(value, dtype, extents[-1] if len(extents) > 1 else None))


def shared(shape: int | Sequence[int], dtype: Any) -> Array:
    """An array that the threads of a workgroup share. It starts unwritten."""
    return _local_array(shape, dtype, types.WORKGROUP)


def private(shape: int | Sequence[int], dtype: Any) -> Array:
    """An array for one thread alone. It starts unwritten."""
    return _local_array(shape, dtype, types.PRIVATE)
