"""NumPy arrays and numbers as the arguments and results of a run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from warpfold.ir.types import MemRefType, ScalarType, Type, VectorType
from warpfold.sim import access
from warpfold.sim.lanes import Array, Lanes, as_unsigned, dtype_of, wrap
from warpfold.sim.machine import Machine
from warpfold.sim.memory import Buffer, columns_of
from warpfold.sim.rules.memrefs import require_type


def is_copied(array: Array) -> bool:
    """Whether a kernel works on a copy in C order, which is stored back afterwards."""
    return not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides)


@contextmanager
def passed(host: Machine, types: Sequence[Type], arguments: Sequence[Any]) -> Iterator[list[Lanes]]:
    """The arguments as values. Arrays are used in place, so that overlapping ones can race."""
    if len(arguments) != len(types):
        raise TypeError(f"the function takes {len(types)} arguments, not {len(arguments)}")
    values: dict[int, Lanes] = {}
    arrays: dict[int, Array] = {}
    copies: dict[int, tuple[Array, Array]] = {}
    for at, (type_, given) in enumerate(zip(types, arguments, strict=True)):
        if isinstance(type_, ScalarType | VectorType):
            values[at] = _number(type_, given)
            continue
        _require_array(type_, given, at)
        arrays[at] = given
        if is_copied(given):
            native = given.astype(given.dtype.newbyteorder("="), order="C")
            native.flags.writeable = given.flags.writeable
            arrays[at] = copies.setdefault(id(given), (given, native))[1]
    for group in _overlapping(arrays):
        number, start = _add_buffer(host, [arrays[at] for at in group])
        for at in group:
            array, type_ = arrays[at], types[at]
            assert isinstance(type_, MemRefType)
            rank, offset = len(type_.shape), array.ctypes.data - start
            values[at] = Lanes(
                columns_of([number, offset, *array.shape[:rank], *array.strides[:rank], offset])
            )
            require_type(host, type_, values[at])
    yield [values[at] for at in range(len(types))]
    for given, native in copies.values():
        if given.flags.writeable and given.astype(native.dtype).tobytes() != native.tobytes():
            given[...] = native


def _number(type_: ScalarType | VectorType, given: Any) -> Lanes:
    data = np.broadcast_to(given, (1, *type_.shape))
    if type_.element.is_float:
        return Lanes(data.astype(dtype_of(type_.element)))
    return Lanes(wrap(data.astype(np.int64, casting="same_kind"), type_.element))


def _require_array(type_: Type, given: Any, at: int) -> None:
    """Signed and unsigned integers of one size are the same to a kernel, and so is bool for i8."""
    if isinstance(type_, MemRefType) and isinstance(given, np.ndarray):
        wanted, item = dtype_of(type_.element), type_.item.shape
        is_float = given.dtype.kind not in "biu"
        is_alike = given.dtype.type == wanted.type if is_float else not type_.element.is_float
        has_items = given.shape[len(type_.shape) :] == item and given.ndim >= len(type_.shape)
        if is_alike and given.itemsize == wanted.itemsize and has_items:
            return
    raise TypeError(f"argument {at} must be an array that suits {type_}")


def _overlapping(arrays: dict[int, Array]) -> list[list[int]]:
    groups: list[list[int]] = []
    end = 0
    for at in sorted(arrays, key=lambda at: byte_bounds(arrays[at])):
        low, high = byte_bounds(arrays[at])
        if not groups or low >= end:
            groups.append([])
        groups[-1].append(at)
        end = max(end, high)
    return groups


def _add_buffer(host: Machine, arrays: Sequence[Array]) -> tuple[int, int]:
    """One buffer under arrays that overlap, the lowest first. Returns its number and address."""
    lowest = arrays[0]
    start = byte_bounds(lowest)[0]
    size = max(byte_bounds(array)[1] for array in arrays) - start if lowest.size else 0
    # The bytes are reached through an array that may write them, if any may.
    owner = next((array for array in arrays if array.flags.writeable), lowest)
    corner = as_strided(owner, (2,), (start - owner.ctypes.data,))[1:]
    data = as_strided(corner.view(np.uint8), (size,), (1,))
    cell = math.gcd(*(array.itemsize for array in arrays))
    return host.program.memory.add(Buffer(data, size, cell)), start


def returned(host: Machine, type_: Type, value: Lanes) -> Any:
    if isinstance(type_, MemRefType):
        value = access.read(host, access.whole(host, type_, value))
    if isinstance(type_, ScalarType | VectorType) and type_.element.is_unsigned:
        return as_unsigned(value.data, type_.element)[0]
    return value.data[0]
