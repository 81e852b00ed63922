"""Lets a temporary take the memory of one that no later launch uses."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence

from warpfold.plan.jobs import Buffer


def shared_places(
    launches: Sequence[Sequence[Buffer]], temporaries: Iterable[Buffer]
) -> dict[Buffer, Buffer]:
    """For each temporary, the largest of those that share its memory.

    Each launch is given as the buffers that it uses.
    """
    wanted = set(temporaries)
    last_use = {x: at for at, buffers in enumerate(launches) for x in buffers if x in wanted}
    # Each group of temporaries shares one place, and its largest comes first.
    groups: dict[Buffer, list[Buffer]] = {}
    free: list[list[Buffer]] = []
    for at, buffers in enumerate(launches):
        used = [x for x in dict.fromkeys(buffers) if x in wanted]
        for buffer in (x for x in used if x not in groups):
            # The smallest place that is large enough, or else the one that has to grow least.
            fitting = bisect.bisect_left(free, buffer.nbytes, key=lambda x: x[0].nbytes)
            group = groups[buffer] = free.pop(min(fitting, len(free) - 1)) if free else []
            group.insert(0 if group and buffer.nbytes > group[0].nbytes else len(group), buffer)
        for buffer in (x for x in used if last_use[x] == at):
            bisect.insort(free, groups[buffer], key=lambda x: x[0].nbytes)
    return {buffer: group[0] for buffer, group in groups.items()}
