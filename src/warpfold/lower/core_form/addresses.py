"""The ops that core form has beyond the IR, for accesses whose alignment must be tested."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.fields import Operand, Result
from warpfold.ir.types import MemRefType, i32
from warpfold.ir.value import Value


class LowAddressOp(Operation):
    """The low 32 bits of the address at which one of the kernel's arguments starts."""

    buffer, res = Operand(MemRefType), Result(i32)

    def __init__(self, buffer: Value) -> None:
        self.name = "low_address"
        super().__init__([buffer], [i32])


class SeparatorOp(Operation):
    """Does nothing, at each end of the branch that moves a run's elements one by one.

    LLVM would otherwise share the first or last element's access with the wide branch, and so
    break that one up.
    """

    def __init__(self) -> None:
        self.name = "separator"
        super().__init__((), ())


def assume_aligned(operation: Operation) -> Value | None:
    """For a target without addresses, where every buffer starts at a multiple of 16 bytes."""
    return build.constant(0, i32) if isinstance(operation, LowAddressOp) else None
