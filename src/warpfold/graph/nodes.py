"""Graph nodes. Equal nodes are the same object, so sharing and cache keys are by identity.

Array nodes, made by tracing:

- `input`: an array in a slot of the call; `attribute` is (slot, strides, is byte-swapped).
- `constant`: a scalar fixed at compile time; `attribute` is its bytes.
- `coordinate`: 0, 1, 2, ... along its one axis.
- `slice`, `transpose`, `reshape`, `broadcast`: views of their one argument.
- `assemble`: a new array, written piece by piece; `attribute` has each piece's slices.
- `reduce`: `attribute` is a `reducers.algebra.Reduction`.
- `scan`: `attribute` is a `reducers.algebra.Running`.
- Anything else is elementwise and broadcasts its arguments: a NumPy ufunc by name, or `cast`,
  `bitcast`, `where` and `fma`.

Reducers and kernels are graphs of the same elementwise nodes, of shape (), over leaves of their
own (see `reducers.algebra` and `plan.kernel`).
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from warpfold.graph.dtypes import DType, Shape
from warpfold.locks import fork_safe_lock

T = TypeVar("T", bound=Hashable)

VIEWS = frozenset(("slice", "transpose", "reshape", "broadcast"))


class Node:
    """Make nodes with `node`, never directly."""

    __slots__ = ("__weakref__", "args", "attribute", "dtype", "op", "shape")

    op: str
    args: tuple[Node, ...]
    dtype: DType
    shape: Shape
    attribute: Any


_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_interning = fork_safe_lock()


def node(
    op: str, args: tuple[Node, ...], dtype: DType, shape: Shape = (), attribute: Hashable = None
) -> Node:
    key = (op, args, dtype, shape, attribute)
    found = _interned.get(key)
    if found is None:
        made = Node()
        made.op, made.args, made.dtype, made.shape, made.attribute = key
        with _interning:
            found = _interned.setdefault(key, made)
    return found


def constant(value: Any, dtype: DType) -> Node:
    return node("constant", (), dtype, (), np.array(value, dtype).tobytes())


def constant_value(source: Node) -> Any:
    return np.frombuffer(source.attribute, source.dtype)[0].item()


def cast(source: Node, dtype: DType) -> Node:
    return source if source.dtype == dtype else node("cast", (source,), dtype, source.shape)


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


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> tuple[Node, ...]:
    """The roots, with some nodes swapped for others."""
    new = dict(replacements)
    for old in postorder(roots, lambda item: () if item in replacements else item.args):
        if old not in new:
            args = tuple(new[arg] for arg in old.args)
            same = args == old.args
            new[old] = old if same else node(old.op, args, old.dtype, old.shape, old.attribute)
    return tuple(new[root] for root in roots)
