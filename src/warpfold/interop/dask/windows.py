"""Rolling windows. Each cell is widened by what its windows reach, and its results are trimmed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import bind, leaf, leaves, node
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask.expressions import Expressions
from warpfold.interop.dask.grid import Grid, Spans, spans_of
from warpfold.interop.dask.regrouping import regrouped
from warpfold.interop.dask.stage import StageTasks
from warpfold.plan.routines.steps import array
from warpfold.reducers.states import SharedState, in_whole


def windowed(
    expressions: Expressions, grid: Grid, templates: Nodes, bounds: Callable[[], Sequence[da.Array]]
) -> tuple[list[da.Array], str]:
    """The arrays of templates with the same windows, and a note on the method for `explain`."""
    op = templates[0].expect(ops.Windowed)
    (axis,) = op.within.axes
    if grid.counts[axis] == 1:
        return StageTasks(expressions, grid).results(templates), "1 read"
    cells = spans_of(grid.chunks[axis])
    reached: Spans
    if op.reach:
        (low, high), length = op.reach, cells[-1].stop
        reached = [range(max(x.start + low, 0), min(x.stop - 1 + high, length)) for x in cells]
    else:
        reached = _reached_in_time(cells, bounds())
    wide, own = _widened(cells, reached)
    templates = expressions.regrouped([*map(_indexing_the_whole, templates)], grid, {axis: wide})
    arrays = StageTasks(expressions, grid.of_spans({axis: wide})).results(templates)
    return [regrouped(x, {axis - x.ndim: own}) for x in arrays], (
        f"1 read: along axis {axis}, a task joins up to {max(map(len, wide)):,} elements"
    )


def _reached_in_time(cells: Spans, bounds: Sequence[da.Array]) -> Spans:
    """The span that each cell's windows of time reach. The times are computed now, to find it."""
    entered, after, left, until = (x.reshape(-1) for x in bounds)

    def ranks(line: da.Array, limits: da.Array, positions: list[int]) -> Any:
        return da.searchsorted(line, limits[np.array(positions)].rechunk(-1), "right")

    starts, stops = dask.compute(
        ranks(entered, after, [x[0] for x in cells]), ranks(left, until, [x[-1] for x in cells])
    )
    return list(map(range, starts, stops))


def _widened(cells: Spans, reached: Spans) -> tuple[Spans, Spans]:
    """The spans that tasks take, and where each cell lies once those are laid end to end.

    Cells share a task until they are half of it, so that long windows cost no more than short ones.
    """
    wide: list[range] = []
    own: list[range] = []
    before = inside = 0
    for cell, span in zip(cells, reached, strict=True):
        start, stop = min(cell.start, span.start), max(cell.stop, span.stop)
        if wide and 2 * inside < len(wide[-1]):
            start = wide.pop().start
        else:
            before, inside = before + len(wide[-1]) if wide else 0, 0
        wide.append(range(start, stop))
        own.append(range(before + cell.start - start, before + cell.stop - start))
        inside += len(cell)
    return wide, own


def _indexing_the_whole(template: Node) -> Node:
    """Gives a reducer that holds an index one more parameter, the cell's origin, to add to it."""
    op = template.expect(ops.Windowed)
    within, args = op.within, template.args[op.bound_count :]
    if isinstance(within, ops.Select):
        return template
    algebra = within.algebra
    if not (indices := (whole := SharedState([(algebra, args)])).indices):
        return template
    origin = array(leaf("argument", INT64, len(args)))
    state = [
        in_whole(array(x), [None], [origin], [None]).node if place in indices else x
        for x, place in zip(leaves("left", algebra.block), whole.places[0], strict=True)
    ]
    moved = within._replace(
        algebra=algebra._replace(results=bind(algebra.results, {"left": state}))
    )
    return node(op._replace(within=moved), *template.args, leaf("origin", INT64, *within.axes))
