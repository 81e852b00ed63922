"""What passes look for in a module: its kernel, its values and their uses."""

from __future__ import annotations

from collections.abc import Mapping

from warpfold.ir.core import Operation, Region
from warpfold.ir.dialects import gpu
from warpfold.ir.value import Value
from warpfold.lower.errors import LoweringError


def kernel_of(module: Operation) -> gpu.FuncOp:
    kernels = [x for x in module.walk() if isinstance(x, gpu.FuncOp) and x.is_kernel]
    if len(kernels) != 1:
        message = f"the module has {len(kernels)} gpu.func kernels; give it exactly one"
        raise LoweringError(message, module.location)
    return kernels[0]


def home_of(module: Operation) -> gpu.ModuleOp:
    """The `gpu.module` that holds the one kernel and its functions."""
    kernel, homes = kernel_of(module), (x for x in module.walk() if isinstance(x, gpu.ModuleOp))
    return next(x for x in homes if kernel in x.body.entry.operations)


def used_values(root: Operation) -> set[Value]:
    return {x for operation in root.walk() for x in operation.operands}


def replace_uses(root: Operation | Region, replacements: Mapping[Value, Value]) -> None:
    for operation in root.walk():
        operation.operands = [replacements.get(x, x) for x in operation.operands]


def defined_values(module: Operation) -> list[Value]:
    return [x for operation in module.walk() for block in operation.blocks for x in block.values]
