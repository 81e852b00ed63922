"""Checks the rules that all ops share, and each op's own."""

from __future__ import annotations

from warpfold.ir.core import Block, Operation, Value


def verify(operation: Operation) -> None:
    """Raise VerificationError at the first broken rule."""
    _verify_operation(operation, set())


def _verify_operation(operation: Operation, visible: set[Value]) -> None:
    defined = all(operand in visible for operand in operation.operands)
    operation.require(defined, "uses a value that does not dominate it")
    operation.verify()
    for region in operation.regions:
        for block in region.blocks:
            _verify_block(block, set() if operation.is_isolated else visible)


def _verify_block(block: Block, outer: set[Value]) -> None:
    visible = outer | set(block.arguments)
    for operation in block.operations:
        misplaced = operation.is_terminator and operation is not block.operations[-1]
        operation.require(not misplaced, "must be the last op of its block")
        _verify_operation(operation, visible)
        visible.update(operation.results)
