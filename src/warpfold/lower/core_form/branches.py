"""A region of several blocks as `scf.if` and `scf.while`.

Each thread holds the number of the block that it goes to next. The blocks come in the order of
`flow.schedule`, each under a test of that number, so threads meet again where they do on the
simulator. A block that is the only place left to go needs no test.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence

from warpfold.ir import build, flow, limits
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import cf, scf
from warpfold.ir.dialects.cf import JumpOp
from warpfold.ir.types import Type, i32
from warpfold.ir.value import Value, types_of
from warpfold.lower.errors import LoweringError

#: A block, or None for the way out of the region.
Target = Block | None
#: Each is a value of the region, an argument on its way to a target, or `_NEXT`.
Variables = dict[Hashable, Value]

_NEXT = "next"


class UnsetOp(Operation):
    """A value of any type that no thread will look at. It never leaves this package."""

    def __init__(self, type_: Type) -> None:
        self.name = "unset"
        super().__init__((), [type_])


def unset(type_: Type) -> Value:
    return build.emit(UnsetOp(type_)).result


def equals(selector: Value, case: int) -> Value:
    return build.compare("eq", selector, case)


class Graph:
    """`copy_block` emits all of a block but its terminator, reading and adding to `values`."""

    def __init__(
        self, region: Region, values: dict[Value, Value], copy_block: Callable[[Block], None]
    ) -> None:
        try:
            self._schedule = flow.schedule(region)
        except RecursionError:
            message = f"loops nest deeper than the limit of {limits.NESTING}; flatten some of them"
            raise LoweringError(message, region.entry.operations[-1].location) from None
        blocks = flow.blocks_of(self._schedule)
        self._numbers: dict[Target, int] = {x: at for at, x in enumerate([*blocks, None])}
        self._values, self._copy_block = values, copy_block
        homes = {value: block for block in blocks for value in block.values}
        #: What each block uses of the others' values, and what the others use of its own.
        self._imports: dict[Block, dict[Value, None]] = {block: {} for block in blocks}
        self._exports: dict[Block, dict[Value, None]] = {block: {} for block in blocks}
        for block in blocks:
            for value in (x for operation in Region(block).walk() for x in operation.operands):
                if (home := homes.get(value, block)) is not block:
                    self._imports[block][value] = self._exports[home][value] = None

    def emit(self, arguments: Sequence[Value], result_types: Sequence[Type]) -> list[Value]:
        entry = flow.blocks_of(self._schedule)[0]
        variables: Variables = {(entry, at): value for at, value in enumerate(arguments)}
        self._follow(self._schedule, variables, {entry})
        return _read(variables, {(None, at): type_ for at, type_ in enumerate(result_types)})

    def _follow(self, schedule: flow.Schedule, variables: Variables, pending: set[Target]) -> None:
        """`pending` holds every target that some thread may be waiting at."""
        for step in schedule:
            blocks = flow.blocks_of([step])
            run = functools.partial(self._step, step, pending.intersection(blocks))
            if pending.issubset(blocks):
                run(variables)
            else:
                # No thread waits at an earlier block, unless it is to repeat a loop around this.
                first, last = self._numbers[blocks[0]], self._numbers[blocks[-1]]
                at = variables[_NEXT]
                is_here = equals(at, first) if first == last else (at >= first) & (at <= last)
                _guarded(is_here, variables, self._assigned(blocks), run)
            pending.update(target for block in blocks for target in _targets(block))
            pending.difference_update(blocks)

    def _step(
        self, step: Block | flow.Schedule, entries: set[Target], variables: Variables
    ) -> None:
        if isinstance(step, Block):
            self._visit(step, variables)
            return
        blocks = flow.blocks_of(step)
        head, assigned = blocks[0], self._assigned(blocks)
        # Where every thread enters at the head, a turn needs nothing else of the one before.
        carried = _incoming(head) if entries == {head} else assigned
        loop = scf.WhileOp(_read(variables, carried))
        loop.set_results(list(assigned.values()))
        loop.after.blocks = [Block(list(assigned.values()))]
        with build.at_end_of(loop.before):
            variables.update(zip(carried, loop.before.arguments, strict=True))
            self._follow(step, variables, {head, *entries})
            repeats = equals(variables[_NEXT], self._numbers[head])
            build.emit(scf.ConditionOp(repeats, _read(variables, assigned)))
        with build.at_end_of(loop.after):
            passed = dict(zip(assigned, loop.after.arguments, strict=True))
            build.emit(scf.YieldOp(_read(passed, carried)))
        variables.update(zip(assigned, build.emit(loop).results, strict=True))

    def _assigned(self, blocks: Sequence[Block]) -> dict[Hashable, Type]:
        assigned: dict[Hashable, Type] = {_NEXT: i32}
        for block in blocks:
            assigned.update({value: value.type for value in self._exports[block]})
            for target, passed in _edges(block):
                assigned.update({(target, at): x.type for at, x in enumerate(passed)})
        return assigned

    def _visit(self, block: Block, variables: Variables) -> None:
        values, end = self._values, block.operations[-1]
        incoming = _read(variables, _incoming(block))
        values.update(zip(block.arguments, incoming, strict=True))
        values.update({value: variables[value] for value in self._imports[block]})
        self._copy_block(block)
        variables.update({value: values[value] for value in self._exports[block]})
        with build.located(end.location):
            (default, *others), conditions = _edges(block), self._conditions(end)
            sent = self._sent(*default)
            for edge, is_taken in zip(others, conditions, strict=True):
                for key, value in self._sent(*edge).items():
                    sent[key] = build.select(is_taken, value, sent[key]) if key in sent else value
        variables.update(sent)

    def _sent(self, target: Target, passed: Sequence[Value]) -> Variables:
        sent: Variables = {(target, at): self._values[x] for at, x in enumerate(passed)}
        sent[_NEXT] = build.constant(self._numbers[target], i32)
        return sent

    def _conditions(self, end: Operation) -> list[Value]:
        """When each edge but the first is taken."""
        if isinstance(end, cf.SwitchOp):
            return [equals(self._values[end.flag], case) for case in end.cases]
        return [self._values[end.condition]] if isinstance(end, cf.CondBranchOp) else []


def _edges(block: Block) -> list[tuple[Target, list[Value]]]:
    """Each target with its arguments. The one that is taken when no condition holds is first."""
    end = block.operations[-1]
    if not isinstance(end, JumpOp):
        return [(None, end.operands)]
    edges: list[tuple[Target, list[Value]]] = list(zip(end.successors, end.passed, strict=True))
    return edges[::-1] if isinstance(end, cf.CondBranchOp) else edges


def _incoming(block: Block) -> dict[Hashable, Type]:
    return {(block, at): x.type for at, x in enumerate(block.arguments)}


def _targets(block: Block) -> list[Target]:
    return [target for target, _ in _edges(block)]


def _read(variables: Variables, types: dict[Hashable, Type]) -> list[Value]:
    return [variables[key] if key in variables else unset(type_) for key, type_ in types.items()]


def _guarded(
    condition: Value,
    variables: Variables,
    assigned: dict[Hashable, Type],
    run: Callable[[Variables], None],
) -> None:
    old, then_body, else_body = _read(variables, assigned), Block(), Block()
    with build.at_end_of(then_body):
        run(variables)
        build.emit(scf.YieldOp(_read(variables, assigned)))
    with build.at_end_of(else_body):
        build.emit(scf.YieldOp(old))
    branch = build.emit(scf.IfOp(condition, types_of(old), then_body, else_body))
    variables.update(zip(assigned, branch.results, strict=True))
