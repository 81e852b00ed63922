"""Order statistics, exact along chunked axes too.

Where few reads allow it, a task gets whole slices. Otherwise the digits of the result are found in
rounds, each of which folds every cell to counts.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.keys import keyed_like, keys_of, without_keys
from warpfold.graph.nodes import bind, constant, leaves, node, substitute, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Grid, Index, Spans, spans_of
from warpfold.interop.dask.regrouping import chunk_bytes
from warpfold.interop.dask.rereading import Rereader
from warpfold.interop.dask.stage import StageTasks
from warpfold.interop.dask.tasks import Step, unchanged
from warpfold.plan import schedule
from warpfold.plan.explain import counted
from warpfold.plan.routines.digits import Search
from warpfold.reducers.states import folded

# Cells are joined until their slices are this long, or their counts would outweigh them.
_SHORTEST_SLICE = 1024
# Counts can be larger than a chunk, so fewer wait to be merged than for other states.
_FAN_IN = 4


def selected(
    expressions: Expressions, grid: Grid, source: Node, template: Node
) -> tuple[da.Array, str]:
    """The array of a `Select`, with groups or without, and a note on its method for `explain`."""
    plain = without_keys(source)
    axes, itemsize = plain.expect(ops.Select).axes, plain.args[1].dtype.itemsize
    front = source.shape[: len(source.shape) - len(grid.chunks)]
    if all(grid.counts[axis] == 1 for axis in axes):
        array = _Tasks(expressions, grid, axes, front).whole_slices(template, is_reread=False)
        return array, "1 read: each slice lies in one chunk"
    room, is_known = chunk_bytes() // itemsize, not math.isnan(sum(map(sum, grid.chunks)))
    spans = _longer_slices(grid, axes, room) if is_known else {}
    model, bits = _model(source, grid.of_spans(spans))
    rounds, _ = _rounds(model, bits)
    bands, reads = _bands(grid, axes, room) if is_known else ({}, math.inf)
    is_joined = reads <= len(rounds)
    spans = bands if is_joined else spans
    (template,) = expressions.regrouped([template], grid, spans)
    stage = _Tasks(expressions, grid.of_spans(spans), axes, front)
    if is_joined:
        how = "chunks are joined into whole slices" + ", a band of them for each read" * (reads > 1)
        array = stage.whole_slices(template, is_reread=reads > 1)
    else:
        how = f"each counts up to {bits} more bits" if bits else "each compares with 15 values"
        array, reads = stage.searched(template, rounds, bits), len(rounds)
    return array, f"{counted(int(reads), 'read', 'reads')}: {how}"


def _bands(grid: Grid, axes: Shape, room: int) -> tuple[Mapping[int, Spans], float]:
    """Cells of whole slices and at most `room` elements, and how often each chunk is then read."""
    spans = {axis: [range(sum(grid.chunks[axis]))] for axis in axes if grid.counts[axis] > 1}
    if not (room := room // max(math.prod(sum(grid.chunks[axis]) for axis in axes), 1)):
        return {}, math.inf
    reads = 1
    for axis in reversed(grid.others(axes)):
        widest = max(grid.chunks[axis])
        if widest > room:
            cells = spans_of(grid.chunks[axis])
            spans[axis] = [x[at : at + room] for x in cells for at in range(0, len(x), room)]
            reads *= -(-widest // room)
        room = max(room // widest, 1)
    return spans, reads


def _longer_slices(grid: Grid, axes: Shape, room: int) -> Mapping[int, Spans]:
    """Joins neighbouring cells along the reduced axes, within `room` elements."""
    widest, spans = list(map(max, grid.chunks)), {}
    for axis in reversed(axes):
        length = math.prod(widest[at] for at in axes)
        count = min(room // max(math.prod(widest), 1), _SHORTEST_SLICE // max(length, 1))
        if (count := min(count, grid.counts[axis])) > 1:
            cells = spans_of(grid.chunks[axis])
            groups = (cells[at : at + count] for at in range(0, len(cells), count))
            spans[axis] = [range(x[0].start, x[-1].stop) for x in groups]
            widest[axis] *= count
    return spans


def _model(source: Node, grid: Grid) -> tuple[Node, int]:
    """A selection like that of the largest cell, and the width of the digits that suit it."""
    plain = without_keys(source)
    op, widest = plain.expect(ops.Select), list(map(max, grid.chunks))
    domain = tuple(1 if math.isnan(n) else n for n in widest)

    def blank(x: Node, shape: Shape = domain) -> Node:
        return node(ops.Input(0, x.dtype, shape, (0,) * len(shape)))

    mask, x, q, least, *weights = plain.args
    args = blank(mask), blank(x), blank(q, q.shape), least, *map(blank, weights)
    labels = tuple(map(blank, keys_of(source)))
    model = keyed_like(source, node(op._replace(domain=domain), *args), labels)
    if any(math.isnan(widest[axis]) for axis in grid.others(op.axes)):
        return model, 0  # There is no telling how large the histograms would be.
    room = max(schedule.DEFAULT.digit_bytes, math.prod(domain) * x.dtype.itemsize // 8)
    return model, Search(model).digit_bits(schedule.DEFAULT._replace(digit_bytes=room))


def _rounds(source: Node, bits: int) -> tuple[list[list[Nodes]], Node]:
    """The reducers of a search, grouped by the read that they share, and its final result."""
    search = Search(source)
    result = search.result(bits)
    rounds: list[list[Nodes]] = []
    for results in search.reductions:
        if not rounds or not set(walk(results)).isdisjoint(_flat(rounds[-1])):
            rounds.append([])
        rounds[-1].append(results)
    return rounds, result


def _flat(groups: Sequence[Nodes]) -> Nodes:
    return tuple(x for group in groups for x in group)


@dataclass(frozen=True)
class _Round:
    """The epilogue of one round: from a cell's selection and earlier results, the next states."""

    bits: int
    #: None for the selection's own result, which needs no data.
    number: int | None

    def __call__(self, roots: Nodes, shape: Shape) -> Nodes:
        source, *given = roots
        if self.number is None:
            plain = without_keys(source)
            op = plain.expect(ops.Select)._replace(domain=given[0].shape[-len(shape) :])
            source = keyed_like(source, node(op, *plain.args))
        rounds, result = _rounds(source, self.bits)
        known = dict(zip(_flat([*map(_flat, rounds[: self.number])]), given, strict=True))
        if self.number is None:
            return substitute([result], known)
        fields = []
        for model, *_ in rounds[self.number]:
            plain = without_keys(model)
            fields += [keyed_like(model, x) for x in folded(plain.expect(ops.Reduce), plain.args)]
        return substitute(fields, known)


class _Tasks(StageTasks):
    def __init__(self, expressions: Expressions, grid: Grid, axes: Shape, front: Shape) -> None:
        """`front` has the lengths of the result's axes for groups and quantiles."""
        super().__init__(expressions, grid)
        self._axes, self._front = axes, front
        self._kept = list(grid.indices(grid.others(axes)))

    def _rereader(self, template: Node) -> Rereader:
        arrays = [x for x in self._expressions.arrays_in([template]).values() if hasattr(x, "dask")]
        rank = len(self._grid.chunks)
        steady = {
            x.name
            for x in arrays
            if all(x.shape[at - rank] == 1 for at in self._axes if rank - at <= x.ndim)
        }
        return Rereader(arrays, steady)

    def whole_slices(self, template: Node, *, is_reread: bool) -> da.Array:
        make = self._maker(_name_of(template), self._with_starts((template,)))
        made = {index: make(index) for index in self._kept}
        if is_reread:
            rereader = self._rereader(template)
            for band in made.values():
                rereader.give_own_reads(self._tasks, [band])
        return self._array(template, made)

    def searched(self, template: Node, rounds: Sequence[Sequence[Nodes]], bits: int) -> da.Array:
        name, rereader = _name_of(template), self._rereader(template)
        (template,) = self._with_starts((template,))
        found: dict[Index, list[TaskRef]] = {index: [] for index in self._kept}
        given: Nodes = ()
        for number, reducers in enumerate(rounds):
            fold = self._maker(
                f"{name}-count", (template, *given), given, epilogue=_Round(bits, number)
            )
            state, combine, results = _side_by_side(reducers)
            sides = (*state, *leaves("right", state))
            merge = self._maker(f"{name}-merge", combine, sides, Step.merge, unchanged)
            finish = self._maker(f"{name}-digit", results, state, Step.finish, unchanged)
            for kept, earlier in found.items():
                cells = self._grid.line(kept, self._axes)
                counts = [fold(index, *earlier) for index in cells]
                rereader.give_own_reads(self._tasks, counts)
                earlier.append(finish(kept, self._merged(merge, cells, counts, _FAN_IN)))
            given += leaves("left", results, len(given))
        roots = _without_elements(template), *given
        last = self._maker(name, roots, given, epilogue=_Round(bits, None))
        return self._array(template, {index: last(index, *x) for index, x in found.items()})

    def _array(self, template: Node, made: dict[Index, TaskRef]) -> da.Array:
        chunks = ((1,) if axis in self._axes else x for axis, x in enumerate(self._grid.chunks))
        return self._arrays_of(
            {(0,) * len(self._front) + index: x for index, x in made.items()},
            [(_name_of(template), template.dtype, ())],
            (*((n,) for n in self._front), *chunks),
        )[0]


def _name_of(template: Node) -> str:
    return without_keys(template).expect(ops.Select).name


def _side_by_side(reducers: Sequence[Nodes]) -> tuple[Nodes, Nodes, Nodes]:
    """The `left` leaves of several reducers' states, how those combine, and their results."""
    state: Nodes = ()
    combine: Nodes = ()
    results: Nodes = ()
    for model, *_ in reducers:
        algebra = without_keys(model).expect(ops.Reduce).algebra
        sides: Any = {role: leaves(role, algebra.block, len(state)) for role in ("left", "right")}
        state += sides["left"]
        combine += bind(algebra.combine, sides)
        results += bind(algebra.results, sides)
    return state, combine, results


def _without_elements(template: Node) -> Node:
    plain = without_keys(template)
    args = (x if at in (2, 3) else constant(0, x.dtype) for at, x in enumerate(plain.args))
    labels = tuple(constant(0, x.dtype) for x in keys_of(template))
    return keyed_like(template, node(plain.op, *args), labels)
