"""The exponentially weighted statistics of a selection, as scans that share one carry."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, FLOAT64, DType
from warpfold.graph.nodes import EVERY_ELEMENT, constant, node
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.decay import SPREADS, Form, Operands, running_results, unadjusted_steps
from warpfold.statistics.arguments import along_axes
from warpfold.statistics.rates import Rate
from warpfold.statistics.scanning import Scanning
from warpfold.tracing.primitives import coordinates, where
from warpfold.tracing.traced import Traced, node_of

#: What the name of each of these scans starts with.
PREFIX = "ewm "
_ZERO, _ONE = constant(0, FLOAT64), constant(1, FLOAT64)


def decaying_scans(
    form: Form, names: Sequence[str], dtype: DType, args: Nodes, axis: int
) -> list[Node]:
    results = zip(names, running_results(form, tuple(names), dtype), strict=True)
    return [node(ops.Scan(PREFIX + name, result, axis), *args) for name, result in results]


class Decaying(Scanning):
    """A selection along one axis, in which earlier elements weigh less."""

    def statistics(
        self, names: Sequence[str], rate: Rate, *, adjust: bool, ignore_na: bool
    ) -> list[Traced]:
        decay = self._number(rate.decay)
        if ignore_na and self.has_mask:
            decay = where(self.where, decay, 1)
        is_plain = isinstance(self.ddof, numbers.Real) and self.ddof == 0
        given = Operands(
            is_taken=self.mask,
            decay=decay.node,
            weight=_ONE,
            forgets=node_of(self.trace, rate.forgets, BOOL),
            ddof=_ZERO if is_plain else self.scalar("ddof", self.ddof, FLOAT64),
            min_count=self._number(self.min_count).node if self.min_count else _ZERO,
        )
        if not adjust:
            given = self._unadjusted(given, rate)
        form = Form(
            tuple(x.dtype for x in self.inputs),
            tuple(sorted({pair for name in names for pair in SPREADS[name]})),
            has_gaps=self.has_mask and adjust and not ignore_na,
            has_ddof=not is_plain and not {"var", "std", "cov"}.isdisjoint(names),
            is_counted=self.min_count > 1,
        )
        elements = map(self._arranged, (EVERY_ELEMENT, given.is_taken, given.decay, given.weight))
        args = (
            *elements,
            given.forgets,
            given.ddof,
            given.min_count,
            *map(self._arranged, self.inputs),
        )
        scans = decaying_scans(form, names, self.float_dtype(), args, self._axis)
        return [self.as_result(Traced(self.trace, scan)) for scan in scans]

    def _number(self, value: Any) -> Traced:
        given = value if isinstance(value, Traced) else float(value)
        return Traced(self.trace, node_of(self.trace, given, FLOAT64))

    def _unadjusted(self, given: Operands, rate: Rate) -> Operands:
        """The weights sum to 1 after each element that is taken, so the first one has them all."""
        alpha = self._number(rate.alpha)
        if self.has_mask:
            elements = (
                EVERY_ELEMENT,
                given.is_taken,
                given.decay,
                _ONE if rate.is_timed else alpha.node,
            )
            decay, weight = self._scans("decay", unadjusted_steps(rate.is_timed), elements, ())
            return given._replace(decay=decay.node, weight=weight.node)
        positions = coordinates(self.trace, self.domain[self._axis])
        is_first = along_axes(positions, [self._axis], len(self.domain)) == 0
        return given._replace(weight=where(is_first, 1, alpha).node)
