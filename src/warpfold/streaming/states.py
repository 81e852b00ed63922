"""States as arrays on the host: folds a piece, places it, merges two, finishes one.

Each step is a kernel made from the graphs of `reducers.states`. A state is never changed, so it may
be shared.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.libraries import is_array, lazy_library_of, library_of, without_labels
from warpfold.arrays.resident import as_resident
from warpfold.compound.entering import stacked
from warpfold.compound.times import placeholder
from warpfold.devices.outputs import on_host
from warpfold.graph import ops, views
from warpfold.graph.dtypes import (
    INT64,
    Array,
    DType,
    NotPlain,
    Shape,
    common_float,
    element_dtype,
    is_complex,
    is_float,
    is_time,
    real_of,
)
from warpfold.reducers.states import in_whole
from warpfold.staging.steps import Steps
from warpfold.statistics.grouping import Grouping
from warpfold.streaming.recipe import DTypes, Finisher, Recipe, Recorder, format_of
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.trace import Trace, as_array
from warpfold.tracing.traced import Traced, is_masked


class StoredState(NamedTuple):
    #: Each has the shape of the result.
    fields: tuple[Array, ...]
    dtypes: DTypes
    #: How many elements of each slice it stands for, selected or not.
    length: int

    @property
    def shape(self) -> Shape:
        return tuple(self.fields[0].shape)


class States:
    """The operations on one recipe's states. They run on the device that `wf.options` names."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.format = functools.cache(functools.partial(format_of, recipe))
        self._steps = Steps()

    def fold(
        self,
        inputs: Sequence[Any],
        where: Any = True,
        weights: Any = None,
        by: Any = None,
        dtypes: DTypes | None = None,
    ) -> StoredState:
        """Folds one piece to a state, whose indices count from the piece's own start.

        With `dtypes`, the piece is read as those, and refused if that could change a value.
        """
        arrays, others = [*map(_as_piece, inputs)], {}
        if weights is not None:
            others["weights"] = _as_weights(weights, arrays, dtypes)
        if where is not True:
            others["where"] = _as_mask(where)
        if by is not None:
            others["by"] = _as_piece(by)
        count = len(arrays)

        def record(trace: Trace, given: list[Traced]) -> Any:
            return self._record_fold(
                given[:count], dict(zip(others, given[count:], strict=True)), dtypes
            )

        def names() -> dict[str, Any]:
            return {"piece": arrays[0] if count == 1 else arrays, **others}

        key = ("fold", count, *others, dtypes)
        fields, (own, length) = self._steps.run(key, record, [*arrays, *others.values()], names)
        return StoredState(_as_fields(fields), own, length)

    def _record_fold(
        self, piece: list[Traced], others: dict[str, Traced], dtypes: DTypes | None
    ) -> Any:
        weights, mask, by = others.get("weights"), others.get("where", True), others.get("by")
        own = DTypes(
            tuple(x.dtype for x in piece),
            None if weights is None else weights.dtype,
            any(map(is_masked, piece)),
        )
        given, dtypes = piece if weights is None else [*piece, weights], dtypes or own
        require_same_inputs(dtypes, own, "this piece")
        wanted = (*dtypes.inputs, *([] if dtypes.weights is None else [dtypes.weights]))
        inputs = [_read_as(x, dtype) for x, dtype in zip(given, wanted, strict=True)]
        weights = None if dtypes.weights is None else inputs.pop()
        stored = self.format(dtypes)
        as_masked = stored.needs_mask or by is not None  # A group may have no element here.
        recorder = Recorder(self.recipe, inputs, mask, weights, as_masked=as_masked)
        recorder.gives_masked = dtypes.is_masked
        length = math.prod(recorder.domain[axis] for axis in recorder.axes)
        if length and not all(map(_holds, wanted, (x.dtype for x in given))):
            raise TypeError(
                f"the earlier pieces were {dtypes}, which cannot hold every value of this one's "
                f"{own}: cast it, or start with the wider dtype"
            )
        self.recipe.evaluate(recorder)
        fields = stored.state.fold(recorder.uses)
        if by is not None:
            recipe = self.recipe
            grouping = Grouping(inputs, by, recipe.groups or 0, recipe.axis, recipe.keepdims)
            reductions = [(x.expect(ops.Reduce), x.args) for x in fields]
            fields = tuple(grouping.results(op, args)[op.result] for op, args in reductions)
        return tuple(Traced(recorder.trace, x) for x in fields), (dtypes, length)

    def placed(
        self, state: StoredState, extents: Shape, origin: Shape, whole: Shape
    ) -> StoredState:
        """Makes a state's indices count through all the data, not through its own piece.

        The piece is a box of `extents` at `origin`, in reduced axes of shape `whole`. Placed states
        merge in any order, unless their reducer is ordered.
        """
        places = self.format(state.dtypes).state.indices
        if not places:
            return state

        def record(trace: Trace, given: list[Traced]) -> Any:
            box, *indices = given
            return tuple(in_whole(index, *box) for index in indices), None

        arrays = [np.array((extents, origin, whole), INT64), *(state.fields[at] for at in places)]
        indices, _ = self._steps.run("place", record, arrays)
        moved = dict(zip(places, _as_fields(indices), strict=True))
        fields = tuple([moved.get(at, field) for at, field in enumerate(state.fields)])
        return StoredState(fields, state.dtypes, state.length)

    def merge(self, p: StoredState, q: StoredState) -> StoredState:
        """Merges two states of the same shape and dtypes. `p` holds the earlier elements."""

        def record(trace: Trace, given: list[Traced]) -> Any:
            recorder = Recorder.without_data(self.recipe, trace, p.dtypes, ())
            self.recipe.evaluate(recorder)
            nodes, count = tuple(x.node for x in given), len(p.fields)
            merged = recorder.state().merge(nodes[:count], nodes[count:])
            return tuple(Traced(trace, views.broadcast_to(x, p.shape)) for x in merged), None

        fields, _ = self._steps.run(("merge", p.dtypes), record, [*p.fields, *q.fields])
        return StoredState(_as_fields(fields), p.dtypes, p.length + q.length)

    def finish(self, state: StoredState) -> Any:
        """What the recipe gives, or raises, for the elements of this state."""

        def record(trace: Trace, given: list[Traced]) -> Any:
            finisher = Finisher.without_data(self.recipe, trace, state.dtypes, state.shape)
            places = self.format(state.dtypes).state.places
            finisher.states = (tuple(given[at].node for at in own) for own in places)
            finisher.has_no_elements = not state.length
            return self.recipe.evaluate(finisher), None

        name = ("finish", state.dtypes, not state.length)
        return self._steps.run(name, record, [*state.fields])[0]


def _as_piece(value: Any) -> Any:
    """Turns a piece into an array: a NumPy view where possible, whose steps are cached."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Traced):
        raise cannot_compile(
            "Accumulator.update", "Return the piece from the fused function, and update with that."
        )
    value = without_labels(value)
    if as_resident(value) or lazy_library_of(value):
        return value
    if library := library_of(value):
        return library.unwrap(value)
    try:
        return as_array(value)
    except NotPlain:
        pass
    return stacked(value)


def _as_weights(weights: Any, inputs: list[Any], dtypes: DTypes | None) -> Any:
    """Turns weights into an array.

    A Python number takes the dtype of the earlier weights if that is exact, and otherwise the one
    that `wf.reduce` gives it.
    """
    if type(weights) not in (int, float):
        return _as_piece(weights)
    elements = (
        dtypes.inputs if dtypes else [element_dtype((as_resident(x) or x).dtype) for x in inputs]
    )
    with np.errstate(all="ignore"):
        own = np.array(
            weights, common_float(map(real_of, elements)) if type(weights) is float else None
        )
        earlier = own if dtypes is None or dtypes.weights is None else own.astype(dtypes.weights)
    return earlier if earlier.item() == own.item() else own


def _as_mask(where: Any) -> Any:
    """Turns `where` into an array. As in NumPy, only a list or a scalar is cast to bool."""
    if where is None:
        raise TypeError("where must be an array of bool, or True for every element")
    return _as_piece(where) if is_array(where) else as_array(where).astype(bool)


def _as_fields(results: Sequence[Any]) -> tuple[Array, ...]:
    if type(results[0]) is np.ndarray:
        return tuple(results)
    if lazy := lazy_library_of(results[0]):
        results = lazy.computed(results)
    return tuple(on_host(x) if as_resident(x) else np.asarray(x) for x in results)


def _read_as(piece: Traced, dtype: DType) -> Traced:
    """Casts a piece to the stream's dtype. One that loses values is empty, or is refused later."""
    if is_time(piece.dtype) or is_time(dtype):
        return piece if piece.dtype == dtype else placeholder(piece.trace, dtype, piece.shape)
    return (piece if is_complex(dtype) else piece.real).astype(dtype)


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether `wide` holds every value of `narrow`. NumPy's safe int64 to float64 rounds."""
    if is_time(wide) or is_time(narrow):
        return wide == narrow  # A finer unit has a shorter range.
    part = real_of(wide)
    may_round = is_float(part) and narrow.kind in "iu" and narrow.itemsize >= part.itemsize
    return bool(np.can_cast(narrow, wide)) and not may_round


def require_same_inputs(earlier: DTypes, later: DTypes, what: str) -> None:
    if len(earlier.inputs) != len(later.inputs):
        raise ValueError(
            f"the earlier pieces had {len(earlier.inputs)} array(s) each, "
            f"and {what} has {len(later.inputs)}"
        )
    if (earlier.weights is None) != (later.weights is None):
        had, has = ("no weights", "them") if earlier.weights is None else ("weights", "none")
        raise ValueError(
            f"the earlier pieces had {had}, and {what} has {has}: give weights with all or none"
        )
