"""The buffers of the kernel being built, and the accesses to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import memref
from warpfold.ir.literals import Literal
from warpfold.ir.types import (
    PRIVATE,
    WORKGROUP,
    MemRefType,
    ScalarType,
    i1,
    i8,
    index,
    lane_count,
    static_size,
)
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.buffers import FlatMemRef, Origin, Origins, in_memory
from warpfold.lower.core_form.positions import Index, branch, dense_strides, same
from warpfold.lower.core_form.values import View
from warpfold.lower.errors import LoweringError


class MemoryPlan:
    def __init__(
        self, body: Block, definitions: Mapping[Operation, Operation], index_type: ScalarType
    ) -> None:
        self.origins, self._index_type = Origins(body, definitions), index_type
        #: Its arguments are the shared and private buffers. Its ops fill the constant ones.
        self.prologue = Block()
        self._buffers: dict[Origin, FlatMemRef] = {}
        self._numbers: dict[Origin, int] = {}

    def _new_buffer(self, count: int, item: ScalarType, space: str, hint: str | None) -> FlatMemRef:
        # No target takes an array of no items.
        value = Value(MemRefType((max(count, 1),), item, space=space), self.prologue, hint)
        self.prologue.arguments.append(value)
        return FlatMemRef(value, self._index_type)

    def scratch(self, count: int, element: ScalarType) -> FlatMemRef:
        return self._new_buffer(count, in_memory(element), PRIVATE, "vector")

    def number(self, origin: Origin) -> int:
        return self._numbers.setdefault(origin, len(self._numbers))

    def add_argument(self, origin: Value, memory: Value) -> None:
        self._buffers[origin] = FlatMemRef(memory, self._index_type)

    def add_local(self, origin: Origin, type_: MemRefType, space: str, hint: str | None) -> View:
        """All of a shared or private buffer of static shape, which is made if it is new."""
        lanes, sizes = lane_count(type_.item), [x or 0 for x in type_.shape]
        if origin not in self._buffers:
            count, item = (static_size(type_.shape) or 0) * lanes, self._stored(type_.element)
            if type_.item == i8:
                item = self.origins.item_of_bytes(origin)
                count = -(-count // item.bytes)
            self._buffers[origin] = self._new_buffer(count, item, space, hint)
        return View([origin], self.number(origin), 0, 0, sizes, dense_strides(sizes, lanes))

    def add_global(self, definition: memref.GlobalOp) -> View:
        """A constant is copied to each thread's private memory."""
        type_, name, initial = definition.type, definition.sym_name, definition.initial_value
        if type_.is_shared:
            return self.add_local(definition, type_, WORKGROUP, name)
        if not (definition.constant and isinstance(initial, Literal)):
            message = "a kernel can name only shared and constant globals; pass this one to it"
            raise LoweringError(f"{message} as an argument", build.location())
        if definition in self._buffers:
            return self.add_local(definition, type_, PRIVATE, name)
        count, element = static_size(type_.shape) or 0, type_.element
        self._buffers[definition] = self._new_buffer(count, self._stored(element), PRIVATE, name)
        view = self.add_local(definition, type_, PRIVATE, name)
        given = initial.value
        sized = self._index_type if element == index else element
        with build.at_end_of(self.prologue):
            for at, x in enumerate(given if isinstance(given, tuple) else [given] * count):
                self.store(view, at, integers.constant(x, sized), element)
        return view

    def _is_narrowed(self, element: ScalarType) -> bool:
        """Whether a local buffer may hold indices at their own width, as no view sees its bytes."""
        return element == index and not self.origins.has_views

    def _stored(self, element: ScalarType) -> ScalarType:
        return self._index_type if self._is_narrowed(element) else in_memory(element)

    def items_under(self, view: View) -> set[ScalarType]:
        return {self._buffers[x].memory.element for x in view.origins if x in self._buffers}

    def may_be_private(self, view: View) -> bool:
        buffers = (self._buffers[x].memory for x in view.origins if x in self._buffers)
        return any(x.type_as(MemRefType).space == PRIVATE for x in buffers)

    def in_buffer(
        self, view: View, access: Callable[[FlatMemRef], Sequence[Value]]
    ) -> Sequence[Value]:
        """Do an access on whichever buffer the view looks at."""
        origins = list(view.origins)
        if not origins or not all(x in self._buffers for x in origins):
            message = "this memref may be one that is allocated later; allocate it before the loop"
            raise LoweringError(message, build.location())

        def among(first: int) -> Sequence[Value]:
            buffer, is_last = self._buffers[origins[first]], first == len(origins) - 1
            is_chosen = is_last or same(view.choice, self.number(origins[first]))
            return branch(is_chosen, lambda: access(buffer), lambda: among(first + 1))

        return among(0)

    def _type_in(self, buffer: FlatMemRef, element: ScalarType) -> ScalarType:
        return buffer.memory.element if self._is_narrowed(element) else in_memory(element)

    def load(self, view: View, at: Index, element: ScalarType) -> Value:
        def access(buffer: FlatMemRef) -> list[Value]:
            return [self.from_stored(buffer.load(at, self._type_in(buffer, element)), element)]

        return self.in_buffer(view, access)[0]

    def store(self, view: View, at: Index, value: Value, element: ScalarType) -> None:
        def access(buffer: FlatMemRef) -> list[Value]:
            buffer.store(at, to_stored(value, self._type_in(buffer, element)))
            return []

        self.in_buffer(view, access)

    def from_stored(self, item: Value, element: ScalarType) -> Value:
        if element.is_float:
            return item
        if element.bits == 1:
            return build.compare("ne", item, 0)
        return integers.wrapped(item, self._index_type if element == index else element)


def to_stored(value: Value, stored: ScalarType) -> Value:
    return build.resize(value, stored, is_signed=value.type != i1)
