"""The functions and the kernel of a module in core form, as they are built."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import func, gpu, scf
from warpfold.ir.dialects.gpu.threads import DIMENSIONS
from warpfold.ir.types import ScalarType, integer
from warpfold.ir.value import Value, types_of
from warpfold.lower.copies import block_like
from warpfold.lower.core_form.flattener import Flattener
from warpfold.lower.core_form.structure import Structure


class Program:
    def __init__(
        self, module: Operation, kernel: gpu.FuncOp, index_bits: int, warp_size: int | None
    ) -> None:
        self.structure, self.index_type = Structure(module), integer(index_bits)
        #: Callees come first.
        self.functions: dict[Hashable, func.FuncOp] = {}
        self._names = {kernel.sym_name}
        #: How many values each id can take, and the value of each size, by op name and dimension.
        self.counts: dict[tuple[str, str | None], int] = {}
        self.sizes: dict[tuple[str, str | None], int] = {}
        block, grid = kernel.known_block_size, kernel.known_grid_size
        for axis, size in zip(DIMENSIONS, block or (), strict=False):
            self.counts["gpu.thread_id", axis] = self.sizes["gpu.block_dim", axis] = size
        for axis, size in zip(DIMENSIONS, grid or (), strict=False):
            self.counts["gpu.block_id", axis] = self.sizes["gpu.grid_dim", axis] = size
        if warp_size:
            self.counts["gpu.lane_id", None] = self.sizes["gpu.subgroup_size", None] = warp_size
        if warp_size and block:
            count = -(-math.prod(block) // warp_size)
            self.counts["gpu.subgroup_id", None] = self.sizes["gpu.num_subgroups", None] = count

    def call(self, callee: func.FuncOp, arguments: Sequence[Value]) -> list[Value]:
        """Call the core form of one of the module's own functions."""
        if callee not in self.functions:
            self._define(callee, callee.sym_name, self.structure.body_of(callee))
        return build.emit(func.CallOp(self.functions[callee], arguments)).results

    def outlined(self, stem: str, compute: Callable[..., Value], *arguments: Value) -> Value:
        """Call a function that does what `compute` emits, with a name such as `exp_f32`."""
        name = "_".join([stem, *map(str, dict.fromkeys(types_of(arguments)))])
        if name not in self.functions:
            body = block_like(arguments)
            for argument, hint in zip(body.arguments, "xy", strict=False):
                argument.hint = hint
            with build.at_end_of(body), build.located(None):
                build.emit(scf.YieldOp([compute(*body.arguments)]))
            written = func.FuncOp(name, types_of(arguments))
            written.body.blocks = [body]
            self._define(name, name, self.structure.body_of(written))
        return build.emit(func.CallOp(self.functions[name], arguments)).result

    def _define(self, key: Hashable, name: str, body: Block) -> None:
        flattener = Flattener(self, body)
        entry = Block([flattener.held(x.type_as(ScalarType)) for x in body.arguments])
        with build.at_end_of(entry):
            results = [x for x in flattener.run(body, entry.arguments) if isinstance(x, Value)]
            end = build.emit(func.ReturnOp(results))
        while name in self._names:
            name += "_"
        self._names.add(name)
        function = func.FuncOp(name, types_of(entry.arguments), types_of(results))
        function.sym_visibility, function.location = "private", body.operations[-1].location
        function.body.blocks, end.location = [entry], function.location
        self.functions[key] = function
