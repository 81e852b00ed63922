"""Draws each library's error in a rolling mean and deviation, along a series with one spike."""

import argparse
import statistics
from fractions import Fraction
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from window_workloads import MOMENTS, PEERS, Rolling

LENGTH, WINDOW, SPIKE_AT = 1000, 50, 100
# Errors are drawn no lower than this, since a logarithmic axis has no 0.
FLOOR = 1e-17
# Dashes tell the peers apart where colours do not, and where their lines coincide.
PEER_DASHES = ["--", ":", "-.", (0, (6, 3))]


def relative_errors():
    """For each library, of each statistic, in each full window. NaN stays NaN."""
    workload = Rolling((LENGTH,), (), WINDOW, names=MOMENTS)
    (x,) = workload.arrays()
    x[SPIKE_AT] = 1e15
    windows = [[*map(Fraction, y)] for y in np.lib.stride_tricks.sliding_window_view(x, WINDOW)]
    means, variances = ([*map(f, windows)] for f in (statistics.mean, statistics.variance))

    def error(found, exact, power):
        if not np.isfinite(found):
            return np.nan
        # |found / root - 1|, without rounding the root.
        ratio = Fraction(found) ** power / exact
        return float(abs(ratio - 1)) / (1 + float(ratio) ** 0.5 if power == 2 else 1)

    calls = {"warpfold": workload.ours(x)} | {y: next(workload.peer(y, x)) for y in PEERS}
    return {
        name: [
            [
                error(*pair, power)
                for pair in zip(np.asarray(found)[WINDOW - 1 :], exact, strict=True)
            ]
            for found, exact, power in zip(call(), (means, variances), (1, 2), strict=True)
        ]
        for name, call in calls.items()
    }


def draw(errors, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "warpfold", "font.size": 9})
    # The figure keeps its white ground, so that it reads on a dark page too.
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    # The worst of each ten windows keeps the lines legible and the file small.
    starts = np.arange(0, LENGTH - WINDOW + 1, 10)
    for at, (axes, title) in enumerate(zip(panels, ("mean", "standard deviation"), strict=True)):
        axes.axvspan(SPIKE_AT, SPIKE_AT + WINDOW, color="#e4e4e4", label="1e15 in the window")
        for (name, lines), dashes in zip(errors.items(), ["-", *PEER_DASHES], strict=True):
            worst = np.maximum(np.maximum.reduceat(lines[at], starts), FLOOR)
            axes.semilogy(starts + WINDOW - 1, worst, linestyle=dashes, label=name)
        axes.set(title=f"Rolling {title} of {WINDOW}", xlabel="Position in the series")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Relative error (a gap is NaN)")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", default=Path(__file__).parents[1] / "docs/spike.svg")
    path, errors = parser.parse_args().path, relative_errors()
    draw(errors, path)
    print("Worst relative error after the spike has left the window.\n")
    print("| Library | mean | std |\n|---|---|---|")
    for name, lines in errors.items():
        print(f"| {name} | {' | '.join(f'{np.max(x[SPIKE_AT + 1 :]):.1e}' for x in lines)} |")
