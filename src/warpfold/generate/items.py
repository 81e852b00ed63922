"""The arguments of an `ItemKernel`, and its expressions at any place in its loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.access import Accessor, memref_type
from warpfold.generate.indices import Index, advanced
from warpfold.generate.scope import Level, Levels, Scope
from warpfold.graph import ops
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.dialects import func, gpu
from warpfold.ir.types import WORKGROUP, MemRefType, VectorType, i1, i64, index
from warpfold.ir.value import Value
from warpfold.plan.items import BLOCK_SIZE, ItemKernel
from warpfold.reducers.algebra import LIVE

#: The offset of each operand at one place.
Offsets = Sequence[Value]
#: Gives the value of a leaf for some elements.
Leaves = Callable[[Node], Value]
#: The values that some nodes have, whatever their operands are.
Known = Mapping[Node, Value]
NOTHING: Known = MappingProxyType({})


class Arguments(NamedTuple):
    item: Value
    #: A memref or a scalar for each stored operand.
    arrays: Sequence[Value | None]
    numbers: Sequence[Value]
    #: A team's words of shared memory, if it has any.
    shared: Value | None = None


def cpu_function(kernel: ItemKernel, name: str, body: Callable[[Arguments], None]) -> func.FuncOp:
    memrefs = [memref_type(x) for x in kernel.operands if x.is_stored]
    function = func.FuncOp(name, [index, *memrefs, *[index] * kernel.number_count], [])
    item, *rest = function.body.arguments
    arguments = iter(rest)
    arrays = [next(arguments) if x.is_stored else None for x in kernel.operands]
    with build.at_end_of(function.body):
        body(Arguments(item, arrays, list(arguments)))
        build.emit(func.ReturnOp([]))
    return function


def gpu_function(kernel: ItemKernel, name: str, body: Callable[[Arguments], None]) -> gpu.FuncOp:
    function = gpu.FuncOp(
        name, [], known_block_size=(kernel.team if kernel.team > 1 else BLOCK_SIZE, 1, 1)
    )
    kinds = (
        casts.stored_type(x.dtype) if at in (kernel.scalars or ()) else memref_type(x)
        for at, x in enumerate(kernel.operands)
    )
    arrays = [
        function.add_input(kind, "array") if x.is_stored else None
        for x, kind in zip(kernel.operands, kinds, strict=True)
    ]
    first_group = function.add_input(index, "first_group")
    numbers = [function.add_input(index, "number") for _ in range(kernel.number_count)]
    with build.at_end_of(function.body):
        thread, group = (
            build.emit(gpu.GridIdOp(f"gpu.{x}_id", "x")).res for x in ("thread", "block")
        )
        if kernel.team > 1:
            words = MemRefType((kernel.shared_words,), i64, space=WORKGROUP)
            shared = function.add_buffer(words, "shared") if kernel.shared_words else None
            body(Arguments(group + first_group, arrays, numbers, shared))
        else:
            item = (group + first_group) * BLOCK_SIZE + thread
            with build.only_if(item < numbers[0]):
                body(Arguments(item, arrays, numbers))
        build.emit(gpu.ReturnOp())
    return function


class ItemFrame:
    """The last kept axis is the *lane* axis, and the last reduced one the *span*."""

    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        self._kernel, self._arrays, numbers = kernel, arguments.arrays, iter(arguments.numbers)
        self.item = arguments.item
        self.sizes = {name: next(numbers) for name in kernel.sizes}
        self.extents = [next(numbers) for _ in range(kernel.kept_count + kernel.reduced_count)]
        self.lane_axis, self.span_axis = kernel.kept_count - 1, len(self.extents) - 1
        self.origin, self.accessors = list[Value](), list[Accessor]()
        for operand, array in zip(kernel.operands, self._arrays, strict=True):
            self.origin.append(first := next(numbers))
            strides = [next(numbers) if n is None else n for n in operand.strides]
            self.accessors.append(Accessor(operand, array, strides, self.lane_axis, first))
        levels = Levels(self._load_level, {})
        self.uniform = Scope(
            None, Level.ITEM, (), self._uniform_leaf, levels, look_up=self._look_up
        )

    def _load_level(self, number: int) -> Level:
        is_scalar = all(n == 0 for n in self.accessors[number].operand.strides)
        return Level.ITEM if is_scalar else Level.ELEMENT

    def _uniform_leaf(self, source: Node) -> Value:
        number = source.expect(ops.Leaf).number
        if number in (self._kernel.scalars or ()) and (scalar := self._arrays[number]) is not None:
            return casts.from_stored(scalar, source.dtype)
        return self.accessors[number].load_scalar(self.origin[number])

    def _look_up(self, number: int, offsets: Value, may_be_dense: bool) -> Value:
        return self.accessors[number].look_up(offsets, may_be_dense)

    def moved(self, offsets: Offsets, axis: int, steps: Index) -> list[Value]:
        pairs = zip(offsets, self.accessors, strict=True)
        return [advanced(at, steps, x.strides[axis]) for at, x in pairs]

    def leaves_at(
        self, offsets: Offsets, axis: int, lanes: int, live: Value | None = None
    ) -> Leaves:
        """For a vector of elements along an axis."""

        def value(source: Node) -> Value:
            if source is LIVE:
                return build.constant(1, VectorType((lanes,), i1)) if live is None else live
            op = source.expect(ops.Leaf)
            number = op.number if op.role == "load" else self._kernel.index_operand
            assert number is not None
            accessor = self.accessors[number]
            return accessor.load(offsets[number], accessor.strides[axis], lanes)

        return value

    def placed(self, offsets: Offsets, positions: Sequence[Index], first_axis: int) -> list[Value]:
        """Moved along several axes in a row."""
        for axis, position in enumerate(positions, first_axis):
            offsets = self.moved(offsets, axis, position)
        return list(offsets)

    def values(
        self,
        roots: Sequence[Node],
        offsets: Offsets,
        axis: int,
        lanes: int,
        known: Known = NOTHING,
    ) -> list[Value]:
        """For a vector of elements along an axis."""
        scope = self.uniform.nested(Level.ELEMENT, (lanes,), self.leaves_at(offsets, axis, lanes))
        scope.bind(list(known), list(known.values()))
        return scope.values(roots)

    def scalars(
        self, roots: Sequence[Node], offsets: Offsets, known: Known = NOTHING
    ) -> list[Value]:
        """For one element. All the values are scalars."""
        vectors = {source: build.broadcast(x, (1,)) for source, x in known.items()}
        return [build.extract(x, 0) for x in self.values(roots, offsets, 0, 1, vectors)]

    def store(self, number: int, offsets: Offsets, axis: int, value: Value) -> None:
        """A scalar, or a vector along the axis."""
        accessor, lanes = self.accessors[number], value.shape or (1,)
        accessor.store(build.broadcast(value, lanes), offsets[number], accessor.strides[axis])

    def prefetch_along(
        self,
        numbers: Sequence[int],
        offsets: Offsets,
        axis: int,
        lanes: int,
        *,
        is_scattered: bool = True,
    ) -> None:
        """Asks for a vector of those of these operands that are contiguous along the axis."""
        for number in numbers:
            accessor = self.accessors[number]
            if accessor.operand.is_stored and accessor.operand.strides[axis] == 1:
                for lane in accessor.lines(lanes, 1):
                    accessor.prefetch(advanced(offsets[number], lane, 1), is_scattered=is_scattered)

    @contextmanager
    def each_position(self, offsets: Offsets, axes: range) -> Iterator[Offsets]:
        """Loops over these axes."""
        if not axes:
            yield offsets
            return
        with (
            build.for_range(0, self.extents[axes[0]]) as at,
            self.each_position(self.moved(offsets, axes[0], at), axes[1:]) as inner,
        ):
            yield inner
