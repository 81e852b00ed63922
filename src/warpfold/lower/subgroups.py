"""Reductions and scans over the lanes of one subgroup, as shuffles.

Both go through the offsets 1, 2, 4 and so on. At each, a lane is in an aligned block of that many
lanes, whose sibling differs from it in that one bit. No identity is used: where a sibling has no
lane that takes part, nothing is combined.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, gpu
from warpfold.ir.types import i32, i64
from warpfold.ir.value import Value
from warpfold.lower.combiners import Combiner, State
from warpfold.lower.threads import (
    Team,
    as_i32,
    lane_bit,
    lane_id,
    last_lane,
    shuffle,
    union_of_lanes,
)


class Lanes(ABC):
    """The lanes that take part. Each read also says whether there was a lane to read from."""

    def __init__(self, width: Value | int, limit: int) -> None:
        self.lane, self.width = as_i32(lane_id()), as_i32(width)
        self._limit = limit

    def reduce(
        self, state: State, combiner: Combiner, size: int | None = None, stride: int = 1
    ) -> State:
        """Every lane gets the combination over its cluster, by default over all the lanes."""
        for offset in _offsets(stride, min(self._limit, size * stride) if size else self._limit):
            other, exists = self._read_sibling(state, offset, stride)
            pair = state, other
            if not combiner.is_commutative:
                is_upper = self._is_upper(offset)
                lower = build.select_each(is_upper, other, state)
                pair = lower, build.select_each(is_upper, state, other)
            if exists is None:
                state = combiner.combine(*pair)
            else:
                state = combiner.combine_if(exists, *pair, otherwise=state)
        return state

    def scan(self, state: State, combiner: Combiner) -> State:
        """Sklansky's inclusive scan, whose last lane gets the same bits as a reduction."""
        for offset in _offsets(1, self._limit):
            total, exists = self._read_lower_total(state, offset)
            state = combiner.combine_if(exists, total, state, otherwise=state)
        return state

    def shift(self, state: State, first: State) -> State:
        """The state of the nearest lower lane, or else `first`."""
        previous, exists = self.read_previous(state)
        return build.select_each(exists, previous, first)

    @abstractmethod
    def read_previous(self, state: State) -> tuple[State, Value]:
        """The state of the nearest lower lane."""

    @abstractmethod
    def _read_sibling(self, state: State, offset: int, stride: int) -> tuple[State, Value | None]:
        """The state of a lane of the cluster in the sibling block. No flag if one always exists."""

    @abstractmethod
    def _read_lower_total(self, state: State, offset: int) -> tuple[State, Value]:
        """The state of the sibling block's last lane, if that block is the lower one."""

    def _is_upper(self, offset: int) -> Value:
        return build.compare("ne", self.lane & offset, 0)

    def _sibling_start(self, offset: int, stride: int) -> Value:
        """The first lane of the cluster in the sibling block."""
        partner = self.lane ^ offset
        return partner if offset == stride else partner & ~(offset - stride)

    def _read(self, mode: str, state: State, offset: Value | int) -> tuple[State, Value]:
        offset = as_i32(offset)
        reads = [shuffle(mode, value, offset, self.width) for value in state]
        return [read.res for read in reads], reads[0].valid


class TeamLanes(Lanes):
    """All of a team's threads in this subgroup, which are its first lanes."""

    def __init__(self, team: Team) -> None:
        super().__init__(team.lanes_here(), min(team.limit, team.warp_size))
        self._count = team.count

    def read_previous(self, state: State) -> tuple[State, Value]:
        return self._read("up", state, 1)

    def _read_sibling(self, state: State, offset: int, stride: int) -> tuple[State, Value | None]:
        if isinstance(self._count, int) and self._count % (2 * offset) == 0:
            return self._read("xor", state, offset)[0], None
        # A block may be cut short, but if it has any lane, it has its first.
        return self._read("idx", state, self._sibling_start(offset, stride))

    def _read_lower_total(self, state: State, offset: int) -> tuple[State, Value]:
        total, _ = self._read("idx", state, (self.lane & ~offset) | (offset - 1))
        return total, self._is_upper(offset)


class ActiveLanes(Lanes):
    """The lanes that reach the op. One that has no lane to read from reads itself."""

    def __init__(self, warp_size: int, workgroup_size: int | None) -> None:
        super().__init__(warp_size, min(warp_size, workgroup_size or warp_size))
        self._own_bit = lane_bit(warp_size)
        self._active, self._mask_type = union_of_lanes(self._own_bit), self._own_bit.element

    def read_previous(self, state: State) -> tuple[State, Value]:
        return self._read_last(state, self._active & (self._own_bit - 1))

    def _read_sibling(self, state: State, offset: int, stride: int) -> tuple[State, Value]:
        return self._read_last(state, self._sibling_mask(offset, stride))

    def _read_lower_total(self, state: State, offset: int) -> tuple[State, Value]:
        return self._read_last(state, self._sibling_mask(offset, 1) & (self._own_bit - 1))

    def _sibling_mask(self, offset: int, stride: int) -> Value:
        start = build.resize(self._sibling_start(offset, stride), self._mask_type)
        block = sum(1 << lane for lane in range(0, offset, stride))
        return self._active & build.apply("arith.shli", block, start)

    def _read_last(self, state: State, mask: Value) -> tuple[State, Value]:
        exists = build.compare("ne", mask, 0)
        return self._read("idx", state, build.select(exists, last_lane(mask), self.lane))[0], exists


def is_ballot(operation: Operation) -> bool:
    """Whether an op gives the mask of the lanes that reach it: the `or` of their `1 << lane_id`.

    No shuffle can find that out, so the passes leave this op for a target to spell.
    """
    if not isinstance(operation, gpu.SubgroupReduceOp) or operation.op != "or":
        return False
    shift = operation.value.owner
    if operation.uniform or operation.cluster_size or not _is_named(shift, "arith.shli"):
        return False
    assert isinstance(shift, Operation)
    one, cast = shift.operands[0], shift.operands[1].owner
    is_one = arith.known_integer(one) == 1 and one.type in (i32, i64)
    return is_one and isinstance(cast, arith.CastOp) and _is_named(cast.source.owner, "gpu.lane_id")


def _is_named(owner: object, name: str) -> bool:
    return isinstance(owner, Operation) and owner.name == name


def _offsets(first: int, limit: int) -> list[int]:
    return [1 << bit for bit in range(limit.bit_length()) if first <= 1 << bit < limit]
