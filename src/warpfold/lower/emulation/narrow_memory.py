"""Buffers of i8 and i16 as buffers of i32.

A kernel's argument keeps its bytes, so each word holds several elements, and storing one of them
is atomic, to spare the others. Shared and private buffers give each element a word of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Operation
from warpfold.ir.dialects import memref, vector
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import MemRefType, VectorType, i32
from warpfold.ir.value import Value
from warpfold.lower.emulation import accesses, atomics
from warpfold.lower.emulation.integers import NARROW
from warpfold.lower.emulation.retyping import update_signatures
from warpfold.lower.emulation.routines import expand
from warpfold.lower.emulation.words import as_subscript, position_of, shift_right
from warpfold.lower.modules import kernel_of


class _Buffer:
    def __init__(self, base: Value, users: Sequence[AccessOp], *, is_packed: bool) -> None:
        self.base, self.element = base, base.element
        self.per_word = 4 // self.element.bytes if is_packed else 1
        #: Whether a thread may read a word while another writes a different part of it.
        self.is_contended = any(
            x.writes and accesses.element_count(x) < self.per_word for x in users
        )
        base.type = replace(base.type_as(MemRefType), item=i32)

    def _word(self, at: Value) -> Value:
        return shift_right(at, self.per_word.bit_length() - 1)

    def _shift(self, at: Value) -> Value:
        return (resize(at, i32) & self.per_word - 1) * self.element.bits

    def _joined(self, elements: Sequence[Value]) -> Value:
        return reduce(
            or_, (resize(x, i32) << n * self.element.bits for n, x in enumerate(elements))
        )

    def _atomic(self, kind: str, value: Value, at: Value) -> Value:
        subscript = as_subscript(self._word(at))
        return build.emit(memref.AtomicRMWOp(kind, value, self.base, subscript)).result

    def load(self, at: Value, count: int) -> list[Value]:
        if count >= self.per_word:
            loaded = accesses.load(self.base, self._word(at), count // self.per_word)
        elif self.is_contended:
            loaded = [shift_right(self._atomic("ori", build.constant(0, i32), at), self._shift(at))]
        else:
            loaded = [shift_right(accesses.load(self.base, self._word(at), 1)[0], self._shift(at))]
        shifts = range(0, min(count, self.per_word) * self.element.bits, self.element.bits)
        return [resize(shift_right(x, n), self.element) for x in loaded for n in shifts]

    def store(self, at: Value, elements: Sequence[Value]) -> None:
        step = self.per_word
        joined = [self._joined(elements[n : n + step]) for n in range(0, len(elements), step)]
        if len(elements) >= step:
            accesses.store(self.base, self._word(at), joined)
        else:
            self._atomic("andi", ~self._mask(at, len(elements)), at)
            self._atomic("ori", joined[0] << self._shift(at), at)

    def _mask(self, at: Value, count: int) -> Value:
        return build.constant((1 << count * self.element.bits) - 1, i32) << self._shift(at)

    def update(self, at: Value, operation: AtomicOp) -> Value:
        shift, others = self._shift(at), ~self._mask(at, 1)

        def part(word: Value) -> Value:
            return resize(shift_right(word, shift), self.element)

        def change(word: Value) -> Value:
            return (word & others) | (
                resize(atomics.changed_by(operation, part(word)), i32) << shift
            )

        subscript = as_subscript(self._word(at))
        return part(build.atomic_update(self.base, [subscript], change, operation.ordering))


def use_words(module: Operation) -> None:
    kernel = kernel_of(module)
    pending = {x for x in kernel.walk() if isinstance(x, AccessOp) and x.base.element in NARROW}
    buffers = {
        base: _Buffer(
            base, [x for x in pending if x.base is base], is_packed=n < kernel.input_count
        )
        for n, base in enumerate(kernel.body.arguments)
        if isinstance(base.type, MemRefType) and base.element in NARROW
    }
    update_signatures(module)
    loaded: dict[Value, list[Value]] = {}

    def replace_access(operation: Operation) -> Sequence[Value] | None:
        if isinstance(operation, vector.ExtractOp) and operation.source in loaded:
            return [loaded[operation.source][operation.static_position[0]]]
        if operation not in pending:
            return None
        assert isinstance(operation, AccessOp)
        buffer, at = buffers[operation.base], position_of(operation.indices[0])
        if isinstance(operation, AtomicOp):
            return [buffer.update(at, operation)]
        if isinstance(operation, memref.StoreOp | vector.StoreOp):
            buffer.store(at, accesses.stored(operation))
            return []
        elements = buffer.load(at, accesses.element_count(operation))
        if isinstance(operation, memref.LoadOp):
            return elements
        type_ = operation.result.type_as(VectorType)
        whole = build.emit(vector.FromElementsOp(elements, type_)).result
        loaded[whole] = elements
        return [whole]

    expand(module, [replace_access])
