"""Reads through joins and writes, so that np.roll, np.pad and their kin need no copy.

A job is cut into boxes, in each of which a join is just one of its operands. So one step of a
stencil is one large pass, and some thin ones along the edges.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterator, Sequence

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import walk
from warpfold.graph.ops import Node, Slices
from warpfold.plan.paths import MustStore, Path
from warpfold.plan.schedule import Schedule

_SAME_PLACES = ops.Elementwise | ops.Cast | ops.Bitcast
#: The node whose jobs would evaluate a value, and the slices and joins between the two.
_Route = tuple[Node, Hashable]


class Straddling(MustStore):
    """A job reads several operands of a join, and would read fewer if it were cut here."""

    def __init__(self, join: Node, axis: int, position: int) -> None:
        super().__init__(join)
        self._axis, self._position = axis, position

    def halves(self, box: Slices) -> list[Slices]:
        whole = box[self._axis]
        parts = whole[self._position :], whole[: self._position]
        return [_with(box, self._axis, part) for part in parts]


def whole(shape: Shape) -> Slices:
    return tuple(map(range, shape))


def _with(box: Slices, axis: int, part: range) -> Slices:
    return (*box[:axis], part, *box[axis + 1 :])


def _is_box(slices: Slices) -> bool:
    return all(x.step == 1 for x in slices)


def _volume(box: Slices) -> int:
    return math.prod(map(len, box))


def through_join(join: Node, path: Path) -> tuple[Node, Path]:
    """The one operand that a job reads, and the path from there."""
    view = path[0][0] if path else ops.Slice(whole(join.shape))
    if len(path) > 1 or not isinstance(view, ops.Slice) or not _is_box(view.taken):
        raise MustStore(join)
    for operand, place in zip(join.args[::-1], join.expect(ops.Assemble).places[::-1], strict=True):
        pairs = list(zip(view.taken, place, strict=True))
        if not all(max(x.start, y.start) < min(x.stop, y.stop) for x, y in pairs):
            continue
        for axis, (taken, own) in enumerate(pairs):
            if taken.start < own.start or taken.stop > own.stop:
                edge = own.start if taken.start < own.start else own.stop
                raise Straddling(join, axis, edge - taken.start)
        inside = tuple(range(x.start - y.start, x.stop - y.start) for x, y in pairs)
        return operand, ((ops.Slice(inside), None),)
    raise MustStore(join)


def is_write(source: Node) -> bool:
    """Whether a node is an array with some of its elements replaced."""
    return isinstance(source.op, ops.Assemble) and source.op.places[0] == whole(source.shape)


def parts(
    join: Node, op: ops.Assemble, schedule: Schedule
) -> Iterator[tuple[Node, Slices, list[Slices]]]:
    """Each operand, its place, and the boxes of it that must be stored."""
    written = op.places[-1]
    least = max(math.prod(join.shape) // 2, schedule.least_elements_to_cut)
    is_mostly_replaced = is_write(join) and _is_box(written) and _volume(written) >= least
    for at, (operand, place) in enumerate(zip(join.args, op.places, strict=True)):
        if is_mostly_replaced and at < len(join.args) - 1:
            yield operand, place, list(_around(written, place))
        elif _volume(place):  # A GPU would copy back one element that no job wrote.
            yield operand, place, [whole(operand.shape)]


def _around(hole: Slices, rest: Slices) -> Iterator[Slices]:
    for axis, taken in enumerate(hole):
        for part in filter(None, (rest[axis][: taken.start], rest[axis][taken.stop :])):
            yield _with(rest, axis, part)
        rest = _with(rest, axis, taken)


def stored_for_joins(outputs: Sequence[Node], schedule: Schedule) -> set[Node]:
    """The joins that are not read through, and the values whose jobs read through the others."""
    routes = collections.defaultdict[Node, set[_Route | None]](set)
    joins, is_repeated = collections.defaultdict[Node, list[Node]](list), dict[Node, bool]()
    for output in outputs:
        routes[output].add(None)
    for source in reversed(nodes := list(walk(outputs))):
        op, found = source.op, routes.pop(source)
        own = set(filter(None, found))
        if None in found or not _is_inside(source, own, schedule):
            own, is_repeated[source] = {(source, None)}, len(found) > 1 and None not in found
        elif isinstance(op, ops.Assemble):
            joins[next(iter(own))[0]].append(source)
        for at, arg in enumerate(source.args):
            if isinstance(op, _SAME_PLACES) and arg.shape == source.shape:
                routes[arg] |= own
            elif isinstance(op, ops.Assemble) or (isinstance(op, ops.Slice) and own <= found):
                routes[arg] |= {(root, (source, at, way)) for root, way in own}
            else:
                routes[arg].add(None)
    stored = {source for source in nodes if isinstance(source.op, ops.Assemble)}
    for root, own_joins in joins.items():
        is_stored = root in outputs or isinstance(root.op, ops.Assemble)
        is_large = math.prod(root.shape) >= schedule.least_elements_to_cut
        if is_large and (is_stored or is_repeated[root] or len(own_joins) > 1):
            stored.difference_update(own_joins)
            stored.add(root)
    return stored


def _is_inside(source: Node, routes: set[_Route], schedule: Schedule) -> bool:
    """Whether the boxes of one job can evaluate a node, with no work done twice."""
    if len({root for root, _ in routes}) > 1 or len(routes) > schedule.most_boxes:
        return False
    match op := source.op:
        case ops.Slice(taken):
            return _is_box(taken)
        case ops.Assemble(shape, places):
            is_tiled = sum(map(_volume, places)) == math.prod(shape)
            is_few = len(places) <= schedule.most_boxes and all(map(_is_box, places))
            return is_few and (is_tiled or len(routes) == 1)
    return isinstance(op, _SAME_PLACES) and len(routes) == 1
