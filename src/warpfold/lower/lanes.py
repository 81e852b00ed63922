"""Reductions and scans across the lanes of a vector, as shuffles and elementwise ops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects.kinds import kinds_for
from warpfold.ir.dialects.vector import BitCastOp, MultiReductionOp
from warpfold.ir.types import i1, integer
from warpfold.ir.value import Value

#: Combines two states, each a list of fields. The first holds the earlier lanes.
Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]

# Shuffles that stay inside 128 bits are the cheap ones on x86, and the only ones on Arm.
_SHUFFLE_BITS = 128


def reduce_rows(fields: Sequence[Value], combine: Combine, *, ordered: bool) -> list[Value]:
    """Reduce states of shape (rows, lanes) to shape (rows,). `lanes` is a power of two.

    Rows are first halved one by one, then laid end to end and reduced together, so that the
    last steps still fill a register. An ordered reduction only ever joins neighbours.
    """
    rows, lanes = fields[0].shape
    states: list[Sequence[Value]] = list(zip(*map(build.unstack, fields), strict=True))
    widest = max(field.element.bits for field in fields)
    while not ordered and lanes > 1 and lanes * widest > _SHUFFLE_BITS:
        low, high = range(lanes // 2), range(lanes // 2, lanes)
        states = [combine(_pick(state, low), _pick(state, high)) for state in states]
        lanes //= 2
    state: Sequence[Value] = [build.concatenate(parts) for parts in zip(*states, strict=True)]
    while lanes > 1:
        even, odd = range(0, rows * lanes, 2), range(1, rows * lanes, 2)
        state = combine(_pick(state, even), _pick(state, odd))
        lanes //= 2
    return list(state)


def scan_rows(fields: Sequence[Value], combine: Combine) -> list[Value]:
    """The inclusive scan of each row of states of shape (rows, lanes), a power of two.

    At each step the upper half of a run takes in the last lane of the lower half (Sklansky). Its
    shuffles are broadcasts within a run, the cheapest kind, and it needs no identity.
    """
    state, lanes, half = list(fields), fields[0].shape[1], 1
    while half < lanes:
        lower = [at // (2 * half) * 2 * half + half - 1 for at in range(lanes)]
        combined = combine([each_row(field, lower) for field in state], state)
        upper = [at + lanes if at & half else at for at in range(lanes)]
        state = [each_row(old, upper, new) for old, new in zip(state, combined, strict=True)]
        half *= 2
    return state


def each_row(tile: Value, mask: Sequence[int], second: Value | None = None) -> Value:
    """`build.shuffle` of each row."""
    if second is None and list(mask) == list(range(tile.shape[1])):
        return tile
    rows = build.unstack(tile)
    others = rows if second is None else build.unstack(second)
    return build.stack([build.shuffle(a, mask, b) for a, b in zip(rows, others, strict=True)])


def _pick(state: Sequence[Value], lanes: range) -> list[Value]:
    return [build.shuffle(field, lanes) for field in state]


def expand_multi_reduction(operation: Operation) -> Value | None:
    if not isinstance(operation, MultiReductionOp):
        return None
    name = kinds_for(operation.source.element)[operation.kind]
    reduced = _reduce(name, operation.source, operation.reduction_dims)
    return build.apply(name, operation.acc, reduced)


def _reduce(name: str, source: Value, dims: Sequence[int]) -> Value:
    if not dims:
        return source
    shape = source.shape
    if name == "arith.ori" and source.element == i1 and len(shape) == 1:
        # Read as one integer, a mask is tested by a single instruction.
        bits = build.emit(BitCastOp(source, integer(shape[0]))).result
        return build.compare("ne", build.extract(bits, 0), 0)
    if tuple(dims) == (len(shape) - 1,) and len(shape) <= 2 and shape[-1].bit_count() == 1:
        rows = source if len(shape) == 2 else build.stack([source])
        (result,) = reduce_rows([rows], lambda p, q: [build.apply(name, p[0], q[0])], ordered=False)
        return result if len(shape) == 2 else build.extract(result, 0)
    slices = build.unstack(source)
    inner_dims = [dim - 1 for dim in dims if dim]
    if 0 in dims:
        *_, total = itertools.accumulate(slices, lambda p, q: build.apply(name, p, q))
        return _reduce(name, total, inner_dims)
    return build.stack([_reduce(name, piece, inner_dims) for piece in slices])
