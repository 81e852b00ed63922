"""The views between a node and the job that uses it."""

from __future__ import annotations

from warpfold.graph import views
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import Node
from warpfold.graph.views import View
from warpfold.plan.layout import Irregular, Layout

#: Innermost first. A reshape comes with its own node.
Path = tuple[tuple[View, Node | None], ...]


class MustStore(Exception):
    """Carries a reshape that cannot be read in place, or a scan that cannot run in place."""


def followed(layout: Layout, path: Path) -> Layout:
    """Where the job finds the elements that lie in this layout."""
    for done, (view, _) in enumerate(path, 1):
        try:
            layout = layout.viewed(view)
        except Irregular:
            raise blame(path[:done]) from None
    return layout.squeezed()


def blame(path: Path) -> MustStore:
    """The outermost reshape on the path that does more than add or drop axes of length 1."""
    reshapes = [source for view, source in path if source and view.op == "reshape"]
    return MustStore(
        [x for x in reshapes if views.squeezed(x.shape) != views.squeezed(x.args[0].shape)][-1]
    )


def broadcast(source: Node, shape: Shape, path: Path) -> tuple[Node, Path]:
    return source, (path if source.shape == shape else ((View("broadcast", shape), None), *path))


def prepended(view: View, source: Node, path: Path) -> Path:
    """Slices move ahead of transposes and join, or n rounds of np.diff would read 2**n arrays."""
    if view.op == "transpose" and path and path[0][0].op == "slice":
        by_source_axis = dict(zip(view.attribute, path[0][0].attribute, strict=True))
        first = views.sliced(tuple(taken for _, taken in sorted(by_source_axis.items())))
        return ((first, None), (views.transposed(first.shape, view.attribute), None), *path[1:])
    if view.op == "slice" and path and path[0][0].op == "slice":
        pairs = zip(view.attribute, path[0][0].attribute, strict=True)
        slices = tuple(_composed(*pair) for pair in pairs)
        return ((views.sliced(slices), None), *path[1:])
    return ((view, source if view.op == "reshape" else None), *path)


def _composed(first: range, then: range) -> range:
    start, step = first.start + then.start * first.step, first.step * then.step
    return range(start, start + len(then) * step, step)
