"""Which reducers some statistics use, and where their fields lie in one shared state."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from warpfold.api.arguments import Axes
from warpfold.api.reduction import Selection
from warpfold.graph import views
from warpfold.graph.dtypes import DType, Shape, real_of
from warpfold.graph.nodes import Node, node, walk
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced
from warpfold.reducers.algebra import Algebra, Nodes, Reduction, product


class Recipe(NamedTuple):
    """Statistics, as a function of a `Selection`, and the options of that selection."""

    evaluate: Callable[[Selection], Any]
    axis: Axes = None
    keepdims: bool = False
    skipna: bool = False
    min_count: int = 0


class DTypes(NamedTuple):
    """With a recipe, these fix the layout of a state."""

    inputs: tuple[DType, ...]
    weights: DType | None
    #: Whether results are masked arrays, for which a state also counts its elements.
    is_masked: bool = False

    def __str__(self) -> str:
        weights = "" if self.weights is None else f" with {self.weights} weights"
        return "masked " * self.is_masked + " and ".join(map(str, self.inputs)) + weights


class Use(NamedTuple):
    """A reducer that a statistic asked for. Its first argument is the mask."""

    name: str
    algebra: Algebra
    arguments: Nodes


class Recorder(Selection):
    """Notes the reducers that a recipe uses. The same ones, whether a piece has a mask or not."""

    def __init__(
        self, recipe: Recipe, inputs: Sequence[Traced], where: Any, weights: Any, *, as_masked: bool
    ) -> None:
        self._as_masked = as_masked
        self.uses: list[Use] = []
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
        """A selection whose results have this shape, for work on states alone."""

        def ones(dtype: DType) -> Traced:
            # Not constants, or the fields of two arrays of one dtype would pass for the same.
            one = trace.scalar(1, real_of(dtype))
            return Traced(trace, views.broadcast_to(one, shape)).astype(dtype)

        # Any device merges any states, since they hold float64 whatever the data was.
        trace.has_float64 = True
        weights = None if dtypes.weights is None else ones(dtypes.weights)
        inputs = [ones(dtype) for dtype in dtypes.inputs]
        selection = cls(recipe._replace(axis=()), inputs, True, weights, as_masked=as_masked)
        selection.gives_masked = dtypes.is_masked
        trace.checks.clear()  # The elements were checked when they were folded.
        return selection

    @property
    def is_masked(self) -> bool:
        # Only under a mask does every reducer have a state for no elements.
        return self._as_masked or super().is_masked or super().is_empty

    @property
    def is_empty(self) -> bool:
        return False

    def results(self, name: str, algebra: Algebra, arguments: Sequence[Node]) -> list[Traced]:
        self.uses.append(Use(name, algebra, (self.mask, *arguments)))
        return super().results(name, algebra, arguments)

    def fail_if(self, condition: Traced, message: str) -> None:
        """A check of the elements stays. One of a result waits until there is the whole result."""
        if not any(source.op == "reduce" for source in walk([condition.node])):
            super().fail_if(condition, message)

    def product(self) -> Algebra:
        """All the reducers as one, whose results are the fields of each in turn."""
        return product([(use.algebra.stopping_early(), use.arguments) for use in self.uses])

    def field(self, use: int, number: int) -> Traced:
        """One field of one reducer's state, folded over the selection."""
        chosen = self.uses[use]
        algebra = chosen.algebra.stopping_early()
        reduction = Reduction(chosen.name, algebra, number, self.domain, self.axes)
        dtype = algebra.results[number].dtype
        return Traced(self.trace, node("reduce", chosen.arguments, dtype, self.shape, reduction))


class Finisher(Recorder):
    """Takes each reducer's results from a state that is already there."""

    #: The fields of each reducer, in the order in which the recipe asks for them.
    states: Iterator[Nodes]
    has_no_elements = False

    @property
    def is_empty(self) -> bool:
        return self.has_no_elements

    def results(self, name: str, algebra: Algebra, arguments: Sequence[Node]) -> list[Traced]:
        given = {"left": next(self.states), "argument": (self.mask, *arguments)}
        return [Traced(self.trace, x) for x in on_arrays(algebra.results, given, self.shape)]

    def fail_if(self, condition: Traced, message: str) -> None:
        Selection.fail_if(self, condition, message)


def on_arrays(roots: Nodes, given: dict[str, Nodes], shape: Shape) -> Nodes:
    """Scalar expressions as elementwise ones, with arrays for their leaves of each kind."""
    new: dict[Node, Node] = {}
    for old in walk(roots):
        if old.op in given:
            new[old] = given[old.op][old.attribute]
        elif old.args:
            args = tuple(new[arg] for arg in old.args)
            joint = views.broadcast_shapes([arg.shape for arg in args])
            new[old] = node(old.op, args, old.dtype, joint, old.attribute)
        else:
            new[old] = old
    return tuple(views.broadcast_to(new[root], shape) for root in roots)


class Layout(NamedTuple):
    """A state holds the fields of the masked form of each reducer, and equal fields once."""

    uses: tuple[Use, ...]
    #: For each use, where its fields are.
    places: tuple[tuple[int, ...], ...]
    dtypes: tuple[DType, ...]
    #: The fields that hold an index into the reduced axes.
    indices: tuple[int, ...]
    #: Whether the faster forms, which take no mask, lack some of the fields.
    needs_mask: bool
    #: Equal for two recipes that compute the same, however their functions are named.
    meaning: Hashable

    def owner(self, place: int) -> tuple[int, int]:
        """The first use that has this field, and the field's number there."""
        return next((use, x.index(place)) for use, x in enumerate(self.places) if place in x)


def layout_of(recipe: Recipe, dtypes: DTypes) -> Layout:
    def record(*, as_masked: bool) -> Recorder:
        recorder = Recorder.without_data(recipe, Trace(), dtypes, (), as_masked=as_masked)
        recipe.evaluate(recorder)
        return recorder

    def outline(recorder: Recorder) -> list[Any]:
        return [(use.name, [x.dtype for x in use.algebra.block]) for use in recorder.uses]

    masked = record(as_masked=True)
    whole = masked.product()
    numbers = (result.attribute for result in whole.results)
    return Layout(
        uses=tuple(masked.uses),
        places=tuple(tuple(next(numbers) for _ in use.algebra.block) for use in masked.uses),
        dtypes=tuple(field.dtype for field in whole.block),
        indices=tuple(at for at, field in enumerate(whole.block) if is_index(field)),
        needs_mask=outline(record(as_masked=False)) != outline(masked),
        meaning=(*masked.uses, *(scalar.tobytes() for scalar in masked.trace.arrays)),
    )


def is_index(field: Node) -> bool:
    return any(source.op == "block_start" for source in walk([field]))
