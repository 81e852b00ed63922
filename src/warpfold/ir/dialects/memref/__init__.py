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
    ReallocOp,
)
from warpfold.ir.dialects.memref.reshapes import CollapseShapeOp, ExpandShapeOp
from warpfold.ir.dialects.memref.strides import (
    ExtractStridedMetadataOp,
    ReinterpretCastOp,
    SubViewOp,
)
from warpfold.ir.dialects.memref.views import (
    AssumeAlignmentOp,
    CastOp,
    DimOp,
    MemorySpaceCastOp,
    RankOp,
    ViewOp,
)

__all__ = [
    "AllocOp",
    "AllocaOp",
    "AssumeAlignmentOp",
    "AtomicRMWOp",
    "AtomicYieldOp",
    "CastOp",
    "CollapseShapeOp",
    "CopyOp",
    "DeallocOp",
    "DimOp",
    "ExpandShapeOp",
    "ExtractStridedMetadataOp",
    "GenericAtomicRMWOp",
    "GetGlobalOp",
    "GlobalOp",
    "LoadOp",
    "MemorySpaceCastOp",
    "PrefetchOp",
    "RankOp",
    "ReallocOp",
    "ReinterpretCastOp",
    "StoreOp",
    "SubViewOp",
    "ViewOp",
]
