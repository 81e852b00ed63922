"""Replaces ops, wherever a pattern matches them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.flow import reverse_postorder
from warpfold.ir.value import Value

#: Emits a replacement for an op and returns its result or results, or returns None to keep the op.
Pattern = Callable[[Operation], Value | Sequence[Value] | None]

_NOWHERE = nullcontext()


def rewrite(root: Operation, patterns: Sequence[Pattern]) -> None:
    """Apply the first matching pattern to each op, and again to the ops that replace it."""
    replaced: dict[Value, Value] = {}

    def expand(operation: Operation, scratch: Block) -> list[Operation] | None:
        scratch.operations = []
        with build.located(operation.location) if operation.location else _NOWHERE:
            for pattern in patterns:
                if (given := pattern(operation)) is not None:
                    visit(scratch)
                    results = [given] if isinstance(given, Value) else given
                    for old, new in zip(operation.results, results, strict=True):
                        replaced[old] = replaced.get(new, new)
                    return scratch.operations
        return None

    def visit(block: Block) -> None:
        pending, block.operations = block.operations, []
        # One insertion point for the whole block: setting it is slower than most patterns.
        with build.at_end_of(scratch := Block()):
            for operation in pending:
                operation.operands = [replaced.get(x, x) for x in operation.operands]
                if (expansion := expand(operation, scratch)) is not None:
                    block.operations += expansion
                else:
                    visit_regions(operation)
                    block.operations.append(operation)

    def visit_regions(operation: Operation) -> None:
        for region in operation.regions:
            # Definitions first: a block may use what a later one defines.
            reached = reverse_postorder(region.entry, set(region.blocks)) if region.blocks else []
            for block in dict.fromkeys([*reached, *region.blocks]):
                visit(block)

    visit_regions(root)
