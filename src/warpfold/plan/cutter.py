"""Cuts a graph into jobs: one for each reduction and for each array that must be stored.

Views are pushed down to the arrays that they read. A scan runs inside each job that takes its
elements in order, and is stored for any other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple, TypeVar, assert_never

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT64, Shape
from warpfold.graph.nodes import bind, domain_of, leaf, leaves, node, postorder, walk
from warpfold.graph.ops import Node, Slices
from warpfold.graph.shapes import reduced_shape, squeezed
from warpfold.plan import indirect, joins, paths, scans
from warpfold.plan.jobs import COORDINATES, Access, Buffer, Job, Table, Tabulation
from warpfold.plan.joined_reductions import Cuts, Group
from warpfold.plan.keyed import methods
from warpfold.plan.layout import Layout, can_loop_together
from warpfold.plan.paths import MustStore, Path
from warpfold.plan.schedule import Schedule
from warpfold.reducers.states import merging, parameters_of

#: The root of a job, and a result that it reads back and does not compute again.
Reuse = tuple[Node, Node]

_Item = tuple[Node, Path]
T = TypeVar("T")


def cut_into_jobs(
    outputs: Sequence[Node], stored: Collection[Node], reuses: Collection[Reuse], schedule: Schedule
) -> tuple[list[Job], list[Buffer]]:
    """The jobs, each after those that it needs, and the buffer of each output.

    The nodes in `stored` get a buffer, as do any that turn out to need one. Jobs read through
    every other join.
    """
    while True:
        cutter = _Cutter(stored, reuses, schedule)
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


class _Part(NamedTuple):
    """What one job stores, and where in the buffer."""

    place: Slices
    expression: _Expression

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.place))


class _Cutter:
    def __init__(
        self, stored: Collection[Node], reuses: Collection[Reuse], schedule: Schedule
    ) -> None:
        self._stored, self._reuses, self._schedule = stored, reuses, schedule
        self._buffers: dict[Node, Buffer] = {}
        self._results: dict[Node, Buffer] = {}
        self._reshaped: dict[Node, Buffer] = {}
        self._jobs: list[Job] = []
        #: The nodes that turned out to need a buffer.
        self.stored_late: list[Node] = []

    def cut(self, outputs: Sequence[Node]) -> tuple[list[Job], list[Buffer]]:
        reused = {result for _, result in self._reuses}
        for source in walk(outputs):
            match source.array_op:
                case ops.Input(slot, dtype, shape, strides, is_swapped):
                    self._buffers[source] = Buffer(dtype, shape, strides, slot, is_swapped)
                    if source in self._stored:  # A table that is a field of packed records.
                        self._keep(source)
                case ops.Iota():
                    self._buffers[source] = COORDINATES
                case ops.Reduce():
                    self._buffers[source] = self._retried(partial(self._reduce, source))
                case ops.Tabulate():
                    self._buffers[source] = self._retried(partial(self._tabulate, source))
                    self._results[source] = self._buffers[source]
                case ops.Routine():
                    self._buffers[source] = self._retried(partial(self._routine, source))
                    self._results[source] = self._buffers[source]
                case _ if source in self._stored:
                    self._retried(partial(self._keep, source))
                case _ if source in reused:
                    self._results[source] = self._retried(partial(self._compute, source))
        # An array that is returned twice is computed twice, so that the two share no memory.
        first = {output: at for at, output in reversed(list(enumerate(outputs)))}
        self._reshape_results(outputs)
        results = [
            self._results[x]
            if x in self._results and first[x] == at
            else self._retried(partial(self._compute, x))
            for at, x in enumerate(outputs)
        ]
        for buffer in results:
            buffer.is_result = True
        for output, buffer in self._reshaped.items():  # Only now has every job its layouts.
            steps = (x for x, n in zip(buffer.strides, buffer.shape, strict=True) if n != 1)
            size = buffer.dtype.itemsize
            buffer.strides = [size if n == 1 else next(steps) for n in output.shape]
            buffer.shape = output.shape
        return self._jobs, results

    def _reshape_results(self, outputs: Sequence[Node]) -> None:
        """A routine's buffer is the result that only adds or drops its axes of length 1."""
        taken = set(outputs)
        for output in dict.fromkeys(outputs):
            base = output
            while isinstance(base.op, ops.Reshape) and base not in self._results:
                (base,) = base.args
            is_free = isinstance(base.op, ops.Routine) and base not in taken
            if is_free and squeezed(base.shape) == squeezed(output.shape):
                taken.add(base)
                self._reshaped[output] = self._results[output] = self._results[base]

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
        """A buffer for a value that has none, or a second one for a result that comes twice."""
        if isinstance(op := source.op, ops.Assemble) and source not in self._buffers:
            operands = [
                self._retried(partial(self._parts, source, x, place, boxes))
                for x, place, boxes in joins.parts(source, op, self._schedule)
            ]
        else:
            whole = joins.whole(source.shape)
            operands = [self._parts(source, source, whole, [whole])]
        every = [part for parts in operands for part in parts]
        largest = max(every, key=lambda part: math.prod(part.shape), default=None)
        order = largest and _memory_order(largest.shape, largest.expression.reads)
        buffer = Buffer.dense(source.dtype, source.shape, order)
        for parts in operands:
            earlier = list(buffer.writers) if joins.is_write(source) else []
            for part in parts:
                target = Access(buffer, buffer.layout.viewed(ops.Slice(part.place)))
                self._add(source, part.shape, None, part.expression, target).needs += earlier
        return buffer

    def _parts(self, root: Node, source: Node, place: Slices, boxes: list[Slices]) -> list[_Part]:
        """These boxes of a value, cut further wherever they straddle the operands of a join."""
        waiting, parts = boxes.copy(), list[_Part]()
        while waiting:
            box = waiting.pop()
            try:
                expression = self._express(root, [source], source.shape, [box])
            except joins.Straddling as failure:
                waiting += failure.halves(box)
                if len(parts) + len(waiting) > self._schedule.most_boxes:
                    raise
            else:
                parts.append(_Part(tuple(map(views.composed, place, box)), expression))
        return parts

    def _reduce(self, source: Node) -> Buffer:
        reduction, cuts = source.expect(ops.Reduce), Cuts(source, self._schedule)
        parts = self._reduced_parts(source, cuts)
        largest = max((part for part, _ in parts), key=lambda part: math.prod(part.shape))
        order = _memory_order(largest.shape, largest.expression.reads)
        buffer = Buffer.dense(source.dtype, reduced_shape(reduction.domain, reduction.axes), order)
        if cuts.slot_count:
            self._merge(source, buffer, self._fold(source, cuts, parts, order))
            return buffer
        own = cuts.unrolled() if cuts.is_unrolled else reduction
        for part, _ in parts:
            target = Access(buffer, _results_of(part.place, reduction, buffer.strides))
            job = self._add(source, part.shape, own, part.expression, target)
            job.box = cuts.box(part.place) if len(parts) > 1 else None
        if len(parts) > 1:  # No one pass could also copy them all to a result.
            axes = [x for x in range(len(order)) if reduction.keepdims or x not in reduction.axes]
            buffer.shape, buffer.strides = source.shape, [buffer.strides[x] for x in axes]
            self._results[source] = buffer
        return buffer

    def _reduced_parts(self, source: Node, cuts: Cuts) -> list[tuple[_Part, int]]:
        """Cuts a reduction until no job straddles the operands of a join. Each has its slot."""
        found: dict[Group, _Expression] = {}
        while waiting := [group for group in cuts.groups() if group not in found]:
            try:
                for group in waiting:
                    found[group] = self._express(source, source.args, domain_of(source), group)
            except joins.Straddling as failure:
                if not cuts.add(failure, group[0]):
                    raise
        parts = [(_Part(group[0], found[group]), slot) for group, slot in cuts.groups().items()]
        expressions = [part.expression for part, _ in parts]
        if cuts.join and not all(not x.courses and cuts.fits(x.values) for x in expressions):
            raise MustStore(cuts.join)
        return parts

    def _fold(
        self, source: Node, cuts: Cuts, parts: Sequence[tuple[_Part, int]], order: Sequence[int]
    ) -> list[Buffer]:
        """Stores the state of each box. Gives a buffer for each field, with the slots outermost."""
        reduction = source.expect(ops.Reduce)
        algebra = reduction.algebra._replace(results=leaves("left", reduction.algebra.block))
        shape = (cuts.slot_count, *reduced_shape(reduction.domain, reduction.axes))
        order = [0, *(axis + 1 for axis in order)]
        fields = [Buffer.dense(x.dtype, shape, order) for x in algebra.block]
        for part, slot in parts:
            box = cuts.box(part.place)
            for number, field in enumerate(fields):
                own = reduction._replace(algebra=algebra, result=number)
                layout = _results_of(part.place, reduction, field.strides[1:])
                target = Access(field, Layout(layout.offset + slot * field.strides[0], layout.axes))
                self._add(source, part.shape, own, part.expression, target).box = box
        return fields

    def _merge(self, source: Node, buffer: Buffer, fields: Sequence[Buffer]) -> None:
        reduction, shape = source.expect(ops.Reduce), fields[0].shape
        scalars = parameters_of(source.args)
        values, reads, evaluated, _ = self._express(source, scalars, shape)
        values += leaves("load", reduction.algebra.block, len(reads))
        reads += [Access(field, field.layout.squeezed()) for field in fields]
        own = reduction._replace(algebra=merging(reduction.algebra, len(scalars)), axes=(0,))
        target = Access(buffer, buffer.layout.viewed(ops.Broadcast(shape)))
        self._add(source, shape, own, _Expression(values, reads, evaluated, []), target)

    def _tabulate(self, source: Node) -> Buffer:
        op = source.expect(ops.Tabulate)
        expression = self._express(source, source.args, op.domain)
        if expression.courses:
            raise MustStore(expression.courses[-1][0])
        method, across = methods.choose(op, expression.values, expression.reads, self._schedule)
        table = Buffer.dense(INT64, op.table_shape, methods.memory_order(op, method, across))
        kept = Layout.strided(op.table_shape[3:], table.strides[3:]).viewed(
            ops.Broadcast(op.domain)
        )
        target = states = Access(table, kept.squeezed())
        if op.keying.running:
            result = Buffer.dense(
                source.dtype, op.domain, _memory_order(op.domain, expression.reads)
            )
            target = Access(result, result.layout)
        job = self._add(source, op.domain, None, expression, target)
        job.is_reduced = tuple(at in op.axes for at, n in enumerate(op.domain) if n != 1)
        depth = methods.bucket_depth(op, self._schedule) if method == "buckets" else 0
        described = Table(op.chunks, op.rows, tuple(table.strides[:3]), depth)
        job.tabulation = Tabulation(op, method, states, described)
        return target.buffer

    def _routine(self, source: Node) -> Buffer:
        op = source.expect(ops.Routine)
        has_plain_axes = op.purpose in ("window", "top", "distribute")
        expression = self._express(source, source.args, op.domain, has_plain_axes=has_plain_axes)
        if expression.courses:
            raise MustStore(expression.courses[-1][0])
        order = _memory_order(op.domain, expression.reads)
        if op.purpose in ("collect", "top", "distribute"):  # Their kernels work in their results.
            order = [*(at for at in order if at != op.marked), op.marked]
        elif op.purpose != "window":
            order = _order_of_slices(op, expression.reads)
        result = Buffer.dense(source.dtype, source.shape, order)
        target = Access(result, result.layout.viewed(ops.Broadcast(op.domain)))
        job = self._add(source, op.domain, None, expression, target)
        job.is_reduced = tuple(at in op.axes for at, n in enumerate(op.domain) if n != 1)
        job.routine, job.reduction = op, op.within if isinstance(op.within, ops.Reduce) else None
        return result

    def _copy(self, reshape: Node) -> Buffer:
        buffer, (source,) = Buffer.dense(reshape.dtype, reshape.shape), reshape.args
        target = Access(buffer, buffer.layout.viewed(ops.Reshape(source.shape)))
        self._add(
            reshape, source.shape, None, self._express(reshape, [source], source.shape), target
        )
        return buffer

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
        if isinstance(source.op, ops.Assemble):
            return [joins.through_join(source, path)]
        if isinstance(use, Node):
            if use not in self._buffers:
                self._buffers[use] = self._reduce(use)
            return [paths.broadcast(use, source.shape, path)]
        operands = source.args[1:] if isinstance(source.op, ops.Gather) else source.args
        return [paths.broadcast(arg, source.shape, path) for arg in operands]

    def _express(
        self,
        root: Node,
        sources: Sequence[Node],
        shape: Shape,
        boxes: Sequence[Slices] = (),
        *,
        has_plain_axes: bool = False,
    ) -> _Expression:
        """The sources, broadcast to `shape`, as scalar expressions: whole, or for each box.

        With `has_plain_axes`, one stride walks each axis of each array.
        """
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

        taken: list[Path] = [((ops.Slice(x), None),) for x in boxes if x != joins.whole(shape)]
        items = [paths.broadcast(x, shape, path) for path in taken or [()] for x in sources]
        scalars: dict[_Item, Node] = {}
        loads: dict[Access, Node] = {}
        reads: dict[Access, Path] = {}
        evaluated, courses = [], []

        def load(path: Path, access: Access) -> Node:
            reads[access] = path
            return loads.setdefault(access, leaf("load", access.buffer.dtype, len(loads)))

        for item in postorder(items, children):
            source, path = item
            args = tuple(scalars[operand] for operand in operands[item])
            if buffer := self._buffer_of(source, root):
                layout = paths.followed(paths.layout_of(source, buffer), path)
                scalars[item] = load(path, Access(buffer, layout))
                continue
            match op := source.array_op:
                case ops.Slice() | ops.Transpose() | ops.Reshape() | ops.Broadcast():
                    scalars[item] = args[0]
                case ops.Assemble():
                    scalars[item] = args[0]
                    evaluated.append(source)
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
                case ops.Gather():
                    place = indirect.located(source.args[0], partial(self._buffer_of, root=root))
                    scalars[item] = indirect.loaded(source, path, place, args, partial(load, path))
                    evaluated.append(source)
                case ops.Input() | ops.Iota() | ops.Reduce() | ops.Tabulate() | ops.Routine():
                    raise AssertionError(f"{op} has no buffer")
                case ops.Grouped() | ops.Ranged() | ops.Select() | ops.TopK() | ops.Windowed():
                    raise AssertionError(f"{op} has not been made a table or a routine")
                case _:
                    assert_never(op)
        factored = next((path for read, path in reads.items() if _is_factored(read)), None)
        if factored and (has_plain_axes or not can_loop_together([x.layout for x in reads])):
            raise paths.blame(factored)
        return _Expression(tuple(scalars[item] for item in items), list(reads), evaluated, courses)


def _results_of(box: Slices, reduction: ops.Reduce, strides: Sequence[int]) -> Layout:
    """Where the result of each element of a box lies, in a buffer with these strides."""
    kept = [0 if axis in reduction.axes else stride for axis, stride in enumerate(strides)]
    offset = sum(x.start * stride for x, stride in zip(box, kept, strict=True))
    return Layout(
        offset, tuple(((len(x), n),) * (len(x) != 1) for x, n in zip(box, kept, strict=True))
    )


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
        moved = dict(zip(places, (axis for _, axis in ranked), strict=True))
        return [moved.get(axis, axis) for axis in order]
    return order


def _order_of_slices(op: ops.Routine, reads: Sequence[Access]) -> list[int]:
    """As `_memory_order`, where the elements are steady along the marked axis, which is first."""
    skipped = int(op.domain[0] != 1)
    rest = [Access(x.buffer, Layout(0, x.layout.axes[skipped:])) for x in reads]
    return [0, *(axis + 1 for axis in _memory_order(op.domain[1:], rest))]
