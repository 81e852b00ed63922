"""Estimates what a pass costs: its instructions, its state and its time."""

from __future__ import annotations

import functools
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import postorder
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import Stage, Store, carries, expressions, sweeps
from warpfold.reducers.algebra import Carry, Fold

# Rough instruction counts of the ops that take many.
_COSTS = {
    **dict.fromkeys(("divide", "sqrt"), 6),
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh"), 25),
    **dict.fromkeys(("arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "hypot"), 50),
    **dict.fromkeys(("arcsinh", "arccosh", "arctanh", "cbrt", "logaddexp", "logaddexp2"), 70),
    **dict.fromkeys(("sin", "cos", "tan", "power", "remainder", "fmod", "floor_divide"), 150),
    **dict.fromkeys(("erf", "erfc"), 90),
    **dict.fromkeys(("gcd", "lcm"), 150),
}
# A division of integers of up to 32 bits is one of floats, with the conversions there and back.
_NARROW_DIVISION = 12


class Work(NamedTuple):
    #: Roughly, instructions for each element.
    cost: int
    sweep_count: int
    #: The size of one lane's accumulators, in the sweep where they are largest.
    accumulator_bytes: int
    #: The size of one position's state, with the carries of scans.
    state_bytes: int
    #: The instructions to combine the states of all the scans once; 0 if there are none.
    scan_cost: int


@functools.lru_cache(maxsize=256)
def work_of(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> Work:
    groups = [[Fold.of(source) for source in group] for stage in stages for group in sweeps(stage)]
    cost = 0
    for group in groups:
        cost += _cost([x for fold in group for x in (*fold.term, *fold.step)])
    cost += _cost([value for stage in stages for _, value in stage.stores])
    each = [sum(x.dtype.itemsize for fold in group for x in fold.identity) for group in groups]
    scans = [Carry.of(carry) for stage in stages for carry in carries(stage)]
    carried = sum(x.dtype.itemsize for scan in scans for x in scan.start)
    return Work(
        cost=cost or _cost(expressions(stages, stores)),
        sweep_count=len(groups),
        accumulator_bytes=max([*each, 1]) + carried,
        state_bytes=sum(x.dtype.itemsize for stage in stages for x in stage.block) + carried,
        scan_cost=_cost([x for scan in scans for x in scan.combine]),
    )


def effort_of(nest: Nest) -> int:
    """How long a pass takes, in the time of reading that many bytes."""
    # Two instructions for each element take about as long as reading one more byte of it.
    each = max(nest.fetched_bytes, work_of(nest.stages, nest.stores).cost // 2)
    return nest.m * max(nest.k, 1) * each


def is_worth_threads(nest: Nest, schedule: Schedule) -> bool:
    return effort_of(nest) >= 2 * schedule.effort_per_thread


def _cost(roots: list[Node]) -> int:
    """The instructions in these expressions. Fields of earlier folds count as ready."""

    def operands(source: Node) -> Nodes:
        if isinstance(source.op, ops.Carry):
            return Carry.of(source).term + Carry.of(source).combine
        return () if isinstance(source.op, ops.Field) else source.args

    return sum(instructions_of(source) for source in postorder(roots, operands) if source.args)


def instructions_of(source: Node) -> int:
    match source.op:
        case ops.Elementwise(function):
            return _NARROW_DIVISION if is_narrow_division(source) else _COSTS.get(function, 1)
        case ops.Gather() | ops.Indirect():
            return 16  # A load for each lane.
        case ops.Scan():
            return _COSTS["exp"]
    return 0 if isinstance(source.op, ops.View | ops.Constant) else 1


def is_narrow_division(source: Node) -> bool:
    """Whether it is a quotient or remainder of integers that a float holds with bits to spare."""
    match source.op:
        case ops.Elementwise("remainder" | "fmod" | "floor_divide"):
            return source.dtype.kind in "iu" and source.dtype.itemsize <= 4
    return False


def is_costly(source: Node) -> bool:
    """Whether reading the node's result from memory is quicker than computing it."""
    return instructions_of(source) >= _COSTS["exp"]


def is_slower_than_cache(source: Node) -> bool:
    """The same, where the result is still in the second-level cache."""
    return instructions_of(source) >= _COSTS["divide"]
