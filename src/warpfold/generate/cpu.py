"""The loops of a CPU kernel: over stages, blocks and tiles. `plan.cpu.kernel` describes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from warpfold.generate import casts
from warpfold.generate.early_exit import EarlyExit
from warpfold.generate.frame import LEAF_LEVELS, Cursor, Frame
from warpfold.generate.indices import Index, as_int64, ceil_div, smaller, times
from warpfold.generate.items import cpu_function
from warpfold.generate.scans import Carries, Scanner
from warpfold.generate.scope import Level, Levels, Scope
from warpfold.generate.scratch import Field
from warpfold.generate.states import States
from warpfold.generate.sweep import Extent, sweep
from warpfold.graph import ops
from warpfold.graph.ops import Node, Nodes
from warpfold.ir import build
from warpfold.ir.dialects import func
from warpfold.ir.types import VectorType, i1
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Kernel
from warpfold.plan.cpu.steady import steady_values
from warpfold.plan.items import ItemKernel
from warpfold.plan.stages import Stage, carries, state_leaves, sweeps
from warpfold.reducers.algebra import LIVE, Carry, Fold, carries_in


def generate(kernel: Kernel | ItemKernel, name: str) -> func.FuncOp:
    if isinstance(kernel, ItemKernel):
        from warpfold.generate.bodies import body_of  # A first plain sum need not wait for these.

        return cpu_function(kernel, name, body_of(kernel))
    frame = Frame(kernel, name)
    with build.at_end_of(frame.function.body):
        early_exit = None if kernel.early_exit == "never" else EarlyExit(kernel)
        item = _Item(frame, early_exit)
        if None in kernel.extents[kernel.kept_count :]:
            item.run_block_by_block()
        else:
            item.run_single_block()
        is_open = [early_exit.is_open()] if early_exit and kernel.early_exit == "at once" else []
        build.emit(func.ReturnOp(is_open))
    return frame.function


def _store_all(fields: Sequence[Field], slot: Value, state: Sequence[Value]) -> None:
    for field, value in zip(fields, state, strict=True):
        field.store(slot, value)


class _Item:
    def __init__(self, frame: Frame, early_exit: EarlyExit | None) -> None:
        self._frame, self._kernel, self._early_exit = frame, frame.kernel, early_exit
        self._cursor, self._strip_length = self._locate()
        #: How far apart a block's positions are along an axis, where they are not neighbours.
        self._steps: dict[int, Index] = {}
        if (streams := self._kernel.streams) and streams.is_cyclic:
            self._steps[streams.axis] = ceil_div(frame.extents[streams.axis], streams.size)
        levels = Levels(frame.load_level, LEAF_LEVELS)
        self._uniform = Scope(
            None, Level.ITEM, (), self._uniform_leaf, levels, look_up=frame.look_up
        )
        self._states: list[States] = []
        #: The carries of the current tile, at the start of its block.
        self._carries: Carries = {}
        #: Where the current stage's `steady_values` are kept.
        self._steady: dict[Node, Field] = {}

    def _locate(self) -> tuple[Cursor, Value]:
        """Where the item starts, and how long its strip is."""
        frame, kernel = self._frame, self._kernel
        strip, strip_count = frame.sizes["strip"], frame.sizes["strip_count"]
        cursor, rest, length = frame.origin, frame.item, strip
        for axis in reversed(range(kernel.kept_count)):
            count = strip_count if axis == kernel.lane_axis else frame.extents[axis]
            position, rest = (rest % count, rest // count) if axis else (rest, rest)
            if axis == kernel.lane_axis:
                is_last = build.compare("eq", position + 1, strip_count)
                position *= strip
                length = build.select(is_last, frame.extents[axis] - position, strip)
            cursor = cursor.at_item(axis, position)
        return cursor, length

    def _uniform_leaf(self, source: Node) -> Value:
        role, _, number, _ = source.expect(ops.Leaf)
        if role == "load":
            return self._frame.accessors[number].load_scalar(self._cursor.offsets[number])
        assert role == "block_step" and self._kernel.index_operand is not None
        stride = self._frame.accessors[self._kernel.index_operand].span_stride
        return as_int64(times(stride, self._steps.get(self._frame.span_axis, 1)))

    @contextmanager
    def _each_block(self) -> Iterator[tuple[Cursor, Extent, Value]]:
        """Yields the block's start, its size, and whether it is the first."""
        frame, cursor = self._frame, self._cursor
        sizes = {
            frame.row_axis: frame.sizes["block_rows"],
            frame.span_axis: frame.sizes["block_span"],
        }
        lengths: list[Index] = []
        progress = build.as_index(0)
        with ExitStack() as loops:
            for axis in range(self._kernel.kept_count, len(frame.extents)):
                extent, size = frame.extents[axis], sizes.get(axis, 1)
                if isinstance(extent, int):
                    lengths.append(extent)
                    continue
                if axis in self._steps:
                    start = loops.enter_context(self._block_loop(self._steps[axis], 1))
                    lengths.append(ceil_div(extent - start, self._steps[axis]))
                else:
                    start = loops.enter_context(self._block_loop(extent, size))
                    lengths.append(smaller(size, extent - start))
                cursor, progress = cursor.moved(axis, start), progress | start
            if self._early_exit:
                self._early_exit.begin_block()
            steps = (self._steps.get(axis, 1) for axis in (frame.row_axis, frame.span_axis))
            yield cursor, Extent(*lengths[-2:], *steps), build.compare("eq", progress, 0)

    def _block_loop(self, end: Index, step: Index) -> AbstractContextManager[Value]:
        if self._early_exit:
            return self._early_exit.while_open(end, step)
        return build.for_range(0, end, step, "block")

    @contextmanager
    def _each_tile(self, cursor: Cursor) -> Iterator[tuple[Cursor, Value]]:
        """Yields where the tile starts, and where its states are kept."""
        lanes, length = self._kernel.lanes, self._strip_length
        apart = self._frame.sizes["stream_tiles"] * lanes
        with (
            build.for_range(0, apart, lanes, "round") as first,
            build.for_range(first, length, apart, "tile") as slot,
        ):
            # The last tile steps back over its neighbour, so that no lane is ever out of range.
            yield cursor.moved(self._kernel.lane_axis, smaller(slot, length - lanes)), slot

    def _tile_scope(self, parent: Scope, cursor: Cursor, slot: Value) -> Scope:
        def leaf(source: Node) -> Value:
            if isinstance(source.op, ops.First):
                if self._frame.extents[-1] == 0:  # An empty reduction is one block of no span.
                    element = casts.element_type(source.dtype)
                    return build.constant(0, VectorType(scope.shape, element))
                return self._at_first_element(source.args[0], scope, cursor)
            op = source.expect(ops.Leaf)
            if op.role == "state":
                return self._states[op.stage].load(op.number, slot)
            number = op.number if op.role == "load" else self._kernel.index_operand
            assert number is not None
            return cursor.load_lanes(number)

        scope = parent.nested(Level.TILE, (self._kernel.lanes,), leaf)
        return scope

    def _at_first_element(self, value: Node, tile: Scope, cursor: Cursor) -> Value:
        def leaf(source: Node) -> Value:
            if isinstance(source.op, ops.Running):
                return scanner.value(source, scope)
            if source is LIVE:
                return build.constant(1, VectorType(tile.shape, i1))
            return cursor.load_lanes(source.expect(ops.Leaf).number)

        scope = tile.nested(Level.ELEMENT, tile.shape, leaf)
        scanner = Scanner(self._uniform, self._carries)
        return scope.values([value])[0]

    def _block_scope(self, extent: Extent) -> Scope:
        return self._uniform.nested(
            Level.BLOCK, (), lambda _: as_int64(extent.rows) * as_int64(extent.span)
        )

    def _fold_block(
        self, stage: Stage, tile: Scope, cursor: Cursor, extent: Extent, *, prefetches: bool
    ) -> tuple[list[Value], Carries]:
        """Folds one block of one tile, and gives the stage's state and the carries after it."""
        after = dict(self._carries)
        for at, group in enumerate(sweeps(stage)):
            folds = [Fold.of(source) for source in group]
            stores = () if at else stage.stores
            prefetch = prefetches and not at
            used = carries_in([*group, *(value for _, value in stores)])
            before = {carry: self._carries[carry] for carry in used}
            states, moved = sweep(
                folds, stores, before, self._uniform, tile, cursor, extent, prefetch
            )
            after |= moved
            for fold, state in zip(folds, states, strict=True):
                tile.bind(fold.fields(), state)
        return tile.values(stage.block), after

    def run_single_block(self) -> None:
        """Emits a pass whose K is one block: a tile goes through every stage in registers."""
        extent = Extent(*self._frame.extents[-2:])
        block = self._block_scope(extent)
        with self._each_tile(self._cursor) as (cursor, slot):
            tile = self._tile_scope(block, cursor, slot)
            for number, stage in enumerate(self._kernel.stages):
                self._carries = {x: tile.values(Carry.of(x).start) for x in carries(stage)}
                prefetches = number == self._kernel.prefetching_stage
                state, _ = self._fold_block(stage, tile, cursor, extent, prefetches=prefetches)
                tile.bind(state_leaves(number, stage.block), state)
            self._store_results(tile, cursor)

    def run_block_by_block(self) -> None:
        for number, stage in enumerate(self._kernel.stages):
            self._states.append(States(stage, self._kernel, self._uniform))
            self._steady = self._keep_steady(stage) if self._kernel.span_lanes == 1 else {}
            starts = {carry: Carry.of(carry).start for carry in carries(stage)}
            carried = self._start_scans(starts) if starts else {}
            with self._each_block() as (start, extent, is_first):
                visit = functools.partial(self._visit_tiles, number, carried, start, is_first)
                self._unrolled_if_full(extent, visit)
        with self._each_tile(self._cursor) as (cursor, slot):
            self._store_results(self._tile_scope(self._uniform, cursor, slot), cursor)

    def _unrolled_if_full(self, extent: Extent, visit: Callable[[Extent], None]) -> None:
        """Visits a full block of streams with its size fixed. Only the last few are shorter."""
        if (streams := self._kernel.streams) is None:
            visit(extent)
            return

        def branch(size: Extent) -> list[Value]:
            visit(size)
            return []

        if streams.axis == self._frame.span_axis:
            size, full = extent.span, extent._replace(span=streams.size)
        else:
            size, full = extent.rows, extent._replace(rows=streams.size)
        is_full = build.compare("eq", build.as_index(size), streams.size)
        build.if_else(is_full, lambda: branch(full), lambda: branch(extent))

    def _visit_tiles(
        self,
        number: int,
        carried: Mapping[Node, Sequence[Field]],
        start: Cursor,
        is_first: Value,
        extent: Extent,
    ) -> None:
        """Folds one block into the states of every tile in the strip."""
        stage, states = self._kernel.stages[number], self._states[number]
        block, prefetches = self._block_scope(extent), number == self._kernel.prefetching_stage
        states.merge_common(block, is_first)

        def fold() -> list[Value]:
            tile, lanes = self._tile_scope(block, cursor, slot), self._kernel.lanes
            tile.bind(list(self._steady), [x.load(slot, lanes) for x in self._steady.values()])
            self._carries = {
                carry: [field.load(slot, lanes) for field in fields]
                for carry, fields in carried.items()
            }
            is_first_read = prefetches and not stage.screen
            state, after = self._fold_block(stage, tile, cursor, extent, prefetches=is_first_read)
            for carry, fields in carried.items():
                for n in self._frame.carried_fields[carry]:
                    fields[n].store(slot, after[carry][n])
            return states.merge(block, state, slot, is_first)

        def screen(test: Node) -> list[Value]:
            tile, testing = self._tile_scope(block, cursor, slot), Stage((test,), (), ())
            (may_change,), _ = self._fold_block(testing, tile, cursor, extent, prefetches=True)
            return [build.any_lane(may_change)]

        with self._each_tile(start) as (cursor, slot):
            if test := stage.screen:
                (is_needed,) = build.if_else(is_first, lambda: [is_first], lambda: screen(test))
                merged = build.if_else(is_needed, fold, lambda: states.load_own(slot))
            else:
                merged = fold()
            if self._early_exit:
                self._early_exit.note(self._uniform, merged)

    def _keep_steady(self, stage: Stage) -> dict[Node, Field]:
        found = steady_values(stage, lambda n: self._frame.load_level(n) == Level.ELEMENT)
        values = [x for x in found if self._uniform.level_of(x) == Level.TILE]
        fields = [Field(x, self._kernel.capacity, "steady") for x in values]
        if values:
            with self._each_tile(self._cursor) as (cursor, slot):
                tile = self._tile_scope(self._uniform, cursor, slot)
                _store_all(fields, slot, tile.values(values))
        return dict(zip(values, fields, strict=True))

    def _start_scans(self, starts: Mapping[Node, Nodes]) -> dict[Node, list[Field]]:
        """Allocates and initialises the fields that hold each carry between blocks."""
        capacity = self._kernel.capacity
        carried = {
            carry: [Field(x, capacity, "states") for x in start] for carry, start in starts.items()
        }
        with self._each_tile(self._cursor) as (cursor, slot):
            tile = self._tile_scope(self._uniform, cursor, slot)
            for carry, start in starts.items():
                _store_all(carried[carry], slot, tile.values(start))
        return carried

    def _store_results(self, tile: Scope, cursor: Cursor) -> None:
        values = dict(self._kernel.stores)
        for group in self._kernel.alternating:
            cursor.store_alternating(group[0], tile.values([values.pop(x) for x in group]))
        for number, value in values.items():
            cursor.store_lanes(number, *tile.values([value]))
