"""Compiles the statements of one call of a function."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from warpfold.gpu.context import current
from warpfold.gpu.frontend.builtins import Range, unrolled
from warpfold.gpu.frontend.expressions import OPERATORS, Expressions, store
from warpfold.gpu.frontend.paths import Jump, condition
from warpfold.gpu.variables import WEAK_BOOL, Variable, as_index, converted, weak_int
from warpfold.ir import build
from warpfold.ir.dialects import cf

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _own_nodes(roots: Iterable[ast.AST], closed: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The nodes under these, without the insides of inner scopes or of `closed` nodes."""
    for node in roots:
        yield node
        if not isinstance(node, _SCOPES + closed):
            yield from _own_nodes(ast.iter_child_nodes(node), closed)


def assigned_names(roots: Iterable[ast.AST]) -> set[str]:
    nodes = list(_own_nodes(roots))
    names = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    return names | {x.name for x in nodes if isinstance(x, ast.FunctionDef)}


def _may_leave_early(loop: ast.For) -> bool:
    breaks = any(isinstance(x, ast.Break) for x in _own_nodes(loop.body, (ast.For, ast.While)))
    return breaks or any(isinstance(x, ast.Return) for x in _own_nodes(loop.body))


def _ends_in_jump(body: Sequence[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], _JUMPS)


class Statements(Expressions):
    def run(self, body: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(body):
            rest = body[at + 1 :]
            with self.at(statement):
                if isinstance(statement, ast.If) and _ends_in_jump(statement.body):
                    # What follows is the `else`, and needs no test of its own.
                    return self._if(statement.test, statement.body, [*statement.orelse, *rest])
                self._execute(statement)
                if rest and self.paths.state.jumps != {Jump.NONE}:
                    return self.paths.unless_jumping(lambda: self.run(rest))  # noqa: B023
        return None

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                given = self.value(value)
                for target in targets:
                    self.assign(target, given)
            case ast.AnnAssign(target, _, value):
                if value:
                    self.assign(target, self.value(value))
            case ast.AugAssign(ast.Subscript(owner, key), op, value):
                array, index = self.value(owner), self.value(key)
                store(array, index, OPERATORS[type(op)](array[index], self.value(value)))
            case ast.AugAssign(target, op, value):
                self.assign(target, OPERATORS[type(op)](self.value(target), self.value(value)))
            case ast.If(test, then, otherwise):
                self._if(test, then, otherwise)
            case ast.While(test, body, []):
                names = assigned_names(body)
                self.paths.conditional_loop(lambda: self.value(test), names, lambda: self.run(body))
            case ast.For(_, source, _, []):
                items = self.value(source)
                if isinstance(items, range | Range):
                    self._count(statement, items)
                else:
                    self._unroll(statement, items)
            case ast.While() | ast.For():
                raise TypeError("a loop's `else` is not supported in a kernel")
            case ast.Return(value):
                result = value and self.value(value)
                if result is not None and current().depth == 1:
                    raise TypeError("a kernel returns nothing: store its results to an array")
                self.paths.jump(Jump.RETURN, result)
            case ast.Break():
                self.paths.jump(Jump.BREAK)
            case ast.Continue():
                self.paths.jump(Jump.CONTINUE)
            case ast.Assert(test, message):
                self._assert(test, message)
            case ast.FunctionDef(name, _, _, []):
                self.paths.state.names[name] = self.closure(statement)
            case ast.Pass():
                pass
            case _:
                self.refuse(statement)

    def _if(self, test: ast.expr, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]) -> None:
        self.paths.branch(self.value(test), lambda: self.run(then), lambda: self.run(otherwise))

    def _assert(self, test: ast.expr, message: ast.expr | None) -> None:
        holds = condition(self.value(test))
        if holds is not True:
            text = self.value(message) if message else ast.unparse(test)
            if not isinstance(text, str):
                raise TypeError("an assert's message must be constant text")
            build.emit(cf.AssertOp(converted(holds, WEAK_BOOL).value, text))

    def _count(self, loop: ast.For, bounds: range | Range) -> None:
        """A `for` over a range. A step that is known only at run time must be positive."""
        start, stop, step = bounds.start, bounds.stop, bounds.step
        is_falling = not isinstance(step, Variable) and step < 0
        if not isinstance(step, Variable) and step == 0:
            raise ValueError("the step of a range must not be zero")
        start, stop, step = (weak_int(as_index(x)) for x in (start, stop, step))
        names = assigned_names([loop.target, *loop.body])

        def turn(counter: Any) -> None:
            self.assign(loop.target, counter)
            self.run(loop.body)

        if not _may_leave_early(loop):
            rising = [as_index(-x if is_falling else x) for x in (start, stop, step)]
            self.paths.counted_loop(rising, names, lambda i: turn(-i if is_falling else i))
            return
        key = f"<counter at {loop.lineno}>"
        self.paths.state.names[key] = start

        def is_short() -> Any:
            counter = self.paths.state.names[key]
            return counter > stop if is_falling else counter < stop

        def advance() -> None:
            counter = self.paths.state.names[key]
            self.paths.state.names[key] = counter + step
            turn(counter)

        if isinstance(bounds.step, Variable):
            build.emit(cf.AssertOp((step > 0).value, "the step of a range must be positive"))
        self.paths.conditional_loop(is_short, names | {key}, advance)
        del self.paths.state.names[key]

    def _unroll(self, loop: ast.For, items: Iterable[Any]) -> None:
        def turn(item: Any) -> None:
            self.assign(loop.target, item)
            self.run(loop.body)
            self.paths.land(Jump.CONTINUE)

        for item in unrolled(items):
            self.paths.unless_jumping(lambda: turn(item))  # noqa: B023
        self.paths.land(Jump.BREAK)
