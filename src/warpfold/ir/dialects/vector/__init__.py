"""The `vector` dialect."""

from warpfold.ir.dialects.vector.casts import SignCastOp, TypeCastOp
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
from warpfold.ir.dialects.vector.masked import (
    CompressStoreOp,
    ExpandLoadOp,
    GatherOp,
    MaskedLoadOp,
    MaskedStoreOp,
    ScatterOp,
)
from warpfold.ir.dialects.vector.masks import ConstantMaskOp, CreateMaskOp, StepOp
from warpfold.ir.dialects.vector.memory import LoadOp, PrintOp, StoreOp
from warpfold.ir.dialects.vector.products import ContractionOp, FMAOp, OuterProductOp
from warpfold.ir.dialects.vector.reductions import (
    MaskOp,
    MultiReductionOp,
    ReductionOp,
    ScanOp,
    YieldOp,
)
from warpfold.ir.dialects.vector.slices import (
    DeinterleaveOp,
    ExtractStridedSliceOp,
    InsertStridedSliceOp,
    InterleaveOp,
    ToElementsOp,
)
from warpfold.ir.dialects.vector.transfers import TransferReadOp, TransferWriteOp

__all__ = [
    "BitCastOp",
    "BroadcastOp",
    "CompressStoreOp",
    "ConstantMaskOp",
    "ContractionOp",
    "CreateMaskOp",
    "DeinterleaveOp",
    "ExpandLoadOp",
    "ExtractOp",
    "ExtractStridedSliceOp",
    "FMAOp",
    "FromElementsOp",
    "GatherOp",
    "InsertOp",
    "InsertStridedSliceOp",
    "InterleaveOp",
    "LoadOp",
    "MaskOp",
    "MaskedLoadOp",
    "MaskedStoreOp",
    "MultiReductionOp",
    "OuterProductOp",
    "PrintOp",
    "ReductionOp",
    "ScanOp",
    "ScatterOp",
    "ShapeCastOp",
    "ShuffleOp",
    "SignCastOp",
    "StepOp",
    "StoreOp",
    "ToElementsOp",
    "TransferReadOp",
    "TransferWriteOp",
    "TransposeOp",
    "TypeCastOp",
    "YieldOp",
]
