"""The parts of a module that passes look for."""

from __future__ import annotations

from warpfold.ir.core import Operation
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
    """What holds the one kernel and its functions."""
    kernel, homes = kernel_of(module), (x for x in module.walk() if isinstance(x, gpu.ModuleOp))
    return next(x for x in homes if kernel in x.body.entry.operations)


def defined_values(module: Operation) -> list[Value]:
    return [x for operation in module.walk() for block in operation.blocks for x in block.values]
