"""Cuts a call's graph into stages, each of which walks its arrays' chunks once."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from warpfold.arrays.libraries import Call, Check
from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.keys import group_axes, keyed_like, keys_of, without_keys
from warpfold.graph.nodes import constant, find, leaves, node, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask import best, order, tables, tasks, viewing, windows
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Grid
from warpfold.interop.dask.stage import StageTasks
from warpfold.plan import schedule
from warpfold.plan.paths import MustStore
from warpfold.plan.recomputing import stored_for_cost
from warpfold.reducers.states import as_block, folded

T = TypeVar("T")


class GridJob(NamedTuple):
    """A node to compute, as a template over a grid."""

    source: Node
    template: Node
    grid: Grid
    #: The names of the Dask arrays that it reads.
    reads: frozenset[str]
    #: How it is computed, where its template does not tell.
    note: str = ""

    @property
    def kind(self) -> Hashable:
        """Equal for jobs that can share a stage."""
        if isinstance(op := without_keys(self.template).op, ops.Reduce):
            keys = keys_of(self.template), group_axes(self.template)
            return self.grid, op.axes, op.algebra.commutative, keys
        if isinstance(op, ops.Windowed):
            return self.grid, op.within.axes, op.reach, self.template.args[: op.bound_count]
        return self.grid


class Translation:
    """Turns a call into Dask arrays, its `results`, one level of statistics at a time."""

    def __init__(self, call: Call, held: Mapping[int, da.Array]) -> None:
        roots = (*call.results, *(check.flag for check in call.checks))
        self._stored: dict[Node, Any] = {}
        self._expressions = Expressions(self._stored)
        #: The jobs of each stage.
        self.stages: list[list[GridJob]] = []
        for source, (slot, *_) in find(roots, ops.Input).items():
            self._stored[source] = held[slot] if slot in held else _compact(call.arrays[slot])
        stored = set(filter(_is_always_stored, walk(roots)))
        # Storing a value costs a layer of tasks, so only the limits on a kernel's size force it.
        limits = schedule.DEFAULT._replace(free_cost=sys.maxsize)
        cuts = stored_for_cost(roots, stored, limits) - stored
        # Cells that overlap cannot hand a scan's state on.
        cuts.update(filter(_is_scan, walk(find(roots, ops.Windowed))))
        for level in _levels(roots, cuts):
            own = [x for x in level if x in cuts]
            self._stored.update(zip(own, self._arrays(own), strict=True))
            self._stored |= {x: self._assembled(x) for x in level if isinstance(x.op, ops.Assemble)}
            self._reduce([x for x in level if _is_reduction(x)])
            self._roll([x for x in level if isinstance(x.op, ops.Windowed)])
            for source in level:
                if isinstance(without_keys(source).op, ops.Select):
                    self._select(source)
                elif isinstance(source.op, ops.TopK):
                    self._take_best(source, best.carried_by(source, find(roots, ops.Gather)))
        arrays = self._arrays(roots)
        self.results, flags = arrays[: len(call.results)], arrays[len(call.results) :]
        if flags:
            self.results = [_checked(x, call.checks, flags) for x in self.results]

    def _templates(self, make: Callable[[], T]) -> T:
        """Calls `make`, first storing each node for which it raises `MustStore`."""
        while True:
            try:
                return make()
            except MustStore as failure:
                (source,) = failure.args
            if isinstance(source.op, ops.Gather):
                self._stored[source] = self._loaded(source)
            elif isinstance(source.op, ops.Reshape):
                (inner,), path = source.args, ((ops.Reshape(source.shape), source),)
                self._stored[source] = viewing.followed(self._arrays([inner])[0], inner.shape, path)
            else:
                (self._stored[source],) = self._arrays([source])

    def _job(self, source: Node) -> GridJob:
        """The job that stores the node's elements."""
        (template,) = self._templates(lambda: self._expressions.of([source], source.shape))
        return self._over(source, template, source.shape, source.dtype)

    def _reducing_job(self, source: Node) -> GridJob:
        reduction, count = without_keys(source).expect(ops.Reduce), len(keys_of(source))
        args = self._templates(lambda: self._expressions.of(source.args, reduction.domain))
        plain = node(reduction._replace(domain=()), *args[count:])
        return self._over(source, keyed_like(source, plain, args[:count]), reduction.domain, None)

    def _loaded(self, gather: Node) -> da.Array:
        """The array of an indexed load, from a stage that leaves the table in its chunks."""
        template = self._templates(lambda: self._expressions.load_by_chunks(gather))
        job = self._over(gather, template, (*tables.indexed_lengths(gather), *gather.shape), None)
        self.stages.append([job])
        return StageTasks(self._expressions, job.grid).loads(template)

    def _over(self, source: Node, template: Node, shape: Shape, dtype: Any) -> GridJob:
        arrays = list(self._expressions.arrays_in([template]).values())
        reads = frozenset(x.name for x in arrays if isinstance(x, da.Array))
        return GridJob(source, template, Grid.under(shape, arrays, dtype), reads)

    def _run(self, jobs: Sequence[GridJob]) -> dict[Node, da.Array]:
        made: dict[Node, da.Array] = {}
        for group in _grouped(jobs):
            self.stages.append(group)
            stage = StageTasks(self._expressions, group[0].grid)
            roots = tuple(job.template for job in group)
            arrays = stage.reductions(roots) if _is_reduction(roots[0]) else stage.results(roots)
            made.update(zip((job.source for job in group), arrays, strict=True))
        return made

    def _arrays(self, sources: Sequence[Node]) -> list[da.Array]:
        """The Dask array of each node, computed by a new stage unless the node is always stored."""
        new = [x for x in dict.fromkeys(sources) if not _is_always_stored(x)]
        made = self._stored | self._run([self._job(x) for x in new])
        return [made[x].copy() for x in sources]

    def _reduce(self, sources: Sequence[Node]) -> None:
        jobs = [self._reducing_job(x) for x in sources if x not in self._stored]
        in_two = {job.source: _in_two_steps(job) for job in jobs if _loses_order(job)}
        self._stored |= self._run([job for job in jobs if job.source not in in_two])
        if in_two:
            seconds = list(in_two.values())
            self._reduce([x for x in walk(seconds) if _is_reduction(x) and x not in seconds])
            self._reduce(seconds)
            self._stored |= {source: self._stored[second] for source, second in in_two.items()}

    def _select(self, source: Node) -> None:
        if 0 in source.shape:
            self._stored[source] = _empty(source)
            return
        plain, expressions = without_keys(source), self._expressions
        op, (mask, x, q, least, *weights) = plain.expect(ops.Select), plain.args
        own = (mask, x, constant(0, q.dtype) if q.shape else q, least, *weights, *keys_of(source))
        args = list(self._templates(lambda: expressions.of(own, op.domain)))
        if q.shape:
            args[2] = self._templates(lambda: expressions.line(q, len(op.domain)))
        count = len(plain.args)
        template = keyed_like(source, node(op._replace(domain=()), *args[:count]), (*args[count:],))
        job = self._over(source, template, op.domain, None)
        self._stored[source], note = order.selected(expressions, job.grid, source, template)
        self.stages.append([job._replace(note=note)])

    def _take_best(self, source: Node, carried: Mapping[Node, Node]) -> None:
        (keys,), made = source.args, (source, *carried)
        if 0 in source.shape:
            self._stored |= {x: _empty(x) for x in made}
            return
        own = keys, *carried.values()
        templates = self._templates(lambda: self._expressions.of(own, keys.shape))
        job = self._over(source, templates[0], keys.shape, None)
        arrays = best.BestTasks(self._expressions, job.grid).best(
            source.expect(ops.TopK), templates
        )
        self._stored.update(zip(made, arrays, strict=True))
        self.stages.append([job._replace(note="1 read: the best of the chunks merge in a tree")])

    def _rolling_job(self, source: Node) -> GridJob:
        op = source.expect(ops.Windowed)
        args = self._templates(lambda: self._expressions.of(source.args, source.shape))
        template = node(op._replace(within=op.within._replace(domain=())), *args)
        return self._over(source, template, source.shape, None)

    def _roll(self, sources: Sequence[Node]) -> None:
        self._stored |= {x: _empty(x) for x in sources if 0 in x.shape}
        if sources := [x for x in sources if 0 not in x.shape]:
            # The templates made so far contain scans that have since been stored.
            self._expressions = Expressions(self._stored)
        for jobs in _grouped([self._rolling_job(x) for x in sources]):
            bounds = functools.partial(self._arrays, jobs[0].source.args[:4])
            templates = tuple(job.template for job in jobs)
            arrays, note = windows.windowed(self._expressions, jobs[0].grid, templates, bounds)
            self._stored.update(zip((job.source for job in jobs), arrays, strict=True))
            self.stages.append([job._replace(note=note) for job in jobs])

    def _assembled(self, source: Node) -> da.Array:
        places = source.expect(ops.Assemble).places
        whole = tuple(map(range, source.shape))
        operands = self._arrays(source.args)
        if places[0] == whole:
            base = operands[0]
            for operand, slices in zip(operands[1:], places[1:], strict=True):
                if operand.size:
                    base[viewing.as_index(slices)] = operand
            return base
        axis = next(axis for axis, taken in enumerate(places[0]) if taken != whole[axis])
        return da.concatenate(operands, axis)


def _empty(source: Node) -> da.Array:
    """In one chunk, since Dask divides by 0 when it chooses chunks for an array of no elements."""
    return da.empty(source.shape, dtype=source.dtype, chunks=-1)


def _is_reduction(source: Node) -> bool:
    return isinstance(without_keys(source).op, ops.Reduce)


def _is_scan(source: Node) -> bool:
    return isinstance(without_keys(source).op, ops.Scan)


def _is_always_stored(source: Node) -> bool:
    op = without_keys(source).op
    return isinstance(op, ops.Reduce | ops.Select | ops.TopK | ops.Windowed | ops.Assemble)


def _compact(array: Any) -> Any:
    """Drops the repeats of a broadcast NumPy array, since Dask's graph holds a copy of it."""
    return np.asarray(array)[(*(slice(None if n else 1) for n in array.strides), ...)]


def _levels(roots: Nodes, cuts: Collection[Node]) -> list[list[Node]]:
    """Groups the statistics, joins and cuts into levels, each needing only earlier levels."""
    depth: dict[Node, int] = {}
    levels: dict[int, list[Node]] = {}
    for source in walk(roots):
        depth[source] = max((depth[arg] for arg in source.args), default=0)
        if _is_always_stored(source) or source in cuts:
            depth[source] += 1
            levels.setdefault(depth[source], []).append(source)
    return [levels[at] for at in sorted(levels)]


def _grouped(jobs: Sequence[GridJob]) -> list[list[GridJob]]:
    """Groups jobs into stages. They must share a read, so no result loads what it never uses."""
    groups: list[list[GridJob]] = []
    for job in jobs:
        for group in groups:
            if group[0].kind == job.kind and any(x.reads & job.reads for x in group):
                group.append(job)
                break
        else:
            groups.append([job])
    return groups


def _loses_order(job: GridJob) -> bool:
    reduction = without_keys(job.template).expect(ops.Reduce)
    return not reduction.algebra.commutative and not job.grid.keeps_order(reduction.axes)


def _in_two_steps(job: GridJob) -> Node:
    """Rewrites an ordered reduction whose cells interleave: fold rows, then merge their states."""
    source = without_keys(job.source)
    reduction = source.expect(ops.Reduce)
    last_cut = max(axis for axis in reduction.axes if job.grid.counts[axis] > 1)
    inner = tuple(axis for axis in reduction.axes if axis >= last_cut)
    rows = folded(reduction._replace(axes=inner, keepdims=True), source.args)
    fields = [keyed_like(job.source, field) for field in rows]
    # Only the parameters are still needed, and they keep their numbers.
    args = (*(constant(0, x.dtype) if x.shape else x for x in source.args), *fields)
    merging = reduction.algebra._replace(
        block=as_block(leaves("argument", fields, len(source.args)))
    )
    axes = tuple(axis + len(group_axes(job.source)) for axis in reduction.axes)
    return node(reduction._replace(algebra=merging, domain=fields[0].shape, axes=axes), *args)


def _checked(array: da.Array, checks: Sequence[Check], flags: Sequence[da.Array]) -> da.Array:
    """Wraps an array so that each of its chunks raises if one of the checks failed."""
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
