"""How values pass through `scf.if`, `scf.for` and `scf.while`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpfold.ir.dialects import scf
from warpfold.ir.value import Value

ControlOp = scf.IfOp | scf.ForOp | scf.WhileOp


class Carried(NamedTuple):
    """Results and block arguments, each of which holds one of the `givers`."""

    takers: Sequence[Value]
    givers: Sequence[Value]


def controls(operation: ControlOp) -> list[Value]:
    """The values that decide which way a thread goes."""
    if isinstance(operation, scf.WhileOp):
        return operation.before.entry.operations[-1].operands[:1]
    if isinstance(operation, scf.ForOp):
        return [operation.lower, operation.upper, operation.step]
    return [operation.condition]


def carried(operation: ControlOp) -> Iterator[Carried]:
    ends = [block.operations[-1].operands for block in operation.blocks]
    if isinstance(operation, scf.IfOp):
        yield from _by_position([operation.results], ends)
    elif isinstance(operation, scf.ForOp):
        takers = [operation.results, operation.body.arguments[1:]]
        yield from _by_position(takers, [operation.initial, *ends])
    else:
        (_, *passed), yielded = ends
        yield from _by_position([operation.before.arguments], [operation.initial, yielded])
        yield from _by_position([operation.results, operation.after.arguments], [passed])


def _by_position(takers: list[list[Value]], givers: list[list[Value]]) -> Iterator[Carried]:
    return map(Carried, zip(*takers, strict=True), zip(*givers, strict=True))
