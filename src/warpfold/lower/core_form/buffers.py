"""The flat buffers of a kernel, and which of them a memref may look at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from warpfold.ir import build
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import arith, memref
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.fields import ANY_MEMREF
from warpfold.ir.flow import reachable
from warpfold.ir.types import MemRefType, ScalarType, i8, i32, index, integer
from warpfold.ir.value import Value
from warpfold.lower.carried import ControlOp, carried
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.addresses import LowAddressOp
from warpfold.lower.core_form.branches import UnsetOp
from warpfold.lower.core_form.positions import Index, add, as_value, times

#: What a buffer is made for: an argument of the kernel's body, or the op that defines it.
Origin = Value | Operation | str

DYNAMIC_SHARED = "dynamic shared memory"


def in_memory(element: ScalarType) -> ScalarType:
    """The type of an element's bytes."""
    return element if element.is_float else integer(8 * element.bytes)


class FlatMemRef(NamedTuple):
    """A 1-D memref. Its items are narrower than an access only under `memref.view`."""

    memory: Value
    index_type: ScalarType

    def address(self, at: Index) -> Value:
        return build.cast("index_cast", as_value(at, self.index_type), index)

    def is_aligned(self, at: Index, count: int) -> Value:
        """Whether so many items, from this one on, start at a multiple of their size."""
        size = self.memory.element.bytes
        address = integers.resized(as_value(at, self.index_type), i32) * size
        # The kernel's own buffers are aligned.
        if self.memory.type_as(MemRefType).space is None:
            address += build.emit(LowAddressOp(self.memory)).result
        return build.compare("eq", address & count * size - 1, 0)

    def load(self, at: Index, stored: ScalarType) -> Value:
        item = self.memory.element
        count = stored.bytes // item.bytes
        places = (add(times(at, count), part) for part in range(count))
        whole, *rest = (
            build.emit(memref.LoadOp(self.memory, self.address(x))).result for x in places
        )
        if rest:
            whole = build.cast("extui", whole, integer(stored.bits))
        for part, piece in enumerate(rest, 1):
            whole |= build.cast("extui", piece, whole.element) << part * item.bits
        return build.bitcast(whole, stored)

    def store(self, at: Index, value: Value) -> None:
        item = self.memory.element
        count = value.element.bytes // item.bytes
        value = build.bitcast(value, item if count == 1 else integer(value.element.bits))
        for part in range(count):
            piece = integers.resized(value >> part * item.bits if part else value, item)
            address = self.address(add(times(at, count), part))
            build.emit(memref.StoreOp(piece, self.memory, address))


class Origins:
    """Follows memrefs back, through views, selects and control flow, to their buffers."""

    def __init__(self, body: Block, definitions: Mapping[Operation, Operation]) -> None:
        self._definitions = definitions
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._found: dict[Value, list[Origin]] = {}
        operations = list(Region(body).walk())
        for operation in operations:
            self._add(operation)
        #: The types that each buffer is accessed as, where a `memref.view` makes them open.
        self._accessed: dict[Origin, set[ScalarType]] = defaultdict(set)
        self.has_views = any(isinstance(x, memref.ViewOp) for x in operations)
        for operation in operations if self.has_views else ():
            if isinstance(operation, AccessOp | memref.CopyOp | memref.ReallocOp):
                for value in (x for x in operation.operands if isinstance(x.type, ANY_MEMREF)):
                    for origin in self.of(value):
                        self._accessed[origin].add(in_memory(value.element))

    def _add(self, operation: Operation) -> None:
        if isinstance(operation, ControlOp):
            for targets, sources in carried(operation):
                for value in (x for x in targets if isinstance(x.type, ANY_MEMREF)):
                    self._sources[value] += sources
        elif operation.results and isinstance(operation.results[0].type, ANY_MEMREF):
            given = operation.operands[1:] if isinstance(operation, arith.SelectOp) else None
            viewed = given or [x for x in operation.operands if isinstance(x.type, ANY_MEMREF)]
            is_view = viewed and not isinstance(operation, memref.ReallocOp)
            if is_view or isinstance(operation, UnsetOp):
                self._sources[operation.results[0]] = viewed

    def origin(self, root: Value) -> Origin:
        if isinstance(root.owner, Block):
            return root
        if root.owner.name == "gpu.dynamic_shared_memory":
            return DYNAMIC_SHARED
        return self._definitions.get(root.owner, root.owner)

    def of(self, value: Value) -> list[Origin]:
        if value not in self._found:
            reached = reachable([value], lambda x: self._sources.get(x, ()))
            roots = (self.origin(x) for x in reached if x not in self._sources)
            self._found[value] = list(dict.fromkeys(roots))
        return self._found[value]

    def item_of_bytes(self, origin: Origin) -> ScalarType:
        """The widest item that makes up every access to a buffer of i8."""
        types = self._accessed.get(origin) or {i8}
        return next(iter(types)) if len(types) == 1 else integer(min(x.bits for x in types))
