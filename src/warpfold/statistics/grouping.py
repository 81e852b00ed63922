"""Selections whose statistics are taken of each group, or of each stretch, by itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import Check
from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.nodes import node
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import reduced_shape
from warpfold.statistics.arguments import Axes, along_axes
from warpfold.statistics.scanning import Scanning
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, is_masked

#: Of the groups times the kept positions. Their states take 8 to about 100 bytes each.
MOST_STATES = 1 << 30


def _checked_labels(
    selection: Selection, by: Traced, axis: Axes, groups: int, *, is_known: bool = False
) -> Node:
    """The labels as `Grouped` takes them. The call fails for one that is too large."""
    if by.dtype.kind not in "biu":
        raise TypeError(
            f"by must hold integers, not {by.dtype}: for other keys, pass wf.Groups(keys)"
        )
    domain, axes = selection.domain, selection.axes
    states = groups * math.prod(reduced_shape(domain, axes))
    if not 0 <= groups <= MOST_STATES or states > MOST_STATES:
        raise ValueError(
            f"{groups:,} groups are too many or too few: there can be {MOST_STATES:,} results at "
            "most. For labels that lie far apart, pass wf.Groups(labels)"
        )
    if is_known:
        return _laid_over(by.astype(INT32), domain, axes, axis)
    is_present = None if by.missing is None else ~by.missing
    labels: Any = by.numbers[0] if is_masked(by) else by
    labels = labels.astype(INT32) if np.can_cast(labels.dtype, INT32) else labels
    labels = labels if is_present is None else np.where(is_present, labels.astype(INT64), -1)
    message = f"a label is out of bounds for {groups} groups"
    selection.trace.checks.append(Check((labels >= groups).any().node, message, IndexError))
    is_valid = (labels >= 0) & (labels < groups)
    return _laid_over(where(is_valid, labels.astype(INT32), -1), domain, axes, axis)


def _laid_over(labels: Traced, domain: Sequence[int], axes: Sequence[int], axis: Axes) -> Node:
    if labels.ndim != len(domain):
        listed = (
            axes if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, len(domain))
        )
        if labels.shape == tuple(domain[at] for at in listed):
            return along_axes(labels, listed, len(domain)).node
    elif all(n in (1, extent) for n, extent in zip(labels.shape, domain, strict=True)):
        return labels.node
    raise ValueError(
        f"by has shape {labels.shape}, but it needs that of the reduced axes, "
        f"{tuple(domain[at] for at in axes)}, or one that broadcasts to the data's {tuple(domain)} "
        "and has as many axes"
    )


class Grouping(Selection):
    """The axis of the groups takes the place of the first reduced one."""

    def __init__(
        self,
        inputs: Sequence[Traced],
        by: Traced,
        groups: int,
        axis: Axes,
        keepdims: bool = False,
        where: Any = True,
        *,
        is_known: bool = False,
        **options: Any,
    ) -> None:
        """`is_known` says that no label is too large, and that all fit int32."""
        super().__init__(inputs, axis, keepdims, where, **options)
        if not self.axes:
            raise ValueError("groups need an axis to reduce")
        self.groups, self.labels = (
            groups,
            _checked_labels(self, by, axis, groups, is_known=is_known),
        )
        self.has_where, first = True, min(self.axes)
        self.shape = (*self.shape[:first], groups, *self.shape[first + bool(keepdims) :])

    @property
    def has_mask(self) -> bool:
        return True

    def of_groups(self, op: ops.Reduce, args: Nodes) -> Nodes:
        """The results with the groups' axis first, and then all the domain's."""
        each = (op._replace(result=n, keepdims=True) for n in range(len(op.algebra.results)))
        return tuple(node(ops.Grouped(x, self.groups), self.labels, *args) for x in each)

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        rank, first = len(self.domain), min(self.axes)
        order = (*range(1, first + 1), 0, *range(first + 1, rank + 1))
        grouped = self.of_groups(op, args)
        return tuple(views.reshape(node(ops.Transpose(order), x), self.shape) for x in grouped)


class GroupScanning(Scanning):
    """An element that is in no group gets the value of a scan that has taken no element."""

    def __init__(
        self,
        inputs: Sequence[Traced],
        by: Traced,
        groups: int,
        axis: int | None,
        where: Any = True,
        **options: Any,
    ) -> None:
        super().__init__(inputs, axis, where, **options)
        self.groups, self.labels = groups, _checked_labels(self, by, axis, groups)
        self._keep((Traced(self.trace, self.labels) >= 0).node)

    def _scanned(self, op: ops.Scan, args: Nodes) -> Node:
        return node(ops.Grouped(op, self.groups), self._arranged(self.labels), *args)


class Ranging(Selection):
    """Stretches of one axis, which may overlap. They take that axis's place in the result."""

    def __init__(self, x: Traced, starts: Traced, ends: Traced, axis: int, **options: Any) -> None:
        """The int64 starts and ends are lines, and must be in bounds."""
        shape = (*x.shape[:axis], len(starts), *x.shape[axis:])
        spread: Any = np.broadcast_to(np.expand_dims(x, axis), shape)
        super().__init__([spread], axis + 1, **options)
        self._bounds = [along_axes(bound, (axis,), len(shape)).node for bound in (starts, ends)]

    @property
    def has_mask(self) -> bool:
        return True

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        each = (op._replace(result=n, keepdims=True) for n in range(len(op.algebra.results)))
        ranged = (node(ops.Ranged(x), *self._bounds, *args) for x in each)
        return tuple(views.reshape(x, self.shape) for x in ranged)
