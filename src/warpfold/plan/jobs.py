"""Cuts a graph into jobs: one for each reduction and for each array that must be stored.

Views are pushed down to the arrays that they read, which leaves each job a scalar expression
over `read` nodes, whose attribute is an `Access`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warpfold.graph import views
from warpfold.graph.dtypes import INT64, DType, Shape
from warpfold.graph.nodes import VIEWS, Node, node, postorder, walk
from warpfold.graph.views import View
from warpfold.plan.layout import Irregular, Layout, common_factors
from warpfold.reducers.algebra import Reduction


@dataclass(eq=False)
class Buffer:
    """An input, a result or a temporary."""

    dtype: DType
    shape: Shape
    strides: Sequence[int]
    #: The place of an input among the call's arrays.
    slot: int | None = None
    is_swapped: bool = False
    writers: list[Job] = field(default_factory=list)

    @classmethod
    def dense(cls, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Buffer:
        """A new array whose axes lie in memory in the given order, outermost first."""
        strides, stride = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis]
        return cls(dtype, shape, strides)

    @property
    def layout(self) -> Layout:
        return Layout.strided(self.shape, self.strides)

    @property
    def start(self) -> int:
        """The offset of its lowest address, which is below 0 if a stride is."""
        steps = zip(self.shape, self.strides, strict=True)
        return sum(min(stride, 0) * (extent - 1) for extent, stride in steps) if self.nbytes else 0

    @property
    def span(self) -> int:
        """The bytes from its lowest address to the end of its highest element."""
        steps = zip(self.shape, self.strides, strict=True)
        reach = sum(abs(stride) * (extent - 1) for extent, stride in steps)
        return reach + self.dtype.itemsize if self.nbytes else 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


#: Stands for an array that is not stored, because each element equals its own offset.
COORDINATES = Buffer(INT64, (), ())


class Access(NamedTuple):
    buffer: Buffer
    layout: Layout


@dataclass(eq=False)
class Job:
    """Stores, or reduces, `values` over `shape`. Axes of length 1 are left out everywhere."""

    shape: Shape
    is_reduced: tuple[bool, ...]
    reduction: Reduction | None
    values: tuple[Node, ...]
    reads: list[Node]
    target: Access
    #: The jobs that write what this one reads or overwrites.
    needs: list[Job]


#: The views between a node and the job that uses it, innermost first, each with its own node.
_Path = tuple[tuple[View, Node | None], ...]


class _MustStore(Exception):
    """Carries a reshape node that could not be read in place."""


def cut_into_jobs(outputs: Sequence[Node]) -> tuple[list[Job], list[Buffer]]:
    """The jobs, each after those that it needs, and the buffer of each output."""
    stored_reshapes: set[Node] = set()
    while True:
        try:
            return _Cutter(stored_reshapes).cut(outputs)
        except _MustStore as failure:
            stored_reshapes.add(failure.args[0])


class _Cutter:
    def __init__(self, stored_reshapes: set[Node]) -> None:
        self._stored_reshapes = stored_reshapes
        self._buffers: dict[Node, Buffer] = {}
        self._jobs: list[Job] = []

    def cut(self, outputs: Sequence[Node]) -> tuple[list[Job], list[Buffer]]:
        for source in walk(outputs):
            if source.op == "input":
                slot, strides, is_swapped = source.attribute
                buffer = Buffer(source.dtype, source.shape, strides, slot, is_swapped)
            elif source.op == "reduce":
                buffer = self._reduce(source)
            elif source.op == "assemble":
                buffer = self._assemble(source)
            elif source in self._stored_reshapes:
                buffer = Buffer.dense(source.dtype, source.shape)
                self._store(source.args[0], buffer, View("reshape", source.args[0].shape))
            else:
                continue
            self._buffers[source] = buffer
        return self._jobs, [self._output(output) for output in outputs]

    def _output(self, source: Node) -> Buffer:
        values, reads = self._express([source], source.shape)
        buffer = Buffer.dense(source.dtype, source.shape, _memory_order(source.shape, reads))
        self._add(source.shape, None, values, reads, Access(buffer, buffer.layout))
        return buffer

    def _reduce(self, source: Node) -> Buffer:
        reduction: Reduction = source.attribute
        domain = reduction.domain
        values, reads = self._express(source.args, domain)
        kept = tuple(1 if axis in reduction.axes else n for axis, n in enumerate(domain))
        buffer = Buffer.dense(source.dtype, kept, _memory_order(domain, reads))
        strides = [0 if axis in reduction.axes else n for axis, n in enumerate(buffer.strides)]
        axes = tuple(((n, stride),) * (n != 1) for n, stride in zip(domain, strides, strict=True))
        self._add(domain, reduction, values, reads, Access(buffer, Layout(0, axes)))
        return buffer

    def _assemble(self, source: Node) -> Buffer:
        buffer = Buffer.dense(source.dtype, source.shape)
        for piece, slices in zip(source.args, source.attribute, strict=True):
            covering = [job for job in buffer.writers if job.shape == views.squeezed(source.shape)]
            self._store(piece, buffer, views.sliced(slices)).needs += covering
        return buffer

    def _store(self, source: Node, buffer: Buffer, place: View) -> Job:
        target = Access(buffer, buffer.layout.viewed(place))
        return self._add(source.shape, None, *self._express([source], source.shape), target)

    def _add(
        self,
        shape: Shape,
        reduction: Reduction | None,
        values: tuple[Node, ...],
        reads: list[Node],
        target: Access,
    ) -> Job:
        axes = reduction.axes if reduction else ()
        job = Job(
            shape=views.squeezed(shape),
            is_reduced=tuple(axis in axes for axis, extent in enumerate(shape) if extent != 1),
            reduction=reduction,
            values=values,
            reads=reads,
            target=Access(target.buffer, target.layout.squeezed()),
            needs=[writer for read in reads for writer in read.attribute.buffer.writers],
        )
        target.buffer.writers.append(job)
        self._jobs.append(job)
        return job

    def _express(self, roots: Sequence[Node], shape: Shape) -> tuple[tuple[Node, ...], list[Node]]:
        """The roots, broadcast to `shape`, as scalar expressions; and the reads in them."""
        Item = tuple[Node, _Path]
        operands: dict[Item, list[Item]] = {}

        def children(item: Item) -> list[Item]:
            source, path = item
            if source in self._buffers:
                operands[item] = []
            elif source.op in VIEWS:
                view = View(source.op, source.shape, source.attribute)
                operands[item] = [(source.args[0], _prepended(view, source, path))]
            else:
                operands[item] = [_broadcast(arg, source.shape, path) for arg in source.args]
            return operands[item]

        items = [_broadcast(root, shape, ()) for root in roots]
        scalars: dict[Item, Node] = {}
        reads: dict[Node, _Path] = {}
        for item in postorder(items, children):
            source, path = item
            args = tuple(scalars[operand] for operand in operands[item])
            if source in self._buffers or source.op == "coordinate":
                scalars[item] = node("read", (), source.dtype, (), self._access(source, path))
                reads[scalars[item]] = path
            elif source.op in VIEWS:
                scalars[item] = args[0]
            else:
                scalars[item] = node(source.op, args, source.dtype, (), source.attribute)
        if not can_loop_together([read.attribute.layout for read in reads]):
            raise _blame(next(path for read, path in reads.items() if _is_factored(read)))
        return tuple(scalars[item] for item in items), list(reads)

    def _access(self, source: Node, path: _Path) -> Access:
        buffer = self._buffers.get(source, COORDINATES)
        layout = Layout.strided(source.shape, [1]) if buffer is COORDINATES else buffer.layout
        if source.op == "reduce":
            layout = layout.viewed(View("reshape", source.shape))
        for done, (view, _) in enumerate(path, 1):
            try:
                layout = layout.viewed(view)
            except Irregular:
                raise _blame(path[:done]) from None
        return Access(buffer, layout.squeezed())


def can_loop_together(layouts: Sequence[Layout]) -> bool:
    try:
        for axes in zip(*(layout.axes for layout in layouts), strict=True):
            common_factors(axes)
    except Irregular:
        return False
    return True


def _is_factored(read: Node) -> bool:
    return any(len(factors) > 1 for factors in read.attribute.layout.axes)


def _blame(path: _Path) -> _MustStore:
    """The outermost reshape on the path that does more than add or drop axes of length 1."""
    reshapes = [source for view, source in path if source and view.op == "reshape"]
    return _MustStore(
        [x for x in reshapes if views.squeezed(x.shape) != views.squeezed(x.args[0].shape)][-1]
    )


def _broadcast(source: Node, shape: Shape, path: _Path) -> tuple[Node, _Path]:
    return source, (path if source.shape == shape else ((View("broadcast", shape), None), *path))


def _prepended(view: View, source: Node, path: _Path) -> _Path:
    """Slices move ahead of transposes and join, or n rounds of np.diff would read 2**n arrays."""
    if view.op == "transpose" and path and path[0][0].op == "slice":
        by_source_axis = dict(zip(view.attribute, path[0][0].attribute, strict=True))
        first = views.sliced(tuple(taken for _, taken in sorted(by_source_axis.items())))
        return ((first, None), (views.transposed(first.shape, view.attribute), None), *path[1:])
    if view.op == "slice" and path and path[0][0].op == "slice":
        pairs = zip(view.attribute, path[0][0].attribute, strict=True)
        slices = tuple(_composed(*pair) for pair in pairs)
        return ((views.sliced(slices), None), *path[1:])
    return ((view, source if view.op == "reshape" else None), *path)


def _composed(first: range, then: range) -> range:
    start, step = first.start + then.start * first.step, first.step * then.step
    return range(start, start + len(then) * step, step)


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
