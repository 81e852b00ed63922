"""Counted loops as while loops."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.dialects import scf


def as_while_loop(loop: scf.ForOp) -> scf.WhileOp:
    """Emit a loop that takes over this one's body. Its first result is the counter."""
    result = scf.WhileOp([loop.lower, *loop.initial])
    state = result.before.arguments
    with build.at_end_of(result.before):
        goes_on = build.compare("ult" if loop.is_unsigned else "slt", state[0], loop.upper)
        build.emit(scf.ConditionOp(goes_on, state))
    result.regions[1], counter = loop.body, loop.body.arguments[0]
    end = loop.body.entry.operations.pop()
    with build.at_end_of(loop.body):
        # A step past the end could wrap.
        following = counter + build.apply("arith.minui", loop.step, loop.upper - counter)
        build.emit(scf.YieldOp([following, *end.operands]))
    return build.emit(result)
