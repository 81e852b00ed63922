"""Cuts a graph into jobs: one for each reduction and for each array that must be stored.

Views are pushed down to the arrays that they read. A scan runs inside each job that takes its
elements in order, and is stored for any other.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple, TypeVar, assert_never

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import bind, leaf, node, postorder, walk
from warpfold.graph.ops import Node
from warpfold.graph.shapes import reduced_shape, squeezed
from warpfold.plan import paths, scans
from warpfold.plan.jobs import COORDINATES, Access, Buffer, Job
from warpfold.plan.layout import Layout, can_loop_together
from warpfold.plan.paths import MustStore, Path

#: The root of a job, and a result that it reads back and does not compute again.
Reuse = tuple[Node, Node]

_Item = tuple[Node, Path]
T = TypeVar("T")


def cut_into_jobs(
    outputs: Sequence[Node], stored: Collection[Node], reuses: Collection[Reuse]
) -> tuple[list[Job], list[Buffer]]:
    """The jobs, each after those that it needs, and the buffer of each output.

    The nodes in `stored` get a buffer, as do any that turn out to need one.
    """
    while True:
        cutter = _Cutter(stored, reuses)
        jobs, results = cutter.cut(outputs)
        if not cutter.stored_late:
            return jobs, results
        # The jobs that were made before such a node had its buffer should read it too.
        stored = {*stored, *cutter.stored_late}


class _Expression(NamedTuple):
    values: tuple[Node, ...]
    reads: list[Access]
    evaluated: list[Node]
    #: Each scan and its course, the innermost first.
    courses: list[tuple[Node, scans.Course]]


class _Cutter:
    def __init__(self, stored: Collection[Node], reuses: Collection[Reuse]) -> None:
        self._stored, self._reuses = stored, reuses
        self._buffers: dict[Node, Buffer] = {}
        self._results: dict[Node, Buffer] = {}
        self._jobs: list[Job] = []
        #: The nodes that turned out to need a buffer.
        self.stored_late: list[Node] = []

    def cut(self, outputs: Sequence[Node]) -> tuple[list[Job], list[Buffer]]:
        reused = {result for _, result in self._reuses}
        for source in walk(outputs):
            match op := source.array_op:
                case ops.Input(slot, dtype, shape, strides, is_swapped):
                    self._buffers[source] = Buffer(dtype, shape, strides, slot, is_swapped)
                case ops.Iota():
                    self._buffers[source] = COORDINATES
                case ops.Reduce():
                    self._buffers[source] = self._retried(partial(self._reduce, source))
                case ops.Assemble():
                    self._buffers[source] = self._results[source] = self._assemble(source, op)
                case _ if source in self._stored:
                    self._retried(partial(self._keep, source))
                case _ if source in reused:
                    self._results[source] = self._retried(partial(self._compute, source))
        # An array that is returned twice is computed twice, so that the two share no memory.
        first = {output: at for at, output in reversed(list(enumerate(outputs)))}
        results = [
            self._results[x]
            if x in self._results and first[x] == at
            else self._retried(partial(self._compute, x))
            for at, x in enumerate(outputs)
        ]
        for buffer in results:
            buffer.is_result = True
        return self._jobs, results

    def _retried(self, make: Callable[[], T]) -> T:
        """Makes a job, first storing each node that it turns out to need in memory."""
        waiting: list[Node] = []
        while True:
            try:
                if not waiting:
                    return make()
                self._keep(waiting[-1])
                self.stored_late.append(waiting.pop())
            except MustStore as failure:
                waiting += failure.args

    def _keep(self, source: Node) -> None:
        store = self._copy if isinstance(source.op, ops.Reshape) else self._compute
        self._buffers[source] = self._results[source] = store(source)

    def _compute(self, source: Node) -> Buffer:
        expression = self._express(source, [source], source.shape)
        order = _memory_order(source.shape, expression.reads)
        buffer = Buffer.dense(source.dtype, source.shape, order)
        self._add(source, source.shape, None, expression, Access(buffer, buffer.layout))
        return buffer

    def _reduce(self, source: Node) -> Buffer:
        reduction = source.expect(ops.Reduce)
        domain = reduction.domain
        expression = self._express(source, source.args, domain)
        kept = reduced_shape(domain, reduction.axes)
        buffer = Buffer.dense(source.dtype, kept, _memory_order(domain, expression.reads))
        strides = [0 if axis in reduction.axes else n for axis, n in enumerate(buffer.strides)]
        axes = tuple(((n, stride),) * (n != 1) for n, stride in zip(domain, strides, strict=True))
        self._add(source, domain, reduction, expression, Access(buffer, Layout(0, axes)))
        return buffer

    def _assemble(self, source: Node, op: ops.Assemble) -> Buffer:
        buffer, covering = Buffer.dense(source.dtype, source.shape), list[Job]()
        for operand, slices in zip(source.args, op.places, strict=True):
            if 0 in operand.shape:
                continue  # A GPU would copy back one element that the job never wrote.
            job = self._retried(partial(self._store, source, operand, buffer, ops.Slice(slices)))
            job.needs += covering
            if job.shape == squeezed(source.shape):
                covering.append(job)
        return buffer

    def _copy(self, reshape: Node) -> Buffer:
        buffer, (source,) = Buffer.dense(reshape.dtype, reshape.shape), reshape.args
        self._store(reshape, source, buffer, ops.Reshape(source.shape))
        return buffer

    def _store(self, root: Node, source: Node, buffer: Buffer, place: ops.View) -> Job:
        expression = self._express(root, [source], source.shape)
        target = Access(buffer, buffer.layout.viewed(place))
        return self._add(root, source.shape, None, expression, target)

    def _add(
        self,
        root: Node,
        shape: Shape,
        reduction: ops.Reduce | None,
        expression: _Expression,
        target: Access,
    ) -> Job:
        axes, reads = reduction.axes if reduction else (), expression.reads
        job = Job(
            root=root,
            shape=squeezed(shape),
            is_reduced=tuple(axis in axes for axis, extent in enumerate(shape) if extent != 1),
            reduction=reduction,
            values=expression.values,
            reads=reads,
            target=Access(target.buffer, target.layout.squeezed()),
            needs=[
                job for buffer in dict.fromkeys(x.buffer for x in reads) for job in buffer.writers
            ],
            evaluated=expression.evaluated,
        )
        if expression.courses:
            scans.follow(job, expression.courses)
        target.buffer.writers.append(job)
        self._jobs.append(job)
        return job

    def _buffer_of(self, source: Node, root: Node) -> Buffer | None:
        is_reused = self._reuses and (root, source) in self._reuses
        return self._results[source] if is_reused else self._buffers.get(source)

    def _operands(self, source: Node, path: Path, use: scans.Use) -> list[_Item]:
        if isinstance(source.op, ops.View):
            return [paths.through_view(source.op, source, path)]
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
            if isinstance(item[0].op, ops.Scan):
                uses[item] = scans.use(*item)
            operands[item] = self._operands(*item, uses.get(item))
            return operands[item]

        items = [paths.broadcast(source, shape, ()) for source in sources]
        scalars: dict[_Item, Node] = {}
        loads: dict[Access, Node] = {}
        reads: dict[Access, Path] = {}
        evaluated, courses = [], []
        for item in postorder(items, children):
            source, path = item
            args = tuple(scalars[operand] for operand in operands[item])
            if buffer := self._buffer_of(source, root):
                access = _access(source, buffer, path)
                scalars[item] = loads.setdefault(access, leaf("load", source.dtype, len(loads)))
                reads[access] = path
                continue
            match op := source.array_op:
                case ops.Slice() | ops.Transpose() | ops.Reshape() | ops.Broadcast():
                    scalars[item] = args[0]
                case ops.Constant() | ops.Elementwise() | ops.Cast() | ops.Bitcast():
                    scalars[item] = node(op, *args)
                    evaluated.append(source)
                case ops.Scan():
                    if isinstance(use := uses[item], scans.Course):
                        evaluated.append(source)
                        courses.append((source, use))
                    result = scans.first_element(op) if use is None else op.result
                    is_reduced = isinstance(use, Node)
                    scalars[item] = args[0] if is_reduced else bind([result], {"argument": args})[0]
                case ops.Input() | ops.Iota() | ops.Reduce() | ops.Assemble():
                    raise AssertionError(f"{op} has no buffer")
                case _:
                    assert_never(op)
        if not can_loop_together([read.layout for read in reads]):
            raise paths.blame(next(path for read, path in reads.items() if _is_factored(read)))
        return _Expression(tuple(scalars[item] for item in items), list(reads), evaluated, courses)


def _access(source: Node, buffer: Buffer, path: Path) -> Access:
    layout = Layout.strided(source.shape, [1]) if buffer is COORDINATES else buffer.layout
    if isinstance(source.op, ops.Reduce):
        layout = layout.viewed(ops.Reshape(source.shape))
    return Access(buffer, paths.followed(layout, path))


def _is_factored(read: Access) -> bool:
    return any(len(factors) > 1 for factors in read.layout.axes)


def _memory_order(shape: Shape, reads: Sequence[Access]) -> list[int]:
    """The axes as the widest full-size input lays them out, to write a result in step with it."""
    order = list(range(len(shape)))
    layouts = [read.layout for read in sorted(reads, key=lambda x: -x.buffer.dtype.itemsize)]
    pitches = [[abs(factors[-1][1]) for factors in layout.axes] for layout in layouts]
    for pitch in filter(all, pitches):
        places = [axis for axis in order if shape[axis] != 1]
        ranked = sorted(zip(pitch, places, strict=True), key=lambda pair: -pair[0])
        return [axis for axis in order if shape[axis] == 1] + [axis for _, axis in ranked]
    return order
