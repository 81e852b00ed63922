"""Turns each `Grouped` and `Ranged` into a table of states, and an ordinary reduction of that.

Statistics of the same groups share one table. K is cut into chunks, each with a table of its own,
and the reduction merges those in order. The thread count plays no part.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32
from warpfold.graph.keys import keys_of
from warpfold.graph.nodes import (
    EVERY_ELEMENT,
    bind,
    constant,
    domain_of,
    elementwise,
    find,
    leaf,
    node,
    postorder,
    substitute,
    walk,
)
from warpfold.graph.ops import Keying, Node, Nodes
from warpfold.graph.shapes import broadcast_shapes, reduced_shape
from warpfold.plan.keyed.methods import has_peers
from warpfold.plan.schedule import Schedule
from warpfold.reducers.algebra import LIVE, Carry, carries_in
from warpfold.reducers.lifting import of_neighbours, of_no_element, of_one_element
from warpfold.reducers.states import SharedState, finished, merging, parameters_of
from warpfold.reducers.words import unpacked

#: A table's rows are a multiple of this, so that any vector of groups lies inside it.
ROW_MULTIPLE = 16


def with_tables(outputs: Sequence[Node], schedule: Schedule) -> Sequence[Node]:
    if not (families := _families(outputs)):
        return outputs
    new: dict[Node, Node] = {}

    def operands(source: Node) -> Nodes:
        return tuple(arg for member in families.get(source, [source]) for arg in member.args)

    for source in postorder(outputs, operands):
        if source not in new:
            members = families.get(source, [source])
            rebuilt = [node(x.op, *(new[arg] for arg in x.args)) for x in members]
            made = _lowered(rebuilt, schedule) if source in families else rebuilt
            new.update(zip(members, made, strict=True))
    return [new[x] for x in outputs]


def _families(outputs: Sequence[Node]) -> dict[Node, list[Node]]:
    """For each keyed node, those that can share its table: none of them needs another."""
    depths: dict[Node, int] = {}
    families = collections.defaultdict[object, list[Node]](list)
    for source in walk(outputs):
        depths[source] = max((depths[x] for x in source.args), default=0)
        if isinstance(op := source.op, ops.Grouped | ops.Ranged):
            depths[source] += 1
            key: object = source
            if isinstance(op.within, ops.Reduce):
                key = depths[source], keys_of(source), op[1:], op.within.domain, op.within.axes
            families[key].append(source)
    return {member: family for family in families.values() for member in family}


def _lowered(family: Sequence[Node], schedule: Schedule) -> Sequence[Node]:
    first = family[0]
    op: Any = first.op
    if not math.prod(first.shape):
        return [views.broadcast_to(constant(0, x.dtype), x.shape) for x in family]
    if isinstance(op, ops.Grouped) and isinstance(op.within, ops.Scan):
        return [_scan(first, op.within, op.groups, schedule)]
    return _reductions(family, op.groups if isinstance(op, ops.Grouped) else None, schedule)


def _row(labels: Node, groups: int, mask: Node = EVERY_ELEMENT) -> Node:
    """Elements that are left out go to a row behind the groups."""
    is_taken = elementwise("greater_equal", labels, constant(0, INT32))
    is_taken = is_taken if mask is EVERY_ELEMENT else elementwise("bitwise_and", is_taken, mask)
    return elementwise("where", is_taken, labels, constant(groups, INT32))


def _row_count(groups: int | None) -> int:
    return 1 if groups is None else (groups // ROW_MULTIPLE + 1) * ROW_MULTIPLE


def _scan(source: Node, op: ops.Scan, groups: int, schedule: Schedule) -> Node:
    (carry,) = carries_in([op.result])
    start, identity, term, combine, _, _ = Carry.of(carry)
    states = {
        x: leaf("left" if running.is_exclusive else "right", x.dtype, running.number)
        for x, running in find([op.result], ops.Running).items()
    }
    (result,) = substitute([op.result], states)
    keying = Keying(
        start, substitute(term, {LIVE: EVERY_ELEMENT}), (), combine, False, result, identity
    )
    labels, *arguments = source.args
    k, rows, chunks = source.shape[op.axis], _row_count(groups), 1
    if not schedule.has_lanes:  # One item walks each chunk, and then a thread walks their states.
        m = math.prod(source.shape) // k
        most = _chunk_count(k, m, rows * len(start), _for_groups(k, m, schedule))
        chunks = min(most, math.isqrt(k // schedule.team if has_peers(k, m, schedule) else k))
    table = ops.Tabulate(
        f"running {op.name}", keying, source.shape, (op.axis,), groups, chunks, rows
    )
    return node(table, _row(labels, groups), *arguments)


def _reductions(family: Sequence[Node], groups: int | None, schedule: Schedule) -> list[Node]:
    keys, domain = keys_of(family[0]), domain_of(family[0])
    keyed: list[Any] = [x.op for x in family]
    reductions: list[ops.Reduce] = [op.within for op in keyed]
    given, axes = [x.args[len(keys) :] for x in family], reductions[0].axes
    if groups is not None:
        masks = {args[0] for args in given}
        is_folded = len(masks) == 1 and _varies_no_more(given[0][0], keys[0], domain, axes)
        keys = (_row(keys[0], groups, given[0][0] if is_folded else EVERY_ELEMENT),)
        given = [(EVERY_ELEMENT, *args[1:]) if is_folded else args for args in given]
    numbers: dict[Node, int] = {}

    def argument(x: Node) -> Node:
        is_constant = isinstance(x.op, ops.Constant)
        return x if is_constant else leaf("argument", x.dtype, numbers.setdefault(x, len(numbers)))

    pairs = list(zip(reductions, given, strict=True))
    shared = SharedState([(x.algebra, tuple(map(argument, args))) for x, args in pairs])
    block, k = shared.block, math.prod(domain[at] for at in axes)
    if not k:
        start = bind(of_no_element(block), {"argument": parameters_of(tuple(numbers))})
        fields = [views.broadcast_to(x, family[0].shape) for x in start]
        chunks = 1
    else:
        folded = of_neighbours(block) if groups is None else block
        keying = Keying(
            of_no_element(block), of_one_element(block), folded, shared.combine, shared.commutative
        )
        rows, m = _row_count(groups), math.prod(reduced_shape(domain, axes))
        own = schedule if groups is None else _for_groups(k, m, schedule)
        is_whole = groups is None and schedule.has_lanes  # Only a GPU splits each range.
        chunks = 1 if is_whole else _chunk_count(k, m, rows * len(block), own)
        names = ", ".join(dict.fromkeys(x.label for x in reductions))
        table = node(
            ops.Tabulate(names, keying, domain, axes, groups, chunks, rows), *keys, *numbers
        )
        fields = [_field(table, at, groups, x) for at, x in enumerate(block)]
    return [
        _finished(op, args, tuple(fields[at] for at in places), chunks, member)
        for (op, args), places, member in zip(pairs, shared.places, family, strict=True)
    ]


def _varies_no_more(mask: Node, labels: Node, domain: Sequence[int], axes: Sequence[int]) -> bool:
    """Whether the mask is steady along each kept axis that the labels are steady along."""
    both = broadcast_shapes([mask.shape, labels.shape])
    return all(both[at] == labels.shape[at] for at in range(len(domain)) if at not in axes)


def _for_groups(k: int, m: int, schedule: Schedule) -> Schedule:
    """On a GPU a team may take a chunk. It surely does if too few positions are kept to fill it."""
    if not schedule.team:
        return schedule
    items = schedule.teams if has_peers(k, m, schedule) else schedule.keyed_items
    return schedule._replace(keyed_items=items, least_keyed_elements=schedule.team * m)


def _chunk_count(k: int, m: int, words: int, schedule: Schedule) -> int:
    """`words` is the size of the table for one kept position."""
    wanted = -(-schedule.keyed_items // -(-m // schedule.keyed_columns))
    # A chunk's table is cleared and merged, which should be a small part of its work.
    worthwhile = k // max(
        schedule.least_keyed_elements // m, schedule.keyed_elements_per_word * words
    )
    return max(min(wanted, worthwhile, schedule.table_bytes // (8 * words * m)), 1)


def _field(table: Node, number: int, groups: int | None, model: Node) -> Node:
    chunks, _, _, *kept = table.shape
    taken = (range(chunks), range(groups or 1), range(number, number + 1), *map(range, kept))
    shape = (*[chunks] * (chunks > 1), *[groups or 0] * (groups is not None), *kept)
    return unpacked(views.reshape(node(ops.Slice(taken), table), shape), model.dtype)


def _finished(op: ops.Reduce, args: Nodes, fields: Nodes, chunks: int, member: Node) -> Node:
    if chunks == 1:
        result = finished(op.algebra, fields, parameters_of(args))[op.result]
        return views.broadcast_to(result, member.shape)
    merged = ops.Reduce(
        op.name, merging(op.algebra, len(args)), op.result, fields[0].shape, (0,), keepdims=False
    )
    return node(merged, *parameters_of(args), *fields)
