"""Launches, and the ids that a kernel's threads ask for."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from warpfold.ir import limits, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref, scf
from warpfold.ir.dialects.gpu.kernels import LAUNCH_IDS, GridOp, KernelBodyOp
from warpfold.ir.dialects.gpu.threads import DIMENSIONS, Triple
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.types import MatrixType, MemRefType, VectorType, i8, lane_count, static_size
from warpfold.ir.value import Value
from warpfold.sim.handoffs import Handoffs
from warpfold.sim.lanes import Array, Lanes
from warpfold.sim.machine import Machine, Program, rule
from warpfold.sim.races import Clock, Detector
from warpfold.sim.rules.memrefs import allocate, tokens
from warpfold.sim.schedules import run_shuffled
from warpfold.sim.threads import Batch, padded_size

#: Enough threads to hide Python's overhead, while their values still fit the second-level cache.
_BATCH_THREADS = 1 << 15
#: A batch is made smaller until its widest value, or a buffer's copies, have about this many items.
_BATCH_ITEMS = 1 << 22


def _grid_id(batch: Batch, name: str, axis: int) -> Array:
    match name:
        case "gpu.thread_id":
            return batch.thread_id(axis)
        case "gpu.block_id":
            return batch.block_id(axis)
        case "gpu.global_id":
            first: Array = batch.block_id(axis) * batch.block[axis]
            return first + batch.thread_id(axis)
    return np.array([(batch.block if name == "gpu.block_dim" else batch.grid)[axis]])


@rule(gpu.GridIdOp)
def _grid_position(machine: Machine, operation: gpu.GridIdOp) -> Lanes:
    machine.in_kernel()
    return Lanes(_grid_id(machine.batch, operation.name, DIMENSIONS.index(operation.dimension)))


@rule(gpu.SubgroupIdOp)
def _subgroup_position(machine: Machine, operation: gpu.SubgroupIdOp) -> Lanes:
    machine.in_kernel()
    batch = machine.batch
    match operation.name:
        case "gpu.lane_id":
            return Lanes(batch.lane)
        case "gpu.subgroup_id":
            return Lanes(batch.linear_id // batch.warp_size)
        case "gpu.num_subgroups":
            return Lanes(np.array([batch.padded_size // batch.warp_size]))
    return Lanes(np.array([batch.warp_size]))


@rule(gpu.DynamicSharedMemoryOp)
def _dynamic_shared_memory(machine: Machine, operation: gpu.DynamicSharedMemoryOp) -> Lanes:
    machine.in_kernel()
    return machine.shared[None]


def _reached(program: Program, kernel: Operation) -> list[Operation]:
    """The kernel's ops, and those of all that it calls or names."""
    return [x for owner in symbols.reached(kernel, program.targets) for x in owner.walk()]


def _may_wait(program: Program, operations: Sequence[Operation]) -> bool:
    """Whether a thread could spin on an atomic until another workgroup changes it."""
    for operation in operations:
        if isinstance(operation, scf.WhileOp) or any(len(x.blocks) > 1 for x in operation.regions):
            inside = _reached(program, operation)
            if any(isinstance(x, AtomicOp) and x.result in program.used for x in inside):
                return True
    return False


def _groups_per_batch(program: Program, kernel: KernelBodyOp, threads: int, shared: int) -> int:
    operations = _reached(program, kernel)
    if _may_wait(program, operations):
        return 1
    items = [threads, shared]
    allocated = [*kernel.shared_buffers, *kernel.private_buffers]
    for operation in operations:
        if isinstance(
            operation, memref.AllocOp | memref.AllocaOp | memref.ReallocOp | memref.GetGlobalOp
        ):
            allocated += operation.results
        for type_ in (result.type for result in operation.results):
            if isinstance(type_, VectorType | MatrixType):
                holders = program.warp_size if isinstance(type_, MatrixType) else 1
                items.append(threads * lane_count(type_) // holders)
    for value in allocated:
        type_ = value.type_as(MemRefType)
        is_per_thread = not type_.is_shared and value not in kernel.shared_buffers
        if not (is_per_thread and isinstance(value.owner, memref.GetGlobalOp)):
            size = static_size(type_.shape) or limits.PRIVATE_BYTES // type_.item_bytes
            items.append(size * lane_count(type_.item) * (threads if is_per_thread else 1))
    return max(min(_BATCH_THREADS // threads, _BATCH_ITEMS // max(items)), 1)


def _require_launchable(host: Machine, kernel: KernelBodyOp, grid: Triple, block: Triple) -> None:
    if min(block) < 1 or math.prod(block) > limits.WORKGROUP_SIZE:
        limit = f"1 to {limits.WORKGROUP_SIZE:,}"
        host.fault("other", f"a block of {block} threads is outside the limit of {limit}")
    padded = padded_size(block, host.program.warp_size)
    if min(grid) < 0 or math.prod(grid) * padded > limits.GRID_THREADS:
        limit = f"0 to {limits.GRID_THREADS:,} threads"
        host.fault("other", f"a grid of {grid} blocks of {block} is outside the limit of {limit}")
    if (promised := getattr(kernel, "known_block_size", None)) not in (None, block):
        host.fault("other", f"the kernel needs blocks of {promised} threads, not {block}")


def run_grid(
    host: Machine,
    kernel: KernelBodyOp,
    grid: Triple,
    block: Triple,
    arguments: Sequence[Lanes],
    shared_bytes: int = 0,
) -> None:
    _require_launchable(host, kernel, grid, block)
    if host.program.launcher:
        host.program.launcher(host, kernel, grid, block, arguments, shared_bytes)
        return
    program, groups = host.program, range(math.prod(grid))
    padded = padded_size(block, program.warp_size)
    acquires = not program.acquiring.isdisjoint(_reached(program, kernel))
    clock = Clock(Handoffs(program.warp_size, padded) if acquires else None)

    def start(first: int, count: int = 1) -> tuple[Machine, list[Lanes]]:
        batch = Batch(grid, block, program.warp_size, groups[first : first + count])
        machine = Machine(program, batch, Detector(batch, clock))
        machine.operation, machine.depth = kernel, host.depth
        inputs = arguments
        if isinstance(kernel, gpu.LaunchOp):
            machine.values = dict(host.values)
            inputs = [Lanes(_grid_id(batch, x, axis)) for x in LAUNCH_IDS for axis in range(3)]
        size = [Lanes(np.array([shared_bytes]))]
        machine.shared[None] = allocate(machine, MemRefType((None,), i8), "shared", size)
        shared = [allocate(machine, _type(x), "shared") for x in kernel.shared_buffers]
        private = [allocate(machine, _type(x), "private") for x in kernel.private_buffers]
        return machine, [*inputs, *shared, *private]

    if program.rng:
        run_shuffled(program, len(groups), start, program.rng)
    else:
        threads = max(math.prod(block), program.warp_size)
        step = _groups_per_batch(program, kernel, threads, shared_bytes)
        for first in groups[::step]:
            machine, inputs = start(first, step)
            machine.run(kernel.body, inputs, machine.batch.present)
            program.memory.free_local_buffers()
    program.memory.forget_accesses()


def _type(buffer: Value) -> MemRefType:
    return buffer.type_as(MemRefType)


@rule(gpu.LaunchOp, gpu.LaunchFuncOp)
def _launch(host: Machine, operation: GridOp, *_: Lanes) -> list[Lanes]:
    host.on_host()
    gx, gy, gz, bx, by, bz = (int(host.sound(size)[0]) for size in host.get(operation.sizes))
    shared = operation.dynamic_shared_memory_size
    shared_bytes = 0 if shared is None else int(host.sound(host.values[shared])[0])
    kernel = host.program.targets.get(operation, operation)
    assert isinstance(kernel, KernelBodyOp)
    arguments = host.get(operation.arguments) if isinstance(operation, gpu.LaunchFuncOp) else []
    run_grid(host, kernel, (gx, gy, gz), (bx, by, bz), arguments, shared_bytes)
    return tokens(operation)
