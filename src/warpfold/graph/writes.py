"""Writing through a view: the array that results, as a new node."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from warpfold.graph import views
from warpfold.graph.dtypes import BOOL, INT64, Shape
from warpfold.graph.nodes import Node, node, postorder
from warpfold.graph.trace import Trace
from warpfold.graph.views import Slices, View


def written_through(trace: Trace, base: Node, view: View, value: Node) -> Node:
    """What `base` holds after `value` is stored to `view` of it."""
    if isinstance(view, views.Indexed):
        return view.written(base, value)
    if view.op == "transpose":
        return views.transposed(value.shape, np.argsort(view.attribute).tolist()).of(value)
    if view.op == "reshape":
        return View("reshape", base.shape).of(value)
    if view.op == "bitcast":
        return node("bitcast", (value,), base.dtype, base.shape)
    return with_slices_set(trace, base, view.attribute, value)


def spread_over(value: Node, shape: Shape, slices: Slices) -> Node:
    """A value assigned to an index of this shape, given one axis for each of the slices."""
    excess = max(len(value.shape) - len(shape), 0)
    if not views.squeezed(value.shape[:excess]):
        value = View("reshape", value.shape[excess:]).of(value)
    views.broadcast_to(value, shape)
    padded = (1,) * (len(shape) - len(value.shape)) + value.shape
    extents = (given for given, wanted in zip(padded, shape, strict=True) if wanted != 1)
    spread = tuple(1 if len(taken) == 1 else next(extents) for taken in slices)
    return View("reshape", spread).of(value)


def with_slices_set(trace: Trace, base: Node, slices: Slices, value: Node) -> Node:
    """`base` with `value`, which has its rank, broadcast into `slices`."""
    whole = tuple(map(range, base.shape))
    partial = [axis for axis, taken in enumerate(slices) if taken != whole[axis]]
    if not all(slices):
        return base
    if any(value.shape[axis] != 1 for axis in partial):
        piece = views.broadcast_to(value, tuple(map(len, slices)))
        return node("assemble", (base, piece), base.dtype, base.shape, (whole, slices))
    # The value is the same all along the sliced axes, so a mask will do and nothing is stored.
    for axis in partial:
        extent = base.shape[axis]
        trailing = (1,) * (len(base.shape) - axis - 1)
        inside = View("reshape", (extent, *trailing)).of(_is_taken(trace, extent, slices[axis]))
        value = node("where", (inside, value, base), base.dtype, base.shape)
    return views.broadcast_to(value, base.shape)


def _is_taken(trace: Trace, extent: int, taken: range) -> Node:
    def apply(op: str, left: Node, right: int) -> Node:
        dtype = INT64 if op == "remainder" else BOOL
        return node(op, (left, trace.scalar(right, INT64)), dtype, (extent,))

    position = node("coordinate", (), INT64, (extent,))
    low, high = sorted((taken[0], taken[-1]))
    tests = [apply("less_equal", position, high)]
    if abs(taken.step) > 1:
        step = abs(taken.step)
        tests.append(apply("equal", apply("remainder", position, step), low % step))
    inside = apply("greater_equal", position, low)
    for test in tests:
        inside = node("bitwise_and", (inside, test), BOOL, (extent,))
    return inside


def reshape_surely_aliases(trace: Trace, source: Node, view: View) -> bool:
    """Whether NumPy's reshape would be a view. Where it might copy, a write has no one meaning."""
    is_ravel = isinstance(view, views.Ravel)
    if views.squeezed(source.shape) == views.squeezed(view.shape) and not is_ravel:
        return True

    def is_flat(item: Node) -> bool:
        return len(views.squeezed(item.shape)) <= 1

    def keeps_c_order(item: Node) -> bool:
        if item.op == "input" and not is_flat(item):
            return views.is_c_contiguous(item.shape, item.attribute[1], item.dtype.itemsize)
        return item.op != "transpose" or is_flat(item)

    def may_have_gaps(item: Node) -> bool:
        return item.op in ("slice", "broadcast") and (is_ravel or not is_flat(item))

    def looked_into(item: Node) -> Sequence[Node]:
        return item.args if item.op in ("reshape", "transpose", "bitcast") else ()

    earlier = collections.defaultdict(list)
    for after, before in trace.writes:
        earlier[after].append(before)

    def laid_out_like(item: Node) -> Sequence[Node]:
        return () if is_flat(item) else (*item.args, *earlier[item])

    if any(map(may_have_gaps, postorder([source], looked_into))):
        return False
    return all(map(keeps_c_order, postorder([source], laid_out_like)))
