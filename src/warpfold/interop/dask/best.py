"""The k best along an axis: those of each cell, and then the best of those, in a tree."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT64, Shape
from warpfold.graph.gathers import along
from warpfold.graph.nodes import elementwise, leaf, leaves, node, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask.stage import StageTasks
from warpfold.interop.dask.tasks import Cell, Fields, Step


def carried_by(top: Node, loads: Iterable[Node]) -> dict[Node, Node]:
    """Finds the gathers of the k best elements themselves, each with the array that it reads.

    Those arrays travel with the keys. As gathers they would keep every chunk in memory until the
    best are known.
    """
    (keys,), axis, carried = top.args, top.expect(ops.TopK).axis, {}
    below = set(walk([keys]))
    for load in loads:
        table = load.args[0]
        while load.args[1] is top and isinstance(table.op, ops.View):
            (table,) = table.args
            is_alike = table.shape == keys.shape and views.under_views(table) in below
            if is_alike and along(table, top, axis) is load:
                carried[load] = table
    return carried


@dataclass(frozen=True)
class _Best:
    """The epilogue that keeps the k best of the positions, the keys and the carried arrays."""

    k: int
    axis: int
    #: Whether the first array is the cell's origin instead.
    is_first: bool

    def __call__(self, roots: Nodes, shape: Shape) -> Nodes:
        arrays = [views.broadcast_to(x, shape) for x in roots]
        best = node(ops.TopK(min(self.k, shape[self.axis]), self.axis), arrays[1])
        positions, *others = (along(x, best, self.axis) for x in arrays)
        return elementwise("add", roots[0], best) if self.is_first else positions, *others


def _merge(step: Step, cell: Cell, *states: Fields, axis: int) -> Fields:
    """Merges candidates. Those of earlier cells come first, so ties go to the lower index."""
    fields = zip(*(x.fields for x in states), strict=True)
    return step.finish(cell, Fields(tuple(np.concatenate(x, axis) for x in fields), False))


class BestTasks(StageTasks):
    def best(self, op: ops.TopK, templates: Nodes) -> list[da.Array]:
        """The k best positions, and each carried array there. The keys are the first template."""
        (k, axis), grid = op, self._grid
        roots = leaf("origin", INT64, axis), *self._with_starts(templates)
        fold = self._maker("top_k-fold", roots, epilogue=_Best(k, axis, is_first=True))
        state, again = leaves("left", roots), _Best(k, axis, is_first=False)
        merge = self._maker("top_k-merge", state, state, _merge, again, axis=axis)
        made = {}
        for kept in grid.indices(grid.others([axis])):
            cells = grid.line(kept, [axis])
            made[kept] = self._merged(merge, cells, [fold(index) for index in cells])
        chunks: list[Any] = [(k,) if at == axis else x for at, x in enumerate(grid.chunks)]
        positions, _, *others = self._arrays_of(
            made, [("top_k", x.dtype, ()) for x in roots], chunks
        )
        return [positions, *others]
