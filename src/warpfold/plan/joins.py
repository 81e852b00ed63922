"""Reads through joins and writes, so that np.roll, np.pad and their kin need no copy.

A job is cut into boxes, in each of which a join is just one of its operands. So one step of a
stencil is one large pass, and some thin ones along the edges.
"""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Hashable, Iterator, Sequence

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import domain_of, reduction_depths, walk
from warpfold.graph.ops import Node, Slices
from warpfold.plan.paths import MustStore, Path
from warpfold.plan.schedule import Schedule

_SAME_PLACES = ops.Elementwise | ops.Cast | ops.Bitcast
#: The node whose jobs would evaluate a value, and the slices and joins between the two.
_Route = tuple[Node, Hashable]


class Straddling(MustStore):
    """A job reads several operands of a join, and would read fewer if it were cut here."""

    def __init__(self, join: Node, axis: int, taken: range, edge: int) -> None:
        """`taken` and `edge` are positions along that axis of the join."""
        super().__init__(join)
        self.axis, self._taken, self._position = axis, taken, edge - taken.start

    def halves(self, box: Slices) -> list[Slices]:
        whole = box[self.axis]
        parts = whole[self._position :], whole[: self._position]
        return [_with(box, self.axis, part) for part in parts]

    def edges(self, box: Slices) -> set[int]:
        """The job's positions along the axis at which any operand starts or has ended."""
        places = (place[self.axis] for place in self.args[0].op.places)
        own = (edge for x in places for edge in (x.start, x.stop) if edge in self._taken)
        return {box[self.axis][edge - self._taken.start] for edge in own}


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
    places, box = join.expect(ops.Assemble).places, view.taken

    def lies_beyond(place: Slices) -> bool:
        return any(y.start >= x.stop for x, y in zip(box, place, strict=True))

    # No operand starts before the one ahead of it, and later ones overwrite earlier ones.
    for at in reversed(range(bisect.bisect_left(places, True, key=lies_beyond))):
        operand, pairs = join.args[at], list(zip(box, places[at], strict=True))
        if not all(max(x.start, y.start) < min(x.stop, y.stop) for x, y in pairs):
            continue
        for axis, (taken, own) in enumerate(pairs):
            if taken.start < own.start or taken.stop > own.stop:
                edge = own.start if taken.start < own.start else own.stop
                raise Straddling(join, axis, taken, edge)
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
    nodes = list(walk(outputs))
    depths, reductions = reduction_depths(nodes), dict[tuple[Shape, int], Node]()
    for source in reversed(nodes):
        op, found = source.op, routes.pop(source)
        own = set(filter(None, found))
        if None in found or not _is_inside(source, own, schedule):
            own, is_repeated[source] = {(source, None)}, len(found) > 1 and None not in found
        elif isinstance(op, ops.Assemble):
            joins[next(iter(own))[0]].append(source)
        for at, arg in enumerate(source.args):
            if isinstance(op, _SAME_PLACES) and arg.shape == source.shape:
                routes[arg] |= own
            elif isinstance(op, ops.Reduce) and arg.shape == op.domain:
                # Reductions that do not wait for each other count as one: each reads in place.
                routes[arg].add((reductions.setdefault((op.domain, depths[source]), source), None))
            elif isinstance(op, ops.Assemble) or (isinstance(op, ops.Slice) and own <= found):
                routes[arg] |= {(root, (source, at, way)) for root, way in own}
            else:
                routes[arg].add(None)
    stored = {source for source in nodes if isinstance(source.op, ops.Assemble)}
    for root, own_joins in joins.items():
        is_stored = root in outputs or isinstance(root.op, ops.Assemble)
        if math.prod(domain_of(root)) < schedule.least_elements_to_cut:
            continue
        if isinstance(root.op, ops.Reduce):
            stored.difference_update(own_joins)
        elif is_stored or is_repeated[root] or len(own_joins) > 1:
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
            is_reduced = all(isinstance(root.op, ops.Reduce) for root, _ in routes)
            most = schedule.most_reduced_operands if is_reduced else schedule.most_boxes
            is_few = len(places) <= most and all(map(_is_box, places))
            return is_few and (is_tiled or len(routes) == 1)
    return isinstance(op, _SAME_PLACES) and len(routes) == 1
