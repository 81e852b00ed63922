"""The second pass: rebuilds a function from scalars and flat buffers, by a rule for each op."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from warpfold.ir import build
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.types import Number, ScalarType, index, lane_count
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.memory import Memory
from warpfold.lower.core_form.positions import Index, Position, as_value, counted, known
from warpfold.lower.core_form.values import Array, Lowered, Registers, Vector
from warpfold.lower.errors import LoweringError

if TYPE_CHECKING:
    from warpfold.lower.core_form.program import Program

#: A larger vector goes in private memory and is worked on by loops. Targets have 128 to 255
#: registers for a thread, so they would spill it anyway.
UNROLL_LIMIT = 64

Rule = TypeVar("Rule", bound=Callable[..., Lowered | Sequence[Lowered] | None])
Step = Callable[[Position, Sequence[Value]], Sequence[Value]]

_RULES: dict[type[Operation], Callable[..., Any]] = {}


def rule(*classes: type[Operation]) -> Callable[[Rule], Rule]:
    """A rule takes the flattener, the op and its lowered operands, and gives its results."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(classes, function))
        return function

    return register


def refusal(operation: Operation, reason: str) -> LoweringError:
    return LoweringError(f"'{operation.name}' {reason}", operation.location)


def is_small(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= UNROLL_LIMIT


class Flattener:
    def __init__(self, program: Program, body: Block) -> None:
        self.program, self.index_type = program, program.index_type
        self.memory = Memory(body, program.structure.definitions, self.index_type)
        self.values: dict[Value, Any] = {}
        self._uses = Counter(x for operation in Region(body).walk() for x in operation.operands)
        self._homes: dict[Value, Block] = {}

    def run(self, block: Block, arguments: Sequence[Lowered] = ()) -> list[Lowered]:
        """Emit the block's ops, and return what its terminator is given."""
        self._define(block.arguments, arguments, block)
        for operation in block.operations[:-1]:
            if (lower := _RULES.get(type(operation))) is None:
                raise refusal(operation, "cannot run in a kernel on a device; do it on the host")
            self._block = block
            with build.located(operation.location):
                given = lower(self, operation, *(self.values[x] for x in operation.operands))
            results = () if given is None else [given] if isinstance(given, Lowered) else given
            self._define(operation.results, results, block)
        return [self.values[x] for x in block.operations[-1].operands]

    def _define(self, old: Sequence[Value], new: Sequence[Lowered], block: Block) -> None:
        for value, lowered in zip(old, new, strict=True):
            self.values[value], self._homes[value] = lowered, block
            if isinstance(lowered, Value) and lowered.hint is None:
                lowered.hint = value.hint

    def is_last_use(self, value: Value) -> bool:
        """Whether the op at hand is all that will ever look at this value."""
        return self._uses[value] == 1 and self._homes[value] is self._block

    def sized(self, element: ScalarType) -> ScalarType:
        return self.index_type if element == index else element

    def held(self, element: ScalarType) -> ScalarType:
        return integers.holder(self.sized(element))

    def constant(self, number: float, element: ScalarType) -> Value:
        limit = 1 << self.index_type.bits - 1
        if element == index and not -limit <= number < limit:
            message = f"the index {number} does not fit in {self.index_type.bits} bits"
            raise LoweringError(f"{message}; use i64 for it, or 64-bit indices", build.location())
        return integers.constant(number, self.sized(element))

    def index(self, number: Index) -> Value:
        return as_value(number, self.index_type)

    def numbers(self, mixed: Sequence[Index]) -> list[Index]:
        """Lowers the indices, sizes or strides that an op has, as operands or as attributes."""
        return [known(self.values[x]) if isinstance(x, Value) else x for x in mixed]

    def blank(self, type_: Number, *, unrolled: bool) -> Registers | Array:
        """A vector whose elements are yet to be set."""
        if unrolled:
            return Registers(type_.shape)
        held = self.held(type_.element)
        return Array(type_.shape, held, self.memory.scratch(lane_count(type_), held))

    def fold(
        self, shape: Position, state: Sequence[Value], step: Step, *, unrolled: bool
    ) -> Sequence[Value]:
        """Carry a state over every position of a shape, in C order."""
        if unrolled:
            extents = [extent for extent in shape if isinstance(extent, int)]
            for position in itertools.product(*map(range, extents)):
                state = step(position, state)
            return state

        def nest(outer: Position, state: Sequence[Value]) -> Sequence[Value]:
            if len(outer) == len(shape):
                return step(outer, state)
            extent = shape[len(outer)]
            return counted(extent, self.index_type, state, lambda at, x: nest([*outer, at], x))

        return nest((), state)

    def each(self, shape: Position, visit: Callable[[Position], object], *, unrolled: bool) -> None:
        def step(position: Position, state: Sequence[Value]) -> Sequence[Value]:
            visit(position)
            return state

        self.fold(shape, (), step, unrolled=unrolled)

    def tabulate_all(
        self,
        results: Sequence[Value],
        elements: Callable[[Position], Sequence[Value]],
        *,
        unrolled: bool | None = None,
    ) -> Sequence[Value | Vector]:
        """Results of one shape, scalars included, from their elements at each position."""
        types = [x.type for x in results if isinstance(x.type, Number)]
        if isinstance(types[0], ScalarType):
            return elements(())
        unrolled = is_small(types[0].shape) if unrolled is None else unrolled
        vectors = [self.blank(type_, unrolled=unrolled) for type_ in types]

        def visit(position: Position) -> None:
            for result, vector, element in zip(results, vectors, elements(position), strict=True):
                element.hint = element.hint or result.hint
                vector.set(position, element)

        self.each(types[0].shape, visit, unrolled=unrolled)
        return vectors

    def tabulate(
        self, result: Value, element: Callable[[Position], Value], *, unrolled: bool | None = None
    ) -> Value | Vector:
        return self.tabulate_all([result], lambda at: [element(at)], unrolled=unrolled)[0]

    def rearranged(self, result: Value, element: Callable[[Position], Value]) -> Value | Vector:
        """As `tabulate`, for elements so cheap to find that a large vector need not be stored."""
        return self.tabulate(result, element) if is_small(result.shape) else Vector(element)

    def copy(self, source: Vector, target: Array, shape: tuple[int, ...]) -> None:
        if source is not target:
            self.each(shape, functools.partial(_copy_element, source, target), unrolled=False)


def _copy_element(source: Vector, target: Array, position: Position) -> None:
    target.set(position, source.at(position))
