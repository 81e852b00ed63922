"""The arrays of a kernel: its arguments, and shared and private ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from warpfold.generate import casts
from warpfold.gpu.context import current
from warpfold.gpu.slices import Span, is_constant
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


class Array:
    """An array, or the view of one that indices and slices pick."""

    def __init__(self, memory: MemRef, axes: Sequence[Any] | None = None) -> None:
        self.memory = memory
        #: For each axis of the memory, a `Span`, or the index that takes the axis away.
        self.axes = tuple([Span()] * len(self._type.shape) if axes is None else axes)

    def __repr__(self) -> str:
        return f"a {self.ndim}-D array of {self.dtype}"

    @property
    def dtype(self) -> DType:
        return self.memory.dtype

    @property
    def _type(self) -> MemRefType:
        return self.memory.value.type_as(MemRefType)

    @property
    def kept_axes(self) -> list[int]:
        """The axes of the memory that the view has."""
        return [axis for axis, pick in enumerate(self.axes) if isinstance(pick, Span)]

    @property
    def ndim(self) -> int:
        return len(self.kept_axes)

    def _extent(self, axis: int) -> Variable | int:
        if (known := self._type.shape[axis]) is not None:
            return known
        return weak_int(build.emit(memref.DimOp(self.memory.value, as_index(axis))).res)

    def _length(self, axis: int) -> Any:
        return self.axes[axis].length(self._extent(axis))

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self._length, self.kept_axes))

    @property
    def size(self) -> Any:
        first, *rest = self.shape or (1,)
        return math.prod(rest, start=first)

    @property
    def _is_sliced(self) -> bool:
        """Whether the view was made by anything other than integers on the leading axes."""
        last = self.axes[len(self.axes) - self.ndim :]
        return not all(isinstance(pick, Span) and pick.is_whole for pick in last)

    @property
    def pitch(self) -> int | None:
        """The elements from one row to the next, if they are those of the memory."""
        has_rows = all(isinstance(x, Span) and is_constant(x.step, 1) for x in self.axes[-2:])
        return self.memory.pitch if has_rows or not self._is_sliced else None

    def _spelled_out(self, key: Any) -> tuple[Any, ...]:
        """The indices and slices of a key, with slices for its `...`."""
        given = key if isinstance(key, tuple) else (key,)
        at = next((at for at, part in enumerate(given) if part is ...), None)
        if at is not None:
            given = (*given[:at], *[slice(None)] * (self.ndim - len(given) + 1), *given[at + 1 :])
        if len(given) > self.ndim:
            raise IndexError(f"{self!r} cannot take {len(given)} indices")
        return given

    def _index(self, axis: int, index: Any) -> Value:
        """A position in the view, counted from its start."""
        if not is_number(index):
            raise TypeError("a kernel indexes an array by integers and slices alone")
        is_from_end = isinstance(index, int | np.integer) and index < 0
        return as_index(self._length(axis) + int(index) if is_from_end else index)

    def _view(self, key: Sequence[Any]) -> Array:
        axes = list(self.axes)
        for axis, part in zip(self.kept_axes, key, strict=False):
            if isinstance(part, slice):
                axes[axis] = axes[axis].sliced(part, self._extent(axis))
                continue
            span, index = axes[axis], weak_int(self._index(axis, part))
            if not span.is_whole:
                # Outside the span, it becomes an index that the simulator reports when it is used.
                is_inside = build.compare("ult", index.value, as_index(self._length(axis)))
                index = weak_int(
                    build.select(is_inside, (span.start + index * span.step).value, -1)
                )
            axes[axis] = index
        return Array(self.memory, axes)

    def _subview(self) -> Value:
        """The view as a memref, whose own bounds the simulator checks."""
        offsets, sizes, steps = zip(*map(self._window, range(len(self.axes))), strict=True)
        view = build.emit(memref.SubViewOp(self.memory.value, None, offsets, sizes, steps)).res
        whole = view.type_as(MemRefType)
        strides = tuple(whole.strided.strides[axis] for axis in self.kept_axes)
        layout = replace(whole.strided, strides=strides)
        view.type = replace(whole, shape=(None,) * self.ndim, layout=layout)
        view.hint = f"{self.memory.value.hint or 'array'}_slice"
        return view

    def _window(self, axis: int) -> tuple[Value, Value | int, Value | int]:
        pick = self.axes[axis]
        if not isinstance(pick, Span):
            return as_index(pick), 1, 1
        step = pick.step.value if isinstance(pick.step, Variable) else pick.step
        return as_index(pick.start), as_index(self._length(axis)), step

    def address(self, key: Any) -> list[Value]:
        """A memref, then an index for each of its dimensions."""
        given = self._spelled_out(key)
        if not self._is_element(given):
            raise IndexError(f"{self!r} needs {self.ndim} indices here, each an integer")
        indices = [*map(self._index, self.kept_axes, given)]
        if self._is_sliced:
            return [self._subview(), *indices]
        leading = self.axes[: len(self.axes) - self.ndim]
        return [self.memory.value, *map(as_index, leading), *indices]

    def _is_element(self, key: Sequence[Any]) -> bool:
        return len(key) == self.ndim and not any(isinstance(part, slice) for part in key)

    def loaded(self, stored: Value) -> Variable:
        return Variable(casts.from_stored(stored, self.dtype), self.dtype)

    def stored(self, number: Any, shape: tuple[int, ...] = ()) -> Value:
        return casts.to_stored(converted(number, Kind(self.dtype, shape)).value)

    def __getitem__(self, key: Any) -> Array | Variable:
        given = self._spelled_out(key)
        if not self._is_element(given):
            return self._view(given)
        return self.loaded(build.emit(memref.LoadOp(*self.address(given))).res)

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
    """An array that the threads of a workgroup share. It starts unwritten.

    Args:
        shape: Its extents, which are constants.
        dtype: Its elements' dtype.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i, tile = gpu.thread_id(), gpu.shared(4, x.dtype)
        ...     tile[i] = x[i]
        ...     gpu.barrier()
        ...     x[i] = tile[3 - i]
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([4, 3, 2, 1])
    """
    return _local_array(shape, dtype, types.WORKGROUP)


def private(shape: int | Sequence[int], dtype: Any) -> Array:
    """An array for one thread alone. It starts unwritten.

    Args:
        shape: Its extents, which are constants.
        dtype: Its elements' dtype.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i, own = gpu.thread_id(), gpu.private(2, x.dtype)
        ...     own[0], own[1] = x[i], -x[i]
        ...     x[i] = own[i % 2]
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([ 1, -2,  3, -4])
    """
    return _local_array(shape, dtype, types.PRIVATE)
