"""Turns a statistic of overlapping slices, as of NumPy's `sliding_window_view`, into a `Windowed`.

An input has such slices if a step along one axis is a few steps along another. Views and
elementwise steps of it have them too, and can be taken of the line that the slices are cut from.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from warpfold.graph import ops, views
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import find_leaves, node, rewritten, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import squeezed
from warpfold.plan.routines.steps import array, counting_along
from warpfold.plan.schedule import Schedule
from warpfold.reducers.base import masked_form
from warpfold.tracing.primitives import concatenate, where


class Overlap(NamedTuple):
    """Element j of slice i is element `i * step + j` of a line. Axes count from the end."""

    #: The axes of i and of j.
    along: int
    within: int
    step: int

    def line_shape(self, shape: Shape) -> Shape:
        own = list(shape)
        own[self.along] = (shape[self.along] - 1) * self.step + shape[self.within]
        own[self.within] = 1
        return tuple(own)

    def is_steady(self, source: Node) -> bool:
        shape = source.shape
        return all(at < -len(shape) or shape[at] == 1 for at in (self.along, self.within))


#: For each way in which a node's slices overlap, their line.
Lines = dict[Overlap, Node]


def with_windows(outputs: Sequence[Node], schedule: Schedule) -> Sequence[Node]:
    if not any(isinstance(x.op, ops.Input) and any(_overlaps_in(x.op)) for x in walk(outputs)):
        return outputs
    known: dict[Node, Lines] = collections.defaultdict(dict)

    def rewrite(source: Node) -> Node:
        known[source] = _lines_of(source, known)
        return _in_windows(source, known, schedule)

    return rewritten(outputs, rewrite)


def _lines_of(source: Node, known: Mapping[Node, Lines]) -> Lines:
    """`known` has those of its operands."""
    op, shape = source.op, source.shape
    if isinstance(op, ops.Input):
        found = [(x, _line_in(op, x)) for x in _overlaps_in(op)]
    elif isinstance(op, ops.View):
        pairs = known[source.args[0]].items()
        found = [seen for pair in pairs if (seen := _viewed(source, op, *pair))]
    elif isinstance(op, ops.Pointwise):
        each = _common_lines(source.args, known)
        found = [(x, node(op, *lines)) for x, lines in each]
    else:
        found = []
    return {x: line for x, line in found if x.step < shape[x.within] and shape[x.along] > 1}


def _overlaps_in(op: ops.Input) -> Iterator[Overlap]:
    for along, within in itertools.permutations(range(-len(op.shape), 0), 2):
        if op.strides[within]:
            step, rest = divmod(op.strides[along], op.strides[within])
            if not rest and 0 < step < op.shape[within] and 0 not in op.shape:
                yield Overlap(along, within, step)


def _line_in(op: ops.Input, x: Overlap) -> Node:
    strides = list(op.strides)
    strides[x.along] = strides[x.within]
    return node(op._replace(shape=x.line_shape(op.shape), strides=tuple(strides)))


def _viewed(source: Node, view: ops.View, x: Overlap, line: Node) -> tuple[Overlap, Node] | None:
    before, rank = source.args[0].shape, len(source.shape)
    if isinstance(view, ops.Transpose):
        along, within = (view.order.index(at + rank) - rank for at in (x.along, x.within))
        return Overlap(along, within, x.step), node(view, line)
    if isinstance(view, ops.Broadcast):
        return x, views.broadcast_to(line, x.line_shape(source.shape))
    if isinstance(view, ops.Slice):
        slices, part, taken = view.taken[x.along], view.taken[x.within], list(view.taken)
        if slices.step < 1 or part.step != 1 or not all(taken):
            return None
        taken[x.along] = range(slices[0] * x.step + part[0], slices[-1] * x.step + part[-1] + 1)
        taken[x.within] = range(1)
        return x._replace(step=x.step * slices.step), node(ops.Slice(tuple(taken)), line)
    if squeezed(before) != squeezed(source.shape):
        return None
    old, new = ([at for at in range(-len(y), 0) if y[at] != 1] for y in (before, source.shape))
    x = Overlap(new[old.index(x.along)], new[old.index(x.within)], x.step)
    return x, views.reshape(line, x.line_shape(source.shape))


def _common_lines(args: Nodes, known: Mapping[Node, Lines]) -> Iterator[tuple[Overlap, list[Node]]]:
    """Each way in which all the operands overlap, but for those that are the same throughout."""
    for x in dict.fromkeys(x for arg in args for x in known[arg]):
        if all(x in known[arg] or x.is_steady(arg) for arg in args):
            yield x, [known[arg].get(x, arg) for arg in args]


def _in_windows(source: Node, known: Mapping[Node, Lines], schedule: Schedule) -> Node:
    """The same values from windows, where that is possible and quicker. Any other node stays."""
    op, args = source.op, source.args
    if not isinstance(op, ops.Reduce | ops.Select) or len(op.axes) != 1 or 0 in source.shape:
        return source
    is_select, axis = isinstance(op, ops.Select), op.axes[0] - len(op.domain)
    for x, lines in _common_lines((*args[:2], *args[3:]) if is_select else args, known):
        if x.within != axis or op.domain[axis] < schedule.least_overlap * x.step:
            continue
        if isinstance(op, ops.Reduce) and (algebra := masked_form(op.algebra)):
            found = _slid(op._replace(algebra=algebra, keepdims=True), x, lines)
            if find_leaves(algebra.block, "block_start"):
                # A window's argmax counts along the line, and -1 says that it has none.
                starts = counting_along(0, op.domain[x.along], -x.along) * x.step
                found = where(found < 0, found, found - starts)
            return views.reshape(found.node, source.shape)
        if is_select and len(args) == 4:  # Windows take no weights, and one q at a time.
            shares = array(args[2]).reshape(-1)
            each = [_slid(op, x, [*lines[:2], q.node, *lines[2:]])[None] for q in shares]
            return views.reshape((concatenate(each) if each[1:] else each[0]).node, source.shape)
    return source


def _slid(op: ops.Reduce | ops.Select, x: Overlap, args: Sequence[Node]) -> Any:
    """The statistic of each slice, with its axis kept."""
    axis, length = x.along + len(op.domain), op.domain[x.within]
    within = op._replace(domain=x.line_shape(op.domain), axes=(axis,))
    every = array(node(ops.Windowed(within, (0, length), length), *args))
    return every[(*[slice(None)] * axis, slice(0, op.domain[axis] * x.step, x.step))]
