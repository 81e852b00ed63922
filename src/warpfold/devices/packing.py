"""Which of a launch's buffers share one, on a device that binds few, and where they lie in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.lower.parameters import Parameter


class Packing:
    """The layout of `lower.emulation.packing`. The smallest go in, since they are copied."""

    def __init__(
        self, buffers: Sequence[tuple[Any, Parameter]], most: int, *, has_long_atomics: bool
    ) -> None:
        """`buffers` pairs each parameter with its memory, whose `size` is a multiple of 16."""
        # Two words of the shared buffer cannot change as one.
        last = {x for x, y in buffers if has_long_atomics and y.is_written and y.element.bits == 64}
        memories = sorted((x for x, _ in buffers), key=lambda x: (x in last, x.size))
        members = dict.fromkeys(memories[: len(buffers) - most + 1] if len(buffers) > most else ())
        #: The places of those that are packed, among all the buffers.
        self.numbers = tuple(at for at, (x, _) in enumerate(buffers) if x in members)
        self.written = {x for x, y in buffers if y.is_written and x in members}
        #: The byte at which each packed memory starts.
        self.starts: dict[Any, int] = {}
        self.size = -(-len(self.numbers) // 4) * 16
        for memory in members:
            self.starts[memory] = self.size
            self.size += memory.size
        #: What the shared buffer starts with.
        self.directory = np.array([self.starts[buffers[x][0]] // 4 for x in self.numbers], "u4")
