"""Branches, loops and calls."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, cf, func, gpu, scf
from warpfold.ir.types import (
    MatrixType,
    MemRefType,
    Number,
    ScalarType,
    Type,
    VectorType,
    i32,
    lane_count,
)
from warpfold.ir.value import Value
from warpfold.lower.copies import shell
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.branches import UnsetOp
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.positions import Index, pick
from warpfold.lower.core_form.values import Array, Lowered, Registers, Vector, View, element_at
from warpfold.lower.errors import refusal


def _fixed_numbers(type_: MemRefType) -> list[int | None]:
    """Those of a `View`'s numbers that the type settles."""
    lanes = lane_count(type_.item)
    strides = [None if x is None else x * lanes for x in type_.strided.strides]
    return [None, None, None, *type_.shape, *strides]


class _Carrier:
    """Takes values across the edge of a region, as scalars or, for a large vector, in an array."""

    def __init__(self, flattener: Flattener, owner: Operation, values: Sequence[Value]) -> None:
        self._flattener, self._values = flattener, values
        self._arrays: dict[Value, Array] = {}
        self.types: list[Type] = []
        for value in values:
            type_ = value.type
            if isinstance(type_, MemRefType):
                self.types += [flattener.index_type] * _fixed_numbers(type_).count(None)
            elif isinstance(type_, MatrixType):
                self.types.append(type_)
            elif not isinstance(type_, Number):
                raise refusal(owner, f"cannot carry a {type_} on a device; give it a rank")
            elif is_small(type_.shape):
                self.types += [flattener.held(type_.element)] * lane_count(type_)
            else:
                self._arrays[value] = self._array(type_)

    def _array(self, type_: Number) -> Array:
        array = self._flattener.blank(type_, unrolled=False)
        assert isinstance(array, Array)
        return array

    def pack(self, given: Sequence[Lowered], *, may_overlap: bool = False) -> list[Value]:
        """With `may_overlap`, a large vector may be a view of an array that is to be replaced."""
        flattener, scalars, moves = self._flattener, [], []
        for value, lowered in zip(self._values, given, strict=True):
            if isinstance(lowered, Value):
                scalars.append(lowered)
            elif isinstance(lowered, View):
                pairs = zip(
                    lowered.numbers(), _fixed_numbers(value.type_as(MemRefType)), strict=True
                )
                scalars += [flattener.index(x) for x, fixed in pairs if fixed is None]
            elif value not in self._arrays:
                scalars += map(lowered.at, itertools.product(*map(range, value.shape)))
            elif lowered is not self._arrays[value]:
                is_apart = isinstance(lowered, Array) and lowered not in self._arrays.values()
                if may_overlap and not is_apart:
                    source, lowered = lowered, self._array(value.type_as(VectorType))
                    flattener.copy(source, lowered, value.shape)
                moves.append((lowered, self._arrays[value], value.shape))
        for move in moves:
            flattener.copy(*move)
        return scalars

    def unpack(self, scalars: Sequence[Value]) -> list[Lowered]:
        rest = iter(scalars)
        return [self._unpack(value, rest) for value in self._values]

    def _unpack(self, value: Value, scalars: Iterator[Value]) -> Lowered:
        type_ = value.type
        if value in self._arrays:
            return self._arrays[value]
        if isinstance(type_, VectorType):
            return Registers(type_.shape, list(itertools.islice(scalars, lane_count(type_))))
        if isinstance(type_, MemRefType):
            numbers: list[Index] = [
                next(scalars) if x is None else x for x in _fixed_numbers(type_)
            ]
            return _view(self._flattener, value, numbers)
        return next(scalars)


def _view(flattener: Flattener, value: Value, numbers: Sequence[Index]) -> View:
    choice, base, offset, *rest = numbers
    rank, origins = len(rest) // 2, flattener.memory.origins.of(value)
    return View(origins, choice, base, offset, rest[:rank], rest[rank:])


def _require_lasting(flattener: Flattener, loop: Operation, carried: Sequence[Value]) -> None:
    """Refuse to carry a buffer that the loop allocates, since every turn reuses its memory."""
    memrefs = [value for value in carried if isinstance(value.type, MemRefType)]
    inside = set(loop.walk()) if memrefs else set()
    for value in memrefs:
        if not inside.isdisjoint(flattener.memory.origins.of(value)):
            raise refusal(loop, "carries a buffer that it allocates; allocate it before the loop")


@rule(scf.IfOp)
def _if(flattener: Flattener, operation: scf.IfOp, condition: Value) -> list[Lowered]:
    carrier = _Carrier(flattener, operation, operation.results)
    bodies = [Block() for _ in operation.blocks]
    for old, body in zip(operation.blocks, bodies, strict=True):
        with build.at_end_of(body):
            build.emit(scf.YieldOp(carrier.pack(flattener.run(old))))
    return carrier.unpack(build.emit(scf.IfOp(condition, carrier.types, *bodies)).results)


@rule(scf.ForOp)
def _for(flattener: Flattener, operation: scf.ForOp, *operands: Lowered) -> list[Lowered]:
    _require_lasting(flattener, operation, operation.results)
    carrier = _Carrier(flattener, operation, operation.results)
    element = flattener.sized(operation.lower.element)
    wide = integers.holder(element) if element.bits > 32 else i32
    lower, upper, step = (
        integers.unsigned(x, element, wide) if operation.is_unsigned else integers.resized(x, wide)
        for x in operands[:3]
        if isinstance(x, Value)
    )
    loop = scf.ForOp(lower, upper, step, carrier.pack(operands[3:]))
    loop.is_unsigned = operation.is_unsigned and element.bits == wide.bits
    counter, *carried = loop.body.arguments
    with build.at_end_of(loop.body):
        arguments = [integers.wrapped(counter, element), *carrier.unpack(carried)]
        yielded = flattener.run(operation.body.entry, arguments)
        build.emit(scf.YieldOp(carrier.pack(yielded, may_overlap=True)))
    return carrier.unpack(build.emit(loop).results)


@rule(scf.WhileOp)
def _while(flattener: Flattener, operation: scf.WhileOp, *initial: Lowered) -> list[Lowered]:
    _require_lasting(flattener, operation, operation.before.arguments)
    entering = _Carrier(flattener, operation, operation.before.arguments)
    leaving = _Carrier(flattener, operation, operation.results)
    loop = scf.WhileOp(entering.pack(initial))
    loop.set_results(leaving.types)
    loop.after.blocks = [Block(leaving.types)]
    with build.at_end_of(loop.before):
        arguments = entering.unpack(loop.before.arguments)
        condition, *passed = flattener.run(operation.before.entry, arguments)
        assert isinstance(condition, Value)
        build.emit(scf.ConditionOp(condition, leaving.pack(passed)))
    with build.at_end_of(loop.after):
        yielded = flattener.run(operation.after.entry, leaving.unpack(loop.after.arguments))
        build.emit(scf.YieldOp(entering.pack(yielded)))
    return leaving.unpack(build.emit(loop).results)


@rule(arith.SelectOp)
def _select(
    flattener: Flattener, operation: arith.SelectOp, condition: Value | Vector, *choices: Lowered
) -> Lowered:
    a, b = choices
    if not (isinstance(a, View) or isinstance(b, View)):
        if isinstance(operation.res.type, Number):
            operands = (condition, a, b)
            return flattener.tabulate(
                operation.res, lambda at: build.select(*(element_at(x, at) for x in operands))
            )
        assert isinstance(condition, Value) and isinstance(a, Value) and isinstance(b, Value)
        return build.if_else(condition, lambda: [a], lambda: [b])[0]
    assert isinstance(condition, Value) and isinstance(a, View) and isinstance(b, View)
    if len(a.sizes) != len(b.sizes):
        raise refusal(operation, "chooses between memrefs of different ranks; give them one rank")
    pairs = zip(a.numbers(), b.numbers(), strict=True)
    numbers = [pick(condition, x, y, flattener.index_type) for x, y in pairs]
    return _view(flattener, operation.res, numbers)


@rule(UnsetOp)
def _unset(flattener: Flattener, operation: UnsetOp) -> Lowered:
    type_ = operation.result.type
    if isinstance(type_, MemRefType):
        return _view(flattener, operation.result, [0] * len(_fixed_numbers(type_)))
    if isinstance(type_, MatrixType) and type_.element.is_signless:
        zero = build.constant(0, type_.element)
        return build.emit(gpu.SubgroupMmaConstantMatrixOp(zero, type_)).result
    if not isinstance(type_, Number):
        raise refusal(operation, f"cannot carry a {type_} between blocks on a device; use scf.if")
    zero = flattener.constant(0, type_.element)
    return zero if isinstance(type_, ScalarType) else Vector(lambda _: zero)


@rule(func.CallOp)
def _call(flattener: Flattener, operation: func.CallOp, *arguments: Value) -> list[Value]:
    callee = flattener.program.structure.definitions[operation]
    assert isinstance(callee, func.FuncOp)
    return flattener.program.call(callee, arguments)


@rule(cf.AssertOp)
def _assert(flattener: Flattener, operation: cf.AssertOp, condition: Value) -> None:
    build.emit(shell(operation, [condition]))
