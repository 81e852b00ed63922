"""The form that every reducer takes, built-in or a user's, and its tracing into an `Algebra`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from warpfold.graph.dtypes import BOOL, DType
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced
from warpfold.reducers.algebra import Algebra, leaf, leaves
from warpfold.reducers.block import Block, Combine, SingleElement, State


class BlockReducer(NamedTuple):
    """A monoid given by how it folds a block.

    Its identity is the fold of no elements, and its lift the fold of one.
    """

    #: (block, *elements) -> state
    fold: Callable[..., Sequence[Traced]]
    combine: Combine
    #: (state, *parameters) -> a result, or a tuple of them
    finish: Callable[..., Any]
    commutative: bool = True
    #: state -> whether no later element can change it
    is_settled: Callable[[State], Traced] | None = None

    def with_initial(self) -> BlockReducer:
        """This reducer with one more element in front, given as a parameter: NumPy's `initial`."""

        def finish(state: State, initial: Traced, selected: Traced) -> Any:
            start = tuple(self.fold(SingleElement(selected), initial))
            return self.finish(tuple(self.combine(start, state)))

        return self._replace(finish=finish)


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
    state = reducer.fold(Block(mask, is_masked=is_masked), *arguments[: len(elements)])
    block = tuple(field.node for field in state)

    def side(name: str) -> State:
        return tuple(Traced(trace, source) for source in leaves(name, block))

    combine = tuple(field.node for field in reducer.combine(side("left"), side("right")))
    finished = reducer.finish(side("left"), *arguments[len(elements) :])
    results = tuple(x.node for x in (finished if isinstance(finished, tuple) else (finished,)))
    settled = reducer.is_settled(side("left")).node if reducer.is_settled else None
    return Algebra(block, combine, results, reducer.commutative, settled)
