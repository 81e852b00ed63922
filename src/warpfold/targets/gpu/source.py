"""A kernel as text, and all that is needed to launch it."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.lower.parameters import Parameter


class Source(NamedTuple):
    text: str
    #: The kernel's name in the text.
    entry: str
    block: tuple[int, int, int]
    #: In the order that the entry takes them. Where a language passes no scalars, those that are
    #: not buffers are packed in this order, each aligned to its size, in one more buffer.
    parameters: tuple[Parameter, ...]
    #: What went wrong, with its location, if the status buffer comes back holding n + 1.
    assertions: tuple[str, ...] = ()
    #: The shared memory that the launch must give.
    dynamic_shared_bytes: int = 0
