"""Runs a fused function up to its last kernels, and notes what it did on which line."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import recording, running
from warpfold.fusing.recording import Translate, parts_of
from warpfold.fusing.rewriting import users_frames
from warpfold.fusing.standins import Keywords, map_arguments
from warpfold.fusing.step import Step
from warpfold.fusing.trust import is_installed
from warpfold.graph.nodes import postorder
from warpfold.graph.ops import Node
from warpfold.staging.staged import Staged
from warpfold.tracing.errors import TraceError
from warpfold.tracing.labels import Labels
from warpfold.tracing.traced import Traced


class Line(NamedTuple):
    path: str
    number: int
    function: str


class _Finished(BaseException):
    """Stops the call before its last kernels."""


class Rehearsal:
    """Kernels whose values Python needs do run. Writes to arguments go to copies."""

    def __init__(
        self, function: Any, args: Sequence[Any], keywords: Keywords, **options: Any
    ) -> None:
        #: Each run of kernels, with the line that recorded each of its nodes.
        self.runs: list[tuple[Staged, dict[Node, Line]]] = []
        self.refusals: dict[Line, dict[str, str]] = {}
        self.demands: set[Line] = set()
        #: What the plain function reads and writes in the recorded steps, and in the others.
        self.recorded_bytes = self.library_bytes = 0
        self._lines: dict[Node, Line] = {}
        self._originals: list[Any] = []
        self._is_finishing = False
        self._line = Line("", 0, "")
        self._session = session = running.new_session(function, args, keywords, **options)
        session.observer, session.recording.run = self, self._run
        given = (x for x in (*args, *keywords.values()) if session.dialect_of(x))
        copies = {id(x): session.dialect_of(x).for_rehearsal(x) for x in given}
        args = [copies.get(id(x), x) for x in args]
        keywords = {name: copies.get(id(x), x) for name, x in keywords.items()}
        with contextlib.ExitStack() as self._undoing, contextlib.suppress(_Finished):
            running.run(session, function, args, keywords)
        session.observer, session.recording.run = None, recording.run

    def _here(self) -> Line:
        """The innermost line of the user's own, and else the outermost that is followed."""
        for frame in users_frames():
            code = frame.f_code
            name = code.co_qualname.partition(".<locals>.<")[0].rpartition("<locals>.")[2]
            self._line = Line(code.co_filename, frame.f_lineno, name)
            if not is_installed(code):
                break
        return self._line

    def _run(self, staged: Staged, translate: Translate) -> Any:
        self.runs.append(
            (staged, dict(zip(translate(list(self._lines)), self._lines.values(), strict=True)))
        )
        if self._is_finishing and self._session.recording.is_computing_all:
            self._session.recording.run = recording.run
            raise _Finished
        return recording.run(staged, translate)

    def recorded(self, step: Step, results: Any) -> None:
        line, made = self._here(), list[Any]()
        map_arguments(
            made.append, (Traced, Filtered), (results, [step.inners[x._cell] for x in step.targets])
        )
        roots = [part.node for x in made for part in parts_of(x)]
        for source in postorder(roots, lambda x: () if x in self._lines else x.args):
            self._lines.setdefault(source, line)
        if step.targets or not step.base_of(results):
            self.recorded_bytes += _bytes_of([*step.inners.values(), *made[:1]])

    def left_to_library(self, refusal: TraceError, operands: Any, result: Any) -> None:
        self.refusals.setdefault(self._here(), {})[refusal.operation] = refusal.remedy
        arrays: list[Any] = []
        map_arguments(arrays.append, np.ndarray, (operands, result))
        self.library_bytes += sum(x.nbytes for x in arrays)

    def demanded(self) -> None:
        self.demands.add(self._here())

    def exposing(self) -> None:
        if not self._originals:
            cells = [x._cell for x in self._session.arguments.values()]
            self._originals = [cell.value for cell in cells]  # The session knows them by their ids.
            for cell in cells:
                if isinstance(cell.value, np.ndarray) and cell.value.flags.writeable:
                    cell.value = cell.value.copy("K")

    def undo_later(self, undo: Callable[[], Any]) -> None:
        self._undoing.callback(undo)

    def finishing(self) -> None:
        self._is_finishing = True


def _bytes_of(values: Sequence[Any]) -> int:
    arrays = (x.data if type(x) is Filtered else x for x in values)
    known = (x for x in arrays if isinstance(x, Traced) and all(type(n) is int for n in x.shape))
    labels = (x.array for x in values if type(x) is Labels)
    return sum(x.nbytes for x in known) + sum(x.nbytes for x in labels)
