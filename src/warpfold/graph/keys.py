"""Parts a `Grouped` or `Ranged` node into its keys and the plain reduction or scan within."""

from __future__ import annotations

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import node
from warpfold.graph.ops import Node, Nodes


def keys_of(source: Node) -> Nodes:
    """The labels, or the starts and ends. Other nodes have none."""
    return source.args[: isinstance(source.op, ops.Grouped) + 2 * isinstance(source.op, ops.Ranged)]


def group_axes(source: Node) -> Shape:
    """The lengths of the axes that its states have in front of the domain's."""
    return (source.op.groups,) if isinstance(source.op, ops.Grouped) else ()


def without_keys(source: Node) -> Node:
    if not isinstance(source.op, ops.Grouped | ops.Ranged):
        return source
    return node(source.op.within, *source.args[len(keys_of(source)) :])


def keyed_like(model: Node, plain: Node, keys: Nodes | None = None) -> Node:
    """The plain node, by the model's groups or ranges. `keys` take the place of the model's."""
    operands = (*(keys_of(model) if keys is None else keys), *plain.args)
    match model.op, plain.op:
        case ops.Grouped(groups=groups), ops.Reduce() | ops.Scan() | ops.Select() as within:
            return node(ops.Grouped(within, groups), *operands)
        case ops.Ranged(), ops.Reduce() as within:
            return node(ops.Ranged(within), *operands)
    return plain
