"""Decides whether a job can run a scan as it goes, taking each line's elements from the start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import EVERY_ELEMENT, bind, find, node, substitute
from warpfold.graph.ops import Node
from warpfold.plan.jobs import Access, Job
from warpfold.plan.layout import Layout
from warpfold.plan.paths import MustStore, Path, followed
from warpfold.reducers.algebra import LIVE, Carry, uses_index
from warpfold.reducers.running import last_element


class Course(NamedTuple):
    """Which of a job's axes a scan runs along, and in which direction."""

    is_along: tuple[bool, ...]
    is_backward: bool


#: How a job reads a scan. A `Course` if it walks the lines. If it stays at one position of each,
#: the reduction that gives the element there, or None if that is the first element.
Use = Course | Node | None


def use(scan: Node, path: Path) -> Use:
    """How a job reads a scan through the views on this path. May raise `MustStore`."""
    strides = [int(axis == scan.expect(ops.Scan).axis) for axis in range(len(scan.shape))]
    # For each element of the job, how far along its line the scan's element is.
    positions = followed(Layout.strided(scan.shape, strides), path)
    is_along = tuple(any(stride for _, stride in factors) for factors in positions.axes)
    if any(is_along):
        return _course(scan, positions, is_along)
    return _element_at(scan, positions.offset) if positions.offset else None


def _course(scan: Node, positions: Layout, is_along: tuple[bool, ...]) -> Course:
    steps = [
        x for factors, moves in zip(positions.axes, is_along, strict=True) if moves for x in factors
    ]
    direction, length = steps[-1][1], 1
    for extent, stride in reversed(steps):
        if stride != direction * length:
            raise MustStore(scan)
        length *= extent
    if (direction, positions.offset) not in ((1, 0), (-1, length - 1)):
        raise MustStore(scan)
    return Course(is_along, direction < 0)


def _element_at(scan: Node, position: int) -> Node:
    """A reduction that gives the scan's element at one position of each line."""
    axis = scan.expect(ops.Scan).axis
    taken = [range(extent) for extent in scan.shape]
    taken[axis] = range(position + 1)
    prefix = node(ops.Slice(tuple(taken)), scan)
    reduction = ops.Reduce("last", last_element(scan.dtype), 0, prefix.shape, (axis,))
    return node(reduction, EVERY_ELEMENT, prefix)


def first_element(scan: ops.Scan) -> Node:
    """The scan's result at the start of a line, where nothing has to be carried."""
    fields = {LIVE: EVERY_ELEMENT}
    for source, (number, is_exclusive) in find([scan.result], ops.Running).items():
        carry = Carry.of(source.args[0])
        term = substitute(carry.term, {LIVE: EVERY_ELEMENT})
        after = bind(carry.combine, {"left": carry.start, "right": term})
        fields[source] = (carry.start if is_exclusive else after)[number]
    return substitute([scan.result], fields)[0]


def follow(job: Job, courses: Sequence[tuple[Node, Course]]) -> None:
    """Gives the job the axes and direction of its outermost scan. The others must agree."""
    scan, leading = courses[-1]
    if reduction := job.reduction:
        can_reverse = reduction.algebra.commutative and not uses_index(reduction.algebra)
        if job.is_reduced != leading.is_along or (leading.is_backward and not can_reverse):
            raise MustStore(scan)
    for scan, other in reversed(courses):
        if other != leading:
            raise MustStore(scan)
    job.is_reduced = leading.is_along
    if leading.is_backward:
        _reverse(job)


def _reverse(job: Job) -> None:
    pairs = zip(job.shape, job.is_reduced, strict=True)
    flip = ops.Slice(tuple(range(extent)[:: -1 if along else 1] for extent, along in pairs))

    def flipped(access: Access) -> Access:
        return Access(access.buffer, access.layout.viewed(flip))

    job.reads, job.target = list(map(flipped, job.reads)), flipped(job.target)
