"""What a fused function shows of a call that it does not run: its plan, and its kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warpfold.arrays.libraries import LazyLibrary
from warpfold.plan.cpu import explain as cpu_words
from warpfold.runtime import compiler, options
from warpfold.runtime.program import plan_for
from warpfold.staging.staged import Staged


def explain(staged: Staged) -> str:
    for library, held in staged.held.items():
        if isinstance(library, LazyLibrary):
            return library.explain(staged.call(staged.arrays), held)
    if staged.placement is None:
        return cpu_words.explain(plan_for(staged.outputs))
    from warpfold.devices.program import GpuProgram
    from warpfold.plan.grid import explain as gpu_words

    device, plan = GpuProgram(staged.outputs, staged.placement).plan(staged.arrays)
    return gpu_words.explain(plan, device.name)


def source(trace: Callable[..., Staged], target: Any) -> str:
    """A GPU's source needs no GPU, and so is planned for any of its kind."""
    from warpfold.devices import program, sources

    if not isinstance(target, sources.Target):
        raise TypeError(
            'target is a name such as "cuda": pass your own target argument by position'
        )
    dialect = None if target == "llvm" else sources.dialect_of(target, "llvm")
    device, warp_size, tuning = options.placement()
    traits = sources.traits_of(dialect, warp_size)
    with options.options(device="cpu"):
        staged = trace(has_float64=traits.has_float64)
    for library, held in staged.held.items():
        if isinstance(library, LazyLibrary):
            raise TypeError(
                f"{staged.name_of(min(held))} belongs to {library.name}, and its kernels depend on "
                "chunks that are not there yet: pass a NumPy array like one of them"
            )
    is_on_cpu = device in (None, "cpu") and staged.placement is None
    with compiler.compiling:
        if target == "llvm" or (target == "mlir" and is_on_cpu):
            return compiler.source([x.kernel for x in plan_for(staged.outputs).launches], target)
        plan = program.plan_for(staged.outputs, staged.arrays, traits, tuning, in_place=True)
        return sources.plan_text(plan, target, traits.warp_size)
