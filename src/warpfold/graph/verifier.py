"""Checks that a graph is well formed, and prints graphs. The tests verify every one they make."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import assert_never

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, INT32, INT64, Shape
from warpfold.graph.functions import ARITY
from warpfold.graph.nodes import domain_of, find_leaves, node, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import broadcast_shapes, squeezed


class MalformedGraph(Exception):
    """A fault in warpfold itself, never in the user's code."""


def to_text(roots: Sequence[Node]) -> str:
    """A line for each node, such as `%2 = add %0, %1 : float32[3, 4]`."""
    names = {source: f"%{number}" for number, source in enumerate(walk(roots))}
    return "\n".join(
        f"{name} = {x.op}{','.join(f' {names[arg]}' for arg in x.args)} : {x.dtype}{list(x.shape)}"
        for x, name in names.items()
    )


def verify(roots: Sequence[Node], *, is_scalar: bool = False) -> None:
    """Raises `MalformedGraph`. A scalar graph is a reducer's or a kernel's."""
    for source in walk(roots):
        is_misplaced = isinstance(source.op, ops.ArrayOnly if is_scalar else ops.ScalarOnly)
        rules = _rules(source) | {"it must be an op of this kind of graph": not is_misplaced}
        if broken := next((rule for rule, holds in rules.items() if not holds), None):
            raise MalformedGraph(f"{source.op}: {broken}\n{to_text([source])}")


def _rules(source: Node) -> dict[str, bool]:
    """What a node's operands must be like, and whether they are."""
    args, op = source.args, source.op
    dtypes, shapes = [x.dtype for x in args], [x.shape for x in args]
    match op:
        case ops.Input():
            return {"each axis needs a stride": len(op.strides) == len(op.shape)}
        case ops.Slice():
            return {"positions must be in bounds": _lies_in(op.taken, shapes[0])}
        case ops.Transpose():
            return {"each axis must come once": sorted(op.order) == list(range(len(shapes[0])))}
        case ops.Reshape():
            is_kept = squeezed(op.shape) == squeezed(shapes[0])  # Dask's lengths may be unknown.
            return {"the size must stay": is_kept or math.prod(op.shape) == math.prod(shapes[0])}
        case ops.Broadcast():
            return {"only axes of length 1 may grow": _broadcast(shapes, op.shape)}
        case ops.Assemble():
            filled = [tuple(map(len, place)) for place in op.places]
            is_inside = all(_lies_in(place, op.shape) for place in op.places)
            return {
                "operands must have one dtype": len(set(dtypes)) == 1,
                "operands must fill their places, in bounds": shapes == filled and is_inside,
            }
        case ops.Elementwise(function):
            alike = {"where": dtypes[1:], "ldexp": dtypes[:1]}.get(function, dtypes)
            is_mixed_comparison = source.dtype == BOOL and {x.name for x in alike} == _LONG_INTEGERS
            return {
                "it must be a known function of so many operands": ARITY.get(function) == len(args),
                "operands must have one dtype": len(set(alike)) == 1 or is_mixed_comparison,
                "a condition must be bool": function != "where" or dtypes[0] == BOOL,
            }
        case ops.Bitcast():
            return {"the item size must stay": op.dtype.itemsize == dtypes[0].itemsize}
        case ops.Reduce(algebra=algebra):
            fields = [[x.dtype for x in state] for state in (algebra.block, algebra.combine)]
            return _scalar_rules((*algebra.block, *algebra.combine, *algebra.results), args) | {
                "operands must broadcast to the domain": _broadcast(shapes, op.domain),
                "axes must be the domain's": set(op.axes) <= set(range(len(op.domain))),
                "combine must keep the fields' dtypes": fields[0] == fields[1],
            }
        case ops.Scan():
            is_inside = 0 <= op.axis < len(source.shape)
            return _scalar_rules((op.result,), args) | {"the axis must exist": is_inside}
        case ops.Gather():
            return {
                "indices must be integers": all(x.kind in "iu" for x in dtypes[1:]),
                "the table must have the result's axes": len(shapes[0])
                == len(args) - 1 + len(source.shape),
            }
        case ops.Grouped(within) | ops.Ranged(within):
            keys = [INT32] if isinstance(op, ops.Grouped) else [INT64] * 2
            return _rules(node(within, *args[len(keys) :])) | {
                "keys must have their dtype": dtypes[: len(keys)] == keys,
                "keys must broadcast to the domain": _broadcast(shapes, domain_of(source)),
            }
        case ops.Select(ranking=ranking):
            others = [*shapes[:2], *shapes[3:]]
            return _scalar_rules(ranking, args) | {
                "operands must broadcast to the domain": _broadcast(others, op.domain),
                "q must be a number or a line": len(shapes[2]) <= 1,
            }
        case ops.TopK(k, axis):
            return {
                "keys must be signed integers": dtypes[0].kind == "i",
                "the axis must have k elements": 0 <= k <= shapes[0][axis],
            }
        case ops.Windowed(within):
            count = op.bound_count
            return _rules(node(within, *args[count:])) | {
                "keys must have their dtype": dtypes[:count] == [INT64] * count,
                "windows must run along one axis": len(within.axes) == 1,
            }
        case ops.Tabulate() | ops.Routine():
            return {"operands must broadcast to the domain": _broadcast(shapes, op.domain)}
        case ops.Indirect():
            return {
                "it must read an operand": isinstance(args[0].op, ops.Leaf) and dtypes[1] == INT64
            }
        case ops.Fold(size) | ops.Carry(size):
            # A fold has its identity, step and combine first, and a carry only states.
            count = 3 if isinstance(op, ops.Fold) else 5
            return {"its states must agree": dtypes[: count * size] == dtypes[:size] * count}
        case ops.Field():
            return {"it must read a fold": isinstance(args[0].op, ops.Fold)}
        case ops.Running():
            return {"it must read a carry": isinstance(args[0].op, ops.Carry)}
        case (
            ops.Constant() | ops.Iota() | ops.Cast() | ops.Leaf() | ops.First() | ops.UnlessShort()
        ):
            return {}
        case _:
            assert_never(op)


_LONG_INTEGERS = {"int64", "uint64"}


def _lies_in(slices: ops.Slices, shape: Shape) -> bool:
    ends = ((at, n) for x, n in zip(slices, shape, strict=False) if x for at in (x[0], x[-1]))
    return len(slices) == len(shape) and all(0 <= at < n for at, n in ends)


def _broadcast(shapes: Sequence[Shape], shape: Shape) -> bool:
    try:
        return broadcast_shapes([*shapes, shape]) == shape
    except ValueError:
        return False


def _scalar_rules(roots: Nodes, args: Nodes) -> dict[str, bool]:
    """For a reducer's expressions, and the operands that their `argument` leaves stand for."""
    given = set(enumerate(x.dtype for x in args))
    return {
        "the mask must be bool": args[0].dtype == BOOL,
        "operands must have the reducer's dtypes": _verified_arguments(roots) <= given,
    }


@functools.lru_cache(maxsize=256)
def _verified_arguments(roots: Nodes) -> set[tuple[int, object]]:
    verify(roots, is_scalar=True)
    return {(number, x.dtype) for x, number in find_leaves(roots, "argument").items()}
