"""The second pass: rebuilds a function from scalars and flat buffers, by a rule for each op."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from warpfold.ir import build
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import func, gpu, scf
from warpfold.ir.dialects.gpu.threads import DIMENSIONS
from warpfold.ir.types import Number, ScalarType, index, integer, lane_count
from warpfold.ir.value import Value, types_of
from warpfold.lower.copies import block_like
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.memory import MemoryPlan
from warpfold.lower.core_form.positions import Index, Position, as_value, counted, known
from warpfold.lower.core_form.structure import Structure
from warpfold.lower.core_form.values import Array, Lowered, Registers, Vector
from warpfold.lower.errors import LoweringError, refusal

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


def is_small(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= UNROLL_LIMIT


class Flattener:
    def __init__(self, program: Program, body: Block) -> None:
        self.program, self.index_type = program, program.index_type
        self.memory = MemoryPlan(body, program.structure.definitions, self.index_type)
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


class Program:
    """The functions and the kernel of a module in core form, as they are built."""

    def __init__(
        self,
        module: Operation,
        kernel: gpu.FuncOp,
        index_bits: int,
        warp_size: int | None,
        native: Collection[str],
    ) -> None:
        self.native = native
        self.structure, self.index_type = Structure(module), integer(index_bits)
        #: Callees come first.
        self.functions: dict[Hashable, func.FuncOp] = {}
        self._names = {kernel.sym_name}
        #: How many values each id can take, and the value of each size, by op name and dimension.
        self.counts: dict[tuple[str, str | None], int] = {}
        self.sizes: dict[tuple[str, str | None], int] = {}
        block, grid = kernel.known_block_size, kernel.known_grid_size
        for axis, size in zip(DIMENSIONS, block or (), strict=False):
            self.counts["gpu.thread_id", axis] = self.sizes["gpu.block_dim", axis] = size
        for axis, size in zip(DIMENSIONS, grid or (), strict=False):
            self.counts["gpu.block_id", axis] = self.sizes["gpu.grid_dim", axis] = size
        if warp_size:
            self.counts["gpu.lane_id", None] = self.sizes["gpu.subgroup_size", None] = warp_size
        if warp_size and block:
            count = -(-math.prod(block) // warp_size)
            self.counts["gpu.subgroup_id", None] = self.sizes["gpu.num_subgroups", None] = count

    def call(self, callee: func.FuncOp, arguments: Sequence[Value]) -> list[Value]:
        """Call the core form of one of the module's own functions."""
        if callee not in self.functions:
            self._define(callee, callee.sym_name, self.structure.body_of(callee))
        return build.emit(func.CallOp(self.functions[callee], arguments)).results

    def outlined(self, stem: str, compute: Callable[..., Value], *arguments: Value) -> Value:
        """Call a function that does what `compute` emits, with a name such as `exp_f32`."""
        name = "_".join([stem, *map(str, dict.fromkeys(types_of(arguments)))])
        if name not in self.functions:
            body = block_like(arguments)
            for argument, hint in zip(body.arguments, "xy", strict=False):
                argument.hint = hint
            with build.at_end_of(body), build.located(None):
                build.emit(scf.YieldOp([compute(*body.arguments)]))
            written = func.FuncOp(name, types_of(arguments))
            written.body.blocks = [body]
            self._define(name, name, self.structure.body_of(written))
        return build.emit(func.CallOp(self.functions[name], arguments)).result

    def _define(self, key: Hashable, name: str, body: Block) -> None:
        flattener = Flattener(self, body)
        entry = Block([flattener.held(x.type_as(ScalarType)) for x in body.arguments])
        with build.at_end_of(entry):
            results = [x for x in flattener.run(body, entry.arguments) if isinstance(x, Value)]
            end = build.emit(func.ReturnOp(results))
        while name in self._names:
            name += "_"
        self._names.add(name)
        function = func.FuncOp(name, types_of(entry.arguments), types_of(results))
        function.sym_visibility, function.location = "private", body.operations[-1].location
        function.body.blocks, end.location = [entry], function.location
        self.functions[key] = function
