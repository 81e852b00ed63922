"""Makes, walks and rewrites nodes. Equal nodes are one object, so caches key on identity."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, DType, Shape
from warpfold.graph.functions import Function
from warpfold.graph.ops import Node, Nodes
from warpfold.locks import fork_safe_lock

T = TypeVar("T", bound=Hashable)

_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_interning = fork_safe_lock()


def node(op: ops.Op, *args: Node) -> Node:
    found = _interned.get((op, args))
    if found is None:
        made = Node()
        made.op, made.args, (made.dtype, made.shape) = op, args, op.infer(*args)
        with _interning:
            found = _interned.setdefault((op, args), made)
    return found


def elementwise(function: Function, *args: Node) -> Node:
    return node(ops.Elementwise(function), *args)


def applies(source: Node, function: Function) -> bool:
    """Whether the node is this elementwise function of its operands."""
    return source.op == ops.Elementwise(function)


def constant(value: Any, dtype: DType) -> Node:
    return node(ops.Constant(dtype, np.array(value, dtype).tobytes()))


#: The mask that leaves nothing out.
EVERY_ELEMENT = constant(True, BOOL)


def cast(source: Node, dtype: DType) -> Node:
    return source if source.dtype == dtype else node(ops.Cast(dtype), source)


def leaf(role: ops.Role, dtype: DType, number: int = 0) -> Node:
    return node(ops.Leaf(role, dtype, number))


def leaves(role: ops.Role, models: Sequence[Node], first: int = 0) -> Nodes:
    """Numbered leaves with the dtypes of `models`."""
    return tuple(leaf(role, model.dtype, number) for number, model in enumerate(models, first))


def postorder(roots: Iterable[T], children: Callable[[T], Sequence[T]]) -> Iterator[T]:
    """Each item once, after its children. Not recursive: a traced loop makes a deep graph."""
    seen: set[T] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            yield item
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack += [(child, False) for child in reversed(children(item))]


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    return postorder(roots, lambda item: item.args)


def find(roots: Iterable[Node], kind: type[T]) -> dict[Node, T]:
    """The nodes of the graph whose op is of this class, with that op, operands first."""
    return {x: x.op for x in walk(roots) if isinstance(x.op, kind)}


def find_leaves(roots: Iterable[Node], *roles: ops.Role) -> dict[Node, int]:
    """The graph's leaves that have one of these roles, with their numbers."""
    return {x: op.number for x, op in find(roots, ops.Leaf).items() if op.role in roles}


def domain_of(source: Node) -> Shape:
    """The shape that its operands broadcast to."""
    op = source.op
    op = op.within if isinstance(op, ops.Grouped | ops.Ranged | ops.Windowed) else op
    if isinstance(op, ops.TopK):
        return source.args[0].shape
    return op.domain if isinstance(op, ops.Reduce | ops.Select | ops.Planned) else source.shape


def reduction_depths(nodes: Iterable[Node]) -> dict[Node, int]:
    """The longest chain of reductions that leads to each of these nodes, given in postorder."""
    depths: dict[Node, int] = {}
    for source in nodes:
        below = max((depths[arg] for arg in source.args), default=0)
        depths[source] = below + isinstance(source.op, ops.Reduce)
    return depths


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> Nodes:
    """The roots, with some nodes swapped for others. Shapes follow those of the new nodes."""
    new = dict(replacements)
    for old in postorder(roots, lambda item: () if item in replacements else item.args):
        if old not in new:
            args = tuple(new[arg] for arg in old.args)
            new[old] = old if args == old.args else node(old.op, *args)
    return tuple(new[root] for root in roots)


def bind(roots: Sequence[Node], values: Mapping[ops.Role, Sequence[Node]]) -> Nodes:
    """The roots, with the leaves of each of these roles replaced by the value of that number."""
    pairs = (zip(leaves(role, own), own, strict=True) for role, own in values.items())
    return substitute(roots, {old: new for pair in pairs for old, new in pair})


def rewritten(roots: Sequence[Node], rewrite: Callable[[Node], Node]) -> Nodes:
    """The roots, after `rewrite` has been given each node with its operands already rewritten."""
    new: dict[Node, Node] = {}
    for old in walk(roots):
        new[old] = rewrite(node(old.op, *(new[arg] for arg in old.args)))
    return tuple(new[root] for root in roots)
