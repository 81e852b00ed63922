"""Several of a kernel's buffers as one, for a device that binds few."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from warpfold.ir import build
from warpfold.ir.build import bitcast, resize
from warpfold.ir.core import Operation
from warpfold.ir.dialects import memref, vector
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import MemRefType, ScalarType, VectorType, i32, i64, integer
from warpfold.ir.value import Value
from warpfold.lower.emulation import accesses, atomics
from warpfold.lower.emulation.retyping import update_signatures
from warpfold.lower.emulation.words import as_subscript, position_of, shift_right
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import kernel_of
from warpfold.lower.rewrite import rewrite
from warpfold.lower.threads import as_i32


def pack_buffers(module: Operation, numbers: Sequence[int]) -> None:
    """Replace these of the buffers, whose elements have 32 or 64 bits, by a first one of words.

    Its word n says at which word the nth of them starts, which is a multiple of 4.
    """
    kernel = kernel_of(module)
    entry = kernel.body.entry
    buffers = [x for x in entry.arguments if isinstance(x.type, MemRefType)]
    packed = kernel.add_input(MemRefType((None,), i32), "packed")
    with build.at_start_of(entry):
        starts = {
            buffers[x]: accesses.load(packed, as_i32(at), 1)[0] for at, x in enumerate(numbers)
        }
    entry.arguments = [packed, *(x for x in entry.arguments if x not in starts and x is not packed)]
    kernel.function_type = replace(
        kernel.function_type, inputs=kernel.function_type.inputs[len(starts) :]
    )
    update_signatures(module)

    def expand(access: Operation) -> Sequence[Value] | None:
        if not isinstance(access, AccessOp) or access.base not in starts:
            return None
        element = access.base.element
        width = element.bits // 32
        at = starts[access.base] + resize(position_of(access.indices[0]), i32) * width
        if isinstance(access, AtomicOp):
            return [_update(access, packed, as_subscript(at))]
        if isinstance(access, memref.StoreOp | vector.StoreOp):
            accesses.store(packed, at, [y for x in accesses.stored(access) for y in _words(x)])
            return []
        words = accesses.load(packed, at, accesses.element_count(access) * width)
        elements = [_joined(words[n : n + width], element) for n in range(0, len(words), width)]
        if isinstance(type_ := access.result.type, VectorType):
            return build.emit(vector.FromElementsOp(elements, type_)).results
        return elements

    rewrite(kernel, [expand])


def _words(value: Value) -> list[Value]:
    bits = bitcast(value, integer(value.element.bits))
    return [bits] if bits.type == i32 else [resize(x, i32) for x in (bits, shift_right(bits, 32))]


def _joined(words: Sequence[Value], element: ScalarType) -> Value:
    if len(words) == 1:
        return bitcast(words[0], element)
    return bitcast(resize(words[0], i64) | resize(words[1], i64) << 32, element)


def _update(atomic: AtomicOp, packed: Value, subscript: Value) -> Value:
    element = atomic.res.element
    if element.bits > 32:
        message = "the device binds too few buffers for so many arrays with 64-bit atomics"
        raise LoweringError(f"{message}; make them the rows of one", atomic.location)
    if isinstance(atomic, memref.AtomicRMWOp):
        return build.emit(memref.AtomicRMWOp(atomic.kind, atomic.value, packed, subscript)).res

    def change(word: Value) -> Value:
        return bitcast(atomics.changed_by(atomic, bitcast(word, element)), i32)

    return bitcast(build.atomic_update(packed, [subscript], change, atomic.ordering), element)
