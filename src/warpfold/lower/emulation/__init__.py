"""Passes from core form to core form, which remove the types and ops that a target lacks."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from warpfold.ir.core import Operation
from warpfold.ir.types import ScalarType, bf16, f16, f32, f64, i16, i32, i64
from warpfold.lower.emulation import atomics, floats, halves, integers
from warpfold.lower.emulation.fma import expand_fma
from warpfold.lower.emulation.long_integers import split_i64
from warpfold.lower.emulation.narrow_memory import use_words
from warpfold.lower.emulation.retyping import retype
from warpfold.lower.emulation.routines import expand
from warpfold.lower.rewrite import Pattern

__all__ = ["FEATURES", "emulate"]

#: What a target may lack, and what it then lacks as well.
FEATURES: dict[str, tuple[str, ...]] = {
    # Values and buffers of these become integers of the same width.
    "f16": (),
    "bf16": (),
    "f64": (),
    # Two i32. There would be no way to the bits of an f64.
    "i64": ("f64",),
    # Buffers of i8 and i16 become buffers of i32.
    "narrow_memory": (),
    # Values of i8 and i16 become i32. A kernel must be given them extended with zeros.
    "narrow_integers": ("narrow_memory", "bf16"),
    # A `math.fma` that is surely fused.
    "fma": (),
    # `arith.divf` and `math.sqrt` that are correctly rounded.
    "exact_division": (),
    # `memref.atomic_rmw` on floats, which becomes `memref.generic_atomic_rmw`.
    "float_atomics": (),
    # Atomics on 64 bits. A kernel that has any is treated as if the target lacked i64.
    "long_atomics": (),
}
_BITS_OF = {f16: i16, bf16: i16, f64: i64}


def _with_implied(module: Operation, lacks: Collection[str]) -> set[str]:
    found = set(lacks)
    if "long_atomics" in found and any(
        isinstance(x, atomics.ATOMICS) and x.res.element.bits == 64 for x in module.walk()
    ):
        found.add("i64")
    return found.union(*(FEATURES[name] for name in found))


def _arithmetic(lacks: Collection[str], soft: Collection[ScalarType]) -> list[Pattern]:
    """The patterns that leave only moves of the missing types, but for i64."""
    generic = (f16, bf16, f32, f64) if "float_atomics" in lacks else soft
    optional: list[tuple[str, Pattern]] = [
        ("f64", floats.expand_f64),
        ("i64", floats.expand_i64_conversion),
        ("i64", integers.expand_i64_division),
        ("fma", expand_fma),
        ("exact_division", floats.expand_inexact),
        ("narrow_integers", integers.expand_narrow),
    ]
    patterns: list[Pattern] = [
        partial(atomics.generalise, on=generic),
        partial(halves.expand_halves, lacking=[x for x in soft if x != f64]),
        *(pattern for name, pattern in optional if name in lacks),
    ]
    if "narrow_integers" in lacks and f16 not in soft:
        patterns.append(halves.expand_beside_f16)
    return patterns


def emulate(module: Operation, lacks: Collection[str]) -> None:
    """Rewrite a module in core form so that it needs none of these `FEATURES`.

    The kernel keeps one argument for each parameter, which is passed in the same bytes.
    """
    lacks = _with_implied(module, lacks)
    soft = {element: bits for element, bits in _BITS_OF.items() if element.name in lacks}
    expand(module, _arithmetic(lacks, soft))
    retype(module, soft)
    if "narrow_memory" in lacks:
        use_words(module)
    if "narrow_integers" in lacks:
        expand(module, [integers.expand_narrow])
        retype(module, dict.fromkeys(integers.NARROW, i32))
    if "i64" in lacks:
        split_i64(module)
    expand(module, [atomics.hoist_calls])
