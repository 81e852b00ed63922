"""Times statistics by group, histograms and indexed loads beside the read ceiling and the peers."""

import statistics
import sys
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
from ceiling import read_all
from contest import argument_parser, best_times, contest, run_and_exit, table
from group_workloads import PEERS, WORKLOADS
from throughput import is_roughly_right, ulp_error

import warpfold as wf

ALLOWED_ULP = {"float32": 1, "float64": 8}


def worst_error(results, exact):
    """Over the groups that have elements."""
    errors = [0.0]
    for result, wanted in zip(results, exact, strict=True):
        is_number = ~np.isnan(wanted)
        if np.any(np.isnan(result) == is_number):
            return np.inf
        errors.append(ulp_error(result[is_number], wanted[is_number]))
    return max(errors)


def agrees(results, exact):
    """Peers differ on groups with no element, so those are not judged."""
    taken = ~np.isnan(exact[0])
    found = [np.asarray(x).reshape(taken.shape)[taken] for x in results]
    return is_roughly_right(found, [x[taken] for x in exact])


def measure(workload, peers):
    arrays = workload.arrays()
    exact, ours = [*map(np.asarray, workload.reference(*arrays))], workload.ours(*arrays)
    if not (error := worst_error([*map(np.asarray, ours())], exact)) <= ALLOWED_ULP[workload.dtype]:
        sys.exit(f"{workload.title}: an error of {error} ulp")
    calls = ((name, workload.peer(name, *arrays)) for name in peers)
    spellings = [(name, call) for name, call in calls if call]
    is_right = partial(agrees, exact=exact)
    return contest(arrays, partial(read_all, arrays), ours, spellings, is_right, error)


def compare(workloads, peers):
    speedups = [row.speedup for row in table(workloads, peers, measure, "Read")]
    mean = statistics.geometric_mean(speedups)
    print(
        f"\nGeometric mean: {mean:.2f} times the best peer (target 3). "
        f"Lowest: {min(speedups):.2f} times (target 1).\n"
    )
    return mean >= 3 and min(speedups) >= 1


def growth(workloads):
    print("| Workload | A tenth of the rows | All | Ratio |\n|---|---|---|---|")
    ratios = []
    for workload in workloads:
        calls = [x.ours(*x.arrays()) for x in (workload.scaled(0.1), workload)]
        for call in calls:
            call()  # Compiles it.
        short, long = best_times(calls)
        ratios.append(long / short)
        print(f"| {workload.title} | {short * 1e3:.1f} | {long * 1e3:.1f} | {long / short:.1f} |")
    print(f"\nTen times the rows take at most {max(ratios):.1f} times as long (target 12).\n")
    return max(ratios) <= 12


def scratch(scale):
    """The peak of the memory that a call allocates beside its results, which is its tables."""
    rows, groups = int(2**24 * scale), int(10**7 * scale)
    random = np.random.default_rng(0)
    x, by = random.random(rows), random.integers(0, groups, rows, np.int32)
    print(f"| {groups:,} groups | Threads | Scratch, MB | Bytes a group |\n|---|---|---|---|")
    for names in (["sum"], ["mean", "std", "min", "max"]):
        wf.reduce(x, names, by=by, groups=groups)
        for threads in (1, 16):
            tracemalloc.start()
            with wf.options(threads=threads):
                results = wf.reduce(x, names, by=by, groups=groups)
            size = tracemalloc.get_traced_memory()[1] - sum(y.nbytes for y in results)
            tracemalloc.stop()
            print(f"| {', '.join(names)} | {threads} | {size / 1e6:.0f} | {size / groups:.0f} |")
    print()


def run(workloads, peers, arguments):
    is_listed = workloads[0] in WORKLOADS
    workloads = [x.scaled(arguments.scale) for x in workloads]
    held = [compare(workloads, peers)]
    if is_listed and "skewed" in arguments.extras:
        held.append(compare([replace(x, is_skewed=True) for x in workloads], peers))
    if is_listed and "growth" in arguments.extras:
        held.append(growth(workloads))
    if is_listed and "scratch" in arguments.extras:
        scratch(arguments.scale)
    return all(held)


if __name__ == "__main__":
    extras = ["skewed", "growth", "scratch"]
    parser = argument_parser(__doc__, PEERS)
    parser.add_argument("--extras", nargs="*", choices=extras, default=extras)
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows to take")
    arguments = parser.parse_args()
    run_and_exit(partial(run, arguments=arguments), WORKLOADS, arguments)
