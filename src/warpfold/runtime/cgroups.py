"""The CPU time that Linux grants this process, as `docker run --cpus` and Kubernetes limit it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

_MEMBERSHIPS, _HIERARCHIES = "/proc/self/cgroup", "/sys/fs/cgroup"


@functools.cache
def quota_in_cores() -> int | None:
    """Rounded up. None if there is no limit."""
    quotas = []
    with contextlib.suppress(OSError):
        for paths in _quota_files():
            # No limit is "max" in version 2, and -1 in version 1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join(map(_text, paths)).split())
                if quota > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _quota_files() -> Iterator[list[str]]:
    """Of the process's group and of those above it. A container sees its own group at the top."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            steps = group.split("/")
            for depth in range(1, len(steps) + 1):
                yield [os.path.join(_HIERARCHIES, controllers, *steps[:depth], x) for x in names]


def _text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
