"""Copies of ops."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.types import Type
from warpfold.ir.value import Value


def shell(
    operation: Operation, operands: Sequence[Value], types: Sequence[Type] | None = None
) -> Operation:
    """The same op on other operands, with empty regions, and results of `types` if given."""
    copy = operation.blank(operation.name, operation.location)
    copy.operands, copy.segments = list(operands), list(operation.segments)
    copy.attributes = dict(operation.attributes)
    copy.regions = [Region() for _ in operation.regions]
    if types is None:
        copy.results = [Value(x.type, copy, x.hint) for x in operation.results]
    else:
        copy.set_results(types)
    return copy


def block_like(arguments: Sequence[Value]) -> Block:
    """An empty block whose arguments have the types and the hints of these values."""
    block = Block()
    block.arguments = [Value(x.type, block, x.hint) for x in arguments]
    return block


def deep_copy(operation: Operation, values: dict[Value, Value]) -> Operation:
    """A copy with all that the op holds.

    `values` has what to use in place of any values from outside, and gains the op's own.
    """
    blocks: dict[Block, Block] = {}

    def copied(old: Operation) -> Operation:
        new = shell(old, old.operands)
        new.successors = old.successors
        values.update(zip(old.results, new.results, strict=True))
        for source, target in zip(old.regions, new.regions, strict=True):
            for block in source.blocks:
                blocks[block] = twin = block_like(block.arguments)
                values.update(zip(block.arguments, twin.arguments, strict=True))
                twin.operations = list(map(copied, block.operations))
                target.blocks.append(twin)
        return new

    # A block may use what a later one defines, so uses are redirected afterwards.
    copy = copied(operation)
    for inner in copy.walk():
        inner.operands = [values.get(x, x) for x in inner.operands]
        inner.successors = [blocks[x] for x in inner.successors]
    return copy
