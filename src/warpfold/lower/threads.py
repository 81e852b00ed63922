"""Emits a thread's ids, and its reads from other lanes.

Thread numbers are i32, as shuffles want them, and as the narrowest targets have them.
"""

from __future__ import annotations

from dataclasses import dataclass

from warpfold.ir import build, limits
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.gpu.threads import DIMENSIONS
from warpfold.ir.types import i32, i64, index
from warpfold.ir.value import Value


def as_i32(number: Value | int) -> Value:
    if isinstance(number, int):
        return build.constant(number, i32)
    return build.cast("index_cast", number, i32) if number.type == index else number


def thread_id() -> Value:
    """The thread's id along x, as an i32."""
    return as_i32(build.emit(gpu.GridIdOp("gpu.thread_id", "x")).result)


def lane_id() -> Value:
    """The id as an index, not an i32."""
    return build.emit(gpu.SubgroupIdOp("gpu.lane_id")).result


def subgroup_id() -> Value:
    """The id as an index, not an i32."""
    return build.emit(gpu.SubgroupIdOp("gpu.subgroup_id")).result


def lane_bit(warp_size: int) -> Value:
    """`1 << lane_id`, in an integer that has a bit for each lane."""
    lane = build.cast("index_cast", lane_id(), i64 if warp_size > i32.bits else i32)
    return build.apply("arith.shli", 1, lane)


def last_lane(mask: Value) -> Value:
    """The highest lane in a mask, as an i32. It is -1 for an empty one."""
    return build.resize(mask.element.bits - 1 - build.apply("math.ctlz", mask), i32)


def union_of_lanes(bits: Value) -> Value:
    """The bitwise or over the active lanes."""
    return build.emit(gpu.SubgroupReduceOp(bits, "or")).res


def shuffle(mode: str, value: Value, offset: Value | int, width: Value | int) -> gpu.ShuffleOp:
    return build.emit(gpu.ShuffleOp(mode, value, as_i32(offset), as_i32(width)))


@dataclass(frozen=True)
class Team:
    """The first `count` threads of a workgroup."""

    count: Value | int
    #: The most that `count` can be.
    limit: int
    warp_size: int

    @classmethod
    def workgroup(cls, size: int | None, warp_size: int) -> Team:
        if size is not None:
            return cls(size, size, warp_size)
        x, y, z = (build.emit(gpu.GridIdOp("gpu.block_dim", axis)).result for axis in DIMENSIONS)
        return cls(as_i32(x * y * z), limits.WORKGROUP_SIZE, warp_size)

    @property
    def is_one_subgroup(self) -> bool:
        return self.limit <= self.warp_size

    def per_subgroup(self) -> Team:
        """The team with a thread for each subgroup of this one."""
        width = self.warp_size
        return Team((self.count + (width - 1)) // width, -(-self.limit // width), width)

    def lanes_here(self) -> Value | int:
        """How many of the team are in the subgroup of a thread that is one of them."""
        if self.is_one_subgroup:
            return self.count
        if isinstance(self.count, int) and self.count % self.warp_size == 0:
            return self.warp_size
        remaining = self.count - as_i32(subgroup_id()) * self.warp_size
        return build.apply("arith.minsi", remaining, self.warp_size)
