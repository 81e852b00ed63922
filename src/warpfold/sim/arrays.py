"""NumPy arrays and numbers as the arguments and results of a run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from warpfold.arrays.host import bytes_under, in_native_form, overlapping
from warpfold.ir.types import MemRefType, ScalarType, Type, VectorType
from warpfold.sim import access
from warpfold.sim.lanes import Lanes, as_unsigned, dtype_of, wrap
from warpfold.sim.machine import Machine
from warpfold.sim.memory import Allocation, Descriptor, columns_of
from warpfold.sim.rules.memrefs import require_type


@contextmanager
def passed(host: Machine, types: Sequence[Type], arguments: Sequence[Any]) -> Iterator[list[Lanes]]:
    """The arguments as values. Arrays are used in place, so that overlapping ones can race."""
    if len(arguments) != len(types):
        raise TypeError(f"the function takes {len(types)} arguments, not {len(arguments)}")
    values: dict[int, Lanes] = {}
    for at, (type_, given) in enumerate(zip(types, arguments, strict=True)):
        if isinstance(type_, ScalarType | VectorType):
            values[at] = _number(type_, given)
        else:
            _require_array(type_, given, at)
    with in_native_form({at: x for at, x in enumerate(arguments) if at not in values}) as arrays:
        for group in overlapping(arrays):
            data, start = bytes_under([arrays[at] for at in group])
            cell = math.gcd(*(arrays[at].itemsize for at in group))
            number = host.program.memory.add(Allocation(data, len(data), cell))
            for at in group:
                array, type_ = arrays[at], types[at]
                assert isinstance(type_, MemRefType)
                rank, offset = len(type_.shape), array.ctypes.data - start
                layout = [*array.shape[:rank], *array.strides[:rank]]
                values[at] = Lanes(columns_of([number, offset, *layout, offset]))
                require_type(host, type_, values[at])
        yield [values[at] for at in range(len(types))]


def _number(type_: ScalarType | VectorType, given: Any) -> Lanes:
    data = np.broadcast_to(given, (1, *type_.shape))
    if type_.element.is_float:
        return Lanes(data.astype(dtype_of(type_.element)))
    return Lanes(wrap(data.astype(np.int64, casting="same_kind"), type_.element))


def _require_array(type_: Type, given: Any, at: int) -> None:
    """Check an argument against its type. Integers and bools need only be of the right size."""
    if isinstance(type_, MemRefType) and isinstance(given, np.ndarray):
        wanted, item = dtype_of(type_.element), type_.item.shape
        is_float = given.dtype.kind not in "biu"
        is_alike = given.dtype.type == wanted.type if is_float else not type_.element.is_float
        has_items = given.shape[len(type_.shape) :] == item and given.ndim >= len(type_.shape)
        if is_alike and given.itemsize == wanted.itemsize and has_items:
            return
    raise TypeError(f"argument {at} must be an array that suits {type_}")


def returned(host: Machine, type_: Type, value: Lanes) -> Any:
    host.sound(value)
    if isinstance(type_, MemRefType):
        value = access.read(host, access.whole(host, type_, value))
    if isinstance(type_, ScalarType | VectorType) and type_.element.is_unsigned:
        return as_unsigned(value.data, type_.element)[0]
    return value.data[0]


def in_place(host: Machine, type_: Type, value: Lanes) -> Any:
    """A host value as NumPy holds it. A memref becomes an array over the same memory."""
    if not isinstance(type_, MemRefType):
        return value.data[0]
    number, offset, sizes, strides, _ = (part[0] for part in Descriptor.of(value.data))
    if (buffer := host.program.memory.buffers.get(number)) is None:
        host.fault("out-of-bounds", "out of bounds: a kernel is given a memref that has been freed")
    item = np.empty(type_.item.shape, dtype_of(type_.element))
    shape, steps = (*sizes, *item.shape), (*strides, *item.strides)
    return np.ndarray(shape, item.dtype, buffer.bytes, offset, steps)
