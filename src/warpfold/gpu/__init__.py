"""GPU kernels in Python, and the functions that they call."""

from warpfold.gpu.atomics import atomic, atomic_cas, atomic_load, atomic_store
from warpfold.gpu.collectives import (
    all_reduce,
    barrier,
    shuffle,
    subgroup_reduce,
    subgroup_scan,
    warp_all,
    warp_any,
    warp_exclusive_prod,
    warp_exclusive_sum,
    warp_inclusive_prod,
    warp_inclusive_sum,
    warp_max,
    warp_min,
    warp_prod,
    warp_sum,
    workgroup_scan,
)
from warpfold.gpu.context import CompileError
from warpfold.gpu.ids import (
    block_dim,
    block_id,
    global_id,
    grid_dim,
    lane_id,
    num_subgroups,
    subgroup_id,
    subgroup_size,
    thread_id,
)
from warpfold.gpu.launch import kernel
from warpfold.gpu.matrices import (
    mma_compute,
    mma_constant,
    mma_elementwise,
    mma_extract,
    mma_insert,
    mma_load,
    mma_store,
)
from warpfold.gpu.memory import private, shared
from warpfold.gpu.modules import lower, run
from warpfold.lower.errors import LoweringError
from warpfold.sim.faults import SimulationError
from warpfold.targets.gpu.dialect import Dialect

__all__ = [
    "CompileError",
    "Dialect",
    "LoweringError",
    "SimulationError",
    "all_reduce",
    "atomic",
    "atomic_cas",
    "atomic_load",
    "atomic_store",
    "barrier",
    "block_dim",
    "block_id",
    "global_id",
    "grid_dim",
    "kernel",
    "lane_id",
    "lower",
    "mma_compute",
    "mma_constant",
    "mma_elementwise",
    "mma_extract",
    "mma_insert",
    "mma_load",
    "mma_store",
    "num_subgroups",
    "private",
    "run",
    "shared",
    "shuffle",
    "subgroup_id",
    "subgroup_reduce",
    "subgroup_scan",
    "subgroup_size",
    "thread_id",
    "warp_all",
    "warp_any",
    "warp_exclusive_prod",
    "warp_exclusive_sum",
    "warp_inclusive_prod",
    "warp_inclusive_sum",
    "warp_max",
    "warp_min",
    "warp_prod",
    "warp_sum",
    "workgroup_scan",
]
