"""The `vector` dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.core import Attribute, Operand, Operands, Operation, Value
from warpfold.ir.dialects.memref import AccessOp
from warpfold.ir.types import ScalarType, VectorType, shaped

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer

#: The `arith` op behind each combining kind.
INTEGER_KINDS = {
    "add": "arith.addi",
    "mul": "arith.muli",
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
} | {kind: f"arith.{kind}" for kind in ("minsi", "maxsi", "minui", "maxui")}
FLOAT_KINDS = {"add": "arith.addf", "mul": "arith.mulf"} | {
    kind: f"arith.{kind}" for kind in ("minimumf", "maximumf", "minnumf", "maxnumf")
}


def kinds_for(element: ScalarType) -> dict[str, str]:
    return FLOAT_KINDS if element.is_float else INTEGER_KINDS


class BroadcastOp(Operation):
    """Repeat a scalar, or a vector along new leading dimensions."""

    name = "vector.broadcast"
    source = Operand(0)

    def __init__(self, source: Value, shape: tuple[int, ...]) -> None:
        super().__init__([source], [VectorType(shape, source.element)])

    def verify(self) -> None:
        shape, kept = self.result.shape, self.source.shape
        self.require(shape[len(shape) - len(kept) :] == kept, "may only add leading dimensions")

    def syntax(self, printer: Printer) -> str:
        return f"{printer.name(self.source)} : {self.source.type} to {self.result.type}"


class ExtractOp(Operation):
    """One lane of a 1-D vector, or one slice along the leading dimension."""

    name = "vector.extract"
    source = Operand(0)
    position = Attribute[int]()

    def __init__(self, source: Value, position: int) -> None:
        super().__init__([source], [shaped(source.shape[1:], source.element)], position=position)

    def verify(self) -> None:
        shape = self.source.shape
        self.require(bool(shape) and 0 <= self.position < shape[0], "position is out of range")

    def syntax(self, printer: Printer) -> str:
        place = f"{printer.name(self.source)}[{self.position}]"
        return f"{place} : {self.result.type} from {self.source.type}"


class InsertOp(Operation):
    name = "vector.insert"
    source, dest = Operand(0), Operand(1)
    position = Attribute[int]()

    def __init__(self, source: Value, dest: Value, position: int) -> None:
        super().__init__((source, dest), [dest.type], position=position)

    def verify(self) -> None:
        shape = self.dest.shape
        self.require(bool(shape) and 0 <= self.position < shape[0], "position is out of range")
        fits = self.source.type == shaped(shape[1:], self.dest.element)
        self.require(fits, "needs a source that is one slice of its destination")

    def syntax(self, printer: Printer) -> str:
        place = f"{printer.names(self.operands)} [{self.position}]"
        return f"{place} : {self.source.type} into {self.dest.type}"


class ShuffleOp(Operation):
    """Pick lanes from two 1-D vectors laid end to end."""

    name = "vector.shuffle"
    first, second = Operand(0), Operand(1)
    mask = Attribute[tuple[int, ...]]()

    def __init__(self, first: Value, second: Value, mask: Sequence[int]) -> None:
        result = VectorType((len(mask),), first.element)
        super().__init__((first, second), [result], mask=tuple(mask))

    def verify(self) -> None:
        alike = self.first.element == self.second.element
        flat = len(self.first.shape) == len(self.second.shape) == 1
        self.require(alike and flat, "needs 1-D vectors of one element type")
        lanes = self.first.shape[0] + self.second.shape[0]
        self.require(all(0 <= lane < lanes for lane in self.mask), "mask is out of range")

    def syntax(self, printer: Printer) -> str:
        types = f"{self.first.type}, {self.second.type}"
        return f"{printer.names(self.operands)} {list(self.mask)} : {types}"


class BitCastOp(Operation):
    """Read the bits of the last dimension as another element type."""

    name = "vector.bitcast"
    source = Operand(0)

    def __init__(self, source: Value, element: ScalarType) -> None:
        *outer, lanes = source.shape
        shape = (*outer, lanes * source.element.bits // element.bits)
        super().__init__([source], [VectorType(shape, element)])

    def verify(self) -> None:
        before, after = (x.shape[-1] * x.element.bits for x in (self.source, self.result))
        self.require(before == after, "must keep the number of bits")

    def syntax(self, printer: Printer) -> str:
        return f"{printer.name(self.source)} : {self.source.type} to {self.result.type}"


class LoadOp(AccessOp):
    name = "vector.load"

    def __init__(self, lanes: int, base: Value, *indices: Value) -> None:
        super().__init__((base, *indices), [VectorType((lanes,), base.element)])

    def syntax(self, printer: Printer) -> str:
        return f"{self.address(printer)} : {self.base.type}, {self.result.type}"


class StoreOp(AccessOp):
    name = "vector.store"
    value, base, indices = Operand(0), Operand(1), Operands(2)

    def __init__(self, value: Value, base: Value, *indices: Value) -> None:
        super().__init__((value, base, *indices))

    def verify(self) -> None:
        super().verify()
        suits = len(self.value.shape) == 1 and self.value.element == self.base.element
        self.require(suits, "needs a 1-D vector of the element type")

    def syntax(self, printer: Printer) -> str:
        types = f"{self.base.type}, {self.value.type}"
        return f"{printer.name(self.value)}, {self.address(printer)} : {types}"


class MultiReductionOp(Operation):
    """Combine the lanes along `reduction_dims`, and `acc` once for each output."""

    name = "vector.multi_reduction"
    source, acc = Operand(0), Operand(1)
    kind = Attribute[str]()
    reduction_dims = Attribute[tuple[int, ...]]()

    def __init__(self, kind: str, source: Value, acc: Value, dims: Sequence[int]) -> None:
        super().__init__((source, acc), [acc.type], kind=kind, reduction_dims=tuple(dims))

    def verify(self) -> None:
        shape, dims, element = self.source.shape, self.reduction_dims, self.source.element
        self.require(bool(shape), "needs a vector source")
        self.require(self.kind in kinds_for(element), f"has no kind '{self.kind}' for {element}")
        self.require(all(0 <= dim < len(shape) for dim in dims), "dimension is out of range")
        self.require(len(set(dims)) == len(dims), "repeats a dimension")
        kept = shaped(tuple(n for dim, n in enumerate(shape) if dim not in dims), element)
        self.require(self.acc.type == kept, f"needs an accumulator of type {kept}")

    def syntax(self, printer: Printer) -> str:
        operands = f"{printer.names(self.operands)} {list(self.reduction_dims)}"
        return f"<{self.kind}>, {operands} : {self.source.type} to {self.result.type}"
