"""Nodes as plain data, which another process turns back into its own interned nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from warpfold.graph.nodes import node, postorder
from warpfold.graph.ops import Node


class _Row(NamedTuple):
    """Stands for the node in this row of the table."""

    number: int


def _mapped(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_mapped(item, kind, convert) for item in value])
    return value


def _nodes_in(value: Any) -> list[Node]:
    found: list[Node] = []
    _mapped(value, Node, found.append)
    return found


def flattened(value: Any) -> tuple[list[Any], Any]:
    """Turns nested tuples of nodes into a flat table, so that a deep graph can be pickled."""
    sources = postorder(_nodes_in(value), lambda x: _nodes_in((x.args, x.op)))
    rows = {source: _Row(number) for number, source in enumerate(sources)}
    table = [(x.op, *x.args) for x in rows]
    return [_mapped(x, Node, rows.get) for x in table], _mapped(value, Node, rows.get)


def restored(table: list[Any], value: Any) -> Any:
    made: list[Node] = []
    for fields in table:
        made.append(node(*_mapped(fields, _Row, lambda row: made[row.number])))
    return _mapped(value, _Row, lambda row: made[row.number])
