"""Whether a job can run a scan as it goes: it must take each line's elements from the start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph import views
from warpfold.graph.dtypes import BOOL
from warpfold.graph.nodes import Node, constant, node, substitute, walk
from warpfold.plan.jobs import Access, Job
from warpfold.plan.layout import Layout
from warpfold.plan.paths import MustStore, Path, followed
from warpfold.reducers.algebra import LIVE, Nodes, Reduction, Scan, leaves, uses_index
from warpfold.reducers.running import last_element


class Course(NamedTuple):
    """How a scan runs through a job's axes."""

    is_along: tuple[bool, ...]
    is_backward: bool


#: A course; or, where a job stays at one position of each line, the reduction that gives the
#: element there; or None if that element is the first.
Use = Course | Node | None


def use(scan: Node, path: Path) -> Use:
    strides = [int(axis == scan.attribute.axis) for axis in range(len(scan.shape))]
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
    axis = scan.attribute.axis
    taken = [range(extent) for extent in scan.shape]
    taken[axis] = range(position + 1)
    prefix = views.sliced(tuple(taken)).of(scan)
    reduction = Reduction("last", last_element(scan.dtype), 0, prefix.shape, (axis,))
    shape = (*scan.shape[:axis], 1, *scan.shape[axis + 1 :])
    return node("reduce", (constant(True, BOOL), prefix), scan.dtype, shape, reduction)


def _bound(result: Node, arguments: Nodes) -> Node:
    return substitute([result], dict(zip(leaves("argument", arguments), arguments, strict=True)))[0]


def running(scan: Node, arguments: Nodes) -> Node:
    """The scan as a scalar expression of these arguments."""
    return _bound(scan.attribute.result, arguments)


def first_element(scan: Node, arguments: Nodes) -> Node:
    """As `running`, at the start of a line, where nothing has to be carried."""
    result, fields = scan.attribute.result, {}
    for source in walk([result]):
        if source.op == "running":
            parts, (number, is_exclusive) = Scan.of(source.args[0]), source.attribute
            term = substitute(parts.term, {LIVE: constant(True, BOOL)})
            sides = leaves("left", parts.start) + leaves("right", term)
            after = substitute(parts.combine, dict(zip(sides, parts.start + term, strict=True)))
            fields[source] = (parts.start if is_exclusive else after)[number]
    return _bound(substitute([result], fields)[0], arguments)


def follow(job: Job, courses: Sequence[tuple[Node, Course]]) -> None:
    """Give the job the axes and the direction of its outermost scan. The others must agree."""
    scan, leading = courses[-1]
    if reduction := job.reduction:
        can_turn = reduction.algebra.commutative and not uses_index(reduction.algebra)
        if job.is_reduced != leading.is_along or (leading.is_backward and not can_turn):
            raise MustStore(scan)
    for scan, other in reversed(courses):
        if other != leading:
            raise MustStore(scan)
    job.is_reduced = leading.is_along
    if leading.is_backward:
        _turn(job)


def _turn(job: Job) -> None:
    pairs = zip(job.shape, job.is_reduced, strict=True)
    flip = views.sliced(tuple(range(extent)[:: -1 if along else 1] for extent, along in pairs))

    def turned(access: Access) -> Access:
        return Access(access.buffer, access.layout.viewed(flip))

    reads = {x: node("read", (), x.dtype, (), turned(x.attribute)) for x in job.reads}
    job.values, job.reads = substitute(job.values, reads), list(reads.values())
    job.target = turned(job.target)
