"""The `gpu` dialect."""

from warpfold.ir.dialects.gpu.collectives import (
    AllReduceOp,
    BarrierOp,
    RotateOp,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
    YieldOp,
)
from warpfold.ir.dialects.gpu.host import (
    AllocOp,
    DeallocOp,
    HostRegisterOp,
    HostUnregisterOp,
    MemcpyOp,
    MemsetOp,
    WaitOp,
)
from warpfold.ir.dialects.gpu.kernels import (
    FuncOp,
    LaunchFuncOp,
    LaunchOp,
    ModuleOp,
    ReturnOp,
    TerminatorOp,
)
from warpfold.ir.dialects.gpu.matrices import (
    SubgroupMmaComputeOp,
    SubgroupMmaConstantMatrixOp,
    SubgroupMmaElementwiseOp,
    SubgroupMmaExtractThreadLocalOp,
    SubgroupMmaInsertThreadLocalOp,
    SubgroupMmaLoadMatrixOp,
    SubgroupMmaStoreMatrixOp,
)
from warpfold.ir.dialects.gpu.threads import DynamicSharedMemoryOp, GridIdOp, PrintfOp, SubgroupIdOp

__all__ = [
    "AllReduceOp",
    "AllocOp",
    "BarrierOp",
    "DeallocOp",
    "DynamicSharedMemoryOp",
    "FuncOp",
    "GridIdOp",
    "HostRegisterOp",
    "HostUnregisterOp",
    "LaunchFuncOp",
    "LaunchOp",
    "MemcpyOp",
    "MemsetOp",
    "ModuleOp",
    "PrintfOp",
    "ReturnOp",
    "RotateOp",
    "ShuffleOp",
    "SubgroupBroadcastOp",
    "SubgroupIdOp",
    "SubgroupMmaComputeOp",
    "SubgroupMmaConstantMatrixOp",
    "SubgroupMmaElementwiseOp",
    "SubgroupMmaExtractThreadLocalOp",
    "SubgroupMmaInsertThreadLocalOp",
    "SubgroupMmaLoadMatrixOp",
    "SubgroupMmaStoreMatrixOp",
    "SubgroupReduceOp",
    "TerminatorOp",
    "WaitOp",
    "YieldOp",
]
