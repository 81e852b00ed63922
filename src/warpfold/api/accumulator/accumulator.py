"""`wf.Accumulator`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warpfold.api.accumulator import stored
from warpfold.api.accumulator.origin import FROM_NUMPY, Origin, origin_of
from warpfold.api.accumulator.settings import Settings, checked_settings
from warpfold.api.labels import labels_and_count
from warpfold.api.statistics import inputs_of
from warpfold.arrays.libraries import never_compiled_by_torch
from warpfold.locks import fork_safe_lock
from warpfold.reducers.custom import Reducer
from warpfold.statistics.arguments import Axes
from warpfold.streaming.states import StoredState
from warpfold.streaming.stream import Run, Stream

_replacing = fork_safe_lock()


class Accumulator:
    """The result of `wf.reduce` for data that arrives in pieces, or lies with several workers.

    The arguments are those of `wf.reduce`. Pieces count as joined along the first reduced axis,
    so argmin and argmax count from the start of the stream. With `groups`, each piece comes with
    its labels. Results are arrays of the pieces' library, on the host.

    A call that fails changes nothing. An accumulator can be copied, and pickled for any later
    release to load.

    Args:
        statistics: A name that `wf.reduce` knows, a list of them, or a `Reducer`.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        skipna: Whether to leave out positions where an array or the weight is NaN.
        ddof: What var, std and cov subtract from the count.
        min_count: A slice with fewer elements gives NaN, or -1 for argmin and argmax.
        groups: How many groups there are, if pieces come with labels.

    Examples:
        >>> total = wf.Accumulator("sum")
        >>> for piece in np.ones((3, 4)):
        ...     total.update(piece)
        >>> total.result()
        np.float64(12.0)
    """

    __module__ = "warpfold"  # Pickles name it, so it must not follow this file.
    __slots__ = ("__weakref__", "_contents", "_settings")

    def __init__(
        self,
        statistics: str | Sequence[str] | Reducer,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        skipna: bool = False,
        ddof: float = 0,
        min_count: int = 0,
        groups: int | None = None,
    ) -> None:
        self._settings = checked_settings(
            statistics, axis, keepdims, skipna, ddof, min_count, groups
        )
        self._contents = Stream(self._settings.states()), FROM_NUMPY

    @never_compiled_by_torch
    def update(self, piece: Any, *, where: Any = True, weights: Any = None, by: Any = None) -> None:
        """Take in the next piece: an array, or a tuple of them as for `wf.reduce`.

        Its kept axes must be those of the earlier pieces, and its reduced axes may have any
        length. The first piece with elements fixes the dtype: a later one is refused unless that
        dtype holds all of its own. Give `weights` with every piece or with none, and `by`, as for
        `wf.reduce`, if the accumulator has `groups`.

        Args:
            piece: The data.
            where: A mask of the elements to take.
            weights: How often each element occurs, as for `reduce`.
            by: The piece's labels.

        Examples:
            >>> total = wf.Accumulator("sum")
            >>> total.update(np.ones(4))
            >>> total.result()
            np.float64(4.0)
        """
        settings = self._settings
        if settings.groups is not None:
            by = labels_and_count(by, settings.groups)["by"]
        elif by is not None:
            raise TypeError("by needs the number of groups: pass groups= to wf.Accumulator")
        inputs = inputs_of(piece, settings.statistics)
        origin = origin_of(piece, inputs, where, weights, by, settings)
        self._append(self._contents[0].fold(inputs, where, weights, by), origin, "this piece")

    @never_compiled_by_torch
    def merge(self, other: Accumulator) -> None:
        """Take in the pieces of `other`, as if they came next. `other` stays as it is.

        Args:
            other: An accumulator with the same settings.

        Examples:
            >>> ours, theirs = wf.Accumulator("sum"), wf.Accumulator("sum")
            >>> ours.update(np.ones(4))
            >>> theirs.update(np.ones(4))
            >>> ours.merge(theirs)
            >>> ours.result()
            np.float64(8.0)
        """
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"merge takes an Accumulator, not {type(other).__name__}: give data to update"
            )
        theirs, origin = other._contents
        _require_same_settings(self._settings, other._settings, self._contents[0], theirs)
        if theirs.runs:
            self._append(theirs.whole(), origin, "the other accumulator")

    @never_compiled_by_torch
    def result(self) -> Any:
        """What `wf.reduce` gives for the pieces so far. More may follow.

        Examples:
            >>> total = wf.Accumulator("sum")
            >>> total.update(np.ones(4))
            >>> total.result()
            np.float64(4.0)
        """
        stream, origin = self._contents
        if not stream.runs:
            raise ValueError(
                "this accumulator has had no piece, so its result has no shape or dtype: "
                "update it first, if only with an empty piece"
            )
        return origin.wrapped(stream.result(), self._settings)

    def _append(self, run: Run, origin: Origin, what: str) -> None:
        """Appends a run in one assignment, and tries again if another thread got in first."""
        while True:
            before = self._contents
            stream = before[0].followed_by(run, what)
            joined = before[1].joined(origin, self._settings.axis, what)
            if joined.namespace and stream.runs[0].state.dtypes.is_masked:
                raise TypeError(
                    f"with {what}, results would be masked and belong to {joined.namespace}, which "
                    "has no masks: pass x.data with where=~np.ma.getmaskarray(x)"
                )
            with _replacing:
                if self._contents is before:
                    self._contents = stream, joined
                    return

    def __copy__(self) -> Accumulator:
        copy = object.__new__(type(self))
        copy._settings, copy._contents = self._settings, self._contents
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Accumulator:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        return stored.to_plain(self._settings, *self._contents)

    def __setstate__(self, plain: dict[str, Any]) -> None:
        self._settings, stream, origin = stored.from_plain(plain)
        self._contents = stream, origin

    def __repr__(self) -> str:
        statistics, axis, *_, groups = self._settings
        options = f"axis={axis}" + ("" if groups is None else f", groups={groups}")
        return f"<Accumulator of {statistics!r}, {options}: {self._contents[0].length} per slice>"


def _require_same_settings(ours: Settings, theirs: Settings, p: Stream, q: Stream) -> None:
    states = [stream.runs[0].state for stream in (p, q) if stream.runs]
    # The state of a stream with elements, if there is one, has the dtypes that will last.
    state = max(states, key=lambda x: x.length > 0, default=None)
    are_same: dict[str, Callable[[], bool]] = {
        "statistics": lambda: _have_same_statistics(ours, theirs, p, q, state),
        "axis": lambda: _axes(ours, state) == _axes(theirs, state),
    }
    # The groups come first, since the rank that resolves an axis depends on them.
    for name in dict.fromkeys(("groups", *Settings._fields)):
        own, other = getattr(ours, name), getattr(theirs, name)
        if not (are_same[name]() if name in are_same else own == other):
            raise ValueError(
                f"cannot merge accumulators that differ in {name}: "
                f"this one has {own!r}, and the other {other!r}"
            )


def _have_same_statistics(
    ours: Settings, theirs: Settings, p: Stream, q: Stream, state: StoredState | None
) -> bool:
    """Compares statistics. Reducers count by what they compute, not by their functions."""
    if not (isinstance(ours.statistics, Reducer) and isinstance(theirs.statistics, Reducer)):
        return ours.statistics == theirs.statistics
    if ours.statistics is theirs.statistics or state is None:
        return True
    try:
        own, other = (stream.states.format(state.dtypes).meaning for stream in (p, q))
    except (TypeError, ValueError):  # One of them cannot take the other's inputs.
        return False
    return own == other


def _axes(settings: Settings, state: StoredState | None) -> list[int] | None:
    """The reduced axes, sorted. Negative ones are resolved once a state tells the rank."""
    if settings.axis is None:
        return None
    axes = settings.axis if isinstance(settings.axis, tuple) else (settings.axis,)
    dropped = 0 if settings.keepdims else len(axes) - (settings.groups is not None)
    rank = 0 if state is None else len(state.shape) + dropped
    return sorted(axis + rank if axis < 0 else axis for axis in axes)
