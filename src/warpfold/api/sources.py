"""The kernels of a fused call, as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warpfold.arrays.libraries import LazyLibrary
from warpfold.fusing.rehearsal import Rehearsal
from warpfold.runtime import compiler, options
from warpfold.runtime.program import plan_for


def source(rehearse: Callable[..., Rehearsal], target: Any) -> str:
    """The text of a call's kernels. That for a GPU needs no device, and suits any of its kind."""
    from warpfold.devices import program, sources

    if not isinstance(target, sources.Target):
        raise TypeError(
            'target is a name such as "cuda": pass your own target argument by position'
        )
    dialect = None if target == "llvm" else sources.dialect_of(target, "llvm")
    device, warp_size, tuning = options.placement()
    traits = sources.traits_of(dialect, warp_size)
    with options.options(device="cpu"):
        runs = [staged for staged, _ in rehearse(has_float64=traits.has_float64).runs]
    for staged in runs:
        for library, held in staged.held.items():
            if isinstance(library, LazyLibrary):
                raise TypeError(
                    f"{staged.name_of(min(held))} belongs to {library.name}, and its kernels "
                    "depend on chunks that are not there yet: pass a NumPy array like one of them"
                )
    is_on_cpu = device in (None, "cpu") and not any(x.placement for x in runs)
    with compiler.compiling:
        if target == "llvm" or (target == "mlir" and is_on_cpu):
            kernels = [x.kernel for staged in runs for x in plan_for(staged.outputs).launches]
            return compiler.source(kernels, target)
        plans = (program.plan_for(x.outputs, x.arrays, traits, tuning, in_place=True) for x in runs)
        return "\n".join(sources.plan_text(plan, target, traits.warp_size) for plan in plans)
