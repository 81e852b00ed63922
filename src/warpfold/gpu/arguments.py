"""The arguments of one launch: what the kernel is compiled for, and what it is given to run on."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfold.arrays.host import is_copied
from warpfold.arrays.libraries import Library, is_array, library_of
from warpfold.arrays.resident import Resident, as_resident
from warpfold.generate import casts
from warpfold.gpu.combining import rebuilt
from warpfold.gpu.memory import Array, MemRef
from warpfold.gpu.snapshots import Token
from warpfold.gpu.variables import Kind, Variable, is_number, kind_of
from warpfold.graph.dtypes import DType, Shape, supported
from warpfold.ir.dialects import gpu
from warpfold.ir.types import MemRefType, Strided
from warpfold.plan.jobs import Buffer
from warpfold.tracing.trace import as_array


@dataclass(frozen=True)
class _Number(Token):
    """Stands for a number that is passed at the launch."""

    kind: Kind


@dataclass(frozen=True)
class _Memory(Token):
    """Stands for an array that is passed at the launch."""

    dtype: DType
    #: With every length left open, so that one kernel serves any shape.
    type: MemRefType
    #: The elements from one row to the next.
    pitch: int | None


@functools.lru_cache(maxsize=256)
def _memory(dtype: DType, shape: Shape, strides: Shape | None) -> _Memory:
    """The token for an array. `strides` is None for one that is dense in C order."""
    unknown, dtype = (None,) * len(shape), supported(dtype)
    element = casts.stored_type(dtype)
    if strides is None:
        return _Memory(dtype, MemRefType(unknown, element), shape[-1] if len(shape) > 1 else None)
    steps = [stride // dtype.itemsize for stride in strides]
    layout = Strided((*unknown[1:], *(1 if x == 1 else None for x in steps[-1:])), None)
    return _Memory(dtype, MemRefType(unknown, element, layout), steps[-2] if steps[1:] else None)


def _is_dense(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous or is_copied(array)
    is_at_start = not (array.home.device and array.address)
    return is_at_start and list(array.strides) == Buffer.dense(array.dtype, array.shape).strides


class Arguments:
    def __init__(
        self, function: Callable[..., None], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        #: The arrays and numbers that the kernel runs on.
        self.given: list[Any] = []
        self._foreign: list[tuple[int, Library, Any, str]] = []
        # Not kept from launch to launch, since a default may have been replaced.
        signature = inspect.signature(function)
        #: The constants, and a token for each of `given`.
        self.bound = signature.bind(*args, **keywords)
        self.bound.apply_defaults()
        for name, value in self.bound.arguments.items():
            is_constant = signature.parameters[name].kind == inspect.Parameter.KEYWORD_ONLY
            self.bound.arguments[name] = self._taken(name, value, is_constant=is_constant)

    @property
    def residents(self) -> list[Resident]:
        return [x for x in self.given if type(x) is Resident]

    def _taken(self, name: str, value: Any, *, is_constant: bool) -> Any:
        if isinstance(value, tuple):
            return rebuilt(value, [self._taken(name, x, is_constant=is_constant) for x in value])
        if isinstance(value, list):
            raise TypeError(f"argument {name!r} is a list: pass a NumPy array, or a tuple")
        if is_array(value):
            self.given.append(array := self._in_place(name, value))
            return _memory(array.dtype, array.shape, None if _is_dense(array) else array.strides)
        if is_constant or not is_number(value):
            return value
        if type(value) is int and not -(1 << 63) <= value < 1 << 63:
            raise OverflowError(f"argument {name!r} does not fit in 64 bits: pass a np.uint64")
        kind = kind_of(value)
        self.given.append(np.array(value, kind.dtype)[()])
        return _Number(kind)

    def _in_place(self, name: str, value: Any) -> Any:
        if (library := library_of(value)) and library.is_plain:
            self._foreign.append((len(self.given), library, value, name))
            return library.unwrap(value)
        return as_resident(value) or as_array(value)

    def before_writes(self, written: Container[int]) -> None:
        """Tells their libraries that the kernel will write to these places of `given`."""
        for at, library, value, name in self._foreign:
            if at in written:
                library.before_write(value, name)

    def stand_ins(self, function: gpu.FuncOp) -> inspect.BoundArguments:
        """Adds an input to the kernel for each token."""

        def stand_in(name: str, value: Any) -> Any:
            if isinstance(value, tuple):
                return rebuilt(value, [stand_in(name, x) for x in value])
            if isinstance(value, _Memory):
                return Array(MemRef(function.add_input(value.type, name), value.dtype, value.pitch))
            if isinstance(value, _Number):
                return Variable.of_kind(function.add_input(value.kind.type, name), value.kind)
            return value

        values = {name: stand_in(name, x) for name, x in self.bound.arguments.items()}
        return inspect.BoundArguments(self.bound.signature, values)
