"""Reducers as scans: each element is lifted to a state, combined in order, and finished.

A scan pads vectors with the identity, so its reducer's identity must change no bit of a state.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from warpfold.graph.dtypes import BOOL, DType
from warpfold.graph.ops import Algebra, Nodes
from warpfold.reducers.algebra import Carry
from warpfold.reducers.base import BlockReducer, Factory, arguments_of, to_algebra
from warpfold.reducers.block import Block, SingleElement, State, as_nodes, as_state, trace_combine
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace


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
    nothing = (block.constant(0, x.dtype) for x in elements)
    identity = as_nodes(lift(block.constant(False, BOOL), *nothing))
    carry = Carry(
        start=identity if start is None else as_nodes(start),
        identity=identity,
        term=as_nodes(lift(block.selected, *elements)),
        combine=trace_combine(reducer.combine, block.trace, identity, identity),
        block=as_nodes(reducer.fold(block, *elements)),
        commutative=reducer.commutative,
    )
    return as_state(block.trace, carry.running(is_exclusive=is_exclusive))


@functools.cache
def builtin_running(
    factory: Factory,
    dtype: DType,
    result: DType,
    is_masked: bool,
    has_initial: bool,
    is_exclusive: bool,
) -> Nodes:
    """A scan's result. Its arguments are the mask and the element, then those of any `initial`."""
    reducer = factory(dtype, result)

    def lift(selected: Traced, x: Traced) -> Sequence[Traced]:
        return reducer.fold(SingleElement(selected), x)

    mask, x, *initial = arguments_of(constant_trace(), (dtype, BOOL, dtype))
    start = lift(*initial) if has_initial else None
    block = Block(mask, is_masked=is_masked)
    state = running_states(reducer, block, [x], lift, start, is_exclusive=is_exclusive)
    return (reducer.finish(state).node,)


@functools.cache
def last_element(dtype: DType) -> Algebra:
    """The reducer that keeps the last element, to read one of a scan without storing the rest."""

    def later(p: State, q: State) -> State:
        return q

    reducer = BlockReducer(
        "last",
        lambda block, x: block.fold([block.constant(0, dtype)], [x], later, commutative=False),
        later,
        lambda state: state[0],
        commutative=False,
    )
    return to_algebra(reducer, constant_trace(), [dtype], (), is_masked=False)
