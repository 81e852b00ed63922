"""Which of the values that a loop carries can change what it does."""

from __future__ import annotations

from collections import defaultdict

from warpfold.ir.dialects import scf
from warpfold.ir.flow import reachable
from warpfold.ir.value import Value


def steering(loop: scf.WhileOp) -> list[bool]:
    """For each carried value, whether it affects more than arithmetic and the loop's results."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    parents = {end: x for x in loop.walk() for region in x.regions for end in region.exits}
    for operation in (*loop.before.walk(), *loop.after.walk()):
        operands, parent = operation.operands, parents.get(operation)
        if operation.name.startswith(("arith.", "math.")):
            for result in operation.results:
                sources[result] += operands
            continue
        targets: list[Value] = []
        if isinstance(parent, scf.IfOp):
            targets = parent.results
        elif parent is loop:
            is_test = isinstance(operation, scf.ConditionOp)
            targets = (loop.after if is_test else loop.before).arguments
        acted_on = len(operands) - len(targets)
        pending += operands[:acted_on]
        for target, operand in zip(targets, operands[acted_on:], strict=True):
            sources[target].append(operand)
    steers = set(reachable(pending, sources.__getitem__))
    return [x in steers for x in loop.before.arguments]
