"""From a planned kernel to machine code or source text.

The code generator is imported only on a cache miss, which keeps a start from the disk cache quick.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from warpfold.locks import fork_safe_lock
from warpfold.plan.cpu.kernel import Kernel
from warpfold.runtime import IMPORTED_AT, loader
from warpfold.runtime.threads import interruptibly
from warpfold.subnormals import with_subnormals
from warpfold.targets.host import Processor, host

T = TypeVar("T")

_KERNEL_NAME = "fused"

#: Held around the code generator and LLVM. After Ctrl-C, that is longer than `compiling`.
_generating = fork_safe_lock()
#: Held from planning to loading, so that each kernel is compiled once and no fork cuts in.
compiling = fork_safe_lock()


def _undisturbed(work: Callable[[], T]) -> T:
    """LLVM does not notice Ctrl-C, and neither it nor an import is safe to stop or fork in."""

    def locked() -> T:
        with _generating, with_subnormals():  # A flushed constant would stay in the disk cache.
            return work()

    return interruptibly(locked)


@functools.cache
def processor() -> Processor:
    return _undisturbed(host)  # It imports LLVM.


@functools.lru_cache(maxsize=1024)
def entry_point(kernel: Kernel) -> Any:
    arrays = sum(x.is_stored for x in kernel.operands)
    return _undisturbed(lambda: loader.load(_object_code(kernel), _KERNEL_NAME, arrays))


def _object_code(kernel: Kernel) -> bytes:
    from warpfold.runtime import disk_cache, fingerprint

    if not fingerprint.describes_this_process(IMPORTED_AT):
        return _compile(kernel)
    key = fingerprint.key(kernel, host())
    if (code := disk_cache.read(key)) is None:
        code = _compile(kernel)
        # The code generator may have been read from disk only now.
        if fingerprint.describes_this_process(IMPORTED_AT):
            disk_cache.write(key, code)
    return code


def _compile(kernel: Kernel) -> bytes:
    from warpfold.generate.cpu import generate
    from warpfold.targets.cpu import to_object

    return to_object(generate(kernel, _KERNEL_NAME), host())


def source(kernels: Sequence[Kernel], target: str) -> str:
    """The target is "llvm" or "mlir"."""
    return _undisturbed(lambda: _source(kernels, target))


def _source(kernels: Sequence[Kernel], target: str) -> str:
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
