"""How values pass through `scf.if`, `scf.for` and `scf.while`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from warpfold.ir.dialects import scf
from warpfold.ir.flow import reachable
from warpfold.ir.value import Value

ControlOp = scf.IfOp | scf.ForOp | scf.WhileOp


class Flow(NamedTuple):
    """Each of `targets` depends on each of `sources`."""

    targets: Sequence[Value]
    sources: Sequence[Value]


def dependents(starts: Iterable[Value], flows: Iterable[Flow]) -> set[Value]:
    """These values, and all that they flow into."""
    following: dict[Value, list[Value]] = defaultdict(list)
    for targets, sources in flows:
        for source in sources:
            following[source] += targets
    return set(reachable(starts, following.__getitem__))


def controls(operation: ControlOp) -> list[Value]:
    """The values that decide which way a thread goes."""
    if isinstance(operation, scf.WhileOp):
        return operation.before.entry.operations[-1].operands[:1]
    if isinstance(operation, scf.ForOp):
        return [operation.lower, operation.upper, operation.step]
    return [operation.condition]


def carried(operation: ControlOp) -> Iterator[Flow]:
    """For each value that the op carries: the results and arguments that hold it, and whence."""
    ends = [block.operations[-1].operands for block in operation.blocks]
    if isinstance(operation, scf.IfOp):
        yield from _by_position([operation.results], ends)
    elif isinstance(operation, scf.ForOp):
        targets = [operation.results, operation.body.arguments[1:]]
        yield from _by_position(targets, [operation.initial, *ends])
    else:
        (_, *passed), yielded = ends
        yield from _by_position([operation.before.arguments], [operation.initial, yielded])
        yield from _by_position([operation.results, operation.after.arguments], [passed])


def _by_position(targets: list[list[Value]], sources: list[list[Value]]) -> Iterator[Flow]:
    return map(Flow, zip(*targets, strict=True), zip(*sources, strict=True))
