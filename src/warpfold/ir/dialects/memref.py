"""The `memref` dialect."""

from __future__ import annotations

from typing import TYPE_CHECKING

from warpfold.ir.core import Operand, Operands, Operation, Value
from warpfold.ir.types import MemRefType, index

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer


class AccessOp(Operation):
    """An op that addresses one place in a memref."""

    base, indices = Operand(0), Operands(1)

    def verify(self) -> None:
        type_ = self.base.type
        self.require(isinstance(type_, MemRefType), "needs a memref")
        self.require(len(self.indices) == len(type_.shape), "needs one index for each dimension")
        self.require(all(x.type == index for x in self.indices), "needs indices of type index")

    def address(self, printer: Printer) -> str:
        return f"{printer.name(self.base)}[{printer.names(self.indices)}]"


class AllocaOp(Operation):
    name = "memref.alloca"

    def __init__(self, type_: MemRefType) -> None:
        super().__init__((), [type_])

    def verify(self) -> None:
        self.require(None not in self.result.type.shape, "needs a static shape")

    def syntax(self, printer: Printer) -> str:
        return f"() : {self.result.type}"


class LoadOp(AccessOp):
    name = "memref.load"

    def __init__(self, base: Value, *indices: Value) -> None:
        super().__init__((base, *indices), [base.element])

    def syntax(self, printer: Printer) -> str:
        return f"{self.address(printer)} : {self.base.type}"


class StoreOp(AccessOp):
    name = "memref.store"
    value, base, indices = Operand(0), Operand(1), Operands(2)

    def __init__(self, value: Value, base: Value, *indices: Value) -> None:
        super().__init__((value, base, *indices))

    def verify(self) -> None:
        super().verify()
        self.require(self.value.type == self.base.element, "needs a value of the element type")

    def syntax(self, printer: Printer) -> str:
        return f"{printer.name(self.value)}, {self.address(printer)} : {self.base.type}"


class PrefetchOp(AccessOp):
    """A hint to bring data into the nearest cache. The address may lie outside the memref."""

    name = "memref.prefetch"

    def __init__(self, base: Value, *indices: Value) -> None:
        super().__init__((base, *indices))

    def syntax(self, printer: Printer) -> str:
        return f"{self.address(printer)}, read, locality<3>, data : {self.base.type}"
