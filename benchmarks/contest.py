"""Times warpfold beside a ceiling and its peers, and prints the table."""

import argparse
import sys
import time
import tracemalloc
from typing import NamedTuple

from ceiling import CORES

ROUNDS = 5
# Each turn repeats a call for this long. Its first repetition also outlasts the spinning of the
# previous library's idle threads.
TURN_SECONDS = 0.12
# A peer further than this from the reference is marked, though its time still counts.
PEER_TOLERANCE = 1e-2


def best_times(contenders):
    """The best time of each. They take turns, so that a noisy spell hits them all."""
    best = [float("inf")] * len(contenders)
    for round_ in range(ROUNDS):
        for at, call in enumerate(contenders):
            if round_ >= 2 and best[at] > 2 * TURN_SECONDS:
                continue
            deadline = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < deadline:
                call()
                best[at] = min(best[at], time.perf_counter() - start)
    return best


def extra_memory(call):
    """Peak bytes allocated during a call, less its results."""
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - sum(result.nbytes for result in results)


class Row(NamedTuple):
    """One workload's figures. Times are in seconds."""

    ceiling: float
    own: float
    #: The best time of each peer that has a spelling, and whether that spelling was right.
    peers: dict[str, tuple[float, bool]]
    ulp: float
    #: Extra memory as a share of the input.
    memory: float
    #: The ceiling that also writes the results, where those are large.
    writing_ceiling: float | None = None

    @property
    def best_peer(self):
        return min((seconds for seconds, _ in self.peers.values()), default=float("inf"))

    @property
    def share(self):
        return min(self.ceiling, self.best_peer) / self.own

    @property
    def writing_share(self):
        return min(self.writing_ceiling or self.ceiling, self.best_peer) / self.own

    @property
    def speedup(self):
        return self.best_peer / self.own


def contest(arrays, ceiling, ours, spellings, is_right, ulp, writing_ceiling=None):
    """`spellings` are pairs of a peer's name and a call, whose results `is_right` judges."""
    memory = extra_memory(ours) / sum(array.nbytes for array in arrays)
    verdicts = [is_right(call()) for _, call in spellings]
    ceilings = [ceiling, writing_ceiling] if writing_ceiling else [ceiling]
    times = best_times([*ceilings, ours, *(call for _, call in spellings)])
    (least, *with_writes), (own, *others) = times[: len(ceilings)], times[len(ceilings) :]
    peers = {}
    for (name, _), entry in zip(spellings, zip(others, verdicts, strict=True), strict=True):
        peers[name] = min(peers.get(name, entry), entry)
    return Row(least, own, peers, ulp, memory, *with_writes)


def table(workloads, peers, measure, ceiling_title):
    """Print a Markdown table of milliseconds, a row as soon as it is known. Returns the rows."""
    columns = ["Workload", ceiling_title, "warpfold", *peers]
    columns += ["Of ceiling", "Speed-up", "ulp", "Memory"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    rows = []
    for workload in workloads:
        rows.append(row := measure(workload, peers))
        ceiling, share = f"{row.ceiling * 1e3:.1f}", f"{row.share:.0%}"
        if row.writing_ceiling:
            ceiling += f" ({row.writing_ceiling * 1e3:.1f})"
            share += f" ({row.writing_share:.0%})"
        cells = [workload.title, ceiling, f"{row.own * 1e3:.1f}"]
        for name in peers:
            seconds, right = row.peers.get(name, (None, True))
            cells.append("-" if seconds is None else f"{seconds * 1e3:.1f}{'' if right else '*'}")
        cells += [share, f"{row.speedup:.2f}", f"{row.ulp:.2f}", f"{row.memory:.1%}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return rows


def argument_parser(description, peers):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("numbers", nargs="*", type=int, help="which workloads, counting from 1")
    parser.add_argument("--sizes", choices=["listed", "odd", "both"], default="both")
    parser.add_argument("--peers", nargs="*", choices=peers, default=list(peers))
    return parser


def run_and_exit(run, workloads, arguments):
    """`run` takes workloads and peers, and returns whether its targets hold."""
    listed = [workloads[number - 1] for number in arguments.numbers] or workloads
    sets = {"listed": listed, "odd": [workload.odd() for workload in listed]}
    print(f"Milliseconds on {CORES} cores. * marks a result over {PEER_TOLERANCE:.0%} off.\n")
    held = [
        run(x, arguments.peers) for name, x in sets.items() if arguments.sizes in (name, "both")
    ]
    sys.exit(0 if all(held) else "a target was missed")
