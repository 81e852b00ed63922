"""The last pass: removes the ops, carried values and buffers that nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import gpu, memref, scf, vector
from warpfold.ir.flow import reachable
from warpfold.ir.value import Value
from warpfold.lower.carried import ControlOp, carried, controls

#: These ops, and those of `arith` and `math`, matter only for their results.
_WITHOUT_EFFECTS = (
    *("arith.", "math.", "scf.", "func.call", "memref.load", "vector.load"),
    *("vector.extract", "vector.from_elements", "low_address"),
)

Node = Operation | Value


def remove_dead_code(body: Block, local_buffers: Sequence[Value] = ()) -> set[Node]:
    """Rewrite in place, and return what is live. A local buffer is live only if it is read."""
    graph = _Needs(set(local_buffers))
    graph.add_block(body, None)
    live = set(reachable(graph.roots, lambda node: graph.edges.get(node, ())))
    _sweep(body, live)
    return live


def _end(block: Block) -> Operation:
    return block.operations[-1]


class _Needs:
    def __init__(self, local_buffers: set[Value]) -> None:
        self._local_buffers = local_buffers
        self.roots: list[Node] = []
        self.edges: dict[Node, list[Node]] = defaultdict(list)

    def add_block(self, block: Block, parent: Operation | None) -> None:
        for operation in block.operations:
            if operation.name in ("scf.yield", "scf.condition"):
                continue
            needs = self.edges[operation]
            needs += [parent] if parent else []
            for result in operation.results:
                self.edges[result].append(operation)
            if isinstance(operation, ControlOp):
                self._add_control(operation)
            else:
                needs += operation.operands
                self._add_effect(operation)
            for inner in operation.blocks:
                self.add_block(inner, operation)

    def _add_effect(self, operation: Operation) -> None:
        is_store = isinstance(operation, memref.StoreOp | vector.StoreOp)
        if is_store and operation.operands[1] in self._local_buffers:
            self.edges[operation.operands[1]].append(operation)
        elif not (
            operation.name.startswith(_WITHOUT_EFFECTS)
            or isinstance(operation, gpu.GridIdOp | gpu.SubgroupIdOp)
        ):
            self.roots.append(operation)

    def _add_control(self, operation: ControlOp) -> None:
        self.edges[operation] += controls(operation)
        # A position is kept or dropped as a whole.
        for targets, sources in carried(operation):
            for value in targets:
                self.edges[value] += [*targets, *sources]


def _sweep(block: Block, live: set[Node]) -> None:
    block.operations = [x for x in block.operations if x in live or x.is_terminator]
    for operation in block.operations:
        for inner in operation.blocks:
            _sweep(inner, live)
        if isinstance(operation, ControlOp):
            _drop_carried(operation, live)


def _drop_carried(operation: ControlOp, live: set[Node]) -> None:
    def kept(values: Sequence[Value], deciders: Sequence[Value]) -> list[Value]:
        return [x for x, decider in zip(values, deciders, strict=True) if decider in live]

    def trim(owner: Operation, deciders: Sequence[Value]) -> None:
        """Drop the dead among the carried values, which are an op's last group of operands."""
        field = owner.operand_fields[-1]
        field.assign(owner, kept(field.values(owner), deciders))

    results = operation.results
    if isinstance(operation, scf.IfOp):
        for body in operation.blocks:
            trim(_end(body), results)
        is_idle = all(len(block.operations) == 1 for block in operation.else_body.blocks)
        if is_idle and live.isdisjoint(results):
            operation.else_body.blocks = []
    elif isinstance(operation, scf.ForOp):
        body = operation.body.entry
        trim(operation, results)
        trim(_end(body), results)
        body.arguments[1:] = kept(body.arguments[1:], results)
    else:
        before, after = operation.before.entry, operation.after.entry
        trim(operation, before.arguments)
        trim(_end(after), before.arguments)
        trim(_end(before), results)
        before.arguments = kept(before.arguments, before.arguments)
        after.arguments = kept(after.arguments, results)
    operation.results = kept(results, results)
