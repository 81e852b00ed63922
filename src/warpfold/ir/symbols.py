"""Finds what each op's symbol reference names."""

from __future__ import annotations

from collections.abc import Mapping

from warpfold.ir.core import Operation
from warpfold.ir.flow import reachable
from warpfold.ir.literals import SymbolPath


def symbol_table(owner: Operation) -> dict[str, Operation]:
    """The symbols directly inside a module."""
    table: dict[str, Operation] = {}
    for operation in owner.regions[0].entry.operations if owner.is_symbol_table else ():
        name = operation.attributes.get("sym_name")
        if isinstance(name, str):
            operation.require(name not in table, f"redefines the symbol {SymbolPath((name,))}")
            table[name] = operation
    return table


def resolve(root: Operation) -> dict[Operation, Operation]:
    """The definition for each op that has a `reference`, looked up from the nearest module."""
    tables = {owner: symbol_table(owner) for owner in root.walk() if owner.is_symbol_table}
    targets: dict[Operation, Operation] = {}

    def visit(operation: Operation, module: Operation) -> None:
        if path := operation.reference:
            target = module
            for name in path:
                known = tables.get(target, {})
                operation.require(name in known, f"names {SymbolPath(path)}, which is not defined")
                target = known[name]
            targets[operation] = target
        for block in operation.blocks:
            for inner in block.operations:
                visit(inner, operation if operation.is_symbol_table else module)

    visit(root, root)
    return targets


def reached(start: Operation, targets: Mapping[Operation, Operation]) -> list[Operation]:
    """An op, then every definition that it names, directly or not. `targets` is from `resolve`."""
    return reachable([start], lambda owner: (targets[x] for x in owner.walk() if x in targets))
