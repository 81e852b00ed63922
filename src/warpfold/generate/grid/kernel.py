"""The stages of a GPU kernel, and the module that holds it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from warpfold.generate.grid.blocks import Block, States, flattened, regrouped
from warpfold.generate.grid.clusters import Cluster, Merger
from warpfold.generate.grid.frame import Frame, smaller
from warpfold.generate.grid.slices import Element, Slice
from warpfold.generate.scope import Level, Scope, is_leaf
from warpfold.graph.nodes import Node, postorder
from warpfold.ir import build
from warpfold.ir.dialects import builtin, gpu
from warpfold.ir.dialects.gpu.kernels import holding
from warpfold.ir.types import i64
from warpfold.ir.value import Value
from warpfold.plan.grid.kernel import GridKernel
from warpfold.plan.kernel import Stage, state_leaves

_LEAF_LEVELS = {
    **dict.fromkeys(("constant", "block_step", "state"), Level.ITEM),
    **dict.fromkeys(("block_size", "field", "first", "block_start"), Level.TILE),
}


def generate(kernel: GridKernel, name: str) -> builtin.ModuleOp:
    function = gpu.FuncOp(name, [], known_block_size=(kernel.tile.block_size, 1, 1))
    with build.at_end_of(function.body):
        _Thread(Frame(kernel, function)).run()
        build.emit(gpu.ReturnOp())
    return holding(function)


class _Levels(dict[Node, Level]):
    """Worked out on demand, since pairs bring nodes that the kernel does not list."""

    def __init__(self, kernel: GridKernel) -> None:
        self._kernel = kernel

    def __missing__(self, root: Node) -> Level:
        for source in postorder([root], lambda x: () if x in self or is_leaf(x) else x.args):
            if source not in self:
                self[source] = self._level(source)
        return self[root]

    def _level(self, source: Node) -> Level:
        if source.op == "load":
            strides = self._kernel.operands[source.attribute].strides[self._kernel.kept_count :]
            return Level.ITEM if all(stride == 0 for stride in strides) else Level.ELEMENT
        if is_leaf(source):
            return _LEAF_LEVELS.get(source.op, Level.ELEMENT)
        return max(self[arg] for arg in source.args)


class _Thread:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._kernel, self._steady = frame, frame.kernel, Slice(frame, None)
        levels, rows = _Levels(frame.kernel), range(len(frame.rows))
        self._rows = [Scope(None, Level.ITEM, (), partial(self._leaf, n), levels) for n in rows]

    def _leaf(self, row: int, source: Node) -> Value:
        if source.op == "load":
            return self._steady.load(source.attribute, (row, 0))
        assert source.op == "block_step" and self._kernel.index_operand is not None
        step = self._frame.strides[self._kernel.index_operand][-1]
        return build.cast("index_cast", build.as_index(step), i64)

    def run(self) -> None:
        stages, is_shared = self._kernel.stages, self._frame.tile.k_cluster > 1
        for number, stage in enumerate(stages):
            merger = Merger.of(stage)
            given = [row.values(merger.parameters) for row in self._rows]
            cluster = Cluster(self._frame, merger, only_in_first=number == len(stages) - 1)
            states = self._own_states(stage, merger, given)
            for row, state, parameters in zip(self._rows, states, given, strict=True):
                if is_shared and stage.block:
                    state = cluster.combined(state, parameters)
                row.bind(state_leaves(number, stage.block), state[: len(stage.block)])
        is_first = build.compare("eq", self._frame.k_thread, 0) if is_shared else None
        for number, value in self._kernel.stores:
            self._steady.store(number, partial(self._result, value), is_first)

    def _result(self, value: Node, element: Element) -> Value:
        return self._rows[element[0]].values([value])[0]

    def _own_states(self, stage: Stage, merger: Merger, given: States) -> States:
        frame, length = self._frame, self._kernel.extents[-1]

        def fold(start: Value | None, end: Value | None = None) -> States:
            states = Block(frame, self._rows, start, end).fold(stage)
            return [merger.state(fields, is_empty=start is None) for fields in states]

        if length == 0:
            return fold(None)
        if frame.tile.k_cluster == 1 and self._kernel.extents[self._kernel.kept_count :] == (
            frame.tile.k_slice,
        ):
            return fold(build.as_index(0))
        empty, span = fold(None), frame.tile.turns * frame.tile.step
        sizes = [len(state) for state in empty]

        def with_block(start: Value, values: Sequence[Value]) -> list[Value]:
            states = fold(start, smaller(start + span, frame.k_end))
            return flattened(list(map(merger.merge, regrouped(values, sizes), states, given)))

        values = build.for_loop(frame.k_start, frame.k_end, span, flattened(empty), with_block)
        return regrouped(values, sizes)
