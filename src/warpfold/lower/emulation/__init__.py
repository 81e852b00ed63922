"""Passes from core form to core form, which remove the types and ops that a target lacks."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.types import ScalarType, bf16, f16, f64, i16, i32, i64
from warpfold.lower.core_form.addresses import assume_aligned
from warpfold.lower.core_form.tidying import tidy, tidy_callees
from warpfold.lower.emulation import atomics, floats, halves, integers
from warpfold.lower.emulation.fma import expand_fma
from warpfold.lower.emulation.long_integers import split_i64
from warpfold.lower.emulation.narrow_memory import use_words
from warpfold.lower.emulation.retyping import retype
from warpfold.lower.emulation.routines import expand
from warpfold.lower.emulation.scalar_arguments import pack_scalars
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import kernel_of
from warpfold.lower.rewrite import Pattern

__all__ = ["FEATURES", "emulate"]

#: What a target may lack, and what it then lacks as well.
FEATURES: dict[str, tuple[str, ...]] = {
    # Values and buffers of these become integers of the same width.
    "f16": (),
    "bf16": (),
    "f64": (),
    # Two i32. There would be no way to the bits of an f64.
    "i64": ("f64", "bf16", "scalar_arguments", "addresses"),
    # Pointers that can be cast to integers. Buffers are then taken to be aligned.
    "addresses": (),
    # Buffers of i8 and i16 become buffers of i32.
    "narrow_memory": (),
    # Values of i8 and i16 become i32.
    "narrow_integers": ("narrow_memory", "f16", "bf16", "scalar_arguments"),
    # They are packed into one more buffer.
    "scalar_arguments": (),
    # Comparisons, minima and maxima of floats that heed NaN, subnormals and the sign of zero.
    "exact_ordering": (),
    # A `math.fma` that is surely fused.
    "fma": (),
    # `arith.divf` and `math.sqrt` that are correctly rounded.
    "exact_division": (),
    # The same, for all floats but f64.
    "exact_narrow_division": (),
    # floor, ceil, trunc and roundeven that keep the sign of zero. Mesa 22's f64 ones are wrong.
    "exact_rounding": (),
    # Atomics on 64 bits. A kernel that has any is treated as if the target lacked i64.
    "long_atomics": (),
    # Atomics that order other memory. `lower.publishing` refuses a kernel that needs them.
    "ordered_atomics": (),
    # Shuffles and ballots. An emitter calls `convergence` before these passes, `shuffles` after.
    "subgroups": (),
}
_BITS_OF = {f16: i16, bf16: i16, f64: i64}


def _with_implied(module: Operation, lacks: Collection[str]) -> set[str]:
    found = set(lacks)
    if "long_atomics" in found and any(
        isinstance(x, AtomicOp) and x.res.element.bits == 64 for x in module.walk()
    ):
        found.add("i64")
    return found.union(*(FEATURES[name] for name in found))


def _refuse_printing(operation: Operation, *, of: Collection[ScalarType]) -> None:
    """An emulated float is held as an integer, which is what would be printed."""
    for operand in operation.operands if isinstance(operation, gpu.PrintfOp) else ():
        if operand.type in of:
            message = f"this target cannot print an {operand.type}; store it, or use the simulator"
            raise LoweringError(message, operation.location)


def _arithmetic(lacks: Collection[str], soft: Collection[ScalarType]) -> list[Pattern]:
    """The patterns that leave only moves of the missing types, but for i64."""
    optional: list[tuple[str, Pattern]] = [
        ("addresses", assume_aligned),
        ("f64", floats.expand_f64),
        ("i64", floats.expand_i64_conversion),
        ("i64", integers.expand_i64_division),
        ("fma", expand_fma),
        ("exact_division", floats.expand_inexact),
        ("exact_narrow_division", floats.expand_narrow_inexact),
        ("exact_ordering", floats.expand_ordering),
        ("exact_rounding", floats.expand_rounding),
        ("narrow_integers", integers.expand_narrow),
    ]
    return [
        partial(_refuse_printing, of=soft),
        atomics.expand_private,
        partial(atomics.generalise, on=soft),
        partial(halves.expand_halves, lacking=[x for x in soft if x != f64]),
        *(pattern for name, pattern in optional if name in lacks),
    ]


def _tidy(module: Operation) -> None:
    """Fold what the patterns left."""
    tidy(kernel_of(module).body.entry)
    tidy_callees(module)


def emulate(module: Operation, lacks: Collection[str]) -> None:
    """Rewrite a module in core form so that it needs none of these `FEATURES`.

    Each of the kernel's parameters is still passed in the same bytes.
    """
    lacks = _with_implied(module, lacks)
    soft = {element: bits for element, bits in _BITS_OF.items() if element.name in lacks}
    if "scalar_arguments" in lacks:
        pack_scalars(module)
    expand(module, _arithmetic(lacks, soft))
    retype(module, soft)
    if "narrow_memory" in lacks:
        use_words(module)
    if "narrow_integers" in lacks:
        expand(module, [integers.expand_narrow])
        retype(module, dict.fromkeys(integers.NARROW, i32))
    if "i64" in lacks:
        _tidy(module)
        split_i64(module)
    expand(module, [atomics.hoist_calls])
    _tidy(module)
