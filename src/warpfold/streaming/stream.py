"""The states of pieces that follow one another, kept so that rounding errors stay small."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from warpfold.streaming.states import States, StoredState, require_same_inputs

# A run waits until it has this share of the pieces of the run before it, and then merges with it.
# Merging each piece into one total would round that total once for each piece, which logsumexp
# cannot afford. This way 100,000 pieces need 6 states at most, and still one merge for each.
_RATIO = 8


class Run(NamedTuple):
    """The merged state of consecutive pieces, with indices from the start of the stream."""

    pieces: int
    state: StoredState


class Stream(NamedTuple):
    """The pieces so far, as a few runs. It is immutable, so a step that fails loses nothing."""

    states: States
    #: Earliest first. A run of no elements is only ever alone, and stands for a shape and dtypes.
    runs: tuple[Run, ...] = ()
    length: int = 0

    def fold(
        self, inputs: Sequence[Any], where: Any = True, weights: Any = None, by: Any = None
    ) -> Run:
        """Folds a piece to a run, in the dtypes of the stream's elements if it has any."""
        dtypes = self.runs[0].state.dtypes if self.length else None
        return Run(1, self.states.fold(inputs, where, weights, by, dtypes))

    def followed_by(self, run: Run, what: str = "this piece") -> Stream:
        """Appends a run whose indices count from its own start. `what` names it in errors."""
        pieces, state = run
        if self.runs:
            self._require_fit(state, what)
        if not self.length:
            keeps_own = self.runs and not state.length
            return self if keeps_own else Stream(self.states, (run,), state.length)
        if not state.length:
            return self
        length = self.length + state.length
        state = self.states.placed(state, (state.length,), (self.length,), (length,))
        runs = list(self.runs)
        while runs and runs[-1].pieces < _RATIO * pieces:
            earlier = runs.pop()
            pieces, state = earlier.pieces + pieces, self.states.merge(earlier.state, state)
        return Stream(self.states, (*runs, Run(pieces, state)), length)

    def _require_fit(self, later: StoredState, what: str) -> None:
        earlier = self.runs[0].state
        if earlier.shape != later.shape:
            raise ValueError(
                f"the shapes differ: the earlier pieces reduce to shape {earlier.shape}, "
                f"and {what} to shape {later.shape}"
            )
        if self.length and later.length and earlier.dtypes != later.dtypes:
            require_same_inputs(earlier.dtypes, later.dtypes, what)
            raise TypeError(
                f"the dtypes differ: the earlier pieces were {earlier.dtypes}, "
                f"and {what} has {later.dtypes}"
            )

    def whole(self) -> Run:
        """Merges all the runs into one. The stream must have at least one."""
        states = [run.state for run in reversed(self.runs)]
        state = functools.reduce(lambda later, earlier: self.states.merge(earlier, later), states)
        return Run(sum(run.pieces for run in self.runs), state)

    def result(self) -> Any:
        return self.states.finish(self.whole().state)
