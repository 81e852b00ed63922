"""A block's float64 sums as pairs of float32, for devices that only emulate float64.

A pair carries about 47 bits. It has float32's range, so each block also says whether it
stayed well inside that. One that did not is folded again in emulated float64.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, is_float
from warpfold.graph.nodes import applies, constant, leaves
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.algebra import Fold
from warpfold.reducers.block import as_nodes, as_state
from warpfold.reducers.scaled import two_sum
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call, constant_trace

Pair = tuple[Traced, Traced]

# Below this, a product's low half, or a term that a device flushed to zero, could matter.
_SMALLEST_TOTAL = 2.0**-70
# Below this, a product's low half is no longer a normal number.
_SMALLEST_FACTOR = 2.0**-100
_HIGH_HALF = -(1 << 12)

_trace = constant_trace()


class Paired(NamedTuple):
    folds: tuple[Fold, ...]
    #: Whether the pairs stayed in range, and the original folds' fields. Both read the new folds'
    #: accumulators as `left` leaves.
    is_sound: Node
    fields: Nodes


def _two_product(a: Traced, b: Traced) -> Pair:
    """a * b and its error, from halves, since WebGPU does not promise a fused multiply-add."""
    a_high, b_high = ((x.view(INT32) & _HIGH_HALF).view(FLOAT32) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _narrow(source: Node) -> Traced | None:
    """The float32 that a float64 was widened from, or None if it was not."""
    if isinstance(source.op, ops.Cast) and is_float(source.args[0].dtype):
        return Traced(_trace, source.args[0]).astype(FLOAT32)
    return None


class _Term(NamedTuple):
    #: One float32, or two that sum to the term.
    parts: Sequence[Traced]
    #: Bits that are 0 only if the term is.
    size: Traced


def _exact(*parts: Traced) -> _Term:
    return _Term(parts, parts[0].view(INT32) & np.iinfo(INT32).max)


def _times(p: _Term, q: _Term) -> _Term:
    (a, *a_low), (b, *b_low) = p.parts, q.parts
    high, low = _two_product(a, b)
    for rest, other in (*((x, b) for x in a_low), *((x, a) for x in b_low)):
        low = low + rest * other
    return _Term((high, low), call(np.minimum, p.size, q.size))


def _in_float32(source: Node) -> _Term | None:
    """Rewrites a widened float32, a difference of two, or a product of those. Else None."""
    if (whole := _narrow(source)) is not None:
        return _exact(whole)
    if applies(source, "subtract"):
        a, b = map(_narrow, source.args)
        return None if a is None or b is None else _exact(*two_sum(a, -b))
    p, q = map(_in_float32, source.args) if applies(source, "multiply") else (None, None)
    if p is None or q is None:
        return None
    (high, low), size = _times(p, q)
    # A later factor could magnify what has underflowed. NaN has the block folded again.
    return _Term((high, where((size != 0) & (abs(high) < _SMALLEST_FACTOR), np.nan, low)), size)


def _term(fold: Fold) -> _Term | None:
    """What a float64 sum adds for each element, in float32, or None if it has no such form."""
    if fold.kind != "add" or fold.identity[0].dtype != FLOAT64:
        return None
    factors = [term for source in fold.term if (term := _in_float32(source)) is not None]
    return functools.reduce(_times, factors) if len(factors) == len(fold.term) else None


def _paired_fold(parts: Sequence[Traced], size: Traced) -> Fold:
    identity = (constant(0, FLOAT32), constant(0, FLOAT32), constant(0, INT32))
    terms = as_nodes((size, *parts))
    high, low, sizes = as_state(_trace, leaves("left", identity))
    size, first, *rest = as_state(_trace, leaves("right", terms))
    high, error = two_sum(high, first)
    low = low + sum(rest, error)
    # Carried up at once, since a low half that grew with the block would lose bits of its own.
    carried = high + low
    step = (carried, low - (carried - high), sizes | size)
    return Fold(identity, terms, as_nodes(step), (), None, commutative=True)


@functools.lru_cache(maxsize=256)
def in_pairs(folds: tuple[Fold, ...]) -> Paired | None:
    """Rewrites the float64 sums among these folds as float32 pairs. None if there are none."""
    new: list[Fold] = []
    fields: list[Node] = []
    is_sound = Traced(_trace, constant(True, BOOL))
    for fold in folds:
        first, term = sum(len(x.identity) for x in new), _term(fold)
        new.append(fold if term is None else _paired_fold(*term))
        state = leaves("left", new[-1].identity, first)
        if term is None:
            fields += state
            continue
        high, low, sizes = as_state(_trace, state)
        is_large = (abs(high) >= _SMALLEST_TOTAL) | (sizes == 0)
        is_sound = is_sound & np.isfinite(high) & np.isfinite(low) & is_large
        fields.append((high.astype(FLOAT64) + low.astype(FLOAT64)).node)
    return None if tuple(new) == folds else Paired(tuple(new), is_sound.node, tuple(fields))
