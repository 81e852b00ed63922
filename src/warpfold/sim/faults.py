"""What the simulator reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from warpfold.ir.dialects.gpu.threads import Triple
from warpfold.ir.location import LocatedError, Location

Kind = Literal[
    "race",
    "out-of-bounds",
    "unwritten",
    "divergence",
    "invalid-shuffle",
    "poison",
    "deadlock",
    "other",
]


class Thread(NamedTuple):
    """A thread's id in its workgroup, and the workgroup's in the grid, each as (x, y, z)."""

    thread: Triple
    block: Triple

    def __str__(self) -> str:
        return f"thread {self.thread} of block {self.block}"


class SimulationError(LocatedError):
    """A kernel did something whose outcome a GPU does not define.

    Attributes:
        kind: "race", "out-of-bounds", "unwritten", "divergence", "invalid-shuffle", "poison",
            "deadlock" or "other".
        location: The line at fault.
        threads: The thread at fault, then the other one if there are two. Empty on the host.
        related: The line of a race's earlier access, or of the shuffle or poison that was used.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[0] = gpu.thread_id()
        >>> try:
        ...     example(np.ones(4), block=4)
        ... except gpu.SimulationError as error:
        ...     print(error.kind)
        race
    """

    section = "a-simulator-report"

    def __init__(
        self,
        message: str,
        location: Location | None = None,
        kind: Kind = "other",
        threads: Sequence[Thread] = (),
        related: Location | None = None,
    ) -> None:
        super().__init__(message, location)
        self.kind, self.threads, self.related = kind, tuple(threads), related

    @property
    def description(self) -> str:
        """The fault and its line, then the related line."""
        if not self.related:
            return super().description
        what = {"race": "earlier access", "poison": "poison"}.get(self.kind, "shuffle")
        return f"{super().description}\n{self.related.annotate(f'the {what} is here')}"
