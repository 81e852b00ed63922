"""The `memref` dialect."""

from warpfold.ir.dialects.memref.access import (
    AtomicRMWOp,
    AtomicYieldOp,
    GenericAtomicRMWOp,
    LoadOp,
    PrefetchOp,
    StoreOp,
)
from warpfold.ir.dialects.memref.buffers import (
    AllocaOp,
    AllocOp,
    CopyOp,
    DeallocOp,
    GetGlobalOp,
    GlobalOp,
)
from warpfold.ir.dialects.memref.views import CastOp, DimOp, ViewOp

__all__ = [
    "AllocOp",
    "AllocaOp",
    "AtomicRMWOp",
    "AtomicYieldOp",
    "CastOp",
    "CopyOp",
    "DeallocOp",
    "DimOp",
    "GenericAtomicRMWOp",
    "GetGlobalOp",
    "GlobalOp",
    "LoadOp",
    "PrefetchOp",
    "StoreOp",
    "ViewOp",
]
