"""Partial states as arrays on the host: fold a piece, place it, merge two, finish one.

These are the states that threads and workgroups merge, and each step is a kernel made from the
same algebra. A state is never changed, so it may be shared.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.api.streaming.layout import (
    DTypes,
    Finisher,
    Layout,
    Recipe,
    Recorder,
    layout_of,
    on_arrays,
)
from warpfold.api.streaming.steps import Steps
from warpfold.devices.outputs import on_host
from warpfold.graph.dtypes import (
    INT64,
    Array,
    DType,
    Shape,
    common_float,
    is_complex,
    is_float,
    numeric,
    real_of,
)
from warpfold.graph.errors import NotPlain, cannot_compile
from warpfold.graph.foreign import as_resident
from warpfold.graph.functions import where as choose
from warpfold.graph.libraries import is_array, lazy_library_of, library_of, without_labels
from warpfold.graph.trace import Trace, as_array
from warpfold.graph.traced import Traced, is_masked
from warpfold.reducers.extremes import NO_INDEX


class State(NamedTuple):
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
        self._layouts: dict[DTypes, Layout] = {}
        self._steps = Steps()

    def layout(self, dtypes: DTypes) -> Layout:
        if (known := self._layouts.get(dtypes)) is None:
            known = self._layouts[dtypes] = layout_of(self.recipe, dtypes)
        return known

    def fold(
        self,
        inputs: Sequence[Any],
        where: Any = True,
        weights: Any = None,
        dtypes: DTypes | None = None,
    ) -> State:
        """The state of one piece, with indices that count from its own start.

        With `dtypes`, the piece is read as those, and refused if that could change a value.
        """
        arrays = [*map(_as_piece, inputs)]
        if weights is not None:
            arrays.append(_as_weights(weights, arrays, dtypes))
        if where is not True:
            arrays.append(_as_mask(where))
        count, is_weighted, has_where = len(inputs), weights is not None, where is not True

        def record(trace: Trace, given: list[Traced]) -> Any:
            mask = given.pop() if has_where else True
            own = DTypes(
                tuple(x.dtype for x in given[:count]),
                given[-1].dtype if is_weighted else None,
                any(map(is_masked, given[:count])),
            )
            return self._record_fold(given, mask, own, dtypes or own)

        def names() -> dict[str, Any]:
            piece = arrays[0] if count == 1 else arrays[:count]
            others = ["weights"] * is_weighted + ["where"] * has_where
            return {"piece": piece, **dict(zip(others, arrays[count:], strict=True))}

        key = ("fold", count, is_weighted, has_where, dtypes)
        fields, (dtypes, length) = self._steps.run(key, record, arrays, names)
        return State(_as_fields(fields), dtypes, length)

    def _record_fold(self, given: list[Traced], mask: Any, own: DTypes, dtypes: DTypes) -> Any:
        require_same_inputs(dtypes, own, "this piece")
        wanted = (*dtypes.inputs, *([] if dtypes.weights is None else [dtypes.weights]))
        # A complex piece that is read as real is empty, or is refused below.
        inputs = [
            (x if is_complex(dtype) else x.real).astype(dtype)
            for x, dtype in zip(given, wanted, strict=True)
        ]
        weights = None if dtypes.weights is None else inputs.pop()
        layout = self.layout(dtypes)
        recorder = Recorder(self.recipe, inputs, mask, weights, as_masked=layout.needs_mask)
        recorder.gives_masked = dtypes.is_masked
        length = math.prod(recorder.domain[axis] for axis in recorder.axes)
        if length and not all(map(_holds, wanted, (x.dtype for x in given))):
            raise TypeError(
                f"the earlier pieces were {dtypes}, which cannot hold every value of this one's "
                f"{own}: cast it, or start with the wider dtype"
            )
        self.recipe.evaluate(recorder)
        fields = (recorder.field(*layout.owner(place)) for place in range(len(layout.dtypes)))
        return tuple(fields), (dtypes, length)

    def placed(self, state: State, extents: Shape, origin: Shape, whole: Shape) -> State:
        """The state of a box at `origin` in reduced axes of shape `whole`, with indices into those.

        Placed states merge in any order, unless their reducer is ordered.
        """
        places = self.layout(state.dtypes).indices
        if not places:
            return state

        def record(trace: Trace, given: list[Traced]) -> Any:
            box, *indices = given
            return tuple(in_whole(index, *box) for index in indices), None

        arrays = [np.array((extents, origin, whole), INT64), *(state.fields[at] for at in places)]
        indices, _ = self._steps.run("place", record, arrays)
        moved = dict(zip(places, _as_fields(indices), strict=True))
        fields = tuple([moved.get(at, field) for at, field in enumerate(state.fields)])
        return State(fields, state.dtypes, state.length)

    def merge(self, p: State, q: State) -> State:
        """`p` holds the earlier elements. The two have one shape and the same dtypes."""

        def record(trace: Trace, given: list[Traced]) -> Any:
            recorder = Recorder.without_data(self.recipe, trace, p.dtypes, ())
            self.recipe.evaluate(recorder)
            nodes, count = tuple(x.node for x in given), len(p.fields)
            sides = {"left": nodes[:count], "right": nodes[count:]}
            merged = on_arrays(recorder.product().combine, sides, p.shape)
            return tuple(Traced(trace, field) for field in merged), None

        fields, _ = self._steps.run(("merge", p.dtypes), record, [*p.fields, *q.fields])
        return State(_as_fields(fields), p.dtypes, p.length + q.length)

    def finish(self, state: State) -> Any:
        """What the recipe gives, or raises, for the elements of this state."""

        def record(trace: Trace, given: list[Traced]) -> Any:
            finisher = Finisher.without_data(self.recipe, trace, state.dtypes, state.shape)
            places = self.layout(state.dtypes).places
            finisher.states = (tuple(given[at].node for at in own) for own in places)
            finisher.has_no_elements = not state.length
            return self.recipe.evaluate(finisher), None

        name = ("finish", state.dtypes, not state.length)
        return self._steps.run(name, record, [*state.fields])[0]


def _as_piece(value: Any) -> Any:
    """Another library's array on the host becomes a NumPy view, so its steps are remembered."""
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
        from warpfold.graph.kinds.entering import stacked
    return stacked(value)


def _as_weights(weights: Any, inputs: list[Any], dtypes: DTypes | None) -> Any:
    """A Python number has the dtype that `wf.reduce` gives it, or the earlier weights' if exact."""
    if type(weights) not in (int, float):
        return _as_piece(weights)
    elements = dtypes.inputs if dtypes else [numeric((as_resident(x) or x).dtype) for x in inputs]
    with np.errstate(all="ignore"):
        own = np.array(
            weights, common_float(map(real_of, elements)) if type(weights) is float else None
        )
        earlier = own if dtypes is None or dtypes.weights is None else own.astype(dtypes.weights)
    return earlier if earlier.item() == own.item() else own


def _as_mask(where: Any) -> Any:
    """As in NumPy, a list or a scalar is converted to bool, but never an array."""
    if where is None:
        raise TypeError("where must be an array of bool, or True for every element")
    return _as_piece(where) if is_array(where) else as_array(where).astype(bool)


def _as_fields(results: Sequence[Any]) -> tuple[Array, ...]:
    if type(results[0]) is np.ndarray:
        return tuple(results)
    if lazy := lazy_library_of(results[0]):
        results = lazy.computed(results)
    return tuple(on_host(x) if as_resident(x) else np.asarray(x) for x in results)


def _holds(wide: DType, narrow: DType) -> bool:
    """NumPy calls int64 to float64 a safe cast, but it rounds."""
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


def in_whole(index: Traced, extents: Any, origin: Any, whole: Any) -> Traced:
    """A flat index within a box, as one within the whole. The rest have a number for each axis."""
    rest, coordinates = index, []
    for axis in range(len(extents) - 1, 0, -1):
        rest, coordinate = divmod(rest, extents[axis])
        coordinates.append(coordinate)
    flat = rest + origin[0]
    for axis, coordinate in enumerate(reversed(coordinates), 1):
        flat = flat * whole[axis] + (coordinate + origin[axis])
    return choose(index == NO_INDEX, index, flat)
