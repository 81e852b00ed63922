"""Writes one function of a module in core form, as statements of a dialect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatchmethod

from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, func, scf
from warpfold.ir.types import i1, i32, i64, index
from warpfold.ir.value import Value
from warpfold.lower.errors import refusal
from warpfold.targets.gpu.arithmetic import SHIFTS
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.text import Integer, Names, ShortCount, braced, indented, words_of
from warpfold.targets.gpu.uses import Uses

#: A longer expression gets a name, so that lines stay near 100 characters.
_INLINE_LIMIT = 48


class FunctionWriter:
    """Arithmetic, control flow and calls: all that a function other than the kernel has."""

    def __init__(
        self, body: Block, dialect: Dialect, names: Names, callees: dict[str, str]
    ) -> None:
        """`callees` has the name in the text of each function, by its symbol."""
        self.body, self.dialect, self.names, self._callees = body, dialect, names, callees
        self.uses = Uses(body)
        self.texts: dict[Value, str] = {}
        self.lines: list[str] = []

    def function(self, operation: func.FuncOp) -> list[str]:
        name, body = self._callees[operation.sym_name], operation.body.entry
        parameters = {self.name(x): self.type_of(x) for x in body.arguments}
        returned = self.block(body)
        types, texts = [*map(self.type_of, returned)], self.read(returned)
        structure = []
        if len(returned) > 1:
            fields = {f"r{at}": type_ for at, type_ in enumerate(types)}
            structure = self.dialect.structure(_results_of(name), fields)
            types, texts = [_results_of(name)], [self.dialect.construct(_results_of(name), texts)]
        self.lines += (f"return {text};" for text in texts)
        return structure + self.dialect.function(
            name, parameters, next(iter(types), None), self.lines
        )

    # Values.

    def type_of(self, value: Value) -> str:
        return self.dialect.scalar_type(value.element)

    def read(self, values: Sequence[Value]) -> list[str]:
        return [self.texts[value] for value in values]

    def name(self, value: Value, hint: str | None = None) -> str:
        self.texts[value] = self.names.fresh(value.hint or hint)
        return self.texts[value]

    def bind(self, value: Value, text: str) -> None:
        """Make an expression stand for a value, by a name unless it reads better in place."""
        is_short = len(text) <= _INLINE_LIMIT and self.uses.can_inline(value)
        if is_short or text.isidentifier() or isinstance(text, Integer):
            self.texts[value] = text
        elif self.uses.is_used(value):
            self.lines.append(self.dialect.let(self.name(value), self.type_of(value), text))
        else:
            self.lines.append(self.dialect.discard(text))

    def declare(self, value: Value, initial: str | None = None, hint: str | None = None) -> str:
        self.lines.append(
            self.dialect.variable(self.name(value, hint), self.type_of(value), initial)
        )
        return self.texts[value]

    def assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """Assign as if all at once: a value that reads an earlier variable is saved beforehand."""
        assignments: dict[str, str] = {}
        for variable, value in zip(variables, values, strict=True):
            name, text = self.texts[variable], self.texts[value]
            if assignments.keys() & words_of(text):
                saved = self.names.fresh("next")
                self.lines.append(self.dialect.let(saved, self.type_of(value), text))
                text = saved
            if text != name:
                assignments[name] = text
        self.lines += (f"{name} = {text};" for name, text in assignments.items())

    # Blocks.

    def block(self, block: Block) -> list[Value]:
        """Write all but the terminator, and return its operands."""
        *operations, end = block.operations
        for operation in operations:
            if not self.uses.is_dead(operation):
                self.write(operation)
        return end.operands

    @contextmanager
    def nested(self) -> Iterator[list[str]]:
        """Collect the lines of a body, which the caller then places."""
        outer, self.lines = self.lines, []
        yield self.lines
        self.lines = outer

    def write(self, operation: Operation) -> None:
        self._write(operation)

    @singledispatchmethod
    def _write(self, operation: Operation) -> None:
        remedy = "take it out of the kernel, or use the simulator"
        raise refusal(operation, f"cannot be written in {self.dialect.name}; {remedy}")

    @_write.register
    def _constant(self, operation: arith.ConstantOp) -> None:
        assert not isinstance(operation.value, tuple)
        element = operation.res.element
        if element == index:
            element = i32 if abs(operation.value) < 1 << 31 else i64
        self.texts[operation.res] = self.dialect.constant(operation.value, element)

    @_write.register
    def _elementwise(self, operation: arith.ElementwiseOp) -> None:
        stem, element = operation.stem, operation.res.element
        operands = self.read(operation.operands)
        if stem == "xori" and operands[1] == self.dialect.constant(1, i1):
            stem, operands = "not", operands[:1]
        if stem in SHIFTS and _is_masked(operation.operands[1]):
            operands[1] = ShortCount(operands[1])
        self.bind(operation.res, self.dialect.operation(stem, element, *operands))

    @_write.register
    def _compare(self, operation: arith.CompareOp) -> None:
        stem = f"{operation.stem}.{operation.predicate}"
        operands = self.read(operation.operands)
        self.bind(operation.res, self.dialect.operation(stem, operation.lhs.element, *operands))

    @_write.register
    def _select(self, operation: arith.SelectOp) -> None:
        operands = self.read(operation.operands)
        self.bind(operation.res, self.dialect.operation("select", operation.res.element, *operands))

    @_write.register
    def _cast(self, operation: arith.CastOp) -> None:
        stem, text = operation.stem, self.texts[operation.source]
        source, target = operation.source.element, operation.res.element
        if target == index:
            # It is only ever a subscript, which may be of either width.
            self.texts[operation.res] = text
            return
        if source == index:
            # Ids are i32, and not negative.
            stem, source = "bitcast" if target == i32 else "extui", i32
        self.bind(operation.res, self.dialect.cast(stem, text, source, target))

    @_write.register
    def _call(self, operation: func.CallOp) -> None:
        callee = self._callees[operation.callee[-1]]
        call = f"{callee}({', '.join(self.read(operation.operands))})"
        if len(operation.results) == 1:
            self.bind(operation.result, call)
            return
        results = self.names.fresh("results")
        self.lines.append(self.dialect.let(results, _results_of(callee), call))
        self.texts.update({x: f"{results}.r{at}" for at, x in enumerate(operation.results)})

    # Control flow.

    @contextmanager
    def entering(self, operation: Operation, condition: str | None = None) -> Iterator[None]:
        """A hook around a loop, or around the bodies of an `if` on this condition."""
        yield

    def loop_test(self, operation: Operation, condition: str) -> str:
        """A hook that may add to the condition of a loop."""
        return condition

    def entering_else(self, operation: Operation) -> None:
        """A hook between the bodies of an `if`."""

    @_write.register
    def _if(self, operation: scf.IfOp) -> None:
        for result in operation.results:
            self.declare(result)
        condition = self.texts[operation.condition]
        with self.entering(operation, condition):
            with self.nested() as then_lines:
                self.assign(operation.results, self.block(operation.then_body.entry))
            self.entering_else(operation)
            with self.nested() as else_lines:
                for block in operation.else_body.blocks:
                    self.assign(operation.results, self.block(block))
        self.lines += braced(f"if ({condition})", then_lines)
        if else_lines:
            self.lines[-1:] = ["} else {", *indented(else_lines), "}"]

    @_write.register
    def _for(self, operation: scf.ForOp) -> None:
        dialect, element = self.dialect, operation.lower.element
        counter, *carried = operation.body.arguments
        for variable, initial, result in zip(
            carried, operation.initial, operation.res, strict=True
        ):
            self.texts[result] = self.declare(variable, self.texts[initial], result.hint)
        lower, upper, step = self.read(operation.operands[:3])
        name, sign = self.name(counter, "i"), "u" if operation.is_unsigned else "s"
        following = dialect.operation("addi", element, name, step)
        if _may_wrap(upper, step, element.bits - (not operation.is_unsigned)):
            following = dialect.operation("advance", element, name, step, upper)
        with self.entering(operation):
            test = self.loop_test(
                operation, dialect.operation(f"cmpi.{sign}lt", element, name, upper)
            )
            with self.nested() as body:
                self.assign(carried, self.block(operation.body.entry))
        start = dialect.variable(name, self.type_of(counter), lower)
        self.lines += braced(f"for ({start} {test}; {name} = {following})", body)

    @_write.register
    def _while(self, operation: scf.WhileOp) -> None:
        carried, end = operation.before.arguments, operation.before.entry.operations[-1]
        for variable, initial in zip(carried, operation.initial, strict=True):
            self.declare(variable, self.texts[initial])
        results, leaving = [], []
        for result, passed in zip(operation.results, end.operands[1:], strict=True):
            if passed in carried:
                self.texts[result] = self.texts[passed]
            elif self.uses.is_used(result):
                self.declare(result)
                results.append(result)
                leaving.append(passed)
        with self.entering(operation), self.nested() as body:
            condition, *passed_on = self.block(operation.before.entry)
            stops = self.dialect.operation(
                "not", i1, self.loop_test(operation, self.texts[condition])
            )
            with self.nested() as last_lines:
                self.assign(results, leaving)
            self.lines += braced(f"if ({stops})", [*last_lines, "break;"])
            self.texts.update(zip(operation.after.arguments, self.read(passed_on), strict=True))
            self.assign(carried, self.block(operation.after.entry))
        self.lines += self.dialect.endless_loop(body)


def _is_masked(count: Value) -> bool:
    """Whether an `and` keeps a shift's count below the width."""
    maker = count.owner
    if not isinstance(maker, Operation) or maker.name != "arith.andi":
        return False
    return arith.known_integer(maker.operands[1]) in range(count.element.bits)


def _results_of(function: str) -> str:
    return f"{function}_results"


def _may_wrap(upper: str, step: str, bits: int) -> bool:
    """Whether a counter that has this many bits for its size could step past the greatest."""
    if not isinstance(step, Integer):
        return True
    return step.value > 1 and not (
        isinstance(upper, Integer) and upper.value + step.value <= 1 << bits
    )
