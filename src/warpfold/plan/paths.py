"""The views between a node and the job that uses it."""

from __future__ import annotations

from warpfold.graph import ops, views
from warpfold.graph.dtypes import Shape
from warpfold.graph.ops import Node
from warpfold.graph.shapes import squeezed
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.layout import Irregular, Layout

#: Innermost first. A reshape comes with its own node.
Path = tuple[tuple[ops.View, Node | None], ...]


class MustStore(Exception):
    """Carries a reshape that cannot be read in place, or a scan that cannot run in place."""


def layout_of(source: Node, buffer: Buffer) -> Layout:
    """Where a node's elements lie in its buffer."""
    layout = Layout.strided(source.shape, [1]) if buffer is COORDINATES else buffer.layout
    return layout.viewed(ops.Reshape(source.shape)) if isinstance(source.op, ops.Reduce) else layout


def followed(layout: Layout, path: Path, *, is_squeezed: bool = True) -> Layout:
    """Where the job finds the elements that lie in this layout."""
    for done, (view, _) in enumerate(path, 1):
        try:
            layout = layout.viewed(view)
        except Irregular:
            raise blame(path[:done]) from None
    return layout.squeezed() if is_squeezed else layout


def blame(path: Path) -> MustStore:
    """The outermost reshape on the path that does more than add or drop axes of length 1."""
    reshapes = [source for _, source in path if source]
    return MustStore([x for x in reshapes if squeezed(x.shape) != squeezed(x.args[0].shape)][-1])


def broadcast(source: Node, shape: Shape, path: Path) -> tuple[Node, Path]:
    return source, (path if source.shape == shape else ((ops.Broadcast(shape), None), *path))


def through_view(view: ops.View, source: Node, path: Path) -> tuple[Node, Path]:
    """The operand of a view's node, and the path from there.

    Slices move ahead of transposes and join, or n rounds of np.diff would read 2**n arrays.
    """
    (operand,) = source.args
    match view, path and path[0][0]:
        case ops.Transpose(order), ops.Slice(taken):
            first = ops.Slice(tuple(taken[order.index(axis)] for axis in range(len(order))))
            return operand, ((first, None), (view, None), *path[1:])
        case ops.Slice(taken), ops.Slice(then):
            return operand, ((ops.Slice(tuple(map(views.composed, taken, then))), None), *path[1:])
    return operand, ((view, source if isinstance(view, ops.Reshape) else None), *path)
