"""Selections whose statistics are taken of each group, or of each stretch, by itself."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.groups import require_few_groups
from warpfold.arrays.libraries import Check
from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.nodes import node
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import reduced_shape
from warpfold.reducers.algebra import Carry, carries_in
from warpfold.statistics.arguments import Axes, along_axes
from warpfold.statistics.scanning import Scanning
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import UnknownLength
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, is_masked

# The counts of the digits that one round of a search keeps for each group.
_WORDS_TO_SELECT = 20


def require_integers(dtype: Any) -> None:
    """Another library's dtype may have no kind. Its array is tested again once it is traced."""
    if getattr(dtype, "kind", "i") not in "biu":
        raise TypeError(f"by must hold integers, not {dtype}: for other keys, pass wf.Groups(keys)")


def group_count(labels: Any, is_strict: bool) -> Any:
    """The largest label + 1, of any array. If it `is_strict`, a negative label gives -1."""
    lowest = -1 if labels.dtype.kind == "i" else 0
    labels = labels.filled(0 if is_strict else lowest) if is_masked(labels) else labels
    top = labels.max(initial=lowest)
    count = top.astype(INT64 if labels.itemsize < 8 else labels.dtype)
    count = (np.minimum(count, 1 << 62) + bool(labels.size or lowest)).astype(INT64)
    return np.where(labels.min(initial=0) < 0, -1, count) if is_strict else count


def counted_groups(labels: Any, *, is_strict: bool = False) -> int:
    """`group_count` as a number. For a stand-in, the fused call computes it and comes again."""
    if labels.dtype.kind not in "biu":
        return 0  # They are refused with the statistic.
    if not isinstance(labels, Traced):
        return int(group_count(labels, is_strict))
    key = "group count", is_strict, *_nodes(labels)
    if key not in labels.trace.shared:
        raise UnknownLength(key, group_count(labels, is_strict))
    return int(labels.trace.shared[key])


def _nodes(labels: Traced) -> list[Node]:
    return [x.node for x in (*labels.numbers, labels.missing) if x is not None]


def _checked_labels(
    selection: Selection,
    by: Traced,
    axis: Axes,
    groups: int,
    *,
    is_known: bool = False,
    is_counted: bool = False,
) -> Node:
    """The labels as `Grouped` takes them. The call fails for one that is too large."""
    require_integers(by.dtype)
    domain, axes, trace = selection.domain, selection.axes, selection.trace
    is_unknown = not all(isinstance(n, int) for n in domain)  # As after `x[x > 0]` in Dask.
    require_few_groups(groups, groups if is_known or is_unknown else math.prod(domain))
    if is_known:
        return _laid_over(by.astype(INT32), domain, axes, axis)
    labels, has_stray = trace.once(("labels", groups, *_nodes(by)), lambda: _bounded(by, groups))
    if not is_counted:
        trace.checks.append(
            Check(has_stray, f"a label is out of bounds for {groups} groups", IndexError)
        )
    return _laid_over(Traced(trace, labels), domain, axes, axis)


def _bounded(by: Traced, groups: int) -> tuple[Node, Node]:
    """The labels with -1 for any that is out of range, and whether one is too large."""
    labels: Any = by.numbers[0]
    labels = labels.astype(INT32) if np.can_cast(labels.dtype, INT32) else labels
    is_valid, is_stray = (labels >= 0) & (labels < groups), labels >= groups
    if by.missing is not None:
        is_valid, is_stray = is_valid & ~by.missing, is_stray & ~by.missing
    return where(is_valid, labels.astype(INT32), -1).node, is_stray.any().node


def _require_room(selection: Selection, groups: int, words: int) -> None:
    """Refuses a table of states that this computer could not hold."""
    trace = selection.trace
    if hasattr(os, "sysconf") and all(isinstance(x, np.ndarray) for x in trace.arrays):
        kept = math.prod(reduced_shape(selection.domain, selection.axes))
        if (size := 8 * words * groups * kept) > _memory() // 2:
            raise MemoryError(
                f"{groups:,} groups for each of {kept:,} slices need {size / 2**30:,.1f} GiB, "
                "which is over half of the memory: take fewer groups, or fewer slices at a time"
            )


@functools.cache
def _memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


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
        is_counted: bool = False,
        **options: Any,
    ) -> None:
        """`is_known` says that no label is too large, and that all fit int32.

        `is_counted` says that `groups` came from these labels. They are bounded, but not checked.
        """
        super().__init__(inputs, axis, keepdims, where, **options)
        if not self.axes:
            raise ValueError("groups need an axis to reduce")
        self.groups, self._algebras = groups, set[ops.Algebra]()
        self.labels = _checked_labels(
            self, by, axis, groups, is_known=is_known, is_counted=is_counted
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
        self._algebras.add(op.algebra)
        _require_room(self, self.groups, sum(len(x.block) + 1 for x in self._algebras))
        return tuple(map(self._in_place, self.of_groups(op, args)))

    def selected(self, op: ops.Select, args: Nodes) -> Node:
        _require_room(self, self.groups, _WORDS_TO_SELECT)
        return self._in_place(node(ops.Grouped(op, self.groups), self.labels, *args))

    def _in_place(self, grouped: Node) -> Node:
        rank, first = len(self.domain), min(self.axes)
        order = (*range(1, first + 1), 0, *range(first + 1, rank + 1))
        return views.reshape(node(ops.Transpose(order), grouped), self.shape)


class GroupScanning(Scanning):
    """An element that is in no group gets the value of a scan that has taken no element."""

    def __init__(
        self,
        inputs: Sequence[Traced],
        by: Traced,
        groups: int,
        axis: int | None,
        where: Any = True,
        *,
        is_counted: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(inputs, axis, where, **options)
        self.groups = groups
        self.labels = _checked_labels(self, by, axis, groups, is_counted=is_counted)
        self._keep((Traced(self.trace, self.labels) >= 0).node)

    def _scanned(self, op: ops.Scan, args: Nodes) -> Node:
        _require_room(self, self.groups, len(Carry.of(*carries_in([op.result])).start))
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
