"""A kernel's arguments, and its operands as seen from a place in the loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.access import Accessor, memref_type
from warpfold.generate.indices import Index, advanced, as_index
from warpfold.generate.scope import Level, is_leaf
from warpfold.generate.scratch import Scratch
from warpfold.graph import ops
from warpfold.graph.nodes import applies, find, walk
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.dialects.func import FuncOp
from warpfold.ir.types import i1, index
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Kernel, Operand, Sizes
from warpfold.reducers.algebra import fields_in_use

LEAF_LEVELS: dict[ops.Role, Level] = {
    "block_step": Level.ITEM,
    "block_size": Level.BLOCK,
    "earlier": Level.BLOCK,
    "state": Level.TILE,
    "block_start": Level.TILE,
}


class Frame:
    """Declares the function and names its arguments, in the order of `plan.cpu.launch`."""

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.kernel = kernel
        self.span_axis = len(kernel.extents) - 1
        self.row_axis = self.span_axis - 1
        memrefs = [memref_type(operand) for operand in kernel.operands if operand.is_stored]
        count = len(Sizes._fields) + kernel.extents.count(None)
        count += sum(2 + x.strides.count(None) for x in kernel.operands if not x.scratch)
        # The result says whether the other items are still needed.
        results = [i1] * (kernel.early_exit == "at once")
        self.function = FuncOp(name, [index, *memrefs, *[index] * count], results)
        arguments = iter(self.function.body.arguments)

        def take(hint: str) -> Value:
            argument = next(arguments)
            argument.hint = hint
            return argument

        def given(fixed: Sequence[int | None], hint: str) -> list[Index]:
            return [take(hint) if number is None else number for number in fixed]

        self.item = take("item")
        bases = [take("array") if operand.is_stored else None for operand in kernel.operands]
        self.sizes = {name: take(name) for name in Sizes._fields}
        self.extents = given(kernel.extents, "extent")
        origins, self.accessors = [], []
        for operand, base in zip(kernel.operands, bases, strict=True):
            if operand.scratch:
                with build.at_end_of(self.function.body):
                    origins.append(build.as_index(0))
                    self.accessors.append(self._scratch(operand))
                continue
            origins.append(take("origin"))
            ahead, strides = take("ahead"), given(operand.strides, "stride")
            self.accessors.append(Accessor(operand, base, strides, kernel.lane_axis, ahead))
        self.origin = Cursor(self, origins)
        self.carried_fields = fields_in_use(kernel.expressions)
        self._look_ups = find(kernel.expressions, ops.Indirect)

    def _scratch(self, operand: Operand) -> Accessor:
        base = Scratch(casts.stored_type(operand.dtype), operand.scratch, "scratch").buffer
        is_rows = operand.strides[-1] == 1
        pitch = self.extents[-1] if is_rows else self.sizes["strip"] + self.kernel.lanes
        strides = [pitch if stride is None else stride for stride in operand.strides]
        return Accessor(operand, base, strides, self.kernel.lane_axis, build.as_index(0))

    def look_up(self, number: int, offsets: Value, may_be_dense: bool) -> Value:
        accessor, shape = self.accessors[number], offsets.shape
        axis = self.span_axis if len(shape) > 1 else self.kernel.lane_axis
        if not shape or self.kernel.is_interleaved or not self._is_dense(number, axis):
            return accessor.look_up(offsets, may_be_dense)
        rows = build.unstack(offsets) if len(shape) > 1 else [offsets]
        loaded = [accessor.load(as_index(build.extract(x, 0)), 1, shape[-1]) for x in rows]
        return build.stack(loaded) if len(shape) > 1 else loaded[0]

    def _is_dense(self, table: int, axis: int) -> bool:
        """Whether every offset into a table counts by one along the axis, as in a row of a[i]."""

        def step(source: Node) -> int | None:
            """What a leaf adds at each step, if that is known. 0 for any other node."""
            if isinstance(op := source.op, ops.Leaf) and op.role == "load":
                operand = self.kernel.operands[op.number]
                stride = operand.strides[axis]
                return None if stride and (operand.is_stored or operand.scratch) else stride
            return None if is_leaf(source) and not isinstance(op, ops.Constant) else 0

        def counts(offset: Node) -> bool:
            if not applies(offset, "add"):
                return False
            start, place = offset.args
            return step(place) == 1 and all(step(x) == 0 for x in walk([start]))

        return all(
            counts(x.args[1]) for x in self._look_ups if x.args[0].expect(ops.Leaf).number == table
        )

    def load_level(self, number: int) -> Level:
        strides = self.kernel.operands[number].strides
        if any(stride != 0 for stride in strides[self.kernel.kept_count :]):
            return Level.ELEMENT
        return Level.ITEM if strides[self.kernel.lane_axis] == 0 else Level.TILE


class Cursor(NamedTuple):
    """The offset of every operand at one place in the loops."""

    frame: Frame
    offsets: Sequence[Value]

    def moved(self, axis: int, steps: Index) -> Cursor:
        pairs = zip(self.offsets, self.frame.accessors, strict=True)
        return Cursor(self.frame, [advanced(at, steps, x.strides[axis]) for at, x in pairs])

    def at_item(self, axis: int, position: Index) -> Cursor:
        """Moved to where an item starts. Each item has its scratch to itself."""
        places = zip(self.offsets, self.moved(axis, position).offsets, strict=True)
        pairs = zip(places, self.frame.accessors, strict=True)
        return Cursor(self.frame, [old if x.operand.scratch else new for (old, new), x in pairs])

    def load_lanes(self, number: int) -> Value:
        """Loads one element for each kept lane of the tile."""
        kernel, accessor = self.frame.kernel, self.frame.accessors[number]
        return accessor.load(self.offsets[number], accessor.lane_stride, kernel.lanes)

    def is_interleaved(self, number: int) -> bool:
        """Whether the tile's lanes fill the gaps between an operand's elements along the span."""
        kernel, accessor = self.frame.kernel, self.frame.accessors[number]
        return accessor.can_load_interleaved(
            accessor.span_stride, accessor.lane_stride, kernel.lanes
        )

    def load_tile(self, number: int, along: Index) -> Value:
        """Loads the tile that starts `along` the span."""
        kernel, accessor = self.frame.kernel, self.frame.accessors[number]
        lanes, width = kernel.lanes, kernel.span_lanes
        lane_stride, span_stride = accessor.lane_stride, accessor.span_stride
        span = self.frame.extents[-1]
        if (
            width == 1
            and isinstance(span, int)
            and isinstance(along, int)
            and accessor.can_load_interleaved(lane_stride, span_stride, span)
        ):
            return accessor.load_interleaved(self.offsets[number], span, lanes, along)
        offset = advanced(self.offsets[number], along, span_stride)
        if width == 1:
            return accessor.load(offset, lane_stride, lanes)
        if lane_stride == 0:
            return build.broadcast(accessor.load(offset, span_stride, width), (lanes, width))
        if self.is_interleaved(number):
            rows = [accessor.load_interleaved(offset, lanes, width, n) for n in range(lanes)]
        else:
            starts = (advanced(offset, lane, lane_stride) for lane in range(lanes))
            rows = [accessor.load(start, span_stride, width) for start in starts]
        return build.stack(rows)

    def prefetch_tile(self, along: Index) -> None:
        """Prefetches the cache lines of the tile that lies each operand's `ahead` further on."""
        kernel = self.frame.kernel
        for offset, accessor in zip(self.offsets, self.frame.accessors, strict=True):
            if not accessor.operand.is_prefetched:
                continue
            if isinstance(along, int) and accessor.shares_line(along, kernel.span_lanes):
                continue
            start = advanced(offset, along, accessor.span_stride) + accessor.ahead
            for lane in accessor.lines(kernel.lanes, accessor.lane_stride):
                row = advanced(start, lane, accessor.lane_stride)
                for step in accessor.lines(kernel.span_lanes, accessor.span_stride):
                    accessor.prefetch(advanced(row, step, accessor.span_stride))

    def store_lanes(self, number: int, value: Value) -> None:
        accessor = self.frame.accessors[number]
        accessor.store(value, self.offsets[number], accessor.lane_stride)

    def store_alternating(self, first: int, values: Sequence[Value]) -> None:
        """Stores the lanes of several operands as one dense vector."""
        lanes = self.frame.kernel.lanes
        order = [at * lanes + lane for lane in range(lanes) for at in range(len(values))]
        interleaved = build.shuffle(build.concatenate(values), order)
        self.frame.accessors[first].store(interleaved, self.offsets[first], 1)

    def store_tile(self, number: int, along: Index, value: Value) -> None:
        accessor = self.frame.accessors[number]
        lane_stride, span_stride = accessor.lane_stride, accessor.span_stride
        offset = advanced(self.offsets[number], along, span_stride)
        if len(value.shape) == 1:
            accessor.store(value, offset, lane_stride)
            return
        for lane, row in enumerate(build.unstack(value)):
            accessor.store(row, advanced(offset, lane, lane_stride), span_stride)
