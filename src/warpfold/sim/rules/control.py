"""`scf`, `cf`, `async` and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from warpfold.ir.dialects import async_, cf, func, scf
from warpfold.ir.literals import SymbolPath
from warpfold.sim import numbers
from warpfold.sim.lanes import Array, Lanes, as_signed, choose_each, with_taints
from warpfold.sim.machine import Machine, StallWatch, rule

#: What a function that is only declared does, by its name: (machine, call, *arguments) -> results.
RUNTIME_FUNCTIONS: dict[str, Callable[..., Sequence[Lanes] | None]] = {}


def _updated(
    machine: Machine, active: Array, new: Sequence[Lanes], old: Sequence[Lanes]
) -> list[Lanes]:
    return list(new) if active is machine.mask else choose_each(active, new, old)


def _only_computes(branches: scf.IfOp) -> bool:
    return all(
        isinstance(x, scf.IfOp | scf.YieldOp)
        or x.name.startswith(("arith.", "math.", "affine.", "ub."))
        for x in branches.walk()
    )


@rule(scf.IfOp)
def _if(machine: Machine, operation: scf.IfOp, condition: Lanes) -> list[Lanes]:
    # `if other > best: best = other` is a select: an invalid `other` spoils only its results.
    is_select = condition.taint is not None and _only_computes(operation)
    holds = condition.data if is_select else machine.sound(condition)
    outcomes = []
    for region, taken in zip(operation.regions, (holds, ~holds), strict=True):
        if region.blocks and (active := machine.narrowed(machine.mask, taken)) is not None:
            outcomes.append(machine.run(region, (), active))
    results = choose_each(holds, *outcomes) if len(outcomes) == 2 else next(iter(outcomes), [])
    if is_select:
        return [with_taints(x.data, [x, condition], is_elementwise=True) for x in results]
    return results


def _case_numbers(selector: Array, cases: Sequence[int]) -> Array:
    """Which case each thread takes, from 1. The default is 0."""
    taken = np.zeros(len(selector), int)
    for number, case in enumerate(cases, 1):
        taken[selector == case] = number
    return taken


@rule(scf.IndexSwitchOp)
def _index_switch(machine: Machine, operation: scf.IndexSwitchOp, selector: Lanes) -> list[Lanes]:
    taken = _case_numbers(machine.sound(selector), operation.cases)
    results: list[Lanes] = []
    for number, region in enumerate(operation.regions):
        if (active := machine.narrowed(machine.mask, taken == number)) is not None:
            yielded = machine.run(region, (), active)
            results = choose_each(active, yielded, results) if results else yielded
    return results


@rule(scf.ExecuteRegionOp)
def _execute_region(machine: Machine, operation: scf.ExecuteRegionOp) -> list[Lanes]:
    return machine.run(operation.body, (), machine.mask)


@rule(async_.ExecuteOp)
def _task(machine: Machine, operation: async_.ExecuteOp, *_: Lanes) -> list[Lanes]:
    """A task ends before the next op starts, so an `!async.value` is just what it holds."""
    machine.on_host()
    outputs = machine.run(operation.body, machine.get(operation.inputs), machine.mask)
    return [Lanes(np.zeros(1, bool)), *outputs]


@rule(async_.AwaitOp)
def _await(machine: Machine, operation: async_.AwaitOp, awaited: Lanes) -> list[Lanes]:
    machine.on_host()
    return [awaited] * len(operation.results)


@rule(scf.ForOp)
def _for(machine: Machine, operation: scf.ForOp, *operands: Lanes) -> list[Lanes]:
    counter, upper, step = map(machine.sound, operands[:3])
    element, sign = operation.lower.element, "u" if operation.is_unsigned else "s"
    is_stuck = numbers.compare(f"{sign}le", element, step, np.zeros_like(step))
    machine.forbid(is_stuck, "other", "{0} starts a loop whose step is not positive")
    carried = list(operands[3:])
    active = machine.narrowed(machine.mask, numbers.compare(f"{sign}lt", element, counter, upper))
    while active is not None:
        yielded = machine.run(operation.body, [Lanes(counter), *carried], active)
        carried = _updated(machine, active, yielded, carried)
        # By the distance left, so that a counter near the top of its type does not wrap.
        left = numbers.apply("arith.subi", element, upper, counter)
        active = machine.narrowed(active, numbers.compare("ult", element, step, left))
        counter = numbers.apply("arith.addi", element, counter, step)
    return carried


@rule(scf.WhileOp)
def _while(machine: Machine, operation: scf.WhileOp, *initial: Lanes) -> list[Lanes]:
    outer, watch = machine.mask, StallWatch(machine, operation)
    active, carried = outer, list(initial)
    results: list[Lanes] = []
    while True:
        watch.turn(active, carried)
        condition, *passed = machine.run(operation.before, carried, active)
        results = _updated(machine, active, passed, results)
        staying = machine.narrowed(active, machine.sound(condition, active))
        if staying is None:
            return results
        active, carried = staying, machine.run(operation.after, passed, staying)


@rule(cf.BranchOp)
def _branch(machine: Machine, operation: cf.BranchOp, *arguments: Lanes) -> Lanes:
    return Lanes(np.zeros(1, int))


@rule(cf.CondBranchOp)
def _conditional_branch(
    machine: Machine, operation: cf.CondBranchOp, condition: Lanes, *arguments: Lanes
) -> Lanes:
    return Lanes(np.where(machine.sound(condition), 0, 1))


@rule(cf.SwitchOp)
def _switch(machine: Machine, operation: cf.SwitchOp, flag: Lanes, *arguments: Lanes) -> Lanes:
    selector = as_signed(machine.sound(flag), operation.flag.element)
    return Lanes(_case_numbers(selector, operation.cases))


@rule(cf.AssertOp)
def _assert(machine: Machine, operation: cf.AssertOp, condition: Lanes) -> None:
    if (place := machine.first_active(~machine.sound(condition))) is not None:
        machine.fault("other", f"assertion failed in {{0}}: {operation.message}", place)


@rule(func.CallOp)
def _call(machine: Machine, operation: func.CallOp, *arguments: Lanes) -> Sequence[Lanes] | None:
    callee = machine.program.targets[operation]
    assert isinstance(callee, func.FuncOp)
    if callee.body.blocks:
        frame, machine.values = machine.values, {}
        results = machine.run(callee.body, arguments, machine.mask)
        machine.values = frame
        return results
    if callee.sym_name not in RUNTIME_FUNCTIONS:
        name = SymbolPath((callee.sym_name,))
        machine.fault("other", f"{name} has no body, and is not a function that warpfold provides")
    return RUNTIME_FUNCTIONS[callee.sym_name](machine, operation, *arguments)
