"""Reducers as scans: each element is lifted to a state, combined in order, and finished.

A scan pads vectors with the identity, so its reducer's identity must change no bit of a state.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, DType, is_float, signed
from warpfold.graph.functions import where
from warpfold.graph.trace import ConstantTrace
from warpfold.graph.traced import Traced
from warpfold.reducers import sums
from warpfold.reducers.algebra import Algebra, Nodes, Scan, leaves
from warpfold.reducers.base import BlockReducer, arguments_of, to_algebra
from warpfold.reducers.block import Block, SingleElement, State
from warpfold.reducers.builtin import builtin_reducer


def running_states(
    reducer: BlockReducer,
    block: Block,
    elements: Sequence[Traced],
    lift: Callable[..., Sequence[Traced]],
    start: Sequence[Traced] | None,
    *,
    is_exclusive: bool,
) -> State:
    """The state at each element. `lift` takes whether an element is selected, then the element."""

    def nodes(state: Sequence[Traced]) -> Nodes:
        return tuple(field.node for field in state)

    def traced(fields: Nodes) -> State:
        return tuple(Traced(block.trace, field) for field in fields)

    nothing = (block.constant(0, x.dtype) for x in elements)
    identity = nodes(lift(block.constant(False, BOOL), *nothing))
    sides = (traced(leaves(side, identity)) for side in ("left", "right"))
    scan = Scan(
        start=identity if start is None else nodes(start),
        identity=identity,
        term=nodes(lift(block.selected, *elements)),
        combine=nodes(reducer.combine(*sides)),
        block=nodes(reducer.fold(block, *elements)),
        commutative=reducer.commutative,
    )
    return traced(scan.running(is_exclusive=is_exclusive))


def _sum(dtype: DType, result: DType) -> BlockReducer:
    """Starts from -0, which unlike +0 leaves every number as it is."""

    def term(block: Block, x: Traced) -> State:
        return (block.only_selected(x, -0.0).astype(FLOAT64),)

    if sums.is_narrow(dtype):
        return BlockReducer(
            lambda block, x: block.fold([block.constant(-0.0)], term(block, x), sums.add_fields),
            sums.add_fields,
            lambda state: state[0].astype(result),
        )

    def fold(block: Block, x: Traced) -> State:
        zero = block.constant(-0.0)
        return block.fold([zero, zero], term(block, x), sums.add_pairs, step=sums.add_to_pair)

    def finish(state: State) -> Traced:
        high, low = state
        # A low part of +0 would turn -0 into +0.
        return sums.pair_value(high, where(low == 0, -0.0, low))

    return BlockReducer(fold, sums.add_pairs, finish)


def _extreme(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """Of integer keys that sort as the floats do. NaN wins, and no element at all gives NaN."""
    keys = signed(dtype.itemsize)
    limits, infinity = np.iinfo(keys), np.array(np.inf, dtype).view(keys).item()

    def flipped(bits: Traced) -> Traced:
        key: Traced = bits ^ ((bits >> (limits.bits - 1)) & limits.max)
        return key

    def fold(block: Block, x: Traced) -> State:
        bits, winner = x.view(keys), limits.max if ufunc is np.maximum else limits.min
        return (block.reduce(ufunc, where(bits & limits.max > infinity, winner, flipped(bits))),)

    return BlockReducer(
        fold, lambda p, q: [ufunc(p[0], q[0])], lambda state: flipped(state[0]).view(result)
    )


#: Where a float reduction's own reducer would lose -0, or do three times the work.
_FOR_FLOATS: dict[str, Callable[[DType, DType], BlockReducer]] = {
    "sum": _sum,
    "min": functools.partial(_extreme, np.minimum),
    "max": functools.partial(_extreme, np.maximum),
}


@functools.cache
def builtin_running(
    name: str, dtype: DType, result: DType, is_masked: bool, has_initial: bool, is_exclusive: bool
) -> Nodes:
    """Its arguments are the mask and the element, then perhaps one more of each to start from."""
    is_special = name in _FOR_FLOATS and is_float(result)
    reducer = (
        _FOR_FLOATS[name](dtype, result) if is_special else builtin_reducer(name, dtype, result)
    )

    def lift(selected: Traced, x: Traced) -> Sequence[Traced]:
        return reducer.fold(SingleElement(selected), x)

    mask, x, *initial = arguments_of(ConstantTrace(), (dtype, BOOL, dtype))
    start = lift(*initial) if has_initial else None
    block = Block(mask, is_masked=is_masked)
    state = running_states(reducer, block, [x], lift, start, is_exclusive=is_exclusive)
    return (reducer.finish(state).node,)


@functools.cache
def last_element(dtype: DType) -> Algebra:
    """Takes one element of a scan without storing the others."""

    def later(p: State, q: State) -> State:
        return q

    reducer = BlockReducer(
        lambda block, x: block.fold([block.constant(0, dtype)], [x], later, commutative=False),
        later,
        lambda state: state[0],
        commutative=False,
    )
    return to_algebra(reducer, ConstantTrace(), [dtype], (), is_masked=False)
