"""The form that every reducer takes, built-in or a user's, and its tracing into an `Algebra`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from warpfold.graph.dtypes import BOOL, DType
from warpfold.graph.nodes import find, find_leaves, leaf, leaves
from warpfold.graph.ops import Algebra, First
from warpfold.reducers.block import (
    Block,
    Combine,
    SingleElement,
    State,
    as_nodes,
    as_state,
    trace_combine,
)
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace


class BlockReducer(NamedTuple):
    """A monoid given by how it folds a block.

    Its identity is the fold of no elements, and its lift the fold of one.
    """

    #: The names of the state's fields, with spaces between. Stored accumulators use them.
    fields: str
    #: (block, *elements) -> state
    fold: Callable[..., Sequence[Traced]]
    combine: Combine
    #: (state, *parameters) -> a result, or a tuple of them
    finish: Callable[..., Any]
    commutative: bool = True
    #: state -> whether no later element can change it
    is_final: Callable[[State], Traced] | None = None
    #: (block, state, *elements) -> whether a later block may change the state
    screen: Callable[..., Traced] | None = None
    #: (block, state, *elements) -> as in `Algebra`
    step: Callable[..., Sequence[Traced]] | None = None

    def with_initial(self) -> BlockReducer:
        """This reducer with one more element in front, given as a parameter: NumPy's `initial`."""

        def finish(state: State, initial: Traced, selected: Traced) -> Any:
            start = tuple(self.fold(SingleElement(selected), initial))
            return self.finish(tuple(self.combine(start, state)))

        return self._replace(finish=finish)


#: Makes a built-in reducer for the dtypes of its first element and of its result.
Factory = Callable[[DType, DType], BlockReducer]
_MASKED_FORMS: dict[Algebra, Callable[[], Algebra]] = {}


def arguments_of(trace: Trace, dtypes: Sequence[DType]) -> list[Traced]:
    """The mask, then one of each dtype."""
    return [Traced(trace, leaf("argument", x, number)) for number, x in enumerate((BOOL, *dtypes))]


def to_algebra(
    reducer: BlockReducer,
    trace: Trace,
    elements: Sequence[DType],
    parameters: Sequence[DType],
    *,
    is_masked: bool,
) -> Algebra:
    """Trace a reducer. The algebra's arguments are the mask, the elements and the parameters."""
    mask, *arguments = arguments_of(trace, (*elements, *parameters))
    whole, each = Block(mask, is_masked=is_masked), arguments[: len(elements)]
    block = as_nodes(reducer.fold(whole, *each))
    left = as_state(trace, leaves("left", block))
    combine = trace_combine(reducer.combine, trace, block, block)
    finished = reducer.finish(left, *arguments[len(elements) :])
    results = as_nodes(finished if isinstance(finished, tuple) else (finished,))
    is_final = reducer.is_final(left).node if reducer.is_final else None
    names = tuple(reducer.fields.split())
    so_far = as_state(trace, leaves("state", block))
    screen = reducer.screen(whole, so_far, *each).node if reducer.screen else None
    single = SingleElement(whole.selected)
    step = as_nodes(reducer.step(single, left, *each)) if reducer.step else ()
    return Algebra(block, combine, results, reducer.commutative, is_final, names, screen, step)


@functools.cache
def builtin_algebra(
    factory: Factory,
    elements: tuple[DType, ...],
    parameters: tuple[DType, ...],
    result: DType,
    is_masked: bool,
    has_initial: bool,
) -> Algebra:
    """With `has_initial`, the parameters are the initial value and whether it is selected."""
    reducer = factory(elements[0], result)
    if has_initial:
        reducer = reducer.with_initial()
    trace = functools.partial(to_algebra, reducer, constant_trace(), elements, parameters)
    algebra = trace(is_masked=is_masked)
    _MASKED_FORMS[algebra] = functools.cache(functools.partial(trace, is_masked=True))
    return algebra


def masked_form(algebra: Algebra) -> Algebra | None:
    """The same reducer, for blocks in which any element may be missing. None if it is not known."""
    if algebra in _MASKED_FORMS:
        return _MASKED_FORMS[algebra]()
    # Only these can take it for granted that an element is there.
    block = algebra.block
    return (
        None if find(block, First) or find_leaves(block, "block_size", "block_start") else algebra
    )
