"""Branches and loops on values of the running kernel, as structured control flow.

`break`, `continue` and `return` become a number that each thread carries: the jump it is taking.
Whatever follows a possible jump is guarded by a test of that number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from warpfold.gpu.context import current
from warpfold.gpu.frontend import joins
from warpfold.gpu.frontend.joins import UNREAD, MismatchError, Unbound
from warpfold.gpu.variables import WEAK_BOOL, Variable, converted, describe, truth, weak_int
from warpfold.ir import build
from warpfold.ir.core import Block
from warpfold.ir.dialects import scf
from warpfold.ir.value import Value, types_of

#: Names that no Python variable can have.
RESULT, _JUMP = "<result>", "<jump>"

Step = Callable[[], None]
Templates = dict[str, Any]


class Jump(IntEnum):
    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


@dataclass
class State:
    """What is known at one point of a function."""

    names: dict[str, Any] = field(default_factory=lambda: {_JUMP: 0})
    #: The jumps that a thread may be taking.
    jumps: frozenset[Jump] = frozenset([Jump.NONE])

    def copy(self) -> State:
        return State(dict(self.names), self.jumps)

    def limit_to(self, jumps: Iterable[Jump]) -> None:
        self.jumps = frozenset(jumps)
        if len(self.jumps) == 1:
            self.names[_JUMP] = int(*self.jumps)

    def carried(self, name: str) -> Any:
        """The value that a later join must keep for a name."""
        if name == RESULT:
            return self.names[RESULT] if Jump.RETURN in self.jumps else UNREAD
        if name != _JUMP and self.jumps <= {Jump.RETURN}:
            return UNREAD
        missing = Unbound("is assigned on only some paths: give it a value before the `if`")
        return self.names.get(name, missing if Jump.NONE in self.jumps else UNREAD)


def condition(value: Any) -> Variable | bool:
    if isinstance(value, Variable) and value.shape:
        raise TypeError(f"{describe(value)} is not one condition: reduce it, or use np.where")
    return truth(value)


def _join(name: str, a: Any, b: Any) -> Any:
    try:
        return joins.join(a, b)
    except MismatchError as mismatch:
        if name == RESULT:
            raise TypeError(f"the result is {mismatch}") from None
        return Unbound(f"is {mismatch}")


def _flatten(templates: Templates, state: State) -> list[Value]:
    return [
        x for name, shape in templates.items() for x in joins.flatten(shape, state.carried(name))
    ]


def _unflatten(templates: Templates, values: Sequence[Value]) -> dict[str, Any]:
    remaining = iter(values)
    return {
        name: joins.unflatten(template, remaining, name)
        for name, template in templates.items()
        if template is not UNREAD
    }


class Paths:
    """The control flow of one call of a function."""

    def __init__(self) -> None:
        self.state = State()

    def jump(self, jump: Jump, result: Any = None) -> None:
        self.state.limit_to([jump])
        if jump == Jump.RETURN:
            self.state.names[RESULT] = result

    def result(self) -> Any:
        """What the function returns. Running off its end returns None."""
        returned = self.state.carried(RESULT)
        if Jump.NONE in self.state.jumps and returned is not UNREAD and returned is not None:
            raise TypeError("the function returns a value on only some paths")
        return None if returned is UNREAD else returned

    def branch(self, test: Any, then: Step, otherwise: Step) -> None:
        holds = condition(test)
        if isinstance(holds, bool):
            then() if holds else otherwise()
            return
        before, blocks, ends = self.state, (Block(), Block()), []
        for block, step in zip(blocks, (then, otherwise), strict=True):
            self.state = before.copy()
            with build.at_end_of(block):
                step()
            ends.append(self.state)
        templates = {}
        for name in ends[0].names | ends[1].names:
            values = [end.carried(name) for end in ends]
            # What the branch left alone is visible after it, whichever side still needs it.
            kept = before.names.get(name, UNREAD)
            is_kept = all(value is kept or value is UNREAD for value in values)
            templates[name] = kept if is_kept else _join(name, *values)
        for block, end in zip(blocks, ends, strict=True):
            with build.at_end_of(block):
                yielded = build.emit(scf.YieldOp(_flatten(templates, end))).values
        has_else = len(blocks[1].operations) > 1 or yielded
        branches = scf.IfOp(holds.value, types_of(yielded), *blocks[: 2 if has_else else 1])
        results = build.emit(branches).results
        self.state = State(_unflatten(templates, results), ends[0].jumps | ends[1].jumps)

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """A conditional expression."""
        inner = Paths()
        inner.branch(
            test,
            lambda: inner.jump(Jump.RETURN, then()),
            lambda: inner.jump(Jump.RETURN, otherwise()),
        )
        return inner.result()

    def unless_jumping(self, step: Step) -> None:
        """Take a step in the threads that are not taking a jump."""
        jumps = self.state.jumps

        def proceed() -> None:
            self.state.limit_to([Jump.NONE])
            step()

        if Jump.NONE in jumps:
            is_free = self.state.names[_JUMP] == 0
            self.branch(is_free, proceed, lambda: self.state.limit_to(jumps - {Jump.NONE}))

    def land(self, jump: Jump) -> None:
        """End a jump here, so that the threads which took it go on with the others."""
        state = self.state
        if jump in state.jumps:
            left = state.jumps - {jump} | {Jump.NONE}
            if len(left) > 1:
                number = state.names[_JUMP]
                state.names[_JUMP] = weak_int(
                    build.select((number == int(jump)).value, 0, number.value)
                )
            state.limit_to(left)

    def counted_loop(
        self, bounds: Sequence[Value], assigned: set[str], turn: Callable[[Variable], None]
    ) -> None:
        """A loop with no `break` or `return` in it."""

        def attempt(templates: Templates, before: State) -> Callable[[], list[Value]]:
            loop = scf.ForOp(bounds[0], bounds[1], bounds[2], _flatten(templates, before))
            counter, *carried = loop.body.arguments
            self.state = State(before.names | _unflatten(templates, carried))
            with build.at_end_of(loop.body):
                turn(weak_int(counter))
                self.land(Jump.CONTINUE)
            return lambda: self._close(loop, loop.body.entry, templates)

        self._loop(assigned, attempt)

    def conditional_loop(self, test: Callable[[], Any], assigned: set[str], turn: Step) -> None:
        jumps, can_end = {Jump.NONE}, True

        def attempt(templates: Templates, before: State) -> Callable[[], list[Value]]:
            nonlocal can_end
            loop = scf.WhileOp(_flatten(templates, before))
            self.state = State(before.names | _unflatten(templates, loop.before.arguments))
            with build.at_end_of(loop.before):
                holds = None

                def tested() -> Any:
                    nonlocal holds
                    holds = condition(test())
                    return holds

                goes_on = self.choose(self.state.names[_JUMP] == 0, tested, lambda: False)
                can_end = holds is not True
                build.emit(
                    scf.ConditionOp(converted(goes_on, WEAK_BOOL).value, loop.before.arguments)
                )
            self.state = State(before.names | _unflatten(templates, loop.after.arguments))
            self.state.limit_to([Jump.NONE])
            with build.at_end_of(loop.after):
                turn()
                self.land(Jump.CONTINUE)
            jumps.update(self.state.jumps)
            return lambda: self._close(loop, loop.after.entry, templates)

        self._loop(assigned, attempt)
        self.state.limit_to(jumps if can_end else jumps - {Jump.NONE})
        self.land(Jump.BREAK)

    def _close(
        self, loop: scf.ForOp | scf.WhileOp, body: Block, templates: Templates
    ) -> list[Value]:
        with build.at_end_of(body):
            build.emit(scf.YieldOp(_flatten(templates, self.state)))
        return build.emit(loop).results

    def _loop(
        self, assigned: set[str], attempt: Callable[[Templates, State], Callable[[], list[Value]]]
    ) -> None:
        """Compile the body again until what it carries stops changing type.

        `total = 0.0` before a loop that adds float32 to it makes `total` float32, as in Python.
        """
        before, function = self.state, current().function
        arguments = set(function.body.arguments)
        templates = {x: joins.loop_template(before.names[x]) for x in before.names if x in assigned}
        templates |= {_JUMP: 0, RESULT: UNREAD}
        while True:
            with build.at_end_of(trial := Block()):
                close = attempt(templates, before)
                wider = {x: _join(x, old, self.state.carried(x)) for x, old in templates.items()}
                if all(wider[name] is templates[name] for name in templates):
                    results = close()
                    break
            templates = wider
            for buffer in set(function.body.arguments) - arguments:
                function.remove_buffer(buffer)
        build.insertion_block().operations += trial.operations
        inside = Unbound("is first assigned inside a loop: give it a value before the loop")
        names = dict.fromkeys(assigned, inside) | before.names | _unflatten(templates, results)
        self.state = State(names)
