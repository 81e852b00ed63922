"""Checks the rules that all ops share, and each op's own."""

from __future__ import annotations

from collections import defaultdict

from warpfold.ir import flow, symbols
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.type_rules import value_problem
from warpfold.ir.value import Value


def verify(operation: Operation) -> None:
    """Raise VerificationError at the first broken rule."""
    _verify_operation(operation, set(), None)
    if operation.is_symbol_table:
        for user, target in symbols.resolve(operation).items():
            user.verify_target(target)


def _verify_operation(
    operation: Operation, visible: set[Value], outside: set[Value] | None
) -> None:
    """Check an op and all in it. `outside` has the values around the nearest isolated op."""
    for operand in operation.operands:
        if operand not in visible:
            name = f"%{operand.hint}" if operand.hint else "a value"
            is_outside = operand in (outside or ())
            operation.require(not is_outside, f"uses {name} from outside its region")
            operation.require(False, f"uses {name}, whose definition does not dominate it")
    _verify_declared_parts(operation)
    for field, region in zip(operation.bodies, operation.regions, strict=True):
        field.check(operation, region)
        if operation.is_isolated:
            _verify_region(operation, region, set(), visible)
        else:
            _verify_region(operation, region, visible, outside)
    operation.verify()


def _verify_declared_parts(operation: Operation) -> None:
    for operand in operation.operand_fields:
        operand.check(operation, operand.values(operation))
    for result in operation.result_fields:
        result.check(operation, result.values(operation))
    for key, attribute in operation.attribute_fields.items():
        if attribute.is_required or key in operation.attributes:
            attribute.check(operation)
    _verify_types(operation, operation.results)
    if operation.results and not operation.result_fields:
        operation.require(False, "has no results")
    if len(operation.regions) != len(operation.bodies):
        operation.require(False, f"takes {len(operation.bodies)} regions")
    if len(operation.successors) not in operation.successor_counts:
        operation.require(False, "has the wrong number of successors")


def _verify_place(operation: Operation, block: Block, parent: Operation) -> None:
    if operation.is_terminator:
        operation.require(operation is block.operations[-1], "must be the last op of its block")
    if operation.parent_name and operation.parent_name != parent.name:
        operation.require(False, f"must be directly inside a {operation.parent_name}")
    if "sym_name" in operation.attributes and "sym_name" in operation.attribute_fields:
        operation.require(parent.is_symbol_table, "is a symbol, so it must be directly in a module")


def _verify_types(operation: Operation, values: list[Value]) -> None:
    for value in values:
        if problem := value_problem(value.type):
            operation.require(False, f"has an invalid type: {problem}")


def _verify_region(
    owner: Operation, region: Region, visible: set[Value], outside: set[Value] | None
) -> None:
    """Walks the dominator tree, with each block's values visible to the blocks under it."""
    if not region.blocks:
        return
    targets = set(region.blocks[1:])
    for block in region.blocks:
        _verify_types(owner, block.arguments)
        if not targets.issuperset(block.successors):
            block.operations[-1].require(
                False, "must branch within its region, and not to the entry"
            )
    dominators = flow.immediate_dominators(region) if targets else {}
    dominated = defaultdict(list)
    for block, dominator in dominators.items():
        dominated[dominator].append(block)

    def verify_block(block: Block) -> None:
        visible.update(block.arguments)
        for operation in block.operations:
            _verify_operation(operation, visible, outside)
            _verify_place(operation, block, owner)
            visible.update(operation.results)

    pending = [(region.entry, True)]
    while pending:
        block, is_entering = pending.pop()
        if is_entering:
            verify_block(block)
            pending += [(block, False), *((inner, True) for inner in dominated[block][::-1])]
        else:
            visible.difference_update(block.values)

    # A block that nothing reaches may use any value of the region.
    if unreachable := [block for block in region.blocks[1:] if block not in dominators]:
        everything = [value for block in region.blocks for value in block.values]
        visible.update(everything)
        for block in unreachable:
            verify_block(block)
        visible.difference_update(everything)
