"""Splits each i64 into two i32, the low one first, as they lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, func, gpu, memref, scf, vector
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import FunctionType, MemRefType, i32, i64, index
from warpfold.ir.value import Value, types_of
from warpfold.lower.emulation import accesses, pairs, words
from warpfold.lower.emulation.loops import as_while_loop
from warpfold.lower.emulation.pairs import Pair
from warpfold.lower.emulation.retyping import update_signatures
from warpfold.lower.emulation.routines import call_all, expand, making_routines
from warpfold.lower.emulation.words import as_subscript, position_of
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import kernel_of, used_values

#: Ops that only pass values on, and so take each word as one more.
_CARRIERS = (scf.IfOp, scf.ForOp, scf.WhileOp, scf.ConditionOp, func.ExitOp, func.CallOp)
_SHIFTS: dict[str, Callable[[Pair, Value], Pair]] = {
    "shli": pairs.shift_left,
    "shrui": pairs.shift_right,
    "shrsi": partial(pairs.shift_right, is_signed=True),
}
_CALLED: dict[str, Callable[[Pair, Pair], Pair]] = {
    "addi": pairs.add,
    "subi": pairs.subtract,
    "muli": pairs.multiply,
}
_PICKS = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}


def _long_for_as_while(loop: Operation) -> Sequence[Value] | None:
    """A loop with an i64 counter as a while loop, which can carry that as two words."""
    if not isinstance(loop, scf.ForOp) or loop.lower.type != i64:
        return None
    return as_while_loop(loop).results[1:]


def _shift_by_constant(name: str, a: Pair, count: int) -> Pair:
    """The usual shift, which takes up to three instructions and so is not a call."""
    if count == 0:
        return a
    if name == "shli" and count >= 32:
        return Pair(build.like(a.low, 0), a.low << count - 32)
    if name == "shli":
        return Pair(a.low << count, (a.high << count) | words.shift_right(a.low, 32 - count))
    if count >= 32:
        fill = a.high >> 31 if name == "shrsi" else build.like(a.low, 0)
        return Pair(build.apply(f"arith.{name}", a.high, count - 32), fill)
    low = words.shift_right(a.low, count) | (a.high << 32 - count)
    return Pair(low, build.apply(f"arith.{name}", a.high, count))


def _elementwise(operation: Operation, a: Pair, *others: Pair) -> Sequence[Value]:
    name = operation.stem
    if name == "absi":
        return pairs.choose(a.high < 0, pairs.negate(a), a)
    if name in ("ctlz", "cttz"):
        zeros = pairs.leading_zeros(a) if name == "ctlz" else pairs.trailing_zeros(a)
        return zeros, build.like(zeros, 0)
    if name == "ctpop":
        ones = build.apply(operation.name, a.low) + build.apply(operation.name, a.high)
        return ones, build.like(ones, 0)
    (b,) = others
    if name in ("andi", "ori", "xori"):
        return [build.apply(operation.name, x, y) for x, y in zip(a, b, strict=True)]
    if name in _PICKS:
        return pairs.choose(pairs.order(_PICKS[name], a, b), a, b)
    if name in _CALLED:

        def combine(a_low: Value, a_high: Value, b_low: Value, b_high: Value) -> Pair:
            return _CALLED[name](Pair(a_low, a_high), Pair(b_low, b_high))

        return call_all(f"{name}_i64", combine, *a, *b)
    count = arith.known_integer(b.low)
    if count is not None and 0 <= count < 64 and arith.known_integer(b.high) == 0:
        return _shift_by_constant(name, a, count)

    def shift(low: Value, high: Value, count: Value) -> Pair:
        return _SHIFTS[name](Pair(low, high), count)

    shifted = Pair(*call_all(f"{name}_i64", shift, *a, b.low))
    fill = a.high >> 31 if name == "shrsi" else build.like(a.high, 0)
    fits = words.is_zero(words.shift_right(b.low, 6)) & words.is_zero(b.high)
    return pairs.choose(fits, shifted, Pair(fill, fill))


class _Splitter:
    def __init__(self, kernel: gpu.FuncOp) -> None:
        #: What stands for each value that was replaced. An i64 has two words for each element.
        self.parts: dict[Value, list[Value]] = {}
        self.buffers = {x for x in kernel.body.arguments if x.element == i64}
        for buffer in self.buffers:
            type_ = buffer.type_as(MemRefType)
            (size,) = type_.shape
            buffer.type = replace(type_, shape=(size and 2 * size,), item=i32)
        self.kernel = kernel
        self.used = used_values(kernel)
        self.kinds: dict[Value, set[object]] = {}
        for atomic in (x for x in kernel.walk() if isinstance(x, AtomicOp)):
            self.kinds.setdefault(atomic.base, set()).add(atomic.attributes.get("kind"))

    def flat(self, values: Sequence[Value]) -> list[Value]:
        return [part for x in values for part in self.parts.get(x, [x])]

    def pair(self, value: Value) -> Pair:
        return Pair(*self.parts[value])

    def define(self, value: Value, parts: Sequence[Value]) -> None:
        self.parts[value] = list(parts)
        suffixes = ("_low", "_high") if value.type == i64 else ("",)
        for part, suffix in zip(parts, suffixes, strict=False):
            part.hint = part.hint or (value.hint and value.hint + suffix)

    def divided(self, values: Sequence[Value]) -> list[Value]:
        """New results or block arguments, in place of these."""
        for value in values:
            if value.type == i64:
                self.define(value, [Value(i32, value.owner) for _ in Pair._fields])
        return self.flat(values)

    def function(self, function: func.FunctionOp) -> None:
        self.block(function.body.entry)
        if function is not self.kernel:
            function.function_type = FunctionType(tuple(types_of(function.body.arguments)), ())

    def block(self, block: Block) -> None:
        block.arguments = self.divided(block.arguments)
        pending, block.operations = block.operations, []
        for operation in pending:
            values = (*operation.operands, *operation.results)
            is_long = any(
                x in self.buffers or len(self.parts.get(x, ())) > 1 or x.element == i64
                for x in values
            )
            with build.at_end_of(block), build.located(operation.location):
                if is_long and not isinstance(operation, _CARRIERS):
                    self.replace(operation)
                else:
                    self.keep(operation)

    def keep(self, operation: Operation) -> None:
        remaining, operation.operands = operation.operands, []
        for number, size in enumerate(operation.segments):
            group, remaining = self.flat(remaining[:size]), remaining[size:]
            operation.operands += group
            operation.segments[number] = len(group)
        operation.results = self.divided(operation.results)
        for block in operation.blocks:
            self.block(block)
        build.emit(operation)

    def replace(self, operation: Operation) -> None:
        if isinstance(operation, gpu.ShuffleOp):
            value, offset, width = operation.operands
            lanes = self.flat([offset, width])
            low, high = (
                build.emit(gpu.ShuffleOp(operation.mode, x, *lanes)) for x in self.pair(value)
            )
            self.define(operation.res, [low.res, high.res])
            self.define(operation.valid, [low.valid])
        elif isinstance(operation, AccessOp):
            self.access(operation)
        else:
            parts = self.compute(operation)  # First, as it refuses the ops that have no result.
            self.define(operation.result, parts)

    def access(self, operation: AccessOp) -> None:
        (subscript,) = self.flat(operation.indices)
        base, at = operation.base, position_of(subscript) << 1
        if isinstance(operation, AtomicOp):
            self.atomic(operation, at)
        elif isinstance(operation, memref.StoreOp | vector.StoreOp):
            accesses.store(base, at, self.parts[operation.value])
        else:
            self.define(
                operation.result, accesses.load(base, at, 2 * accesses.element_count(operation))
            )

    def atomic(self, operation: AccessOp, at: Value) -> None:
        """One atomic for each word. That is right if no result is used and the updates commute."""
        kinds = self.kinds[operation.base]
        if (
            len(kinds) > 1
            or not kinds <= {"addi", "andi", "ori", "xori"}
            or operation.result in self.used
        ):
            raise LoweringError(
                "this target has no 64-bit atomics, beyond one of integer add, and, or and xor for "
                "each buffer, with the result unused; use a buffer of 32-bit elements",
                operation.location,
            )
        assert isinstance(operation, memref.AtomicRMWOp)
        kind, base, (low, high) = operation.kind, operation.base, self.pair(operation.value)
        old = build.emit(memref.AtomicRMWOp(kind, low, base, as_subscript(at))).result
        if kind == "addi":
            high += resize(build.compare("ult", old + low, low), i32)
        build.emit(memref.AtomicRMWOp(kind, high, base, as_subscript(at + 1)))

    def compute(self, operation: Operation) -> Sequence[Value]:
        operands = operation.operands
        if isinstance(operation, arith.ConstantOp):
            number = arith.known_integer(operation.res)
            assert number is not None
            return words.pattern(number, i32), words.pattern(number >> 32, i32)
        if isinstance(operation, arith.ElementwiseOp):
            return _elementwise(operation, *map(self.pair, operands))
        if isinstance(operation, arith.CmpIOp):
            return [pairs.order(operation.predicate, *map(self.pair, operands))]
        if isinstance(operation, arith.SelectOp):
            return pairs.choose(self.flat(operands)[0], *map(self.pair, operands[1:]))
        if isinstance(operation, arith.CastOp):
            return self.cast(operation)
        if isinstance(operation, vector.ExtractOp):
            return self.parts[operation.source][2 * operation.static_position[0] :][:2]
        if isinstance(operation, vector.FromElementsOp):
            return self.flat(operands)
        if isinstance(operation, gpu.SubgroupReduceOp) and operation.op == "or":  # The ballot.
            return [
                build.emit(gpu.SubgroupReduceOp(x, "or")).res for x in self.pair(operation.value)
            ]
        message = f"'{operation.name}' cannot take 64 bits on this target; use a 32-bit type"
        raise LoweringError(message, operation.location)

    def cast(self, operation: arith.CastOp) -> Sequence[Value]:
        x, target = self.flat([operation.source])[0], operation.res.element
        if target != i64:
            # No buffer of such a target is too long for one word to count.
            return [as_subscript(x) if target == index else resize(x, target)]
        if operation.source.type == i64:
            return self.pair(operation.source)
        is_signed = operation.name == "arith.extsi"
        low = (
            build.cast("index_cast", x, i32)
            if x.type == index
            else resize(x, i32, is_signed=is_signed)
        )
        return low, low >> 31 if is_signed else build.like(low, 0)


def split_i64(module: Operation) -> None:
    """Run after i64 division, conversions to and from floats, and scalar arguments are gone."""
    expand(module, [_long_for_as_while])
    splitter = _Splitter(kernel_of(module))
    with making_routines(module):
        for function in [x for x in module.walk() if isinstance(x, func.FunctionOp)]:
            splitter.function(function)
    update_signatures(module)
