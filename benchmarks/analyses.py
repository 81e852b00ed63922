"""Times scans, full-size results and whole analyses beside the peers, and checks every result."""

import itertools
import statistics
import sys

import numpy as np
from analysis_peers import PEERS
from analysis_workloads import WORKLOADS
from ceiling import copy_to_new, read_all
from contest import PEER_TOLERANCE, argument_parser, contest, run_and_exit, table

import warpfold as wf

# In a result that hangs on a comparison, this share may fall the other way in float32.
FRAGILE_SHARE = 0.01
FLOAT32_ULP = float(np.finfo(np.float32).eps)


def worst_ulp(workload, results, exact):
    """Of each result. A count, an index or a date is either right or infinitely wrong."""
    units = itertools.chain(workload.units, itertools.repeat(0))
    worst = []
    for number, (result, wanted) in enumerate(zip(results, exact, strict=True)):
        result, unit = np.asarray(result).reshape(wanted.shape), next(units)
        if wanted.dtype.kind == "f":
            ulp = np.spacing(np.maximum(np.abs(wanted), unit).astype(np.float32))
            errors = np.abs(result - wanted) / ulp
            errors[np.isnan(result) & np.isnan(wanted)] = 0
        else:
            errors = np.where(result.astype(np.int64) == wanted.astype(np.int64), 0, np.inf)
        if number in workload.fragile:
            errors = np.quantile(errors, 1 - FRAGILE_SHARE, method="lower")
        worst.append(float(errors.max()))
    return worst


def measure(workload, peers):
    arrays = workload.data(*workload.shape)
    exact, fused = workload.exact(arrays), wf.fuse(workload.function)
    errors = worst_ulp(workload, fused(*arrays), exact)
    if not all(error <= workload.allowed_ulp for error in errors):
        sys.exit(f"{workload.title}: errors of {errors} ulp exceed {workload.allowed_ulp}")

    def ceiling():
        read_all(arrays[1:] if workload.full_size else arrays)
        return copy_to_new(arrays[0], workload.full_size) if workload.full_size else None

    def is_right(results):
        return all(x * FLOAT32_ULP <= PEER_TOLERANCE for x in worst_ulp(workload, results, exact))

    spellings = [(name, call) for name in peers for call in PEERS[name](workload, arrays)]
    return contest(arrays, ceiling, lambda: fused(*arrays), spellings, is_right, max(errors))


def run(workloads, peers):
    rows = table(workloads, peers, measure, "Read or copy")
    speedups, memory = [row.speedup for row in rows], max(row.memory for row in rows)
    over_numpy = [
        row.peers["NumPy"][0] / row.own
        for workload, row in zip(workloads, rows, strict=True)
        if workload.is_analysis and "NumPy" in peers
    ]
    speedup = statistics.geometric_mean(speedups)
    print(
        f"\nGeometric mean: {speedup:.2f} times the best peer (target 1.5). "
        f"Lowest: {min(speedups):.2f} times (target 1). "
        f"Most extra memory: {memory:.1%} (target under 10%)."
    )
    if over_numpy:
        print(f"Analyses: {', '.join(f'{x:.1f}' for x in over_numpy)} times NumPy (target 5).")
    print()
    is_fast = speedup >= 1.5 and min(speedups) >= 1 and all(x >= 5 for x in over_numpy)
    return is_fast and memory < 0.1


if __name__ == "__main__":
    parser = argument_parser(__doc__, PEERS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each first axis")
    arguments = parser.parse_args()
    run_and_exit(run, [workload.scaled(arguments.scale) for workload in WORKLOADS], arguments)
