"""Steps on vectors of keys and tallies, which several kernels share."""

from __future__ import annotations

from warpfold.generate import casts
from warpfold.generate.indices import Index, as_index
from warpfold.generate.items import Known
from warpfold.generate.scratch import Scratch
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import VectorType, i32, i64
from warpfold.ir.value import Value
from warpfold.plan.routines.bodies import TALLY_BITS, Order
from warpfold.reducers.keys import last_key


def lesser(a: Value, b: Value) -> Value:
    """No key is NaN, so for floats this is one instruction."""
    return build.select(a < b, a, b)


def greater(a: Value, b: Value) -> Value:
    return build.select(a > b, a, b)


def last_keys(key: Node, lanes: int) -> Value:
    return build.constant(last_key(key.dtype), VectorType((lanes,), casts.element_type(key.dtype)))


def counts_in(tally: Value) -> tuple[Value, Value]:
    """The int64 counts of the elements and of the NaNs."""
    return build.resize(tally & (1 << TALLY_BITS) - 1, i64), build.resize(tally >> TALLY_BITS, i64)


def counted(order: Order, count: Value, nans: Value) -> Known:
    return {order.found[2]: count, order.found[3]: nans > 0}


def at_ranks(keys: Scratch, first: Index, ranks: Value) -> Value:
    """Each lane's key of its own rank, from sorted vectors that start at `first`."""
    (lanes,), ranks = ranks.shape, build.resize(ranks, i32)
    shared = build.extract(ranks, 0)

    def singly() -> list[Value]:
        places = (
            first + as_index(rank) * lanes + lane for lane, rank in enumerate(build.unstack(ranks))
        )
        return [build.stack([keys[place] for place in places])]

    differ = build.any_lane(build.compare("ne", ranks, build.broadcast(shared, (lanes,))))
    return build.if_else(
        differ, singly, lambda: [keys.vector(first + as_index(shared) * lanes, lanes)]
    )[0]
