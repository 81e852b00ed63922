"""Room on a kernel's stack."""

from __future__ import annotations

from warpfold.generate.access import Index
from warpfold.ir import build
from warpfold.ir.dialects import memref, vector
from warpfold.ir.types import MemRefType, ScalarType
from warpfold.ir.value import Value


class Scratch:
    def __init__(self, element: ScalarType, size: int) -> None:
        self.buffer = build.emit(memref.AllocaOp(MemRefType((size,), element))).result

    def __getitem__(self, at: Index) -> Value:
        return build.emit(memref.LoadOp(self.buffer, build.as_index(at))).result

    def __setitem__(self, at: Index, value: Value) -> None:
        """The value may be a vector."""
        store = vector.StoreOp if value.shape else memref.StoreOp
        build.emit(store(value, self.buffer, build.as_index(at)))

    def vector(self, at: Index, lanes: int) -> Value:
        return build.emit(vector.LoadOp((lanes,), self.buffer, build.as_index(at))).result
