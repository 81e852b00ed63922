"""Shows standard WGSL that all the threads of a workgroup take one way to each barrier.

Its analysis distrusts whatever comes from a thread's own id, from a subgroup, or from memory that
the kernel can write. A condition of that kind goes through `workgroupUniformLoad`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import cf, gpu, scf
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.types import i32
from warpfold.ir.value import Value
from warpfold.lower.emulation.loops import as_while_loop
from warpfold.lower.rewrite import rewrite

_OWN_TO_A_THREAD = ("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_", "gpu.shuffle")


def _controls(operation: Operation) -> Sequence[Value]:
    if isinstance(operation, scf.WhileOp):
        return operation.before.exits[0].operands[:1]
    return operation.operands[: 3 if isinstance(operation, scf.ForOp) else 1]


def _flows(operation: Operation) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Some values, and those that depend on them."""
    if not isinstance(operation, scf.IfOp | scf.ForOp | scf.WhileOp):
        yield operation.operands, operation.results
        return
    regions = [x for x in operation.regions if x.blocks]
    inside = [x for region in regions for x in region.arguments]
    yield _controls(operation), [*inside, *operation.results]
    count = len(operation.results)
    if isinstance(operation, scf.WhileOp):
        before, after = operation.before, operation.after
        givers = [operation.initial, after.exits[0].operands]
        for *sources, target in zip(*givers, before.arguments, strict=True):
            yield sources, [target]
        givers, takers = [before.exits[0].operands[1:]], [after.arguments, operation.results]
    elif isinstance(operation, scf.ForOp):
        givers = [operation.initial, operation.body.exits[0].operands]
        takers = [inside[1:], operation.results]
    else:
        givers, takers = [x.exits[0].operands for x in regions], [operation.results]
    for at in range(count):
        yield [x[at] for x in givers], [x[at] for x in takers]


def _distrusted(kernel: gpu.FuncOp) -> set[Value]:
    operations = list(kernel.walk())
    found = {y for x in operations if x.name.startswith(_OWN_TO_A_THREAD) for y in x.results}
    found |= {x.base for x in operations if isinstance(x, AccessOp) and x.writes}
    found |= set(kernel.shared_buffers)
    flows, count = [flow for x in operations for flow in _flows(x)], 0
    while count < len(found):
        count = len(found)
        for sources, targets in flows:
            if not found.isdisjoint(sources):
                found.update(targets)
    return found


def _agreed(condition: Value) -> Value:
    own = build.cast("extui", condition, i32)
    shared = build.emit(gpu.AllReduceOp(own, "or", uniform=True)).res
    message = "in standard WGSL, all threads must agree on each condition around a barrier"
    build.emit(cf.AssertOp(build.compare("eq", own, shared), message))
    return build.compare("ne", shared, 0)


def prove_barriers_uniform(kernel: gpu.FuncOp) -> None:
    distrusted = _distrusted(kernel)
    doubted = {
        x
        for x in kernel.walk()
        if isinstance(x, scf.IfOp | scf.ForOp | scf.WhileOp)
        and not distrusted.isdisjoint(_controls(x))
        and any(isinstance(inner, gpu.BarrierOp) for inner in x.walk())
    }

    def prove(operation: Operation) -> Sequence[Value] | None:
        if operation not in doubted:
            return None
        doubted.remove(operation)
        if isinstance(operation, scf.IfOp):
            operation.condition = _agreed(operation.condition)
            return build.emit(operation).results
        # Threads may count differently and still go round equally often.
        loop = (
            as_while_loop(operation) if isinstance(operation, scf.ForOp) else build.emit(operation)
        )
        test = loop.regions[0].entry
        end = test.operations.pop()
        with build.at_end_of(test):
            end.operands[0] = _agreed(end.operands[0])
            build.emit(end)
        return loop.results[len(loop.results) - len(operation.results) :]

    rewrite(kernel, [prove])
