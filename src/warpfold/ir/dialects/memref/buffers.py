"""The `memref` ops that make, copy and free whole buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir import limits
from warpfold.ir.attributes import (
    Alignment,
    Attribute,
    Flag,
    OfClass,
    Symbol,
    SymbolName,
    Visibility,
)
from warpfold.ir.core import Operation
from warpfold.ir.fields import ANY_MEMREF, Operand, Operands, OptionalOperand, Result
from warpfold.ir.literals import UNIT, Literal, spell_string
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, TensorType, Type, index
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer


def require_within_limit(operation: Operation, type_: MemRefType) -> None:
    """Refuse a static allocation that is too large. The simulator checks the dynamic ones."""
    size = type_.static_bytes
    limit = limits.SHARED_BYTES if type_.is_shared else limits.ALLOCATION_BYTES
    operation.require(size <= limit, f"allocates {size:,} bytes, and the limit is {limit:,}")


def require_alike(operation: Operation, a: Type, b: Type) -> None:
    """Check that one memref may be copied to the other."""
    assert isinstance(a, ANY_MEMREF) and isinstance(b, ANY_MEMREF)
    operation.require(a.item == b.item, "needs memrefs of one element type")
    if isinstance(a, MemRefType) and isinstance(b, MemRefType):
        operation.require(may_be_equal(a.shape, b.shape), "needs memrefs of one shape")


def require_same_items(operation: Operation, a: Type, b: Type) -> None:
    """Check that two memrefs may be views of one buffer."""
    assert isinstance(a, ANY_MEMREF) and isinstance(b, ANY_MEMREF)
    is_same = (a.item, a.space) == (b.item, b.space)
    operation.require(is_same, "must keep the element type and the memory space")


def may_be_equal(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return len(a) == len(b) and all(x == y or None in (x, y) for x, y in zip(a, b, strict=True))


class AllocationOp(Operation):
    """Makes a buffer. In a kernel, each workgroup gets its own if the type is shared."""

    form = "($sizes){[$symbols]} attr-dict : type($memref)"
    sizes, symbols = Operands(index), Operands(index)
    memref = Result(MemRefType)
    alignment = Alignment()

    def __init__(self, type_: MemRefType, *sizes: Value, loc: Location | None = None) -> None:
        super().__init__((sizes, ()), [type_], loc=loc)

    def verify(self) -> None:
        type_ = self.memref.type_as(MemRefType)
        self.require(len(self.sizes) == type_.shape.count(None), "needs one size for each ?")
        self.require(not type_.layout and not self.symbols, "with a layout is not supported")
        require_within_limit(self, type_)


class AllocOp(AllocationOp):
    name = "memref.alloc"


class AllocaOp(AllocationOp):
    name = "memref.alloca"


class ReallocOp(Operation):
    """A new 1-D buffer that starts with as many of the source's items as fit. Frees the source."""

    name = "memref.realloc"
    form = "$source{($size)} attr-dict : type($source) to type($memref)"
    source, size = Operand(MemRefType), OptionalOperand(index)
    memref = Result(MemRefType)
    alignment = Alignment()

    def __init__(
        self,
        source: Value,
        type_: MemRefType,
        size: Value | None = None,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((source, size), [type_], loc=loc)

    def verify(self) -> None:
        old, new = self.source.type_as(MemRefType), self.memref.type_as(MemRefType)
        are_rows = all(len(x.shape) == 1 and not x.layout for x in (old, new))
        self.require(are_rows, "needs 1-D memrefs without a layout")
        require_same_items(self, old, new)
        self.require((self.size is None) != (None in new.shape), "needs one size for each ?")
        require_within_limit(self, new)


class DeallocOp(Operation):
    name = "memref.dealloc"
    form = "$memref attr-dict : type($memref)"
    memref = Operand(*ANY_MEMREF)

    def __init__(self, memref: Value, *, loc: Location | None = None) -> None:
        super().__init__([memref], loc=loc)


class CopyOp(Operation):
    name = "memref.copy"
    form = "$source, $target attr-dict : type($source) to type($target)"
    source, target = Operand(*ANY_MEMREF), Operand(*ANY_MEMREF)

    def __init__(self, source: Value, target: Value, *, loc: Location | None = None) -> None:
        super().__init__((source, target), loc=loc)

    def verify(self) -> None:
        require_alike(self, self.source.type, self.target.type)


class GlobalOp(Operation):
    """A named buffer. Its `initial_value` is a Literal, UNIT for none, or None if external."""

    name = "memref.global"
    form = "custom(visibility) $constant $sym_name : $type custom(initial_value) attr-dict"
    spelled_by_hand = ("sym_visibility", "initial_value")
    sym_name, sym_visibility = SymbolName[str](), Visibility()
    type = OfClass[MemRefType](MemRefType, "a memref type")
    initial_value = Attribute[Any](default=None)
    constant, alignment = Flag(), Alignment()

    def __init__(self, sym_name: str, type_: MemRefType, *, loc: Location | None = None) -> None:
        """A private buffer that starts unwritten."""
        attributes = {"sym_visibility": "private", "type": type_, "initial_value": UNIT}
        super().__init__((), (), (), sym_name=sym_name, loc=loc, **attributes)

    @property
    def _tensor_type(self) -> TensorType:
        self.attribute_fields["type"].check(self)
        shape = tuple(extent for extent in self.type.shape if extent is not None)
        self.require(shape == self.type.shape, "needs a static shape")
        self.require(not self.type.layout, "with a layout is not supported")
        return TensorType(shape, self.type.element)

    def verify(self) -> None:
        type_, value = self._tensor_type, self.initial_value
        is_scalar = self.type.item == type_.element
        fits = value in (None, UNIT) or (getattr(value, "type", None) == type_ and is_scalar)
        self.require(fits, "needs an initial value of its own shape and element type")
        require_within_limit(self, self.type)

    def spell_visibility(self, printer: Printer) -> str:
        return "" if self.sym_visibility == "public" else spell_string(self.sym_visibility)

    def parse_visibility(self, parser: Parser) -> None:
        self.sym_visibility = parser.string() if parser.sees('"') else "public"

    def spell_initial_value(self, printer: Printer) -> str:
        if isinstance(self.initial_value, Literal):
            return f"= {self.initial_value.text}"
        return "= uninitialized" if self.initial_value else ""

    def parse_initial_value(self, parser: Parser) -> None:
        if parser.accept("="):
            is_dense = parser.one_of("dense", "uninitialized") == "dense"
            self.initial_value = parser.dense(lambda: self._tensor_type) if is_dense else UNIT


class GetGlobalOp(Operation):
    name = "memref.get_global"
    form = "$symbol : type($res) attr-dict"
    res = Result(MemRefType)
    symbol = Symbol[tuple[str, ...]](key="name")

    def __init__(self, definition: GlobalOp, *, loc: Location | None = None) -> None:
        super().__init__((), [definition.type], symbol=(definition.sym_name,), loc=loc)

    @property
    def reference(self) -> tuple[str, ...]:
        return self.symbol

    def verify_target(self, target: Operation) -> None:
        matches = isinstance(target, GlobalOp) and target.type == self.res.type
        self.require(matches, "must name a memref.global of its result type")
