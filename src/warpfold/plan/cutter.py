"""Cuts a graph into jobs: one for each reduction and for each array that must be stored.

Views are pushed down to the arrays that they read. A scan runs inside each job that takes its
elements in order, and is stored for any other.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from warpfold.graph import views
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import VIEWS, Node, node, postorder, walk
from warpfold.graph.views import View
from warpfold.plan import paths, scans
from warpfold.plan.jobs import COORDINATES, Access, Buffer, Job
from warpfold.plan.layout import Layout, can_loop_together
from warpfold.plan.paths import MustStore, Path
from warpfold.reducers.algebra import Reduction

#: The root of a job, and a result that it reads back and does not compute again.
Reuse = tuple[Node, Node]

_Item = tuple[Node, Path]


def cut_into_jobs(
    outputs: Sequence[Node], stored: Collection[Node], reuses: Collection[Reuse]
) -> tuple[list[Job], list[Buffer]]:
    """The jobs, each after those that it needs, and the buffer of each output.

    The nodes in `stored` get a buffer, as do any that turn out to need one.
    """
    while True:
        try:
            return _Cutter(stored, reuses).cut(outputs)
        except MustStore as failure:
            stored = {*stored, *failure.args}


class _Expression(NamedTuple):
    values: tuple[Node, ...]
    reads: list[Node]
    evaluated: list[Node]
    #: Each scan and its course, the innermost first.
    courses: list[tuple[Node, scans.Course]]


class _Cutter:
    def __init__(self, stored: Collection[Node], reuses: Collection[Reuse]) -> None:
        self._stored, self._reuses = stored, reuses
        self._buffers: dict[Node, Buffer] = {}
        self._results: dict[Node, Buffer] = {}
        self._jobs: list[Job] = []

    def cut(self, outputs: Sequence[Node]) -> tuple[list[Job], list[Buffer]]:
        reused = {result for _, result in self._reuses}
        for source in walk(outputs):
            if source.op == "input":
                slot, strides, is_swapped = source.attribute
                buffer = Buffer(source.dtype, source.shape, strides, slot, is_swapped)
                self._buffers[source] = buffer
            elif source.op == "reduce":
                self._buffers[source] = self._reduce(source)
            elif source.op == "assemble":
                self._buffers[source] = self._results[source] = self._assemble(source)
            elif source in self._stored:
                buffer = self._copy(source) if source.op == "reshape" else self._compute(source)
                self._buffers[source] = self._results[source] = buffer
            elif source in reused:
                self._results[source] = self._compute(source)
        # An array that is returned twice is computed twice, so that the two share no memory.
        first = {output: at for at, output in reversed(list(enumerate(outputs)))}
        results = [
            self._results[x] if x in self._results and first[x] == at else self._compute(x)
            for at, x in enumerate(outputs)
        ]
        for buffer in results:
            buffer.is_result = True
        return self._jobs, results

    def _compute(self, source: Node) -> Buffer:
        expression = self._express(source, [source], source.shape)
        order = _memory_order(source.shape, expression.reads)
        buffer = Buffer.dense(source.dtype, source.shape, order)
        self._add(source, source.shape, None, expression, Access(buffer, buffer.layout))
        return buffer

    def _reduce(self, source: Node) -> Buffer:
        reduction: Reduction = source.attribute
        domain = reduction.domain
        expression = self._express(source, source.args, domain)
        kept = tuple(1 if axis in reduction.axes else n for axis, n in enumerate(domain))
        buffer = Buffer.dense(source.dtype, kept, _memory_order(domain, expression.reads))
        strides = [0 if axis in reduction.axes else n for axis, n in enumerate(buffer.strides)]
        axes = tuple(((n, stride),) * (n != 1) for n, stride in zip(domain, strides, strict=True))
        self._add(source, domain, reduction, expression, Access(buffer, Layout(0, axes)))
        return buffer

    def _assemble(self, source: Node) -> Buffer:
        buffer = Buffer.dense(source.dtype, source.shape)
        for piece, slices in zip(source.args, source.attribute, strict=True):
            if 0 in piece.shape:
                continue  # A GPU would copy back one element that the job never wrote.
            covering = [job for job in buffer.writers if job.shape == views.squeezed(source.shape)]
            self._store(source, piece, buffer, views.sliced(slices)).needs += covering
        return buffer

    def _copy(self, reshape: Node) -> Buffer:
        buffer, (source,) = Buffer.dense(reshape.dtype, reshape.shape), reshape.args
        self._store(reshape, source, buffer, View("reshape", source.shape))
        return buffer

    def _store(self, root: Node, source: Node, buffer: Buffer, place: View) -> Job:
        expression = self._express(root, [source], source.shape)
        target = Access(buffer, buffer.layout.viewed(place))
        return self._add(root, source.shape, None, expression, target)

    def _add(
        self,
        root: Node,
        shape: Shape,
        reduction: Reduction | None,
        expression: _Expression,
        target: Access,
    ) -> Job:
        axes, reads = reduction.axes if reduction else (), expression.reads
        job = Job(
            root=root,
            shape=views.squeezed(shape),
            is_reduced=tuple(axis in axes for axis, extent in enumerate(shape) if extent != 1),
            reduction=reduction,
            values=expression.values,
            reads=reads,
            target=Access(target.buffer, target.layout.squeezed()),
            needs=[writer for read in reads for writer in read.attribute.buffer.writers],
            evaluated=expression.evaluated,
        )
        if expression.courses:
            scans.follow(job, expression.courses)
        target.buffer.writers.append(job)
        self._jobs.append(job)
        return job

    def _buffer_of(self, source: Node, root: Node) -> Buffer | None:
        if source.op == "coordinate":
            return COORDINATES
        is_reused = self._reuses and (root, source) in self._reuses
        return self._results[source] if is_reused else self._buffers.get(source)

    def _operands(self, source: Node, path: Path, use: scans.Use) -> list[_Item]:
        if source.op in VIEWS:
            view = View(source.op, source.shape, source.attribute)
            return [(source.args[0], paths.prepended(view, source, path))]
        if isinstance(use, Node):
            if use not in self._buffers:
                self._buffers[use] = self._reduce(use)
            return [paths.broadcast(use, source.shape, path)]
        return [paths.broadcast(arg, source.shape, path) for arg in source.args]

    def _express(self, root: Node, sources: Sequence[Node], shape: Shape) -> _Expression:
        """The sources, broadcast to `shape`, as scalar expressions."""
        operands: dict[_Item, list[_Item]] = {}
        uses: dict[_Item, scans.Use] = {}

        def children(item: _Item) -> list[_Item]:
            if self._buffer_of(item[0], root):
                operands[item] = []
                return []
            if item[0].op == "scan":
                uses[item] = scans.use(*item)
            operands[item] = self._operands(*item, uses.get(item))
            return operands[item]

        items = [paths.broadcast(source, shape, ()) for source in sources]
        scalars: dict[_Item, Node] = {}
        reads: dict[Node, Path] = {}
        evaluated, courses = [], []
        for item in postorder(items, children):
            source, path = item
            args = tuple(scalars[operand] for operand in operands[item])
            if buffer := self._buffer_of(source, root):
                scalars[item] = node("read", (), source.dtype, (), _access(source, buffer, path))
                reads[scalars[item]] = path
            elif source.op in VIEWS or isinstance(uses.get(item), Node):
                scalars[item] = args[0]
            elif source.op != "scan":
                scalars[item] = node(source.op, args, source.dtype, (), source.attribute)
                evaluated.append(source)
            elif isinstance(course := uses[item], scans.Course):
                scalars[item] = scans.running(source, args)
                evaluated.append(source)
                courses.append((source, course))
            else:
                scalars[item] = scans.first_element(source, args)
        if not can_loop_together([read.attribute.layout for read in reads]):
            raise paths.blame(next(path for read, path in reads.items() if _is_factored(read)))
        return _Expression(tuple(scalars[item] for item in items), list(reads), evaluated, courses)


def _access(source: Node, buffer: Buffer, path: Path) -> Access:
    layout = Layout.strided(source.shape, [1]) if buffer is COORDINATES else buffer.layout
    if source.op == "reduce":
        layout = layout.viewed(View("reshape", source.shape))
    return Access(buffer, paths.followed(layout, path))


def _is_factored(read: Node) -> bool:
    return any(len(factors) > 1 for factors in read.attribute.layout.axes)


def _memory_order(shape: Shape, reads: Sequence[Node]) -> list[int]:
    """The axes as the widest full-size input lays them out, to write a result in step with it."""
    order = list(range(len(shape)))
    layouts = [read.attribute.layout for read in sorted(reads, key=lambda x: -x.dtype.itemsize)]
    pitches = [[abs(factors[-1][1]) for factors in layout.axes] for layout in layouts]
    for pitch in filter(all, pitches):
        places = [axis for axis in order if shape[axis] != 1]
        ranked = sorted(zip(pitch, places, strict=True), key=lambda pair: -pair[0])
        return [axis for axis in order if shape[axis] == 1] + [axis for _, axis in ranked]
    return order
