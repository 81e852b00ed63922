"""Central moments of 64-bit integers, which float64 cannot hold.

A state has an *origin*, one of its elements, and the float64 moments of the distances from that.
"""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT64, DType
from warpfold.reducers import scaled
from warpfold.reducers.block import Block, State, greatest, larger
from warpfold.reducers.centring import Centring, Folded, Merged, centring
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def needs_origin(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def centring_for(dtype: DType, result: DType, *, is_weighted: bool) -> Centring:
    """The centring for elements of this dtype that is accurate enough for this result."""
    if needs_origin(dtype):
        return _with_origin(centring(FLOAT64, is_weighted=is_weighted))
    return centring(result, is_weighted=is_weighted)


def rounding_error(x: Traced) -> Traced:
    """What the cast of 64-bit integers to float64 leaves out."""
    error: Traced = ((x >> 11 << 11).astype(FLOAT64) - x.astype(FLOAT64)) + (x & 2047)
    return error


def _halves(x: Traced) -> State:
    """Each half's value plus a constant, as floats, made without a conversion."""
    bits = x.view(np.uint64) ^ (1 << 63) if x.dtype.kind == "i" else x
    high, low = (bits >> 32) | (0x453 << 52), (bits & 0xFFFF_FFFF) | (0x433 << 52)
    return high.view(FLOAT64), low.view(FLOAT64)


def _distance(x: Traced, origin: Traced) -> State:
    """Two floats whose sum is exactly `x - origin`."""
    return tuple(a - b for a, b in zip(_halves(x), _halves(origin), strict=True))


def _origin(block: Block, x: Traced, *weights: Traced) -> Traced:
    """An element as heavy as any, from which distances cannot dwarf the standard deviation."""
    if not weights:
        # Not `block.reduce`: a max would share that field, and the two merge differently.
        return greatest(block, x, np.iinfo(x.dtype).min) if block.is_masked else block.first(x)

    def heavier(p: State, q: State) -> State:
        takes_q = (q[0] > p[0]) | ((q[0] == p[0]) & (q[1] > p[1]))
        return where(takes_q, q[0], p[0]), where(takes_q, q[1], p[1])

    term = block.only_selected(weights[0].astype(FLOAT64), -1), x
    return block.fold([block.constant(0), block.constant(0, x.dtype)], term, heavier)[1]


def _with_origin(base: Centring) -> Centring:
    """Makes a float64 centring into one for 64-bit integers. The origin is the last field."""
    at = base.fields.split().index("unit")

    def fold(block: Block, x: Traced, *weights: Traced) -> Folded:
        origin = _origin(block, x, *weights)
        high, low = _distance(x, origin)
        folded = base.fold(block, high + low, *weights)
        *before, unit = folded.state[: at + 1]
        # Only distances of 0 have a unit below 1, in which that between origins could overflow.
        unit = larger(unit, block.constant(1))
        return folded._replace(state=(*before, unit, *folded.state[at + 1 :], origin))

    def moved(state: State, origin: Traced) -> State:
        high, low = (x * scaled.per(state[at]) for x in _distance(state[-1], origin))
        mean = scaled.add_pairs(scaled.two_sum(high, low), state[at + 1 : at + 3])
        return *state[: at + 1], *scaled.two_sum(*mean), *state[at + 3 : -1]

    def merge(p: State, q: State) -> Merged:
        a, b = (base.finish(state[:-1]) for state in (p, q))
        weights = a.weight, b.weight
        if a.weight_unit is not None and b.weight_unit is not None:
            _, ratios = scaled.common_unit(a.weight_unit, b.weight_unit)
            weights = a.weight * ratios[0], b.weight * ratios[1]
        origin = where(weights[1] > weights[0], q[-1], p[-1])
        merged = base.merge(moved(p, origin), moved(q, origin))
        return merged._replace(state=(*merged.state, origin))

    return Centring(
        fold, merge, lambda state: base.finish(state[:-1]), f"{base.fields} origin", is_wide=True
    )
