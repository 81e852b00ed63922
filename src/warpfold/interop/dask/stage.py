"""The tasks of one walk over a grid: its scans, and then full-size results or reductions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import bind, find, leaf, leaves, node, substitute, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask import tasks
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Cells, Grid, Index
from warpfold.interop.dask.tasks import Step
from warpfold.reducers.algebra import Carry, carries_in
from warpfold.reducers.states import SharedState, in_whole
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace

# How many states one task merges. A state can be several times as large as the result, and all of
# these wait in memory for the last.
_FAN_IN = 8

#: Adds the task for a cell, given the states that it takes, and refers to its result.
Maker = Callable[..., TaskRef]


class StageTasks:
    def __init__(self, expressions: Expressions, grid: Grid) -> None:
        self._expressions, self._grid = expressions, grid
        self._tasks: dict[Any, Task] = {}
        self._arrays: dict[str, da.Array] = {}
        #: For each scan that crosses cells: its state's leaves, and the state before each cell.
        self._starts: list[tuple[Nodes, dict[Index, TaskRef]]] = []
        self._token = tokenize(grid)

    def _maker(
        self, name: str, roots: Nodes, states: Nodes = (), run: Callable[..., Any] = Step.__call__
    ) -> Maker:
        """Compiles templates into a step. `states` are the leaves of the states it takes."""
        used, operands = set(walk(roots)), self._expressions.arrays_in(roots)
        starts = [(own, refs) for own, refs in self._starts if not used.isdisjoint(own)]
        fields = (*(field for own, _ in starts for field in own), *states)
        step = Step.of(roots, (*operands, *fields), self._expressions.scalars_in(roots))
        cells = Cells(self._grid, list(operands.values()))
        self._arrays |= {array.name: array for array in cells.arrays}
        # Each step may use what the earlier ones made.
        token = self._token = tokenize(self._token, step.token, [x.name for x in cells.arrays])
        function = functools.partial(run, step)

        def make(index: Index, *given: TaskRef, level: int = 0) -> TaskRef:
            key = (f"{name}-{token}", level, *index)
            before = (refs[index] for _, refs in starts)
            self._tasks[key] = Task(key, function, *cells.arguments(index), *before, *given)
            return TaskRef(key)

        return make

    def _folder(
        self, name: str, state: SharedState, reductions: Sequence[tuple[ops.Reduce, Nodes]]
    ) -> Maker:
        """Makes the tasks that fold one cell to a state, with indices into the whole array."""
        fields, axes = list(state.fold(reductions)), reductions[0][0].axes
        traced = functools.partial(Traced, constant_trace())
        for at in state.indices:
            whole = [self._expressions.integer(sum(self._grid.chunks[axis])) for axis in axes]
            extents = [traced(leaf("extent", INT64, axis)) for axis in axes]
            origin = [traced(leaf("origin", INT64, axis)) for axis in axes]
            fields[at] = in_whole(traced(fields[at]), extents, origin, [*map(traced, whole)]).node
        return self._maker(f"{name}-fold", tuple(fields))

    def _merger(self, name: str, state: SharedState) -> Maker:
        sides = state.leaves("left") + state.leaves("right")
        return self._maker(f"{name}-merge", state.combine, sides, Step.merge)

    def _with_starts(self, roots: Nodes) -> Nodes:
        """Rewrites templates so that in each cell a scan starts where the cell before ended."""
        replaced: dict[Node, Node] = {}
        started: dict[tuple[Node, Nodes, int], tuple[Node, Nodes]] = {}
        for scan, running in find(roots, ops.Scan).items():
            if self._grid.counts[running.axis] == 1:
                continue
            args = substitute(scan.args, replaced)
            result, all_args = running.result, args
            # A reducer whose `finish` ignores its state has no carry.
            for carry in carries_in([result]):
                if (key := (carry, args, running.axis)) not in started:
                    started[key] = self._start(running.name, *key)
                new, all_args = started[key]
                (result,) = substitute([result], {carry: new})
            replaced[scan] = node(running._replace(result=result), *all_args)
        return substitute(roots, replaced)

    def _start(self, name: str, carry: Node, args: Nodes, axis: int) -> tuple[Node, Nodes]:
        """Adds the tasks that give the state before each cell of a scan.

        Gives a carry that starts from that state, and the scan's arguments with the state's fields
        added.
        """
        scan = Carry.of(carry)
        reduction = ops.Reduce(name, scan.as_reducer(), 0, (), (axis,))
        whole = SharedState([(reduction.algebra, args)])
        firsts = dict(zip(whole.places[0], bind(scan.start, {"argument": args}), strict=True))
        run = functools.partial(Step.begin, axis=axis)
        # Without the axis, scans along two axes of one grid would give these tasks the same keys.
        begin = self._maker(f"{name}-start{axis}", tuple(firsts.values()), run=run)
        fold, merge = self._folder(name, whole, [(reduction, args)]), self._merger(name, whole)
        before: dict[Index, TaskRef] = {}
        for index in self._grid.indices():
            # One after another, so that a chunk need not wait in memory for any later one.
            earlier = (*index[:axis], index[axis] - 1, *index[axis + 1 :])
            before[index] = (
                merge(index, before[earlier], fold(earlier)) if index[axis] else begin(index)
            )
        first = sum(len(own) for own, _ in self._starts)
        fields = whole.leaves("state", first)
        self._starts.append((fields, before))
        start = leaves("argument", fields, len(args))
        started = scan._replace(start=tuple(start[at] for at in whole.places[0]))
        return started.node(), (*args, *fields)

    def results(self, roots: Nodes) -> list[da.Array]:
        """The arrays of elementwise templates."""
        make = self._maker("fuse", self._with_starts(roots))
        made = {index: make(index) for index in self._grid.indices()}
        return self._arrays_of(made, [("fuse", x.dtype, ()) for x in roots], self._grid.chunks)

    def reductions(self, roots: Nodes) -> list[da.Array]:
        """The arrays of `Reduce` templates over the same axes."""
        roots, grid = self._with_starts(roots), self._grid
        own = [x.expect(ops.Reduce) for x in roots]
        names, axes = [op.label.replace(" ", "_") for op in own], own[0].axes
        name = "_".join(dict.fromkeys(names))
        if all(grid.counts[axis] == 1 for axis in axes):
            make = self._maker(name, roots)
            made = {index: make(index) for index in grid.indices()}
        else:
            made = self._in_tree(name, roots, axes)
        pairs = zip(names, roots, own, strict=True)
        chunks = tuple((1,) if axis in axes else x for axis, x in enumerate(grid.chunks))
        return self._arrays_of(
            made, [(n, x.dtype, () if op.keepdims else axes) for n, x, op in pairs], chunks
        )

    def _in_tree(self, name: str, roots: Nodes, axes: tuple[int, ...]) -> dict[Index, TaskRef]:
        reductions = [(x.expect(ops.Reduce), x.args) for x in roots]
        whole = SharedState([(op.algebra, args) for op, args in reductions])
        fold, merge = self._folder(name, whole, reductions), self._merger(name, whole)
        state = whole.leaves("left")
        results = tuple(whole.finish(state, at)[op.result] for at, (op, _) in enumerate(reductions))
        finish = self._maker(f"{name}-finish", results, state, Step.finish)
        made = {}
        for kept in self._grid.indices(self._grid.others(axes)):
            cells = [tuple(map(operator.add, kept, x)) for x in self._grid.indices(axes)]
            states = [fold(index) for index in cells]
            level = 0
            while len(states) > 1:
                groups = [states[at : at + _FAN_IN] for at in range(0, len(states), _FAN_IN)]
                states = [merge(x, *y, level=level) for x, y in zip(cells, groups, strict=False)]
                level += 1
            made[kept] = finish(kept, *states)
        return made

    def _arrays_of(
        self, made: dict[Index, TaskRef], results: Sequence[Any], chunks: Sequence[Any]
    ) -> list[da.Array]:
        """Makes the Dask array of each result, given as a name, a dtype and the axes it drops."""
        layer = f"warpfold-{self._token}"
        graph = HighLevelGraph.from_collections(layer, self._tasks, list(self._arrays.values()))
        arrays = []
        for number, (name, dtype, dropped) in enumerate(results):
            own, kept = f"{name}-{tokenize(layer, number, dropped)}", self._grid.others(dropped)
            pick = functools.partial(tasks.result, number, dropped)
            keys = {(own, *(index[axis] for axis in kept)): x for index, x in made.items()}
            picks = {key: Task(key, pick, x) for key, x in keys.items()}
            whole = HighLevelGraph(
                {**graph.layers, own: picks}, graph.dependencies | {own: {layer}}
            )
            meta = np.empty((0,) * len(kept), dtype)
            arrays.append(da.Array(whole, own, tuple(chunks[axis] for axis in kept), meta=meta))
        return arrays
