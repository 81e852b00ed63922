"""The first pass: a copy of a function with calls inlined, and only if, for and while left."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from warpfold.ir import build, limits, symbols
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import func, memref, scf
from warpfold.ir.dialects.func import FunctionOp
from warpfold.ir.dialects.memref.buffers import AllocationOp
from warpfold.ir.literals import SymbolPath
from warpfold.ir.types import MemRefType, ScalarType, Type
from warpfold.ir.value import Value, types_of
from warpfold.lower.copies import block_like, shell
from warpfold.lower.core_form.branches import Graph, equals, unset
from warpfold.lower.errors import LoweringError

#: Inlining can double a kernel with each level of calls. No device's compiler copes with more.
OPERATION_LIMIT = 500_000

_PLAIN_PREFIXES = ("arith.", "math.", "scf.", "cf.br", "cf.cond_br", "cf.switch", "func.")


class Structure:
    def __init__(self, module: Operation) -> None:
        #: For each call, global and shared allocation, copied or not, the op that it stands for.
        self.definitions = symbols.resolve(module)
        self._is_plain: dict[Operation, bool] = {}
        self._callers: list[Operation] = []
        self._depth = self._count = 0

    def body_of(self, function: FunctionOp) -> Block:
        """The function's ops, as one block with the same arguments that ends in `scf.yield`."""
        return self._region(function.body, {}, function.function_type.results, function)

    def _stays_a_function(self, call: Operation) -> bool:
        """Whether the callee only does arithmetic on scalars."""
        callee = self.definitions[call]
        assert isinstance(callee, func.FuncOp)
        if callee not in self._is_plain:
            self._require_callable(call, callee)
            self._callers.append(callee)
            inside = list(callee.body.walk())
            callees = [self._stays_a_function(x) for x in inside if isinstance(x, func.CallOp)]
            self._callers.pop()
            values = [*callee.body.arguments, *(x for op in inside for x in op.results)]
            self._is_plain[callee] = (
                all(callees)
                and all(isinstance(x.type, ScalarType) for x in values)
                and all(x.name.startswith(_PLAIN_PREFIXES) for x in inside)
            )
        return self._is_plain[callee]

    def _require_callable(self, call: Operation, callee: func.FuncOp) -> None:
        name = SymbolPath((callee.sym_name,))
        if not callee.body.blocks:
            reason = f"{name} has no body, so a device cannot run it; call it on the host"
        elif callee in self._callers:
            reason = f"{name} is recursive, and GPU code has no stack; write it as a loop"
        elif len(self._callers) == limits.NESTING:
            reason = f"calls nest deeper than the limit of {limits.NESTING}; merge some functions"
        else:
            return
        raise LoweringError(reason, call.location)

    def _region(
        self, region: Region, values: dict[Value, Value], types: Sequence[Type], owner: Operation
    ) -> Block:
        block = block_like(region.arguments)
        with build.at_end_of(block), build.located(owner.location):
            build.emit(scf.YieldOp(self._run(region, block.arguments, values, types)))
        return block

    def _run(
        self,
        region: Region,
        arguments: Sequence[Value],
        values: dict[Value, Value],
        types: Sequence[Type],
    ) -> list[Value]:
        """Emit what a region does, and return what it gives, which is of these types."""
        self._depth += 1
        if self._depth > limits.NESTING:
            message = f"regions and inlined calls nest deeper than the limit of {limits.NESTING}"
            raise LoweringError(f"{message}; flatten some of them", build.location())
        if region.entry.successors:
            graph = Graph(region, values, functools.partial(self._copy_block, values=values))
            results = graph.emit(arguments, types)
        else:
            values.update(zip(region.arguments, arguments, strict=True))
            self._copy_block(region.entry, values)
            results = [values[x] for x in region.entry.operations[-1].operands]
        self._depth -= 1
        return results

    def _copy_block(self, block: Block, values: dict[Value, Value]) -> None:
        self._count += len(block.operations)
        if self._count > OPERATION_LIMIT:
            message = f"the kernel has more than {OPERATION_LIMIT:,} ops once its calls are inlined"
            raise LoweringError(f"{message}; use loops in place of calls", build.location())
        for operation in block.operations[:-1]:
            values.update(zip(operation.results, self._copy(operation, values), strict=True))

    def _copy(self, operation: Operation, values: dict[Value, Value]) -> list[Value]:
        if operation.is_symbol_table:
            return []
        operands = [values[x] for x in operation.operands]
        if isinstance(operation, func.CallOp) and not self._stays_a_function(operation):
            with build.located(operation.location):
                body = self.definitions[operation].regions[0]
                return self._run(body, operands, {}, types_of(operation.results))
        if isinstance(operation, scf.ExecuteRegionOp):
            return self._run(operation.body, (), values, types_of(operation.results))
        if isinstance(operation, scf.IndexSwitchOp):
            with build.located(operation.location):
                return self._switch(operation, values)
        copy = shell(operation, operands)
        for region, target in zip(operation.regions, copy.regions, strict=True):
            if region.blocks:
                types = types_of(region.exits[0].operands) if region.exits else []
                target.blocks.append(self._region(region, values, types, operation))
        if isinstance(operation, func.CallOp | memref.GetGlobalOp):
            self.definitions[copy] = self.definitions[operation]
        elif isinstance(operation, AllocationOp) and operation.memref.type_as(MemRefType).is_shared:
            self.definitions[copy] = operation
        return build.emit(copy).results

    def _switch(self, operation: scf.IndexSwitchOp, values: dict[Value, Value]) -> list[Value]:
        """One `scf.if` after another, as a chain of elses could nest too deep."""
        types = types_of(operation.results)
        if not operation.cases:
            return self._run(operation.default, (), values, types)
        matches = [equals(values[operation.selector], case) for case in operation.cases]
        is_default = ~functools.reduce(Value.__or__, matches)
        results = list(map(unset, types))
        for region, is_taken in zip(operation.regions, [is_default, *matches], strict=True):
            run = functools.partial(self._run, region, (), values, types)
            results = build.if_else(is_taken, run, results.copy)
        return results
