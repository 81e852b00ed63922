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
from warpfold.lower.carried import ControlOp, Flow, carried, controls, dependents
from warpfold.lower.emulation.loops import as_while_loop
from warpfold.lower.rewrite import rewrite

_OWN_TO_A_THREAD = ("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_", "gpu.shuffle", "wf.ballot")


def _flows(operation: Operation) -> Iterator[Flow]:
    if not isinstance(operation, ControlOp):
        yield Flow(operation.results, operation.operands)
        return
    inside = [x for block in operation.blocks for x in block.arguments]
    yield Flow([*inside, *operation.results], controls(operation))
    yield from carried(operation)


def _non_uniform(kernel: gpu.FuncOp) -> set[Value]:
    """The values that WGSL's analysis takes to differ between threads."""
    operations = list(kernel.walk())
    starts = [y for x in operations if x.name.startswith(_OWN_TO_A_THREAD) for y in x.results]
    starts += (x.base for x in operations if isinstance(x, AccessOp) and x.writes)
    return dependents([*starts, *kernel.shared_buffers], (y for x in operations for y in _flows(x)))


def _as_uniform(condition: Value) -> Value:
    own = build.cast("extui", condition, i32)
    shared = build.emit(gpu.AllReduceOp(own, "or", uniform=True)).res
    message = "in standard WGSL, all threads must agree on each condition around a barrier"
    build.emit(cf.AssertOp(build.compare("eq", own, shared), message))
    return build.compare("ne", shared, 0)


def prove_barriers_uniform(kernel: gpu.FuncOp) -> None:
    non_uniform = _non_uniform(kernel)
    unproven = {
        x
        for x in kernel.walk()
        if isinstance(x, ControlOp)
        and not non_uniform.isdisjoint(controls(x))
        and any(isinstance(inner, gpu.BarrierOp) for inner in x.walk())
    }

    def prove(operation: Operation) -> Sequence[Value] | None:
        if operation not in unproven:
            return None
        unproven.remove(operation)
        if isinstance(operation, scf.IfOp):
            operation.condition = _as_uniform(operation.condition)
            return build.emit(operation).results
        # Threads may count differently and still go round equally often.
        loop = (
            as_while_loop(operation) if isinstance(operation, scf.ForOp) else build.emit(operation)
        )
        test = loop.regions[0].entry
        end = test.operations.pop()
        with build.at_end_of(test):
            end.operands[0] = _as_uniform(end.operands[0])
            build.emit(end)
        return loop.results[len(loop.results) - len(operation.results) :]

    rewrite(kernel, [prove])
