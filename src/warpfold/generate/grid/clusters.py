"""Combines the states of the threads that share a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.grid.frame import Frame
from warpfold.generate.indices import split
from warpfold.generate.scope import Level, Scope
from warpfold.graph import ops
from warpfold.graph.functions import Function
from warpfold.graph.nodes import applies, find_leaves, leaves
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.core import Block, Region
from warpfold.ir.dialects import gpu, memref, wf
from warpfold.ir.types import WORKGROUP, MemRefType, i1
from warpfold.ir.value import Value, types_of
from warpfold.plan.stages import Stage, takes_states

_PLAIN: tuple[Function, ...] = (
    "add",
    "maximum",
    "minimum",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
)


class Merger(NamedTuple):
    """Merges a stage's states. A state is its fields, then whether it has any element.

    That flag is left out where the fold of nothing is sure to change nothing.
    """

    stage: Stage
    is_flagged: bool
    #: The scalars that `combine` reads, such as a number in a user's function.
    parameters: tuple[Node, ...]

    @classmethod
    def of(cls, stage: Stage) -> Merger:
        sides = zip(leaves("left", stage.block), leaves("right", stage.block), strict=True)
        pairs = zip(stage.combine, sides, strict=True)
        is_plain = all(
            any(applies(x, name) for name in _PLAIN) and x.args == args for x, args in pairs
        )
        parameters = tuple(find_leaves(stage.combine, "load"))
        return cls(stage, not is_plain or takes_states((stage,)), parameters)

    def state(self, fields: Sequence[Value], has_elements: Value | None) -> list[Value]:
        """None stands for a block that is sure to have elements."""
        if not self.is_flagged:
            return list(fields)
        return [*fields, build.constant(1, i1) if has_elements is None else has_elements]

    def merge(self, p: Sequence[Value], q: Sequence[Value], given: Sequence[Value]) -> list[Value]:
        def leaf(source: Node) -> Value:
            if (op := source.expect(ops.Leaf)).role == "load":
                return given[self.parameters.index(source)]
            value: Value = (p if op.role == "left" else q)[op.number]
            return value

        merged = Scope(None, Level.ELEMENT, (), leaf, {}).values(self.stage.combine)
        if not self.is_flagged:
            return merged
        triples = zip(merged, p, q, strict=False)
        fields = [build.select(q[-1], build.select(p[-1], new, b), a) for new, a, b in triples]
        return [*fields, p[-1] | q[-1]]

    def region(self, values: Sequence[Value]) -> Region:
        """The merge as a collective's region. Parameters follow the state: it cannot capture."""
        body, count = Block(types_of(values) * 2), len(values) - len(self.parameters)
        p, q = body.arguments[: len(values)], body.arguments[len(values) :]
        with build.at_end_of(body):
            build.emit(gpu.YieldOp([*self.merge(p[:count], q[:count], p[count:]), *p[count:]]))
        return Region(body)


def earlier_threads(
    frame: Frame,
    merger: Merger,
    start: Sequence[Value],
    own: Sequence[Value],
    given: Sequence[Value],
) -> list[Value]:
    """`start`, combined with the states of the threads before this one in its row.

    One scan serves all the rows of a workgroup: a flag marks where each begins.
    """
    is_head, count = build.compare("eq", frame.k_thread, 0), len(own)

    def chosen(condition: Value, a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
        return [build.select(condition, *pair) for pair in zip(a, b, strict=False)]

    values = [*chosen(is_head, merger.merge(start, own, given), own), *given, is_head]
    body = Block(types_of(values) * 2)
    p, q = body.arguments[: len(values)], body.arguments[len(values) :]
    with build.at_end_of(body):
        merged = merger.merge(p[:count], q[:count], q[count:-1])
        build.emit(gpu.YieldOp([*chosen(q[-1], q, merged), *q[count:-1], p[-1] | q[-1]]))
    is_narrow = frame.tile.k_cluster <= frame.kernel.warp_size
    scan = wf.SubgroupScanOp if is_narrow else wf.WorkgroupScanOp
    earlier = build.emit(scan(values, body=Region(body), first=values, uniform=True)).results
    return chosen(is_head, start, earlier)


class Cluster:
    """The lanes of a subgroup combine by shuffles, and subgroups through shared memory."""

    def __init__(self, frame: Frame, merger: Merger, *, only_in_first: bool) -> None:
        """With `only_in_first`, only the cluster's first thread needs the result."""
        self._frame, self._merger, self._only_in_first = frame, merger, only_in_first
        tile = frame.tile
        self._stride = 1 if tile.load_axis == "k" else tile.m_cluster
        self._lanes = min(max(frame.kernel.warp_size // self._stride, 1), tile.k_cluster)
        self._subgroups = tile.k_cluster // self._lanes
        self._buffers: list[Value] = []

    def combined(self, state: Sequence[Value], given: Sequence[Value]) -> list[Value]:
        values, merger = [*state, *given], self._merger
        if self._subgroups > 1 and self._frame.tile.m_cluster == 1:
            whole = wf.AllReduceOp(values, body=merger.region(values), uniform=True)
            return build.emit(whole).results[: len(state)]
        if self._lanes > 1:
            near = wf.SubgroupReduceOp(values, body=merger.region(values), uniform=True)
            near.cluster_size, near.cluster_stride = self._lanes, self._stride
            state = build.emit(near).results[: len(state)]
        return self._across_subgroups(state, given) if self._subgroups > 1 else list(state)

    def _across_subgroups(self, state: Sequence[Value], given: Sequence[Value]) -> list[Value]:
        frame, width = self._frame, self._frame.tile.m_cluster
        stored = [casts.to_stored(value) for value in state]
        if self._buffers:
            build.emit(gpu.BarrierOp())  # The row before this one is still being read.
        else:
            types = (
                MemRefType((self._subgroups * width,), x.element, space=WORKGROUP) for x in stored
            )
            self._buffers = [frame.function.add_buffer(type_, "partial") for type_ in types]
        subgroup, lane = split(frame.k_thread, self._lanes)
        with build.only_if(build.compare("eq", lane, 0)):
            for value, buffer in zip(stored, self._buffers, strict=True):
                build.emit(memref.StoreOp(value, buffer, subgroup * width + frame.m_thread))
        build.emit(gpu.BarrierOp())

        def partial(number: Value) -> list[Value]:
            slot = number * width + frame.m_thread
            loaded = (build.emit(memref.LoadOp(buffer, slot)).res for buffer in self._buffers)
            pairs = zip(loaded, state, strict=True)
            return [build.compare("ne", x, 0) if like.type == i1 else x for x, like in pairs]

        count = build.as_index(self._subgroups)
        if self._only_in_first:
            count = build.select(build.compare("eq", frame.k_thread, 0), count, 1)
        first, merge = partial(build.as_index(0)), self._merger.merge
        return build.for_loop(1, count, 1, first, lambda at, p: merge(p, partial(at), given))
