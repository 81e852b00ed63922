"""Where an op runs: in which function, for which kernels, in a workgroup of what size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable

from warpfold.ir import build, limits, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import cf, func, gpu, memref
from warpfold.ir.dialects.arith import known_integer
from warpfold.ir.dialects.gpu.kernels import KernelBodyOp
from warpfold.ir.types import MemRefType
from warpfold.ir.value import Value
from warpfold.lower.errors import LoweringError


class Site:
    """The body of a function or of a `gpu.launch`."""

    def __init__(self, owner: Operation, module: Operation) -> None:
        self.owner = owner
        #: The nearest module around it, where its symbols are looked up.
        self.module = module
        #: The kernels that may run this code.
        self.kernels: list[KernelBodyOp] = []
        self._shared: dict[Hashable, Value | memref.GlobalOp] = {}

    @property
    def workgroup_size(self) -> int | None:
        """How many threads run this code together, if that is known and always the same."""
        sizes = {_known_workgroup_size(kernel) for kernel in self.kernels}
        return sizes.pop() if len(sizes) == 1 else None

    def fresh_symbol(self, stem: str) -> str:
        taken = symbols.symbol_table(self.module)
        return next(name for n in itertools.count() if (name := f"{stem}_{n}") not in taken)

    def define(self, symbol: Operation) -> None:
        self.module.regions[0].entry.operations.insert(0, symbol)

    def shared_buffer(self, purpose: Hashable, type_: MemRefType) -> Value:
        """Shared memory, which all that ask here with one purpose and type take turns to use."""
        key = purpose, type_
        if key not in self._shared:
            self._shared[key] = self._allocate(type_)
        buffer = self._shared[key]
        if isinstance(buffer, Value):
            return buffer
        return build.emit(memref.GetGlobalOp(buffer)).result

    def _allocate(self, type_: MemRefType) -> Value | memref.GlobalOp:
        owner = self.owner
        held = owner.shared_buffers if isinstance(owner, KernelBodyOp) else []
        types = [type_, *(buffer.type_as(MemRefType) for buffer in held)]
        total = sum(x.static_bytes for x in types)
        if total > limits.SHARED_BYTES:
            raise LoweringError(
                f"with its collectives, '{owner.name}' needs at least {total:,} bytes of shared "
                f"memory, and the limit is {limits.SHARED_BYTES:,}; use smaller shared buffers, "
                "or combine smaller values",
                owner.location,
            )
        if isinstance(owner, KernelBodyOp):
            return owner.add_buffer(type_)
        definition = memref.GlobalOp(self.fresh_symbol("shared"), type_, loc=owner.location)
        self.define(definition)
        return definition


class Sites:
    """The site of each op that is in a module now."""

    def __init__(self, module: Operation) -> None:
        self.targets = symbols.resolve(module)
        self._sites: dict[Operation, Site] = {}
        #: Every site, by the op that it is the body of.
        self.bodies: dict[Operation, Site] = {}
        self._visit(module, module, Site(module, module))
        for kernel, site in self.bodies.items():
            if isinstance(kernel, KernelBodyOp):
                for reached in (site, *(self.bodies[x] for x in self.callees(kernel))):
                    reached.kernels.append(kernel)

    def __getitem__(self, operation: Operation) -> Site:
        return self._sites[operation]

    def _visit(self, operation: Operation, module: Operation, site: Site) -> None:
        self._sites[operation] = site
        if operation.is_symbol_table:
            module = operation
        elif isinstance(operation, func.FuncOp | KernelBodyOp):
            site = self.bodies[operation] = Site(operation, module)
        for block in operation.blocks:
            for inner in block.operations:
                self._visit(inner, module, site)

    def callees(self, caller: Operation) -> list[Operation]:
        """The functions that the regions of an op call, directly or not."""
        named = symbols.reached(caller, self.targets)[1:]
        return [x for x in named if isinstance(x, func.FuncOp)]

    def assert_width(self, operations: Iterable[Operation], warp_size: int) -> None:
        """Make each kernel that runs one of these ops fail at any other subgroup width."""
        message = f"this kernel was lowered for subgroups of {warp_size} lanes"
        sites = dict.fromkeys(self[operation] for operation in operations)
        owners: list[Operation] = [kernel for site in sites for kernel in site.kernels]
        owners += [site.owner for site in sites if not site.kernels]
        for owner in dict.fromkeys(owners):
            entry = owner.regions[0].entry
            if any(isinstance(x, cf.AssertOp) and x.message == message for x in entry.operations):
                continue
            with build.at_start_of(entry), build.located(owner.location):
                width = build.emit(gpu.SubgroupIdOp("gpu.subgroup_size")).result
                build.emit(cf.AssertOp(build.compare("eq", width, warp_size), message))


def _known_workgroup_size(kernel: KernelBodyOp) -> int | None:
    if isinstance(kernel, gpu.LaunchOp):
        extents = [size for size in map(known_integer, kernel.sizes[3:]) if size is not None]
    else:
        assert isinstance(kernel, gpu.FuncOp)
        extents = list(kernel.known_block_size or ())
    if len(extents) < 3:
        return None
    if min(extents) < 1 or math.prod(extents) > limits.WORKGROUP_SIZE:
        raise LoweringError(
            f"'{kernel.name}' has workgroups of {' x '.join(map(str, extents))} threads; "
            f"give it from 1 to {limits.WORKGROUP_SIZE:,} in all",
            kernel.location,
        )
    return math.prod(extents)
