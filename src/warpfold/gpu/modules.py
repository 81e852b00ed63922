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

    Args:
        module: From `ir.parse`, or built with `warpfold.ir`.
        *arguments: The function's arguments.
        entry: The function's name.
        device: Where its kernels run, as for a launch.
        warp_size: The lanes of a subgroup.

    Examples:
        >>> from warpfold import ir
        >>> module = ir.parse(
        ...     "func.func @main(%v: vector<4xi32>) -> i32 {"
        ...     "  %sum = vector.reduction <add>, %v : vector<4xi32> into i32"
        ...     "  return %sum : i32 }"
        ... )
        >>> gpu.run(module, np.array([1, 2, 3, 4]))
        [np.int32(10)]
    """
    chosen = kernel_device(device, warp_size)
    verify(module)
    return host_programs.run(chosen, module, entry, arguments)


def lower(module: Operation, target: str, *, warp_size: int = 32) -> None:
    """Verify a module, and rewrite it in place to the stage that `target` names.

    Args:
        module: From `ir.parse`, or built with `warpfold.ir`.
        target: "mlir", "shuffles", "inner-parallel", "inner-reduction", "lanes" or "lowered".
        warp_size: The lanes of a subgroup.

    Examples:
        >>> from warpfold import ir
        >>> module = ir.parse(
        ...     "func.func @main(%v: vector<4xi32>) -> i32 {"
        ...     "  %sum = vector.reduction <add>, %v : vector<4xi32> into i32"
        ...     "  return %sum : i32 }"
        ... )
        >>> gpu.lower(module, "lowered")
        >>> gpu.run(module, np.array([1, 2, 3, 4]))
        [np.int32(10)]
    """
    verify(module)
    stages.lower(module, target, warp_size=warp_size)
