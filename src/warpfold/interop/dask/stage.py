"""The tasks of one walk over a grid: its scans, then full-size results, reductions or loads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from warpfold.graph import ops
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.keys import group_axes, keyed_like, keys_of, without_keys
from warpfold.graph.nodes import bind, constant, elementwise, leaf, leaves, node, substitute, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask import tables, tasks
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Cells, Grid, Index
from warpfold.interop.dask.tasks import Epilogue, Step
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
    """Builds the tasks of one stage, and the Dask arrays that they make."""

    def __init__(self, expressions: Expressions, grid: Grid) -> None:
        self._expressions, self._grid = expressions, grid
        self._tasks: dict[Any, Task] = {}
        self._arrays: dict[str, da.Array] = {}
        #: For each scan that crosses cells: its state's leaves, and the state before each cell.
        self._starts: list[tuple[Nodes, dict[Index, TaskRef]]] = []
        self._token = tokenize(grid)

    def _maker(
        self,
        name: str,
        roots: Nodes,
        states: Nodes = (),
        run: Callable[..., Any] = Step.__call__,
        epilogue: Epilogue | None = None,
        **keywords: Any,
    ) -> Maker:
        """Compiles templates into a step. `states` are the leaves of the states it takes."""
        used, operands = set(walk(roots)), self._expressions.arrays_in(roots)
        starts = [(own, refs) for own, refs in self._starts if not used.isdisjoint(own)]
        fields = (*(field for own, _ in starts for field in own), *states)
        step = Step.of(roots, (*operands, *fields), self._expressions.scalars_in(roots), epilogue)
        cells = Cells(self._grid, list(operands.values()))
        self._arrays |= {array.name: array for array in cells.arrays}
        # Each step may use what the earlier ones made.
        names = [x.name for x in cells.arrays]
        token = self._token = tokenize(self._token, step.token, names, keywords)
        function = functools.partial(run, step, **keywords)

        def make(index: Index, *given: TaskRef, level: int = 0) -> TaskRef:
            key = (f"{name}-{token}", level, *index)
            before = (refs[index] for _, refs in starts)
            self._tasks[key] = Task(key, function, *cells.arguments(index), *before, *given)
            return TaskRef(key)

        return make

    def _folder(self, name: str, state: SharedState, reductions: Nodes) -> Maker:
        """Makes the tasks that fold one cell to a state, with indices into the whole array."""
        plain = [(x.expect(ops.Reduce), x.args) for x in map(without_keys, reductions)]
        model, axes = reductions[0], plain[0][0].axes
        keys = keys_of(model)
        if isinstance(model.op, ops.Ranged):
            keys = tuple(_within_cell(bound, *axes) for bound in keys)
        fields = [keyed_like(model, field, keys) for field in state.fold(plain)]
        traced = functools.partial(Traced, constant_trace())
        for at in state.indices:
            whole = [self._expressions.integer(sum(self._grid.chunks[axis])) for axis in axes]
            extents = [traced(leaf("extent", INT64, axis)) for axis in axes]
            origin = [traced(leaf("origin", INT64, axis)) for axis in axes]
            fields[at] = in_whole(traced(fields[at]), extents, origin, [*map(traced, whole)]).node
        return self._maker(f"{name}-fold", tuple(fields))

    def _merger(self, name: str, combine: Nodes) -> Maker:
        sides = leaves("left", combine) + leaves("right", combine)
        return self._maker(f"{name}-merge", combine, sides, Step.merge)

    def _with_starts(self, roots: Nodes) -> Nodes:
        """Rewrites templates so that in each cell a scan starts where the cell before ended."""
        replaced: dict[Node, Node] = {}
        started: dict[Hashable, tuple[dict[Node, Node], Nodes]] = {}
        for old in walk(roots):
            op = without_keys(old).op
            if (
                not isinstance(op, ops.Scan)
                or self._grid.counts[op.axis] == 1
                or 0 in group_axes(old)
            ):
                continue
            scan = node(old.op, *substitute(old.args, replaced))
            result, args = op.result, without_keys(scan).args
            # A reducer whose `finish` ignores its state has no carry.
            for carry in carries_in([result]):
                if (key := (carry, scan.args, op.axis, group_axes(scan))) not in started:
                    started[key] = _started(scan, carry, self._start(scan, Carry.of(carry)))
                changes, args = started[key]
                (result,) = substitute([result], changes)
            replaced[old] = keyed_like(scan, node(op._replace(result=result), *args))
        return substitute(roots, replaced)

    def _start(self, scan: Node, carry: Carry) -> Nodes:
        """Adds the tasks that give the state before each cell of a scan, and gives its leaves."""
        plain = without_keys(scan)
        (name, _, axis), args = plain.expect(ops.Scan), plain.args
        # It has a result only so that it can be a node.
        algebra = carry.as_reducer()._replace(results=leaves("left", carry.block))
        reduction = keyed_like(scan, node(ops.Reduce(name, algebra, 0, (), (axis,)), *args))
        whole = SharedState([(algebra, args)])
        firsts = dict(zip(whole.places[0], bind(carry.start, {"argument": args}), strict=True))
        begin = self._maker(
            f"{name}-start",
            tuple(firsts.values()),
            (),
            Step.state,
            axes=(axis,),
            front=group_axes(scan),
        )
        fold, merge = self._folder(name, whole, (reduction,)), self._merger(name, whole.combine)
        before: dict[Index, TaskRef] = {}
        for index in self._grid.indices():
            # One after another, so that a chunk need not wait in memory for any later one.
            earlier = (*index[:axis], index[axis] - 1, *index[axis + 1 :])
            before[index] = (
                merge(index, before[earlier], fold(earlier)) if index[axis] else begin(index)
            )
        fields = whole.leaves("state", sum(len(own) for own, _ in self._starts))
        self._starts.append((fields, before))
        return tuple(fields[at] for at in whole.places[0])

    def results(self, roots: Nodes) -> list[da.Array]:
        """The arrays of elementwise templates."""
        make = self._maker("fuse", self._with_starts(roots))
        made = {index: make(index) for index in self._grid.indices()}
        return self._arrays_of(made, [("fuse", x.dtype, ()) for x in roots], self._grid.chunks)

    def reductions(self, roots: Nodes) -> list[da.Array]:
        """The arrays of templates that reduce the same axes, by the same keys."""
        roots, grid = self._with_starts(roots), self._grid
        own = [without_keys(x).expect(ops.Reduce) for x in roots]
        names, axes = [op.label.replace(" ", "_") for op in own], own[0].axes
        name = "_".join(dict.fromkeys(names))
        if all(grid.counts[axis] == 1 for axis in axes):
            make = self._maker(name, roots)
            made = {index: make(index) for index in grid.indices()}
        else:
            whole = SharedState(
                [(op.algebra, without_keys(x).args) for op, x in zip(own, roots, strict=True)]
            )
            state = whole.leaves("left")
            results = tuple(whole.finish(state, at)[op.result] for at, op in enumerate(own))
            made = self._in_tree(
                name, self._folder(name, whole, roots), whole.combine, results, axes
            )
        front = group_axes(roots[0])
        chunks = ((1,) if axis in axes else x for axis, x in enumerate(grid.chunks))
        pairs = zip(names, roots, own, strict=True)
        return self._arrays_of(
            {(0,) * len(front) + index: x for index, x in made.items()},
            [(n, x.dtype, () if op.keepdims else axes) for n, x, op in pairs],
            (*((n,) for n in front), *chunks),
        )

    def loads(self, load: Node) -> da.Array:
        """The array of an indexed load, on a grid that has the table's indexed axes in front."""
        bits, axes = tables.bits_in_cell(load), tuple(range(len(load.args) - 1))
        fold = self._maker("take-fold", (bits,), (), Step.state, axes=axes)
        left, right = leaf("left", bits.dtype), leaf("right", bits.dtype)
        combine, result = elementwise("bitwise_or", left, right), tables.viewed_as(left, load.dtype)
        made = self._in_tree("take", fold, (combine,), (result,), axes)
        return self._arrays_of(made, [("take", load.dtype, axes)], self._grid.chunks)[0]

    def _in_tree(
        self, name: str, fold: Maker, combine: Nodes, results: Nodes, axes: tuple[int, ...]
    ) -> dict[Index, TaskRef]:
        merge = self._merger(name, combine)
        finish = self._maker(f"{name}-finish", results, leaves("left", combine), Step.finish)
        made = {}
        for kept in self._grid.indices(self._grid.others(axes)):
            cells = self._grid.line(kept, axes)
            made[kept] = finish(kept, self._merged(merge, cells, [fold(index) for index in cells]))
        return made

    @staticmethod
    def _merged(
        merge: Maker, cells: Sequence[Index], states: Sequence[TaskRef], fan_in: int = _FAN_IN
    ) -> TaskRef:
        level = 0
        while len(states) > 1:
            groups = [states[at : at + fan_in] for at in range(0, len(states), fan_in)]
            states = [merge(x, *y, level=level) for x, y in zip(cells, groups, strict=False)]
            level += 1
        return states[0]

    def _arrays_of(
        self, made: dict[Index, TaskRef], results: Sequence[Any], chunks: Sequence[Any]
    ) -> list[da.Array]:
        """Makes the Dask array of each result, given as a name, a dtype and the axes it drops."""
        layer = f"warpfold-{self._token}"
        graph = HighLevelGraph.from_collections(layer, self._tasks, list(self._arrays.values()))
        arrays = []
        for number, (name, dtype, dropped) in enumerate(results):
            own = f"{name}-{tokenize(layer, number, dropped)}"
            kept = [axis for axis in range(len(chunks)) if axis not in dropped]
            pick = functools.partial(tasks.result, number, dropped)
            keys = {(own, *(index[axis] for axis in kept)): x for index, x in made.items()}
            picks = {key: Task(key, pick, x) for key, x in keys.items()}
            whole = HighLevelGraph(
                {**graph.layers, own: picks}, graph.dependencies | {own: {layer}}
            )
            meta = np.empty((0,) * len(kept), dtype)
            arrays.append(da.Array(whole, own, tuple(chunks[axis] for axis in kept), meta=meta))
        return arrays


def _within_cell(bound: Node, axis: int) -> Node:
    """The start or end of the part of a range that lies in a cell."""
    at = elementwise("subtract", bound, leaf("origin", INT64, axis))
    at = elementwise("maximum", at, constant(0, INT64))
    return elementwise("minimum", at, leaf("extent", INT64, axis))


def _started(scan: Node, carry: Node, state: Nodes) -> tuple[dict[Node, Node], Nodes]:
    """The substitutions and the arguments that make a scan start from this state."""
    old, args = Carry.of(carry), without_keys(scan).args
    start = leaves("argument", state, len(args))
    if not isinstance(scan.op, ops.Grouped):
        return {carry: old._replace(start=start).node()}, (*args, *state)
    # A kernel starts all groups alike, so each element's result takes in its own group's start.
    changes: dict[Node, Node] = {}
    for is_exclusive in (False, True):
        own = old._replace(start=old.identity).running(is_exclusive=is_exclusive)
        joined = bind(old.combine, {"left": start, "right": own})
        changes.update(zip(old.running(is_exclusive=is_exclusive), joined, strict=True))
    labels, zero = scan.args[0], constant(0, INT32)
    has_group = elementwise("greater_equal", labels, zero)
    row = elementwise("maximum", labels, zero)
    pairs = zip(state, bind(old.start, {"argument": args}), strict=True)
    loaded = (elementwise("where", has_group, node(ops.Gather(), x, row), y) for x, y in pairs)
    return changes, (*args, *loaded)
