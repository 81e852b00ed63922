"""Turns array nodes into templates (see `tasks`), by pushing their views down to the arrays."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, assert_never

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT64, Array, DType, Shape
from warpfold.graph.keys import without_keys
from warpfold.graph.nodes import (
    constant,
    elementwise,
    find_leaves,
    leaf,
    node,
    postorder,
    substitute,
)
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask import tables
from warpfold.interop.dask.grid import Grid, Spans, chunked
from warpfold.interop.dask.regrouping import regrouped
from warpfold.interop.dask.viewing import followed, with_rank, without_empty_chunks
from warpfold.plan import paths
from warpfold.plan.layout import Layout
from warpfold.plan.paths import MustStore, Path

_Item = tuple[Node, Path]


class Expressions:
    """The templates of one call, and the array behind each of their `load` leaves."""

    def __init__(self, stored: Mapping[Node, Any]) -> None:
        #: The Dask or NumPy array of each node that has one. It may need broadcasting.
        self._stored = stored
        self._made: dict[_Item, Node] = {}
        self.operands: dict[Node, Any] = {}

    def of(self, sources: Sequence[Node], shape: Shape) -> Nodes:
        """The templates of these nodes, broadcast to `shape`.

        Raises `MustStore` for a reshape, scan, load or table that needs an array of its own first.
        """
        items = [paths.broadcast(source, shape, ()) for source in sources]
        for item in postorder(items, lambda x: [] if x in self._made else self._children(*x)):
            if item not in self._made:
                self._made[item] = self._template(*item)
        return tuple(self._made[item] for item in items)

    def _children(self, source: Node, path: Path) -> list[_Item]:
        if source in self._stored:
            return []
        if isinstance(source.op, ops.View):
            return [paths.through_view(source.op, source, path)]
        if isinstance(without_keys(source).op, ops.Scan) and path:
            raise MustStore(source)
        operands = source.args[1:] if isinstance(source.op, ops.Gather) else source.args
        return [paths.broadcast(arg, source.shape, path) for arg in operands]

    def _template(self, source: Node, path: Path) -> Node:
        if source in self._stored:
            if path and not source.shape:
                return self.of([source], ())[0]
            return self._operand(followed(self._stored[source], source.shape, path), source.dtype)
        args = tuple(self._made[child] for child in self._children(source, path))
        match op := source.array_op:
            case ops.Iota():
                return self._coordinate(source, path)
            case ops.Slice() | ops.Transpose() | ops.Reshape() | ops.Broadcast():
                return args[0]
            case ops.Constant() | ops.Elementwise() | ops.Cast() | ops.Bitcast() | ops.Scan():
                return node(op, *args)
            case ops.Grouped():
                return node(op, *args)
            case ops.Gather():
                if (table := tables.in_one_chunk(self._table(source, path), source)) is None:
                    raise MustStore(source)
                return self._load(table, source.dtype, args)
            case ops.Input() | ops.Reduce() | ops.Assemble() | ops.Ranged() | ops.Tabulate():
                raise AssertionError(f"{op} has no array")
            case ops.Select() | ops.TopK() | ops.Windowed() | ops.Routine():
                raise AssertionError(f"{op} has no array")
            case _:
                assert_never(op)

    def load_by_chunks(self, gather: Node) -> Node:
        """The template of a gather, on a grid that has the table's indexed axes in front."""
        indices = self.of(gather.args[1:], (*tables.indexed_lengths(gather), *gather.shape))
        return self._load(self._table(gather, ()), gather.dtype, indices)

    def line(self, source: Node, rank: int) -> Node:
        """A leaf that gives each cell of a grid of this rank the whole of a 1-D array."""
        shape = (*source.shape, *[1] * rank)
        array: Any = np.broadcast_to(self._viewed(views.reshape(source, shape), ()), shape)
        return self._operand(array.rechunk(-1) if hasattr(array, "dask") else array, source.dtype)

    def regrouped(self, roots: Sequence[Node], grid: Grid, spans: Mapping[int, Spans]) -> Nodes:
        """Templates over a grid, with operands that suit `grid.of_spans(spans)`."""
        spans = {axis - len(grid.chunks): x for axis, x in spans.items()}
        arrays = {x: regrouped(chunked(y, grid), spans) for x, y in self.arrays_in(roots).items()}
        return substitute(roots, {x: self._operand(y, x.dtype) for x, y in arrays.items()})

    def _table(self, gather: Node, path: Path) -> Any:
        return self._viewed(gather.args[0], tables.path_of_table(gather, path))

    def _viewed(self, source: Node, path: Path) -> Any:
        rank = len(_shape_after(source, path))
        while source not in self._stored:
            if not isinstance(source.op, ops.View):
                raise MustStore(source)
            source, path = paths.through_view(source.op, source, path)
        array = followed(self._stored[source], source.shape, path)
        return with_rank(without_empty_chunks(array), rank)

    def _load(self, table: Any, dtype: DType, indices: Nodes) -> Node:
        # A table that is broadcast along an axis has only its first element there.
        pairs = zip(indices, table.shape, strict=False)
        positions = (constant(0, x.dtype) if length == 1 else x for x, length in pairs)
        return node(ops.Gather(), self._operand(table, dtype), *positions)

    def _operand(self, array: Any, dtype: DType) -> Node:
        operand = leaf("load", dtype, len(self.operands))
        self.operands[operand] = array
        return operand

    def integer(self, value: int) -> Node:
        """A leaf for an integer that is passed at run time, so a new value needs no new kernel."""
        return self._operand(np.array(value, INT64), INT64)

    def _coordinate(self, source: Node, path: Path) -> Node:
        layout = paths.followed(Layout.strided(source.shape, [1]), path)
        total = self.integer(layout.offset)
        long_axes = (axis for axis, extent in enumerate(_shape_after(source, path)) if extent != 1)
        for axis, factors in zip(long_axes, layout.axes, strict=True):
            if len(factors) > 1:
                raise paths.blame(path)
            if stride := factors[0][1]:
                origin, within = leaf("origin", INT64, axis), leaf("coordinate", INT64, axis)
                at = elementwise("add", origin, within)
                total = elementwise("add", total, elementwise("multiply", at, self.integer(stride)))
        return total

    def arrays_in(self, roots: Sequence[Node]) -> dict[Node, Any]:
        """The operands that come in chunks."""
        return {x: y for x, y in self._operands_in(roots).items() if not _is_scalar(y)}

    def scalars_in(self, roots: Sequence[Node]) -> dict[Node, Array]:
        """The operands that travel with each task."""
        return {x: y.copy() for x, y in self._operands_in(roots).items() if _is_scalar(y)}

    def _operands_in(self, roots: Sequence[Node]) -> dict[Node, Any]:
        return {x: self.operands[x] for x in find_leaves(roots, "load")}


def _shape_after(source: Node, path: Path) -> Shape:
    return functools.reduce(lambda x, step: node(step[0], x), path, source).shape


def _is_scalar(array: Any) -> bool:
    return isinstance(array, np.ndarray) and not array.ndim
