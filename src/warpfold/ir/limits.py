"""The stated limits on a program. What passes one is refused before any work is spent on it."""

TEXT_BYTES = 16 << 20
#: What all the uses of aliases would take if written out. It can grow exponentially.
ALIASED_BYTES = 4 << 20
#: Of regions, types and attributes. Reading and running recurse, within Python's own limit.
NESTING = 64
RANK = 16
INTEGER_BITS = 64
#: In one vector or one warp matrix. The simulator holds a copy for each thread of a workgroup.
VECTOR_ELEMENTS = 1 << 16
ALLOCATION_BYTES = 1 << 30
#: Above what any GPU gives one workgroup (227 KiB on an H100).
SHARED_BYTES = 256 << 10
#: For one thread, as in CUDA.
PRIVATE_BYTES = 512 << 10
WORKGROUP_SIZE = 1024
#: In one launch on the simulator, which numbers them with 32 bits.
GRID_THREADS = 1 << 30
SUBGROUP_SIZES = (4, 8, 16, 32, 64)
#: What kernels are written for, unless they say otherwise.
USUAL_WARP_SIZE = 32


def require_warp_size(warp_size: int) -> None:
    if warp_size not in SUBGROUP_SIZES:
        raise ValueError(f"the warp size must be one of {SUBGROUP_SIZES}, not {warp_size!r}")
