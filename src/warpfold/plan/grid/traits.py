"""What planning needs to know of a GPU."""

from __future__ import annotations

from typing import NamedTuple

#: The `max_slice` for a driver that runs on the CPU, whose compiler copies the code for each lane.
CPU_SLICE = 4
GPU_SLICE = 32


class Traits(NamedTuple):
    """The defaults suit any GPU, for source that is written with none at hand."""

    warp_size: int = 32
    #: Multiprocessors, or compute units.
    processors: int = 128
    max_block: int = 256
    shared_bytes: int = 16 << 10
    #: The size of the largest buffer that a kernel may be given.
    max_buffer_bytes: int = 1 << 62
    #: Arrays that one kernel can bind. Any more are copied into one buffer for each launch.
    max_buffers: int = 1000
    #: Workgroups in one launch, along x.
    max_groups: int = (1 << 31) - 1
    #: Elements in one thread's slice, which is unrolled.
    max_slice: int = GPU_SLICE
    #: Without them, lanes exchange values through shared memory, between barriers.
    has_subgroups: bool = True
    #: Without it, float64 is emulated: fit for merging states, and too slow for each element.
    has_float64: bool = True
    #: How many float32 operations take the time of one in float64.
    float64_cost: int = 2

    @property
    def has_fast_float64(self) -> bool:
        """Most GPUs for graphics have a cost of 32 or 64, at which pairs of float32 are quicker."""
        return self.has_float64 and self.float64_cost < 16
