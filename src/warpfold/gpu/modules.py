"""Running and lowering modules that were parsed or built with `warpfold.ir`."""

from __future__ import annotations

from typing import Any

from warpfold.devices import host_programs
from warpfold.devices.registry import kernel_device
from warpfold.ir.core import Operation
from warpfold.ir.verifier import verify
from warpfold.lower import stages


def run(
    module: Operation,
    *arguments: Any,
    entry: str = "main",
    device: str | None = None,
    warp_size: int | None = None,
) -> list[Any]:
    """Verify a module, call one of its `func.func`s, and return that function's results.

    Memrefs are given as NumPy arrays, which are changed in place.
    """
    chosen = kernel_device(device, warp_size)
    verify(module)
    return host_programs.run(chosen, module, entry, arguments)


def lower(module: Operation, target: str, *, warp_size: int = 32) -> None:
    """Verify a module, and rewrite it in place to the stage that `target` names."""
    verify(module)
    stages.lower(module, target, warp_size=warp_size)
