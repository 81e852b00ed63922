"""The `vector` dialect."""

from warpfold.ir.dialects.vector.lanes import (
    BitCastOp,
    BroadcastOp,
    ExtractOp,
    FromElementsOp,
    InsertOp,
    ShapeCastOp,
    ShuffleOp,
    TransposeOp,
)
from warpfold.ir.dialects.vector.memory import LoadOp, PrintOp, StoreOp
from warpfold.ir.dialects.vector.reductions import (
    MaskOp,
    MultiReductionOp,
    ReductionOp,
    ScanOp,
    YieldOp,
)

__all__ = [
    "BitCastOp",
    "BroadcastOp",
    "ExtractOp",
    "FromElementsOp",
    "InsertOp",
    "LoadOp",
    "MaskOp",
    "MultiReductionOp",
    "PrintOp",
    "ReductionOp",
    "ScanOp",
    "ShapeCastOp",
    "ShuffleOp",
    "StoreOp",
    "TransposeOp",
    "YieldOp",
]
