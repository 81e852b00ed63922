"""MLIR programs on any device. The host's part is interpreted, and launches go to the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TextIO

from warpfold.devices import kernels
from warpfold.devices.base import Device, Triple
from warpfold.devices.sim import SimDevice
from warpfold.ir import symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.arith import known_integer
from warpfold.ir.dialects.gpu.kernels import GridOp
from warpfold.lower.errors import LoweringError
from warpfold.lower.outline import extract_kernel
from warpfold.runtime.options import requested_schedule
from warpfold.sim import arrays
from warpfold.sim.lanes import Lanes
from warpfold.sim.machine import Machine
from warpfold.sim.run import call


def run(
    device: Device,
    module: Operation,
    entry: str,
    arguments: Sequence[Any] = (),
    output: TextIO | None = None,
) -> list[Any]:
    launcher = None if isinstance(device, SimDevice) else partial(_launch, device, module)
    warp_size = device.traits.warp_size
    return call(
        module,
        entry,
        arguments,
        warp_size=warp_size,
        output=output,
        launcher=launcher,
        schedule=requested_schedule(),
    )


def _launch(
    device: Device,
    module: Operation,
    host: Machine,
    kernel: gpu.LaunchOp | gpu.FuncOp,
    grid: Triple,
    block: Triple,
    arguments: Sequence[Lanes],
    shared_bytes: int,
) -> None:
    extracted, extras = extract_kernel(module, kernel, block, shared_bytes)
    inputs = kernel.function_type.inputs if isinstance(kernel, gpu.FuncOp) else ()
    given = [arrays.in_place(host, *pair) for pair in zip(inputs, arguments, strict=True)]
    for value in extras:
        owner = value.owner
        (lanes,) = (
            host.evaluate(owner, ()) if isinstance(owner, memref.GetGlobalOp) else host.get([value])
        )
        given.append(arrays.in_place(host, value.type, lanes))
    # What the host has printed comes before what the kernel prints.
    host.program.output.flush()
    kernels.launch(device, extracted, grid, given)
    host.program.memory.version += 1


def _constant_block(launch: GridOp | None) -> Triple | None:
    if launch is None:
        return None
    x, y, z = map(known_integer, launch.sizes[3:])
    return (x, y, z) if x and y and z else None


def kernels_of(module: Operation, block: Triple | None) -> Iterator[Operation]:
    """Each kernel as a module of its own. `block` stands in for sizes that are not constants."""
    targets = symbols.resolve(module)
    launches = {targets.get(x, x): x for x in module.walk() if isinstance(x, GridOp)}
    for kernel in module.walk():
        if isinstance(kernel, gpu.LaunchOp) or (
            isinstance(kernel, gpu.FuncOp) and kernel.is_kernel
        ):
            launch = launches.get(kernel)
            size = getattr(kernel, "known_block_size", None) or _constant_block(launch) or block
            if not size:
                message = "the size of this kernel's blocks is not a constant: give it with --block"
                raise LoweringError(message, kernel.location)
            shared = launch.dynamic_shared_memory_size if launch else None
            shared_bytes = 0 if shared is None else known_integer(shared)
            if shared_bytes is None:
                raise LoweringError("the size of shared memory must be a constant", kernel.location)
            yield extract_kernel(module, kernel, size, shared_bytes)[0]
