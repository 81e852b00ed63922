"""Running and lowering modules that were parsed or built with `warpfold.ir`."""

from __future__ import annotations

from typing import Any

from warpfold.ir.core import Operation
from warpfold.ir.verifier import verify
from warpfold.lower import stages
from warpfold.runtime.options import require_device
from warpfold.sim.run import call


def run(
    module: Operation,
    *arguments: Any,
    entry: str = "main",
    device: str | None = None,
    warp_size: int = 32,
) -> list[Any]:
    """Verify a module, call one of its `func.func`s, and return that function's results.

    Memrefs are given as NumPy arrays, which are changed in place.
    """
    require_device("sim", "a module", device)
    verify(module)
    return call(module, entry, arguments, warp_size=warp_size)


def lower(module: Operation, target: str, *, warp_size: int = 32) -> None:
    """Verify a module, and rewrite it in place to the stage that `target` names."""
    verify(module)
    stages.lower(module, target, warp_size=warp_size)
