"""The gradients of exponentially weighted statistics: their recurrences, run backwards.

With `share` for a new element's part of the weight, a step is `mean += share * distance`, and
`spread = (1 - share) * (spread + share * distance**2)`. No raw moment appears, so none cancels.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.api.scan import scan
from warpfold.gradients.elementwise import product
from warpfold.graph import ops
from warpfold.graph.dtypes import FLOAT32, FLOAT64
from warpfold.graph.ops import Node
from warpfold.reducers.custom import Composition
from warpfold.reducers.decay import SPREADS, Form, Operands, flushed
from warpfold.statistics.decaying import PREFIX, decaying_scans
from warpfold.tracing.traced import Traced

#: The place of x among the operands.
_FIRST_ARRAY = 1 + len(Operands._fields)

_FADING = Composition(
    identity=(1.0, 0.0),
    combine=lambda p, q: (flushed(p[0] * q[0]), flushed(product(q[0], p[1]) + q[1])),
    finish=lambda state: state[1],
)


def has_gradient(op: ops.Scan) -> bool:
    return op.name.startswith(PREFIX) and op.name.removeprefix(PREFIX) in SPREADS


def decay_gradients(source: Node, gradient: Any) -> dict[int, Any]:
    """The gradients of the arrays, by their places among the scan's operands."""
    op, trace = source.expect(ops.Scan), gradient.trace
    name, real = op.name.removeprefix(PREFIX), FLOAT64 if trace.has_float64 else FLOAT32
    given, arrays = Operands(*source.args[1:_FIRST_ARRAY]), source.args[_FIRST_ARRAY:]
    form = Form(tuple(x.dtype for x in arrays), SPREADS[name], has_ddof=True, is_counted=True)

    def running(field: str) -> Any:
        return Traced(trace, decaying_scans(form, [field], real, source.args, op.axis)[0])

    share = running("share")

    def adjoint(own: Any, lost: Any = 0) -> Any:
        """The gradient of a field, from its own result and from all later ones."""
        terms = 1 - share, product(1 - share, own) - lost
        return own + scan(terms, _FADING, op.axis, exclusive=True, reverse=True)

    # A result that is NaN for want of elements depends on none of them.
    is_enough = running("count") >= Traced(trace, given.min_count).astype(real)
    gradient = np.where(is_enough, gradient.astype(real), 0)
    by_mean, by_spreads = _by_fields(name, gradient, running)
    by_distance: dict[str, Any] = dict.fromkeys("xy"[: len(arrays)], 0)
    for (a, b), own in by_spreads.items():
        by_square = product(share, adjoint(own))
        by_distance[a] = by_distance[a] + product(by_square, running(f"{b}_residual"))
        by_distance[b] = by_distance[b] + product(by_square, running(f"{a}_residual"))
    return {
        place: product(share, adjoint(by_mean, own)) + own
        for place, own in enumerate(by_distance.values(), _FIRST_ARRAY)
    }


def _by_fields(name: str, gradient: Any, running: Any) -> tuple[Any, dict[Any, Any]]:
    """The gradients of the mean and of the spreads. A spread of 0 or NaN gets none."""

    def divided(divisor: Any) -> Any:
        return np.where(divisor > 0, gradient / divisor, 0)

    if name == "mean":
        return gradient, {}
    if name == "sum":
        return gradient * running("weight") * running("gap"), {}
    if name == "corr":
        xx, yy = running("xx"), running("yy")
        by_xy = divided(np.sqrt(xx) * np.sqrt(yy))
        both = product(by_xy, running("xy") / -2)
        return 0, {"xx": product(both, 1 / xx), "xy": by_xy, "yy": product(both, 1 / yy)}
    slope = 2 * running("std") if name == "std" else 1
    return 0, {SPREADS[name][0]: divided(running("divisor") * slope)}
