"""How an array aliases another, and the nodes that result from a write through the alias."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT64, Shape
from warpfold.graph.functions import Function
from warpfold.graph.nodes import elementwise, node, postorder
from warpfold.graph.ops import Node, Slices
from warpfold.graph.shapes import squeezed
from warpfold.tracing.trace import Trace


class Ravel(NamedTuple):
    """A reshape that NumPy copies unless the array is contiguous."""

    shape: Shape


class Indexed(NamedTuple):
    """A view at positions that are computed, such as `x[i]` for a traced scalar `i`."""

    read: Callable[[Node], Node]
    #: Gives what an array holds after a value is stored there.
    write: Callable[[Node, Node], Node]


#: How an array shares the memory of its base.
Alias = ops.View | ops.Bitcast | Ravel | Indexed


def seen_through(base: Node, alias: Alias) -> Node:
    match alias:
        case ops.Reshape(shape) | Ravel(shape):
            return views.reshape(base, shape)
        case ops.Broadcast(shape):
            return views.broadcast_to(base, shape)
        case Indexed():
            return alias.read(base)
    return node(alias, base)


def written_through(trace: Trace, base: Node, alias: Alias, value: Node) -> Node:
    """What `base` holds after `value` is stored to an alias of it."""
    match alias:
        case ops.Slice(taken):
            return with_slices_set(trace, base, taken, value)
        case ops.Transpose(order):
            return node(ops.Transpose(tuple(np.argsort(order).tolist())), value)
        case ops.Reshape() | Ravel():
            return views.reshape(value, base.shape)
        case ops.Bitcast():
            return node(ops.Bitcast(base.dtype), value)
        case ops.Broadcast():
            raise ValueError("assignment destination is read-only")
        case Indexed():
            return alias.write(base, value)


def spread_over(value: Node, shape: Shape, slices: Slices) -> Node:
    """Reshapes a value that is assigned to an index of `shape`, to one axis for each slice."""
    excess = max(len(value.shape) - len(shape), 0)
    if not squeezed(value.shape[:excess]):
        value = views.reshape(value, value.shape[excess:])
    views.broadcast_to(value, shape)
    padded = (1,) * (len(shape) - len(value.shape)) + value.shape
    extents = (given for given, wanted in zip(padded, shape, strict=True) if wanted != 1)
    spread = tuple(1 if len(taken) == 1 else next(extents) for taken in slices)
    return views.reshape(value, spread)


def with_slices_set(trace: Trace, base: Node, slices: Slices, value: Node) -> Node:
    """`base` with `value`, which has its rank, broadcast into `slices`."""
    whole = tuple(map(range, base.shape))
    partial = [axis for axis, taken in enumerate(slices) if taken != whole[axis]]
    if not all(slices):
        return base
    if any(value.shape[axis] != 1 for axis in partial):
        written = views.broadcast_to(value, tuple(map(len, slices)))
        return node(ops.Assemble(base.shape, (whole, slices)), base, written)
    # The value is the same all along the sliced axes, so a mask will do and nothing is stored.
    for axis in partial:
        extent = base.shape[axis]
        trailing = (1,) * (len(base.shape) - axis - 1)
        inside = views.reshape(_is_taken(trace, extent, slices[axis]), (extent, *trailing))
        value = elementwise("where", inside, value, base)
    return views.broadcast_to(value, base.shape)


def _is_taken(trace: Trace, extent: int, taken: range) -> Node:
    def apply(function: Function, left: Node, right: int) -> Node:
        return elementwise(function, left, trace.scalar(right, INT64))

    position = node(ops.Iota(extent))
    low, high = sorted((taken[0], taken[-1]))
    tests = [apply("less_equal", position, high)]
    if (step := abs(taken.step)) > 1:
        tests.append(apply("equal", apply("remainder", position, step), low % step))
    inside = apply("greater_equal", position, low)
    for test in tests:
        inside = elementwise("bitwise_and", inside, test)
    return inside


def surely_aliases(trace: Trace, source: Node, alias: Alias) -> bool:
    """False for a reshape that NumPy might copy, where a write has no one meaning."""
    if not isinstance(alias, ops.Reshape | Ravel):
        return True
    is_ravel = isinstance(alias, Ravel)
    if squeezed(source.shape) == squeezed(alias.shape) and not is_ravel:
        return True

    def is_flat(item: Node) -> bool:
        return len(squeezed(item.shape)) <= 1

    def keeps_c_order(item: Node) -> bool:
        if isinstance(item.op, ops.Input) and not is_flat(item):
            return _is_c_contiguous(item.shape, item.op.strides, item.dtype.itemsize)
        return not isinstance(item.op, ops.Transpose) or is_flat(item)

    def may_have_gaps(item: Node) -> bool:
        return isinstance(item.op, ops.Slice | ops.Broadcast) and (is_ravel or not is_flat(item))

    def looked_into(item: Node) -> Sequence[Node]:
        return item.args if isinstance(item.op, ops.Reshape | ops.Transpose | ops.Bitcast) else ()

    earlier = collections.defaultdict(list)
    for after, before in trace.writes:
        earlier[after].append(before)

    def laid_out_like(item: Node) -> Sequence[Node]:
        return () if is_flat(item) else (*item.args, *earlier[item])

    if any(map(may_have_gaps, postorder([source], looked_into))):
        return False
    return all(map(keeps_c_order, postorder([source], laid_out_like)))


def _is_c_contiguous(shape: Shape, strides: Sequence[int], itemsize: int) -> bool:
    return all(
        extent == 1 or stride == itemsize * math.prod(shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True))
    )
