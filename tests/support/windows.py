"""Each window by itself, as the reference for `wf.rolling`."""

import numpy as np


def by_count(length, window, center=False):
    """The start and the end of each window."""
    starts = np.arange(length) - (window // 2 if center else window - 1)
    return starts.clip(0, length), (starts + window).clip(0, length)


def by_time(times, window, center=False):
    if not center:
        return np.searchsorted(times, times - window, "right"), np.arange(len(times)) + 1
    return [np.searchsorted(2 * times, 2 * times + x, "right") for x in (-window, window)]


def checked_positions(length, count=60):
    spread = np.linspace(0, length - 1, count).astype(int)
    return np.unique(np.r_[spread, spread + 1, 0:4, length - 4 : length].clip(0, length - 1))


def each_window(function, x, edges, axis=-1):
    """`function` of some of the windows, with their axis last. Gives their positions too."""
    x, at = np.moveaxis(x, axis, -1), checked_positions(len(edges[0]))
    results = [function(x[..., edges[0][i] : edges[1][i]]) for i in at]
    return at, np.moveaxis(np.stack(results, -1), -1, axis)


def totals(x, edges, axis=-1):
    """The exact sum of every window of integers."""
    running = np.insert(np.cumsum(x, axis, dtype="i8"), 0, 0, axis)
    return running.take(edges[1], axis) - running.take(edges[0], axis)
