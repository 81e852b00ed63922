"""Proves that all the threads of a subgroup or a workgroup reach a collective together.

The proof assumes a program without data races, so that threads that load from one address at one
point get one value. A function is followed anew for each distinct way of calling it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum

from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import cf, func, gpu, memref, scf, wf
from warpfold.ir.dialects.gpu.collectives import ClusteredOp, CollectiveOp
from warpfold.ir.dialects.gpu.kernels import LAUNCH_IDS, KernelBodyOp
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.types import PRIVATE, MemRefType
from warpfold.ir.value import Value
from warpfold.lower.divergence import BlockOrder
from warpfold.lower.errors import LoweringError
from warpfold.lower.sites import Sites

WORKGROUP_COLLECTIVES = (gpu.AllReduceOp, wf.AllReduceOp, wf.WorkgroupScanOp)


class Varies(IntEnum):
    """Among which threads of a workgroup a value, or the way through the code, may differ."""

    NEVER = 0
    BY_SUBGROUP = 1
    BY_THREAD = 2


_IDS = {
    "gpu.thread_id": Varies.BY_THREAD,
    "gpu.global_id": Varies.BY_THREAD,
    "gpu.lane_id": Varies.BY_THREAD,
    "gpu.subgroup_id": Varies.BY_SUBGROUP,
}


def control_of(module: Operation) -> Mapping[Operation, Varies]:
    """For each op, among which threads it may differ whether they reach it."""
    analysis = _Analysis(Sites(module))
    for owner, site in analysis.sites.bodies.items():
        try:
            if isinstance(owner, KernelBodyOp):
                analysis.follow_kernel(owner)
            elif not site.kernels:
                unknown = [Varies.BY_THREAD] * len(owner.attributes["function_type"].inputs)
                analysis.follow(owner, Varies.BY_THREAD, unknown)
        except RecursionError:
            message = f"'{owner.name}' nests its loops or calls too deeply to lower; flatten some"
            raise LoweringError(message, owner.location) from None
    return analysis.control


def mark_uniform(module: Operation) -> None:
    """Set `uniform` on each collective for which it can be proved."""
    control = control_of(module)
    for operation in module.walk():
        if isinstance(operation, CollectiveOp):
            spans_workgroup = isinstance(operation, WORKGROUP_COLLECTIVES)
            if control[operation] <= (Varies.NEVER if spans_workgroup else Varies.BY_SUBGROUP):
                operation.uniform = True


class _Analysis:
    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        #: How the way to each op varies, over all the calls that lead there.
        self.control: dict[Operation, Varies] = defaultdict(lambda: Varies.NEVER)
        self._returned: dict[tuple[Operation, Varies, tuple[Varies, ...]], list[Varies]] = {}

    def follow_kernel(self, kernel: KernelBodyOp) -> None:
        # A `gpu.func` that is not a kernel could be called from anywhere.
        is_entry = not isinstance(kernel, gpu.FuncOp) or kernel.is_kernel
        control = Varies.NEVER if is_entry else Varies.BY_THREAD
        inputs = [control] * kernel.input_count
        if isinstance(kernel, gpu.LaunchOp):
            inputs = [_IDS.get(name, Varies.NEVER) for name in LAUNCH_IDS for _ in "xyz"]
        shared = [Varies.NEVER] * len(kernel.shared_buffers)
        private = [Varies.BY_THREAD] * len(kernel.private_buffers)
        self.follow(kernel, control, inputs + shared + private)

    def follow(self, owner: Operation, control: Varies, inputs: Sequence[Varies]) -> list[Varies]:
        """How the results of a function vary."""
        key = owner, control, tuple(inputs)
        if key not in self._returned:
            count = len(owner.function_type.results) if isinstance(owner, func.FuncOp) else 0
            # This stands for a function with no body, and for a call from within itself.
            self._returned[key] = [Varies.BY_THREAD] * count
            if owner.regions[0].blocks:
                self._returned[key] = _Call(self).analyse(owner.regions[0], control, inputs, count)
        return self._returned[key]


class _Call:
    """One call's values. Each varies at least as the way to its definition does."""

    def __init__(self, analysis: _Analysis) -> None:
        self._analysis = analysis
        self._found: dict[Value | Block, Varies] = {}
        self._is_changing = True

    def analyse(
        self, body: Region, control: Varies, inputs: Sequence[Varies], count: int
    ) -> list[Varies]:
        returned = [Varies.NEVER] * count
        while self._is_changing:
            self._is_changing = False
            for given in self._region(body, control, inputs):
                returned = list(map(max, returned, given))
        return returned

    def _of(self, *parts: Value | Block) -> Varies:
        return max((self._found.get(x, Varies.NEVER) for x in parts), default=Varies.NEVER)

    def _each(self, values: Sequence[Value], control: Varies) -> list[Varies]:
        return [max(self._of(value), control) for value in values]

    def _widen(self, parts: Iterable[Value | Block], levels: Iterable[Varies]) -> None:
        for part, level in zip(parts, levels, strict=True):
            if level > self._of(part):
                self._found[part], self._is_changing = level, True

    def _region(
        self, region: Region, control: Varies, inputs: Sequence[Varies] | None = None
    ) -> list[list[Varies]]:
        """Returns how the operands of each exit vary."""
        if not region.blocks:
            return []
        if inputs is not None:
            self._widen(region.arguments, inputs)
        order, exits = BlockOrder(region), []
        for block in order.blocks:
            here = max(control, self._of(block))
            *operations, end = block.operations
            for operation in operations:
                self._operation(operation, here)
            if not isinstance(end, cf.JumpOp):
                exits.append(self._each(end.operands, here))
                continue
            if len(end.successors) > 1 and (choice := self._of(end.operands[0])):
                divergent = order.divergent_after(block)
                self._widen(divergent, [choice] * len(divergent))
                here = max(here, choice)
            for successor, passed in zip(end.successors, end.passed, strict=True):
                self._widen(successor.arguments, self._each(passed, here))
        return exits

    def _operation(self, operation: Operation, control: Varies) -> None:
        analysis, results = self._analysis, operation.results
        analysis.control[operation] = max(analysis.control[operation], control)
        if isinstance(operation, scf.IfOp | scf.IndexSwitchOp | scf.ExecuteRegionOp):
            for region in operation.regions:
                for yielded in self._region(region, max(control, self._of(*operation.operands))):
                    self._widen(results, yielded)
        elif isinstance(operation, scf.ForOp):
            inside = max(control, self._of(operation.lower, operation.upper, operation.step))
            self._widen(results, self._each(operation.initial, inside))
            (yielded,) = self._region(operation.body, inside, [inside, *map(self._of, results)])
            self._widen(results, yielded)
        elif isinstance(operation, scf.WhileOp):
            before = operation.before
            inside = max(control, self._of(before.exits[0].operands[0]))
            ((_, *passed),) = self._region(before, inside, self._each(operation.initial, inside))
            (yielded,) = self._region(operation.after, inside, passed)
            self._widen(before.arguments, yielded)
            self._widen(results, passed)
        elif isinstance(operation, func.CallOp):
            inputs = self._each(operation.arguments, control)
            returned = analysis.follow(analysis.sites.targets[operation], control, inputs)
            self._widen(results, [max(level, control) for level in returned])
        elif not isinstance(operation, KernelBodyOp):
            if isinstance(operation, CollectiveOp):
                for region in operation.regions:
                    self._region(region, Varies.BY_THREAD)
            self._widen(results, [max(control, self._result(operation))] * len(results))

    def _result(self, operation: Operation) -> Varies:
        """How the results of an op vary if all the threads reach it."""
        if operation.name in _IDS:
            return _IDS[operation.name]
        if isinstance(operation, gpu.AllReduceOp | wf.AllReduceOp):
            return Varies.NEVER
        if isinstance(operation, ClusteredOp) and operation.cluster_size is None:
            return Varies.BY_SUBGROUP
        if isinstance(operation, gpu.SubgroupBroadcastOp | wf.BallotOp):
            return Varies.BY_SUBGROUP
        if isinstance(operation, gpu.ShuffleOp) and operation.mode == "idx":
            return max(Varies.BY_SUBGROUP, self._of(operation.offset))
        exchanges = (
            CollectiveOp,
            gpu.ShuffleOp,
            gpu.RotateOp,
            AtomicOp,
            gpu.SubgroupMmaExtractThreadLocalOp,
        )
        if isinstance(operation, exchanges) or _makes_private_memory(operation):
            return Varies.BY_THREAD
        return self._of(*(operand for inner in operation.walk() for operand in inner.operands))


def _makes_private_memory(operation: Operation) -> bool:
    """Whether an op gives each thread its own memref, so that loads from it vary by thread."""
    if isinstance(operation, memref.GetGlobalOp):
        return operation.result.type_as(MemRefType).space in (PRIVATE, "5")
    if isinstance(operation, memref.AllocOp | memref.AllocaOp | gpu.AllocOp):
        return not operation.results[0].type_as(MemRefType).is_shared
    return False
