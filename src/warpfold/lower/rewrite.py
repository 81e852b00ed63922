"""The one driver behind every lowering pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation, Value

#: Emits a replacement for an op and returns its result, or returns None to keep the op.
Pattern = Callable[[Operation], Value | None]


def rewrite(root: Operation, patterns: Sequence[Pattern]) -> None:
    """Apply the first matching pattern to each op, and again to the ops that replace it."""
    replaced: dict[Value, Value] = {}

    def expand(operation: Operation) -> Block | None:
        expansion = Block()
        with build.at_end_of(expansion):
            for pattern in patterns:
                result = pattern(operation)
                if result is not None:
                    visit(expansion)
                    replaced[operation.result] = replaced.get(result, result)
                    return expansion
        return None

    def visit(block: Block) -> None:
        pending, block.operations = block.operations, []
        for operation in pending:
            operation.operands = [replaced.get(x, x) for x in operation.operands]
            if expansion := expand(operation):
                block.operations += expansion.operations
            else:
                visit_regions(operation)
                block.operations.append(operation)

    def visit_regions(operation: Operation) -> None:
        for region in operation.regions:
            for block in region.blocks:
                visit(block)

    visit_regions(root)
