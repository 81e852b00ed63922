"""Cleans up the functions of a module in core form."""

from __future__ import annotations

from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import func
from warpfold.lower.core_form.dead_code import remove_dead_code
from warpfold.lower.core_form.simplify import simplify
from warpfold.lower.modules import home_of


def tidy(body: Block) -> None:
    simplify(body, {}, {})
    remove_dead_code(body)


def tidy_callees(module: Operation) -> None:
    """Drop the functions that the kernel does not call, and tidy the others."""
    home = home_of(module).body.entry
    *functions, kernel = home.operations
    kept, called = [kernel], _callees(kernel)
    for function in reversed(functions):
        if function.attributes["sym_name"] in called:
            tidy(function.regions[0].entry)
            called |= _callees(function)
            kept.append(function)
    home.operations = kept[::-1]


def _callees(caller: Operation) -> set[str]:
    return {x.callee[0] for x in caller.walk() if isinstance(x, func.CallOp)}
