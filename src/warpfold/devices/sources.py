"""Kernels as text: MLIR at any stage, or a GPU language."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.devices.runs import KERNEL_NAME
from warpfold.generate.grid.kernel import generate
from warpfold.ir.core import Operation
from warpfold.ir.dialects.builtin import ModuleOp
from warpfold.ir.limits import USUAL_WARP_SIZE
from warpfold.ir.printer import to_text
from warpfold.lower.stages import STAGES, lower
from warpfold.plan.grid.kernel import GridOperand
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.grid.traits import Traits
from warpfold.plan.jobs import Buffer
from warpfold.plan.plans import Plan
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.emit import DIALECTS, emit_together
from warpfold.targets.gpu.text import comment

Target = str | Dialect


def dialect_of(target: Target, *others: str) -> Dialect | None:
    """A target's dialect, or None for a stage of MLIR. The error also lists `others`."""
    if isinstance(target, Dialect):
        return target
    if target not in (*STAGES, *DIALECTS):
        known = ", ".join((*DIALECTS, *STAGES, *others))
        raise ValueError(f"target is {target!r}, but the targets are: {known}")
    return DIALECTS.get(target)


def traits_of(dialect: Dialect | None, warp_size: int | None) -> Traits:
    """What to plan for, where source is written with no device at hand."""
    has_float64 = not dialect or "f64" not in dialect.lacks
    return Traits(warp_size or USUAL_WARP_SIZE, has_float64=has_float64)


def kernels_text(kernels: Sequence[tuple[Operation, int]], target: Target, warp_size: int) -> str:
    """One text for modules of one kernel each, with the bits of its indices. They are rewritten."""
    if dialect := dialect_of(target):
        return emit_together(kernels, dialect, warp_size=warp_size)
    whole = ModuleOp(is_gpu_container=True)
    for number, (module, _) in enumerate(kernels):
        (holder,) = module.regions[0].entry.operations
        holder.attributes["sym_name"] += f"_{number}" * (len(kernels) > 1)
        whole.body.entry.operations.append(holder)
    lower(whole, str(target), warp_size=warp_size)
    return to_text(whole)


def plan_text(plan: Plan[GridLaunch], target: Target, warp_size: int) -> str:
    """The kernels, after a comment that says how to launch them for the arrays that were given."""
    distinct = dict.fromkeys(launch.kernel for launch in plan.launches)
    names = {kernel: f"{KERNEL_NAME}_{number}" for number, kernel in enumerate(distinct)}
    buffers = {buffer: f"result {number}" for number, buffer in enumerate(plan.outputs)}

    def described(buffer: Buffer, operand: GridOperand) -> str:
        name = f"input {buffer.slot}"
        if buffer.slot is None:
            name = buffers.setdefault(buffer, f"temporary {len(buffers) - len(plan.outputs)}")
        # In a GPU's language, an array's length is a parameter of its own.
        has_length = operand.role == "array" and dialect_of(target)
        return f"{name}, {buffer.reach // buffer.dtype.itemsize}" if has_length else name

    lines = ["Launch these in order. Inputs are the call's arrays and numbers, as they were met."]
    for launch in plan.launches:
        arrays = map(described, launch.buffers, launch.kernel.passed)
        given = ", ".join(map(str, (*arrays, 0, *launch.numbers)))
        number = list(names).index(launch.kernel)
        lines.append(f"  kernel {number}, on a grid of {launch.groups}, with: {given}")
    lines += (
        f"{name} is {x.dtype}{list(x.shape)}, strides {list(x.strides)} B"
        for x, name in buffers.items()
    )
    kernels = [(generate(kernel, name), kernel.index_bits) for kernel, name in names.items()]
    preface = "\n".join(line for text in lines for line in comment(text))
    return f"{preface}\n\n{kernels_text(kernels, target, warp_size)}"
