"""From a planned kernel to machine code or source text.

The code generator is imported only on a cache miss, which keeps a start from the disk cache quick.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from warpfold.locks import fork_safe_lock
from warpfold.plan.kernel import Kernel
from warpfold.runtime import loader
from warpfold.targets.host import host

_KERNEL_NAME = "fused"

#: Held from planning to loading, so that each kernel is compiled once and no fork cuts in.
compiling = fork_safe_lock()


@functools.lru_cache(maxsize=1024)
def entry_point(kernel: Kernel) -> Any:
    from warpfold.runtime import disk_cache

    key = disk_cache.key(kernel, host())
    code = disk_cache.read(key)
    if code is None:
        from warpfold.generate.cpu import generate
        from warpfold.targets.cpu import to_object

        code = to_object(generate(kernel, _KERNEL_NAME), host())
        disk_cache.write(key, code)
    return loader.load(code, _KERNEL_NAME, sum(x.is_stored for x in kernel.operands))


def source(kernels: Sequence[Kernel], target: str) -> str:
    """The target is "llvm" or "mlir"."""
    from warpfold.generate.cpu import generate
    from warpfold.ir.dialects.builtin import ModuleOp
    from warpfold.ir.printer import to_text
    from warpfold.ir.verifier import verify
    from warpfold.targets.cpu import to_llvm

    distinct = dict.fromkeys(kernels)
    functions = [generate(kernel, f"{_KERNEL_NAME}_{n}") for n, kernel in enumerate(distinct)]
    module = ModuleOp()
    module.body.entry.operations += functions
    verify(module)
    return to_llvm(functions, host()) if target == "llvm" else to_text(module)
