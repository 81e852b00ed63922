"""Cuts a call's graph into stages, each of which walks its arrays' chunks once."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from warpfold.graph.dtypes import Shape
from warpfold.graph.libraries import Call, Check
from warpfold.graph.nodes import Node, constant, node, walk
from warpfold.graph.views import View
from warpfold.interop.dask import tasks, viewing
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Grid
from warpfold.interop.dask.stage import Stage
from warpfold.plan.paths import MustStore
from warpfold.reducers.algebra import Nodes, leaves

_ALWAYS_STORED = ("reduce", "assemble")


class Job(NamedTuple):
    """A node to compute, as a template over a grid."""

    source: Node
    template: Node
    grid: Grid
    #: The names of the Dask arrays that it reads.
    reads: frozenset[str]

    @property
    def kind(self) -> Hashable:
        """Equal for jobs that can share a stage."""
        if self.template.op != "reduce":
            return self.grid
        return self.grid, self.template.attribute.axes, self.template.attribute.algebra.commutative


class Translation:
    def __init__(self, call: Call, held: Mapping[int, da.Array]) -> None:
        roots = (*call.results, *(check.flag for check in call.checks))
        self._stored: dict[Node, Any] = {}
        self._expressions = Expressions(self._stored)
        #: The jobs of each stage.
        self.stages: list[list[Job]] = []
        for source in walk(roots):
            if source.op == "input":
                slot = source.attribute[0]
                self._stored[source] = held[slot] if slot in held else _compact(call.arrays[slot])
        for level in _levels(roots):
            self._stored |= {x: self._assembled(x) for x in level if x.op == "assemble"}
            self._reduce([x for x in level if x.op == "reduce"])
        arrays = self._arrays(roots)
        self.results, flags = arrays[: len(call.results)], arrays[len(call.results) :]
        if flags:
            self.results = [_checked(x, call.checks, flags) for x in self.results]

    def _templates(self, sources: Sequence[Node], shape: Shape) -> Nodes:
        while True:
            try:
                return self._expressions.of(sources, shape)
            except MustStore as failure:
                (source,) = failure.args
            if source.op == "scan":
                (self._stored[source],) = self._arrays([source])
            else:
                (inner,), path = source.args, ((View("reshape", source.shape), source),)
                self._stored[source] = viewing.followed(self._arrays([inner])[0], inner.shape, path)

    def _job(self, source: Node) -> Job:
        """Stores the node's elements."""
        (template,) = self._templates([source], source.shape)
        return self._over(source, template, source.shape, source.dtype)

    def _reducing_job(self, source: Node) -> Job:
        reduction = source.attribute
        args = self._templates(source.args, reduction.domain)
        axes = tuple(sorted(reduction.axes))
        template = node("reduce", args, source.dtype, (), reduction._replace(domain=(), axes=axes))
        return self._over(source, template, reduction.domain, None)

    def _over(self, source: Node, template: Node, shape: Shape, dtype: Any) -> Job:
        arrays = list(self._expressions.arrays_in([template]).values())
        reads = frozenset(x.name for x in arrays if isinstance(x, da.Array))
        return Job(source, template, Grid.under(shape, arrays, dtype), reads)

    def _run(self, jobs: Sequence[Job]) -> dict[Node, da.Array]:
        made: dict[Node, da.Array] = {}
        for group in _grouped(jobs):
            self.stages.append(group)
            stage, roots = Stage(self._expressions, group[0].grid), tuple(x.template for x in group)
            if roots[0].op == "reduce":
                keepdims = [len(x.source.shape) == len(x.grid.chunks) for x in group]
                arrays = stage.reductions(roots, keepdims)
            else:
                arrays = stage.results(roots)
            made.update(zip((job.source for job in group), arrays, strict=True))
        return made

    def _arrays(self, sources: Sequence[Node]) -> list[da.Array]:
        """Each node's elements, as a kernel wrote them."""
        new = [x for x in dict.fromkeys(sources) if x.op not in _ALWAYS_STORED]
        made = self._stored | self._run([self._job(x) for x in new])
        return [made[x].copy() for x in sources]

    def _reduce(self, sources: Sequence[Node]) -> None:
        jobs = [self._reducing_job(x) for x in sources if x not in self._stored]
        in_two = {job.source: _in_two_steps(job) for job in jobs if _loses_order(job)}
        self._stored |= self._run([job for job in jobs if job.source not in in_two])
        if in_two:
            seconds = list(in_two.values())
            self._reduce([x for x in walk(seconds) if x.op == "reduce" and x not in seconds])
            self._reduce(seconds)
            self._stored |= {source: self._stored[second] for source, second in in_two.items()}

    def _assembled(self, source: Node) -> da.Array:
        places = source.attribute
        whole = tuple(map(range, source.shape))
        pieces = self._arrays(source.args)
        if places[0] == whole:
            base = pieces[0]
            for piece, slices in zip(pieces[1:], places[1:], strict=True):
                if piece.size:
                    base[viewing.as_index(slices)] = piece
            return base
        axis = next(axis for axis, taken in enumerate(places[0]) if taken != whole[axis])
        return da.concatenate(pieces, axis)


def _compact(array: Any) -> Any:
    """A NumPy array goes into the graph as a copy, so an axis that only repeats is left out."""
    return np.asarray(array)[(*(slice(None if n else 1) for n in array.strides), ...)]


def _levels(roots: Nodes) -> list[list[Node]]:
    """The reductions and joins. Those of one level need only those of earlier levels."""
    depth: dict[Node, int] = {}
    levels: dict[int, list[Node]] = {}
    for source in walk(roots):
        depth[source] = max((depth[arg] for arg in source.args), default=0)
        if source.op in _ALWAYS_STORED:
            depth[source] += 1
            levels.setdefault(depth[source], []).append(source)
    return [levels[at] for at in sorted(levels)]


def _grouped(jobs: Sequence[Job]) -> list[list[Job]]:
    """Jobs share a stage only if they share a read, so that no result loads what it never uses."""
    groups: list[list[Job]] = []
    for job in jobs:
        for group in groups:
            if group[0].kind == job.kind and any(x.reads & job.reads for x in group):
                group.append(job)
                break
        else:
            groups.append([job])
    return groups


def _loses_order(job: Job) -> bool:
    reduction = job.template.attribute
    return not reduction.algebra.commutative and not job.grid.keeps_order(reduction.axes)


def _in_two_steps(job: Job) -> Node:
    """An ordered reduction whose cells interleave, as one along rows and one of their states."""
    source, axes = job.source, job.template.attribute.axes
    reduction, algebra = source.attribute, source.attribute.algebra
    last_cut = max(axis for axis in axes if job.grid.counts[axis] > 1)
    inner = tuple(axis for axis in axes if axis >= last_cut)
    rows = tuple(1 if axis in inner else n for axis, n in enumerate(reduction.domain))
    first = reduction._replace(algebra=algebra.stopping_early(), axes=inner)
    fields = tuple(
        node("reduce", source.args, x.dtype, rows, first._replace(result=number))
        for number, x in enumerate(algebra.block)
    )
    # Only the parameters are still needed, and they keep their numbers.
    args = (*(constant(0, x.dtype) if x.shape else x for x in source.args), *fields)
    states = leaves("argument", args)[len(source.args) :]
    of_states = algebra._replace(block=tuple(node("first", (x,), x.dtype) for x in states))
    second = reduction._replace(algebra=of_states, domain=rows)
    return node("reduce", args, source.dtype, source.shape, second)


def _checked(array: da.Array, checks: Sequence[Check], flags: Sequence[da.Array]) -> da.Array:
    """The same array, whose every chunk raises for a check that failed."""
    errors = [(check.error, check.message) for check in checks]
    verdict = f"check-{tokenize(errors, flags)}"
    name = f"checked-{tokenize(array, verdict)}"
    verify = functools.partial(tasks.verify, errors)
    layer: dict[Any, Task] = {verdict: Task(verdict, verify, *(TaskRef((x.name,)) for x in flags))}
    for chunk in flatten(array.__dask_keys__()):
        key = (name, *chunk[1:])
        layer[key] = Task(key, tasks.after, TaskRef(chunk), TaskRef(verdict))
    graph = HighLevelGraph.from_collections(name, layer, [array, *flags])
    return da.Array(graph, name, array.chunks, meta=array._meta)
