"""The `gpu` ops that the threads of a subgroup or a workgroup do together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Flag, Integer, Keyword
from warpfold.ir.core import Operation, Region
from warpfold.ir.dialects.func import ExitOp, require_exits
from warpfold.ir.dialects.kinds import KINDS, modernise_kind, require_kind
from warpfold.ir.fields import NUMBER, Body, Operand, OptionalOperand, Result
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, Type, VectorType, i1, i32, index, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser

KIND_WRAPPER = "#gpu<all_reduce_op {}>"
SHUFFLE_MODES = ("xor", "up", "down", "idx")


class YieldOp(ExitOp):
    name = "gpu.yield"


class BarrierOp(Operation):
    """Waits for the whole workgroup, and orders its accesses to shared and global memory."""

    name = "gpu.barrier"
    form = "attr-dict"

    def __init__(self, *, loc: Location | None = None) -> None:
        super().__init__(loc=loc)


def require_exchangeable(operation: Operation, value: Value) -> None:
    """Check that lanes can hand each other a value of this type."""
    is_flat = not isinstance(value.type, VectorType) or len(value.shape) == 1
    operation.require(is_flat, f"needs a scalar or a 1-D vector, not {value.type}")
    is_plain = value.element.is_signless and value.element != index
    operation.require(is_plain, f"needs signless integers or floats, not {value.element}")


def require_kind_or_region(
    operation: Operation, kind: str | None, body: Region, values: Sequence[Value]
) -> None:
    """A region joins two states, each typed as `values`, of which the first is the earlier."""
    operation.require((kind is None) == bool(body.blocks), "needs either a kind or a region")
    if kind is not None:
        for value in values:
            require_kind(operation, kind, value.element)
        return
    state = types_of(values)
    takes_two = types_of(body.arguments) == state * 2
    operation.require(takes_two, f"needs region arguments of types ({type_list(state * 2)})")
    operation.require(bool(body.exits), "needs a gpu.yield in its region")
    require_exits(body, state)


class CollectiveOp(Operation):
    """A reduction or scan over threads, as a balanced tree with lower ids on the left.

    `uniform` promises that all the threads of the subgroup or workgroup reach the op together,
    or none does. Without it, the op is over those that do.
    """

    is_isolated = True
    op = Keyword[str | None](KINDS, KIND_WRAPPER, default=None)
    uniform = Flag()

    def modernise(self) -> None:
        modernise_kind(self, "op")


class _ReduceOp(CollectiveOp):
    value = Operand(*NUMBER)
    res = Result()

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type]

    def verify(self) -> None:
        require_exchangeable(self, self.value)
        self.require_inferred_types()


class AllReduceOp(_ReduceOp):
    """Every thread of the workgroup gets the combination of all their values.

    They are combined by the kind `op`, or by `body`, which takes two values and yields one.
    """

    name = "gpu.all_reduce"
    form = "{$op} $value $uniform $body attr-dict : signature"
    value = Operand(ScalarType)
    body = Body(YieldOp, branches=True, optional=True)

    def __init__(
        self,
        value: Value,
        op: str | None = None,
        body: Region | None = None,
        *,
        uniform: bool = False,
        loc: Location | None = None,
    ) -> None:
        super().__init__([value], regions=[body or Region()], op=op, uniform=uniform, loc=loc)

    def verify(self) -> None:
        super().verify()
        require_kind_or_region(self, self.op, self.body, [self.value])


class ClusteredOp(CollectiveOp):
    """A lane reduces with those that differ from it only in the bits `(size - 1) * stride`."""

    cluster_size = Integer[int | None](i32, default=None)
    cluster_stride = Integer[int](i32, default=1)

    def verify_cluster(self) -> None:
        size, stride = self.cluster_size, self.cluster_stride
        for name, number in (("size", 1 if size is None else size), ("stride", stride)):
            is_power = number > 0 and number.bit_count() == 1
            self.require(is_power, f"needs a cluster {name} that is a power of two, not {number}")
        self.require(size is not None or stride == 1, "needs a cluster size beside its stride")


class SubgroupReduceOp(_ReduceOp, ClusteredOp):
    """Every lane of the subgroup, or of a cluster, gets the combination of their values."""

    name = "gpu.subgroup_reduce"
    form = (
        "$op $value $uniform {cluster(size = $cluster_size{, stride = $cluster_stride})} "
        "attr-dict : signature"
    )
    op = Keyword[str | None](KINDS, KIND_WRAPPER)

    def __init__(
        self,
        value: Value,
        op: str,
        *,
        uniform: bool = False,
        cluster_size: int | None = None,
        cluster_stride: int = 1,
        loc: Location | None = None,
    ) -> None:
        super().__init__([value], op=op, uniform=uniform, loc=loc)
        self.cluster_size, self.cluster_stride = cluster_size, cluster_stride

    def verify(self) -> None:
        super().verify()
        require_kind(self, str(self.op), self.value.element)
        self.verify_cluster()


class ShuffleOp(Operation):
    """Lane k reads `value` from lane k ^ offset, k - offset, k + offset or offset, by `mode`.

    `valid` says whether that lane is among the first `width`. If not, `res` is unspecified.
    """

    name = "gpu.shuffle"
    form = "$mode $value, $offset, $width attr-dict : type($value)"
    value, offset, width = Operand(*NUMBER), Operand(i32), Operand(i32)
    res, valid = Result(), Result(i1)
    mode = Keyword[str](SHUFFLE_MODES, "#gpu<shuffle_mode {}>")

    def __init__(
        self, mode: str, value: Value, offset: Value, width: Value, *, loc: Location | None = None
    ) -> None:
        super().__init__((value, offset, width), mode=mode, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type, i1]

    def parse(self, parser: Parser) -> None:
        if not parser.sees("%"):
            super().parse(parser)
            return
        # The mode once came after the operands.
        start, self.operands, self.segments = parser.position, parser.operands(), [1, 1, 1]
        self.mode = parser.word("a mode")
        parser.expect(":")
        parser.declare_all(self.operands, [parser.type(), i32, i32], start)
        self.set_results(self.infer_types())

    def verify(self) -> None:
        require_exchangeable(self, self.value)
        self.require_inferred_types()


class RotateOp(Operation):
    """Lane k reads `value` from lane (k + offset) % width.

    `valid` says whether k itself is among the first `width`. If not, `res` is unspecified.
    """

    name = "gpu.rotate"
    form = "$value, $offset, $width attr-dict : type($value)"
    value = Operand(*NUMBER)
    res, valid = Result(), Result(i1)
    offset, width = Integer[int](i32), Integer[int](i32)

    def __init__(
        self, value: Value, offset: int, width: int, *, loc: Location | None = None
    ) -> None:
        super().__init__([value], offset=offset, width=width, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type, i1]

    def verify(self) -> None:
        require_exchangeable(self, self.value)
        self.require_inferred_types()
        is_power = self.width > 0 and self.width.bit_count() == 1
        self.require(is_power, f"needs a width that is a power of two, not {self.width}")
        self.require(0 <= self.offset < self.width, f"needs an offset from 0 to {self.width - 1}")


class SubgroupBroadcastOp(Operation):
    """Every active lane gets the `value` of `lane`, or without one, of the first active lane."""

    name = "gpu.subgroup_broadcast"
    form = "$value, $broadcast_type {$lane} attr-dict : type($value)"
    value, lane = Operand(*NUMBER), OptionalOperand(i32)
    res = Result()
    broadcast_type = Keyword[str](("first_active_lane", "specific_lane"), "#gpu<broadcast {}>")

    def __init__(
        self, value: Value, lane: Value | None = None, *, loc: Location | None = None
    ) -> None:
        which = "first_active_lane" if lane is None else "specific_lane"
        super().__init__((value, lane), broadcast_type=which, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type]

    def verify(self) -> None:
        element = self.value.element
        self.require(element.is_signless, f"needs signless integers or floats, not {element}")
        self.require_inferred_types()
        fits = (self.lane is None) == (self.broadcast_type == "first_active_lane")
        self.require(fits, "takes a lane with specific_lane, and only then")
