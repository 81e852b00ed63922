"""The third pass: folds constants and known branches, and shares common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, cf, func, gpu, scf
from warpfold.ir.types import index
from warpfold.ir.value import Value
from warpfold.lower.core_form import bounds
from warpfold.lower.core_form.bounds import Bounds
from warpfold.lower.core_form.folding import Facts

#: How many values an id can take, by its op's name and dimension.
Counts = Mapping[tuple[str, str | None], int]

#: No device takes more workgroups along an axis.
_LARGEST_ID = (1 << 31) - 1


def simplify(body: Block, given: Mapping[Value, Bounds], counts: Counts) -> None:
    """Rewrite a function's body in place. Constants move to its start."""
    simplifier = _Simplifier(given, counts)
    simplifier.visit(body)
    body.operations[:0] = simplifier.facts.constants.operations


class _Simplifier:
    def __init__(self, given: Mapping[Value, Bounds], counts: Counts) -> None:
        self.facts, self._counts = Facts(given), counts
        self._replaced: dict[Value, Value] = {}
        #: The ops without effects that the current place can see, oldest first.
        self._seen: dict[Hashable, Operation] = {}

    def visit(self, block: Block) -> None:
        pending, block.operations, visible = block.operations, [], len(self._seen)
        self._add_all(pending, block)
        while len(self._seen) > visible:
            self._seen.popitem()

    def _add_all(self, operations: Sequence[Operation], block: Block) -> None:
        for operation in operations:
            operation.operands = self._current(operation.operands)
            if (results := self._simplified(operation, block)) is None:
                block.operations.append(operation)
            else:
                self._replace(operation.results, results)

    def _current(self, values: Sequence[Value]) -> list[Value]:
        return [self._replaced.get(x, x) for x in values]

    def _replace(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for value, replacement in zip(old, self._current(new), strict=True):
            self._replaced[value] = replacement
            if replacement.hint is None and not isinstance(replacement.owner, arith.ConstantOp):
                replacement.hint = value.hint

    def _simplified(self, operation: Operation, block: Block) -> Sequence[Value] | None:
        """What replaces the op's results, or None to keep it."""
        if operation.name.startswith(("arith.", "math.")):
            expansion = Block()
            with build.at_end_of(expansion), build.located(operation.location):
                folded = self.facts.fold(operation)
            if folded is not None:
                self._add_all(expansion.operations, block)
                return [folded]
            # Each access keeps the cast of its own index.
            return None if operation.result.type == index else self._shared(operation)
        if isinstance(operation, gpu.GridIdOp | gpu.SubgroupIdOp):
            count = self._counts.get((operation.name, operation.attributes.get("dimension")))
            is_global = operation.name == "gpu.global_id"
            limit = bounds.anything(index).high if is_global else _LARGEST_ID
            self.facts.bounds[operation.result] = Bounds(0, count - 1 if count else limit)
            return self._shared(operation)
        if isinstance(operation, func.CallOp):
            return self._shared(operation)
        if isinstance(operation, cf.AssertOp) and self.facts.integer(operation.condition):
            return []
        if isinstance(operation, scf.IfOp):
            return self._if(operation, block)
        if isinstance(operation, scf.ForOp):
            return self._for(operation, block)
        for inner in operation.blocks:
            self.visit(inner)
        return None

    def _shared(self, operation: Operation) -> Sequence[Value] | None:
        types = (x.type for x in operation.results)
        key = (operation.name, *operation.operands, *operation.attributes.values(), *types)
        earlier = self._seen.setdefault(key, operation)
        return None if earlier is operation else earlier.results

    def _inlined(self, body: Block, block: Block) -> Sequence[Value]:
        self._add_all(body.operations[:-1], block)
        return body.operations[-1].operands

    def _if(self, operation: scf.IfOp, block: Block) -> Sequence[Value] | None:
        bodies = operation.blocks
        if (holds := self.facts.integer(operation.condition)) is not None:
            taken = bodies[:1] if holds else bodies[1:]
            return self._inlined(taken[0], block) if taken else []
        for body in bodies:
            self.visit(body)
        if not operation.results:
            return None
        ends = [body.operations[-1].operands for body in bodies]
        if all(len(body.operations) == 1 for body in bodies):
            selects = Block()
            with build.at_end_of(selects), build.located(operation.location):
                choices = [(operation.condition, *pair) for pair in zip(*ends, strict=True)]
                if all(x.type == x.element for x in operation.results):
                    results = [build.select(*choice) for choice in choices]
                    self._add_all(selects.operations, block)
                    return results
        for result, a, b in zip(operation.results, *ends, strict=True):
            if a is b:
                self._replace([result], [a])
            elif a in self.facts.bounds and b in self.facts.bounds:
                self.facts.bounds[result] = bounds.around(*self.facts.of(a), *self.facts.of(b))
        return None

    def _for(self, loop: scf.ForOp, block: Block) -> Sequence[Value] | None:
        (counter, *carried), body = loop.body.arguments, loop.body.entry
        lower, upper, step = map(self.facts.of, loop.operands[:3])
        if min(lower.low, upper.low) >= 0:
            loop.is_unsigned = False
        if not loop.is_unsigned:
            if lower.low >= upper.high:
                return loop.initial
            if lower.high < upper.low and lower.low + step.low >= upper.high:
                self._replace(body.arguments, [loop.lower, *loop.initial])
                return self._inlined(body, block)
            self.facts.bounds[counter] = Bounds(lower.low, upper.high - 1)
        yielded = self._current(body.operations[-1].operands)
        for argument, result, first, later in zip(
            carried, loop.results, loop.initial, yielded, strict=True
        ):
            if later is argument or later is first:
                self._replace([argument, result], [first, first])
        self.visit(body)
        return None
