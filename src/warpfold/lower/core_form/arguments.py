"""A kernel's arguments as flat buffers and scalars."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Block
from warpfold.ir.types import MemRefType, Number, ScalarType, Type, index, lane_count
from warpfold.ir.value import Value
from warpfold.lower.core_form.buffers import in_memory
from warpfold.lower.core_form.flattener import Flattener
from warpfold.lower.core_form.positions import Index, add, dense_strides
from warpfold.lower.core_form.values import Lowered, Registers, View
from warpfold.lower.errors import LoweringError
from warpfold.lower.parameters import Parameter


class Arguments:
    """Adds an argument to `entry` for each of `parameters`."""

    def __init__(self, flattener: Flattener, entry: Block) -> None:
        self._flattener, self._entry = flattener, entry
        self.parameters: list[Parameter] = []

    def lower(self, at: int, argument: Value) -> Lowered:
        name, type_ = argument.hint or f"arg{at}", argument.type
        if isinstance(type_, MemRefType) and not type_.is_shared:
            return self._memref(at, name, argument, type_)
        if not isinstance(type_, Number):
            message = f"a device cannot take the argument '{name}' of type {type_}"
            remedy = "pass numbers, and ranked memrefs in global memory"
            raise LoweringError(f"{message}; {remedy}", build.location())
        element = type_.element
        passed = self._flattener.index_type if element == index else in_memory(element)

        def scalar(name: str, axis: int) -> Value:
            given = self._add(Parameter("scalar", name, passed, at, axis), passed)
            return self._flattener.memory.from_stored(given, element)

        if isinstance(type_, ScalarType):
            return scalar(name, 0)
        return Registers(type_.shape, [scalar(f"{name}_{x}", x) for x in range(lane_count(type_))])

    def _add(self, parameter: Parameter, type_: Type) -> Value:
        self.parameters.append(parameter)
        self._entry.arguments.append(Value(type_, self._entry, parameter.name))
        return self._entry.arguments[-1]

    def _memref(self, at: int, name: str, argument: Value, type_: MemRefType) -> View:
        memory, number = self._flattener.memory, self._flattener.index_type
        item, lanes, layout = in_memory(type_.element), lane_count(type_.item), type_.layout
        flat = self._add(Parameter("buffer", name, item, at), MemRefType((None,), item))
        memory.add_argument(argument, flat)
        base: Index = 0
        offset: Index = 0
        # The buffer starts at the lowest item, which is the first unless a stride is negative.
        if layout and (layout.offset is None or any(x is None or x < 0 for x in layout.strides)):
            base = offset = self._add(Parameter("offset", f"{name}_offset", number, at), number)
        if layout and layout.offset:
            base = add(offset, -layout.offset * lanes)
        sizes: list[Index] = [
            self._add(Parameter("size", f"{name}_size{axis}", number, at, axis), number)
            if size is None
            else size
            for axis, size in enumerate(type_.shape)
        ]
        strides: list[Index] = [
            self._add(Parameter("stride", f"{name}_stride{axis}", number, at, axis), number)
            if stride is None
            else stride * lanes
            for axis, stride in enumerate(layout.strides if layout else ())
        ]
        strides = strides if layout else dense_strides(sizes, lanes)
        return View([argument], memory.number(argument), base, offset, sizes, strides)
