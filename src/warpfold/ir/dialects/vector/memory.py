"""The `vector` ops that read, write and print."""

from __future__ import annotations

from warpfold.ir.attributes import Alignment, AngledKeyword, Boolean, Text
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.fields import NUMBER, Operand, Operands, OptionalOperand, Result
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, VectorType, index
from warpfold.ir.value import Value

PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


class VectorAccessOp(AccessOp):
    """Addresses a block that starts at the indices and spans the last dimensions."""

    alignment, nontemporal = Alignment(), Boolean(default=False)

    def verify_block(self, block: Value) -> None:
        type_ = self.memref_type
        is_dense = type_.strided.strides[-1:] in ((), (1,)) or block.shape in ((), (1,))
        self.require(is_dense, "needs a memref whose last stride is 1")
        self.require(len(block.shape) <= len(type_.shape), "has more dimensions than its memref")
        if isinstance(type_.item, VectorType):
            self.require(block.type == type_.item, "needs a vector of the memref's element type")
            return
        self.require(block.element == type_.item, "needs a vector of the element type")


class LoadOp(VectorAccessOp):
    name = "vector.load"
    form = "$base[$indices] attr-dict : type($base), type($res)"
    res = Result(VectorType)

    def __init__(
        self, shape: tuple[int, ...], base: Value, *indices: Value, loc: Location | None = None
    ) -> None:
        super().__init__((base, indices), (), loc=loc)
        self.set_results([VectorType(shape, base.element)])

    def verify(self) -> None:
        super().verify()
        self.verify_block(self.res)


class StoreOp(VectorAccessOp):
    name = "vector.store"
    form = "$value, $base[$indices] attr-dict : type($base), type($value)"
    value, base, indices = Operand(VectorType), Operand(MemRefType), Operands(index)

    def __init__(
        self, value: Value, base: Value, *indices: Value, loc: Location | None = None
    ) -> None:
        super().__init__((value, base, indices), loc=loc)

    def verify(self) -> None:
        super().verify()
        self.verify_block(self.value)


class PrintOp(Operation):
    name = "vector.print"
    form = "{$source : type($source)} {str $text} {punctuation $punctuation} attr-dict"
    source = OptionalOperand(*NUMBER)
    text = Text[str | None](key="stringLiteral", default=None)
    punctuation = AngledKeyword[str](PUNCTUATION, "#vector.punctuation<{}>", default="newline")

    def __init__(self, source: Value | None, *, loc: Location | None = None) -> None:
        super().__init__([source], loc=loc)

    def verify(self) -> None:
        is_alone = self.source is None and self.punctuation == "newline"
        self.require(self.text is None or is_alone, "takes a string or a value, not both")
