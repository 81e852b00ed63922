"""The elements that a running statistic is taken of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.compound.masked import Masked
from warpfold.graph import ops, views
from warpfold.graph.dtypes import DType, is_float
from warpfold.graph.nodes import EVERY_ELEMENT, cast, elementwise, node
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.base import Factory
from warpfold.reducers.custom import Operations, Reducer, custom_running
from warpfold.reducers.running import builtin_running
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import broadcast_to
from warpfold.tracing.traced import Traced, is_weak


class Scanning(Selection):
    """A selection along one axis, whose statistics have a value at every element."""

    def __init__(
        self,
        inputs: Sequence[Traced],
        axis: int | None,
        where: Any = True,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        **options: Any,
    ) -> None:
        if isinstance(axis, Sequence) and not isinstance(axis, str):
            raise TypeError(f"a scan runs along one axis, not {axis!r}")
        super().__init__(inputs, axis, True, where, **options)
        self._is_flat = axis is None or not self.domain
        self._axis = 0 if self._is_flat else self.axes[0]
        self.is_exclusive, self._is_reversed = bool(exclusive), bool(reverse)

    def _flipped(self, source: Node) -> Node:
        taken = [range(extent) for extent in source.shape]
        taken[self._axis] = taken[self._axis][::-1]
        return node(ops.Slice(tuple(taken)), source) if self._is_reversed else source

    def _arranged(self, source: Node) -> Node:
        """The elements in the order that the scan takes them."""
        source = views.broadcast_to(source, self.domain)
        return self._flipped(
            views.reshape(source, (math.prod(self.domain),)) if self._is_flat else source
        )

    def _scans(
        self, name: str, results: Nodes, elements: Sequence[Node], parameters: Sequence[Node]
    ) -> list[Traced]:
        """The first of the `elements` is the mask."""
        args = tuple(map(self._arranged, elements))
        scans = (
            self._scanned(ops.Scan(name, x, self._axis), (*args, *parameters)) for x in results
        )
        return [Traced(self.trace, self._flipped(source)) for source in scans]

    def _scanned(self, op: ops.Scan, args: Nodes) -> Node:
        return node(op, *args)

    def _for_each_line(self, initial: Any, dtype: DType) -> Node:
        """The node of `initial`, in which the scanned axis is missing or has length 1."""
        if initial is None or isinstance(initial, str):
            raise TypeError(f"initial must be a number or an array, not {initial!r}")
        given = self._exactly(initial, dtype)
        kept = (1,) if self._is_flat else self.shape
        others = kept[: self._axis] + kept[self._axis + 1 :]
        wanted = kept if len(given.shape) == len(kept) else others
        try:
            return views.reshape(views.broadcast_to(given, wanted), kept)
        except ValueError:
            raise ValueError(
                f"initial has shape {given.shape}, but the scan needs one value for each of its "
                f"lines, which have shape {others}"
            ) from None

    def _exactly(self, initial: Any, dtype: DType) -> Node:
        """Converts `initial`. Floats may round it, but integers must hold it as it is."""
        if dtype.kind not in "iu":
            return self.plain_node("initial", initial, dtype)
        message = f"initial has a value that the scan's dtype, {dtype}, cannot hold"
        if is_weak(initial):
            if not np.iinfo(dtype).min <= initial <= np.iinfo(dtype).max or initial % 1:
                raise ValueError(f"{message}: {initial}")
            return self.plain_node("initial", initial, dtype)
        given = Traced(self.trace, self.plain_node("initial", initial, None))
        held = given.astype(dtype)
        if not np.can_cast(given.dtype, dtype):
            back = held.astype(given.dtype) if is_float(given.dtype) else held
            self.fail_if(back != given, message)
        return held.node

    def scan(
        self, name: str, factory: Factory, result: DType, x: Node, initial: Any, skips_nan: bool
    ) -> Traced:
        """Records the running form of a built-in reducer. `skips_nan` is for an initial NaN."""
        start: Nodes = ()
        if initial is not None:
            x, value = cast(x, result), self._for_each_line(initial, result)
            start = (elementwise("equal", value, value) if skips_nan else EVERY_ELEMENT, value)
        results = builtin_running(
            factory, x.dtype, result, self.has_mask, bool(start), self.is_exclusive
        )
        return self._scans(name, results, [self.mask, x], start)[0]

    def as_result(self, value: Traced) -> Traced:
        """A scan passes over masked elements, and its result is masked at them."""
        if not self.gives_masked:
            return value
        masks = (
            broadcast_to(x.missing, self.domain) for x in self.operands if x.missing is not None
        )
        return Masked.of(value, *(x.reshape(-1) if self._is_flat else x for x in masks))

    def custom_values(self, reducer: Reducer) -> Any:
        fields = () if self.initial is None else Operations(reducer).fields(self.initial, "initial")
        results, parameters, pack = custom_running(
            reducer,
            self.trace,
            [source.dtype for source in self.inputs],
            fields,
            self._for_each_line,
            is_masked=self.has_mask,
            is_exclusive=self.is_exclusive,
        )
        return pack(self._scans(reducer.name, results, [self.mask, *self.inputs], parameters))
