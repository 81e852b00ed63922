"""The stages of a GPU kernel, and the module that holds it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from warpfold.generate.bodies import body_of
from warpfold.generate.grid.blocks import BlockLoops, States
from warpfold.generate.grid.clusters import Cluster, Merger, earlier_threads
from warpfold.generate.grid.frame import Frame
from warpfold.generate.grid.slices import Slice
from warpfold.generate.indices import as_int64, smaller
from warpfold.generate.items import gpu_function
from warpfold.generate.scans import Carries
from warpfold.generate.scope import Level, Levels, Scope, flattened, regrouped
from warpfold.graph import ops
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.dialects import builtin, gpu
from warpfold.ir.dialects.gpu.kernels import holding
from warpfold.ir.types import i1
from warpfold.ir.value import Value
from warpfold.plan.grid.kernel import GridKernel
from warpfold.plan.items import ItemKernel
from warpfold.plan.stages import Stage, carries, state_leaves
from warpfold.reducers.algebra import Carry

_LEAF_LEVELS: dict[ops.Role, Level] = {
    "block_step": Level.ITEM,
    "state": Level.ITEM,
    "block_size": Level.TILE,
    "block_start": Level.TILE,
}


def generate(kernel: GridKernel | ItemKernel, name: str) -> builtin.ModuleOp:
    if isinstance(kernel, ItemKernel):
        return holding(gpu_function(kernel, name, body_of(kernel)))
    function = gpu.FuncOp(name, [], known_block_size=(kernel.tile.block_size, 1, 1))
    with build.at_end_of(function.body):
        _Thread(Frame(kernel, function)).run()
        build.emit(gpu.ReturnOp())
    return holding(function)


def _load_level(kernel: GridKernel, number: int) -> Level:
    strides = kernel.operands[number].strides[kernel.kept_count :]
    return Level.ITEM if all(stride == 0 for stride in strides) else Level.ELEMENT


class _Thread:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._kernel, self._steady = frame, frame.kernel, Slice(frame, None)
        levels = Levels(partial(_load_level, frame.kernel), _LEAF_LEVELS)
        rows, sure, size = range(len(frame.rows)), frame.kernel.held, frame.tile.k_slice
        # These are loaded once, for all the stages.
        self._held = None if sure is None else Slice(frame, frame.k_start, size, frame.k_end, sure)
        self._edge = None if frame.edge is None else Slice(frame, frame.edge, 1, frame.sizes["k"])
        self._rows = [
            Scope(None, Level.ITEM, (), partial(self._leaf, n), levels, look_up=frame.look_up)
            for n in rows
        ]

    def _leaf(self, row: int, source: Node) -> Value:
        if (op := source.expect(ops.Leaf)).role == "load":
            return self._steady.load(op.number, (row, 0))
        assert op.role == "block_step" and self._kernel.index_operand is not None
        return as_int64(self._frame.strides[self._kernel.index_operand][-1])

    def run(self) -> None:
        stages, is_shared = self._kernel.stages, self._frame.tile.k_cluster > 1
        for number, stage in enumerate(stages):
            merger = Merger.of(stage)
            if self._kernel.held and not self._edge:  # No block is empty.
                merger = merger._replace(is_flagged=False)
            given = [row.values(merger.parameters) for row in self._rows]
            cluster = Cluster(self._frame, merger, only_in_first=number == len(stages) - 1)
            states = self._own_states(stage, merger, given, self._starts(stage))
            for row, state, parameters in zip(self._rows, states, given, strict=True):
                if is_shared and stage.block:
                    state = cluster.combined(state, parameters)
                row.bind(state_leaves(number, stage.block), state[: len(stage.block)])
        is_first = build.compare("eq", self._frame.k_thread, 0) if is_shared else None
        for number, value in self._kernel.stores:
            self._steady.store(number, value, lambda element: self._rows[element[0]], is_first)

    def _starts(self, stage: Stage) -> list[Carries]:
        """For each row, the state of each scan where the thread's stretch of K begins."""
        found: list[dict[Node, Sequence[Value]]] = [{} for _ in self._rows]
        for carry in carries(stage):
            scan = Carry.of(carry)
            starts = [row.values(scan.start) for row in self._rows]
            if self._frame.tile.k_cluster > 1:
                totals = Stage(scan.block, scan.combine, ())
                merger = Merger.of(totals)._replace(is_flagged=False)
                given = [row.values(merger.parameters) for row in self._rows]
                own = self._own_states(totals, merger, given, found)
                earlier = partial(earlier_threads, self._frame, merger)
                starts = list(map(earlier, starts, own, given))
            for row, start in zip(found, starts, strict=True):
                row[carry] = start
        return list(found)

    def _own_states(
        self, stage: Stage, merger: Merger, given: States, starts: Sequence[Carries]
    ) -> States:
        frame, length = self._frame, self._kernel.extents[-1]

        def fold(block: BlockLoops, has_elements: Value | None = None) -> States:
            return [merger.state(fields, has_elements) for fields in block.fold(stage)]

        def fold_held(held: Slice) -> States:
            return fold(BlockLoops(frame, self._rows, starts, held.k, held=held), held.exists(0))

        if self._held and self._edge:
            return list(map(merger.merge, fold_held(self._held), fold_held(self._edge), given))
        if self._held:
            return fold_held(self._held)
        if self._edge:
            first = fold_held(self._edge)
        else:
            first = fold(BlockLoops(frame, self._rows, starts), build.constant(0, i1))
        if length == 0:
            return first
        initial, step = [*first, *_listed(starts)], frame.tile.slices * frame.tile.step
        sizes = [len(state) for state in initial]

        def with_block(start: Value, values: Sequence[Value]) -> list[Value]:
            parts = regrouped(values, sizes)
            carried = iter(parts[len(first) :])
            before = [{carry: next(carried) for carry in row} for row in starts]
            block = BlockLoops(frame, self._rows, before, start, smaller(start + step, frame.k_end))
            states = list(map(merger.merge, parts, fold(block), given))
            return flattened([*states, *_listed(block.after)])

        values = build.for_loop(frame.k_start, frame.k_end, step, flattened(initial), with_block)
        return regrouped(values, sizes)[: len(first)]


def _listed(rows: Sequence[Carries]) -> list[Sequence[Value]]:
    return [state for row in rows for state in row.values()]
