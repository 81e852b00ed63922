"""The CPU time that Linux grants this process, as `docker run --cpus` and Kubernetes limit it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator


@functools.cache
def quota_in_cores(process: str = "/proc/self") -> int | None:
    """Rounded up. The limits of enclosing groups apply too. None if there is no limit."""
    quotas = []
    with contextlib.suppress(OSError, ValueError):
        for folder in _groups(process):
            with contextlib.suppress(OSError, ValueError):
                # No limit is "max" in version 2, and -1 in version 1.
                quota, period = map(int, _quota_and_period(folder))
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _text(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read())


def _quota_and_period(folder: str) -> list[str]:
    try:
        return _text(folder, "cpu.max").split()
    except FileNotFoundError:
        return [_text(folder, "cpu.cfs_quota_us"), _text(folder, "cpu.cfs_period_us")]


def _groups(process: str) -> Iterator[str]:
    """The folder of the process's group, and of each one above it that is mounted."""
    paths = {}
    for line in _text(process, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _text(process, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, settings = source.split()
        if kind in paths and (kind == "cgroup2" or "cpu" in settings.split(",")):
            # A container may see only its own part of the hierarchy.
            root, top = mount.split()[3:5]
            steps = os.path.relpath(paths[kind], root).split("/")
            if ".." not in steps:
                yield from (os.path.join(top, *steps[:n]) for n in range(len(steps) + 1))
