"""The gradients of the built-in scans: each is a linear recurrence that runs the other way."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from warpfold.api import scan as api
from warpfold.gradients.elementwise import RULES, product
from warpfold.graph import ops
from warpfold.graph.dtypes import working_dtype
from warpfold.graph.functions import Function
from warpfold.graph.nodes import cast, find
from warpfold.graph.ops import Node
from warpfold.reducers.custom import Composition
from warpfold.statistics.reduced import Where
from warpfold.tracing.primitives import along
from warpfold.tracing.traced import Traced

#: The places of the element and of `initial` among a scan's operands. Each follows its own mask.
_ELEMENT, _INITIAL = 1, 3


_LINEAR = Composition(
    identity=(1.0, 0.0),
    combine=lambda p, q: (product(p[0], q[0]), product(q[0], p[1]) + q[1]),
    finish=lambda state: state[1],
)


def scan_gradients(source: Node, step: Function, gradient: Any) -> dict[int, Any]:
    """The gradients of the elements and of any `initial`, by their places among the operands."""
    op, args, scan = source.op, source.args, api.scan
    if isinstance(op, ops.Grouped):
        scan = functools.partial(scan, by=Traced(gradient.trace, args[0]), groups=op.groups)
        op, args = op.within, args[1:]
    assert isinstance(op, ops.Scan)
    name, result, axis = op
    is_exclusive = any(x.is_exclusive for x in find([result], ops.Running).values())
    if name == "sum":
        later = scan(gradient, "sum", axis, exclusive=is_exclusive, reverse=True)
        return {_ELEMENT: later, _INITIAL: gradient.sum(axis, keepdims=True)}

    mask, x, *start = (Traced(gradient.trace, cast(arg, working_dtype(arg.dtype))) for arg in args)
    initial = None
    if start:
        # A NaN that is skipped leaves a min or a max with no start.
        initial = np.where(start[0], start[1], np.inf if name == "min" else -np.inf)
    before = scan(x, name, axis, exclusive=True, initial=initial, where=mask)
    partials = RULES[step](getattr(np, step)(before, x), before, x)
    by_before, by_x = (np.where(*p, 0) if type(p) is Where else p for p in partials)
    if name in ("min", "max"):
        # From the first NaN on, it alone is the result.
        by_before = np.where((x != x) & (before == before), 0, by_before)
        by_x = np.where(before != before, 0, by_x)
    by_before = np.where(mask, by_before, 1)
    # The gradient that reaches each state from the results after it.
    terms = (by_before, gradient if is_exclusive else product(by_before, gradient))
    later = scan(terms, _LINEAR, axis, exclusive=True, reverse=True)
    own = later if is_exclusive else later + gradient
    by_start = product(by_before, later) + terms[1]
    if isinstance(source.op, ops.Grouped):
        # Each group starts at its first element, and an element in no group is `initial` itself.
        labels = Traced(gradient.trace, source.args[0])
        is_first = ~scan(labels >= 0, "any", axis, exclusive=True)
        by_initial: Any = np.where(labels < 0, gradient, np.where(is_first, by_start, 0))
    else:
        by_initial = along(by_start, axis, 0, 1)
    return {_ELEMENT: np.where(mask, product(own, by_x), 0), _INITIAL: by_initial}
