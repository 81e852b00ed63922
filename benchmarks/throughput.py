"""Times each workload beside the read ceiling and the peers, and checks every result."""

import argparse
import statistics
import sys
import time
import tracemalloc

import numpy as np
from ceiling import CORES, read_all
from workloads import PEERS, WORKLOADS, reference, warpfold_spellings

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


def ulp_error(result, exact):
    result, exact = np.ravel(result), np.ravel(exact)
    ulp = np.spacing(np.abs(exact).astype(result.dtype)) if result.dtype.kind == "f" else 0.25
    return float(np.max(np.abs(result - exact) / ulp))


def is_roughly_right(results, exact):
    pairs = zip(results, exact, strict=True)
    return all(np.allclose(np.ravel(np.asarray(x)), np.ravel(y), PEER_TOLERANCE) for x, y in pairs)


def extra_memory(call):
    """Peak bytes allocated during a call, less its results."""
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - sum(result.nbytes for result in results)


def measure(workload, peers):
    arrays = workload.arrays()
    exact, allowed = reference(workload, arrays)
    (ours,) = warpfold_spellings(workload, arrays)
    errors = [ulp_error(*pair) for pair in zip(ours(), exact, strict=True)]
    if not all(error <= limit for error, limit in zip(errors, allowed, strict=True)):
        sys.exit(f"{workload.title}: errors of {errors} ulp exceed {allowed}")
    memory = extra_memory(ours) / sum(array.nbytes for array in arrays)
    spellings = [(name, call) for name in peers for call in PEERS[name](workload, arrays)]
    is_right = [is_roughly_right(call(), exact) for _, call in spellings]
    read, own, *others = best_times([lambda: read_all(arrays), ours, *(x for _, x in spellings)])
    times = {}
    for (name, _), seconds, right in zip(spellings, others, is_right, strict=True):
        times[name] = min(times.get(name, (seconds, right)), (seconds, right))
    return read, own, times, max(errors), memory


def run(workloads, peers):
    """Print a Markdown table of milliseconds. Returns whether the targets hold."""
    columns = ["Workload", "Read", "warpfold", *peers, "Of ceiling", "Speed-up", "ulp", "Memory"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    shares, speedups, memories = [], [], []
    for workload in workloads:
        read, own, times, error, memory = measure(workload, peers)
        best_peer = min((seconds for seconds, _ in times.values()), default=float("inf"))
        shares.append(min(read, best_peer) / own)
        speedups.append(best_peer / own)
        memories.append(memory)
        cells = [workload.title, f"{read * 1e3:.1f}", f"{own * 1e3:.1f}"]
        for name in peers:
            seconds, right = times.get(name, (None, True))
            cells.append("-" if seconds is None else f"{seconds * 1e3:.1f}{'' if right else '*'}")
        cells += [f"{shares[-1]:.0%}", f"{speedups[-1]:.2f}", f"{error:.2f}", f"{memory:.1%}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    share, speedup = map(statistics.geometric_mean, (shares, speedups))
    print(
        f"\nGeometric mean: {share:.0%} of the ceiling (target 65%) and {speedup:.2f} times the "
        f"best peer (target 2). Lowest: {min(speedups):.2f} times (target 0.85). "
        f"Most extra memory: {max(memories):.1%} (target under 5%).\n"
    )
    return share >= 0.65 and speedup >= 2 and min(speedups) >= 0.85 and max(memories) < 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="which workloads, counting from 1")
    parser.add_argument("--sizes", choices=["listed", "odd", "both"], default="both")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    listed = [WORKLOADS[number - 1] for number in arguments.numbers] or WORKLOADS
    sets = {"listed": listed, "odd": [workload.odd() for workload in listed]}
    print(f"Milliseconds on {CORES} cores. * marks a result over {PEER_TOLERANCE:.0%} off.\n")
    held = [
        run(x, arguments.peers) for name, x in sets.items() if arguments.sizes in (name, "both")
    ]
    sys.exit(0 if all(held) else "a target was missed")


if __name__ == "__main__":
    main()
