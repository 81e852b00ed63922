"""Turns array nodes into templates (see `tasks`), by pushing their views down to the arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.graph import views
from warpfold.graph.dtypes import INT64, Array, Shape
from warpfold.graph.nodes import VIEWS, Node, node, postorder, walk
from warpfold.interop.dask.viewing import followed
from warpfold.plan import paths
from warpfold.plan.layout import Layout
from warpfold.plan.paths import MustStore, Path
from warpfold.reducers.algebra import Nodes, leaf

_Item = tuple[Node, Path]


class Expressions:
    """The templates of one call, and the array behind each of their `operand` leaves."""

    def __init__(self, stored: Mapping[Node, Any]) -> None:
        #: The Dask or NumPy array of each node that has one. It may need broadcasting.
        self._stored = stored
        self._made: dict[_Item, Node] = {}
        self.operands: dict[Node, Any] = {}

    def of(self, sources: Sequence[Node], shape: Shape) -> Nodes:
        """Raises `MustStore` for a reshape or a scan that needs an array of its own first."""
        items = [paths.broadcast(source, shape, ()) for source in sources]
        for item in postorder(items, lambda x: [] if x in self._made else self._children(*x)):
            if item not in self._made:
                self._made[item] = self._template(*item)
        return tuple(self._made[item] for item in items)

    def _children(self, source: Node, path: Path) -> list[_Item]:
        if source in self._stored:
            return []
        if source.op in VIEWS:
            view = views.View(source.op, source.shape, source.attribute)
            return [(source.args[0], paths.prepended(view, source, path))]
        if source.op == "scan" and path:
            raise MustStore(source)
        return [paths.broadcast(arg, source.shape, path) for arg in source.args]

    def _template(self, source: Node, path: Path) -> Node:
        if source in self._stored:
            if path and not source.shape:
                return self.of([source], ())[0]
            return self._operand(followed(self._stored[source], source.shape, path), source)
        if source.op == "coordinate":
            return self._coordinate(source, path)
        args = tuple(self._made[child] for child in self._children(source, path))
        if source.op in VIEWS:
            return args[0]
        return node(source.op, args, source.dtype, (), source.attribute)

    def _operand(self, array: Any, model: Node) -> Node:
        operand = leaf("operand", model.dtype, len(self.operands))
        self.operands[operand] = array
        return operand

    def integer(self, value: int) -> Node:
        """A run-time argument, so that a new value needs no new kernel."""
        return self._operand(np.array(value, INT64), leaf("operand", INT64))

    def _coordinate(self, source: Node, path: Path) -> Node:
        layout = paths.followed(Layout.strided(source.shape, [1]), path)
        shape = path[-1][0].shape if path else source.shape
        total = self.integer(layout.offset)
        long_axes = (axis for axis, extent in enumerate(shape) if extent != 1)
        for axis, factors in zip(long_axes, layout.axes, strict=True):
            if len(factors) > 1:
                raise paths.blame(path)
            if stride := factors[0][1]:
                parts = (leaf("origin", INT64, axis), leaf("coordinate", INT64, axis))
                term = node("multiply", (node("add", parts, INT64), self.integer(stride)), INT64)
                total = node("add", (total, term), INT64)
        return total

    def arrays_in(self, roots: Sequence[Node]) -> dict[Node, Any]:
        """The operands that come in chunks."""
        return {x: y for x, y in self._operands_in(roots).items() if not _is_scalar(y)}

    def scalars_in(self, roots: Sequence[Node]) -> dict[Node, Array]:
        """The operands that travel with each task."""
        return {x: y.copy() for x, y in self._operands_in(roots).items() if _is_scalar(y)}

    def _operands_in(self, roots: Sequence[Node]) -> dict[Node, Any]:
        return {x: self.operands[x] for x in walk(roots) if x.op == "operand"}


def _is_scalar(array: Any) -> bool:
    return isinstance(array, np.ndarray) and not array.ndim
