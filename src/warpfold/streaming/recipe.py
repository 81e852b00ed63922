"""Finds the reducers that some statistics use, so that their states can be kept between pieces."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from warpfold.compound.times import placeholder
from warpfold.frontends.numpy.table import NUMPY
from warpfold.graph import ops, views
from warpfold.graph.dtypes import DType, Shape
from warpfold.graph.nodes import find
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.states import SharedState, finished
from warpfold.statistics.arguments import Axes
from warpfold.statistics.selection import Selection
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced


class Recipe(NamedTuple):
    """Statistics, as a function of a `Selection`, and the options of that selection."""

    evaluate: Callable[[Selection], Any]
    axis: Axes = None
    keepdims: bool = False
    skipna: bool = False
    min_count: int = 0
    #: How many there are. None if the elements have no labels.
    groups: int | None = None


class DTypes(NamedTuple):
    """The dtypes of the pieces. With a recipe, they fix the format of a state."""

    inputs: tuple[DType, ...]
    weights: DType | None
    #: Whether results are masked arrays, for which a state also counts its elements.
    is_masked: bool = False

    def __str__(self) -> str:
        weights = "" if self.weights is None else f" with {self.weights} weights"
        return "masked " * self.is_masked + " and ".join(map(str, self.inputs)) + weights


class Recorder(Selection):
    """A selection that records the reducers that a recipe uses, alike with or without a mask."""

    def __init__(
        self, recipe: Recipe, inputs: Sequence[Traced], where: Any, weights: Any, *, as_masked: bool
    ) -> None:
        self._as_masked = as_masked
        #: Each reducer that a statistic asked for, with its arguments.
        self.uses: list[tuple[ops.Reduce, Nodes]] = []
        super().__init__(
            inputs,
            recipe.axis,
            recipe.keepdims,
            where,
            skipna=recipe.skipna,
            weights=weights,
            min_count=recipe.min_count,
        )
        self.has_where = True  # A later piece may have one.

    @classmethod
    def without_data(
        cls, recipe: Recipe, trace: Trace, dtypes: DTypes, shape: Shape, *, as_masked: bool = True
    ) -> Self:
        """Makes a selection of dummy elements in this shape, for merging and finishing states."""
        # Any device merges any states, since they hold float64 whatever the data was.
        trace.has_float64 = True
        weights = None if dtypes.weights is None else placeholder(trace, dtypes.weights, shape)
        inputs = [placeholder(trace, dtype, shape) for dtype in dtypes.inputs]
        selection = cls(recipe._replace(axis=()), inputs, True, weights, as_masked=as_masked)
        selection.gives_masked = dtypes.is_masked
        trace.checks.clear()  # The elements were checked when they were folded.
        return selection

    @property
    def has_mask(self) -> bool:
        # Only under a mask does every reducer have a state for no elements.
        return self._as_masked or super().has_mask or super().is_empty

    @property
    def is_empty(self) -> bool:
        return False

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        self.uses.append((op, args))
        return super().results(op, args)

    def selected(self, op: ops.Select, args: Nodes) -> Node:
        raise ValueError(
            f"an Accumulator cannot take a {op.name}, whose state would be all the data: "
            f"call wf.{op.name} on a memory-mapped or a Dask array, which it reads in place"
        )

    def state(self) -> SharedState:
        return SharedState([(op.algebra, args) for op, args in self.uses])

    def fail_if(self, condition: Traced, message: str, error: type[Exception] = ValueError) -> None:
        """Keeps checks of the elements. Checks of a result are left to the `Finisher`."""
        if not find([condition.node], ops.Reduce):
            super().fail_if(condition, message, error)


class Finisher(Recorder):
    """A selection that takes each reducer's results from a stored state, not from elements."""

    #: The fields of each reducer, in the order in which the recipe asks for them.
    states: Iterator[Nodes]
    has_no_elements = False

    @property
    def is_empty(self) -> bool:
        return self.has_no_elements

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        results = finished(op.algebra, next(self.states), args)
        return tuple(views.broadcast_to(x, self.shape) for x in results)

    def fail_if(self, condition: Traced, message: str, error: type[Exception] = ValueError) -> None:
        Selection.fail_if(self, condition, message, error)


class StateFormat(NamedTuple):
    """The fields of a stored state: those that each reducer has under a mask."""

    reducers: list[ops.Reduce]
    state: SharedState
    #: Whether the faster forms, which take no mask, lack some of the fields.
    needs_mask: bool
    #: Equal for two recipes that compute the same, however their functions are named.
    meaning: Hashable


def format_of(recipe: Recipe, dtypes: DTypes) -> StateFormat:
    masked, plain = (
        Recorder.without_data(recipe, Trace(NUMPY), dtypes, (), as_masked=x) for x in (True, False)
    )
    outlines = []
    for recorder in (masked, plain):
        recipe.evaluate(recorder)
        outlines.append(
            [(op.label, [x.dtype for x in op.algebra.block]) for op, _ in recorder.uses]
        )
    meaning = (*masked.uses, *(scalar.tobytes() for scalar in masked.trace.arrays))
    return StateFormat(
        [op for op, _ in masked.uses], masked.state(), outlines[0] != outlines[1], meaning
    )
