"""Times each workload beside the read ceiling and the peers, and checks every result."""

import statistics
import sys
from functools import partial

import numpy as np
from ceiling import read_all, read_and_write
from contest import PEER_TOLERANCE, argument_parser, contest, run_and_exit, table
from workloads import PEERS, WORKLOADS, reference, warpfold_spellings

# Results over this share of the input get a second ceiling, which writes them too.
LARGE_RESULTS = 0.03


def ulp_error(result, exact):
    result, exact = np.ravel(result), np.ravel(exact)
    ulp = np.spacing(np.abs(exact).astype(result.dtype)) if result.dtype.kind == "f" else 0.25
    return float(np.max(np.abs(result - exact) / ulp))


def is_roughly_right(results, exact):
    pairs = zip(results, exact, strict=True)
    return all(np.allclose(np.ravel(np.asarray(x)), np.ravel(y), PEER_TOLERANCE) for x, y in pairs)


def measure(workload, peers):
    arrays = workload.arrays()
    exact, allowed = reference(workload, arrays)
    (ours,) = warpfold_spellings(workload, arrays)
    errors = [ulp_error(*pair) for pair in zip(ours(), exact, strict=True)]
    if not all(error <= limit for error, limit in zip(errors, allowed, strict=True)):
        sys.exit(f"{workload.title}: errors of {errors} ulp exceed {allowed}")
    spellings = [(name, call) for name in peers for call in PEERS[name](workload, arrays)]
    is_right = partial(is_roughly_right, exact=exact)
    sizes = [result.nbytes for result in ours()]
    are_large = sum(sizes) > LARGE_RESULTS * sum(array.nbytes for array in arrays)
    reading = partial(read_all, arrays)
    writing = partial(read_and_write, arrays, sizes) if are_large else None
    return contest(arrays, reading, ours, spellings, is_right, max(errors), writing)


def run(workloads, peers, chart):
    rows = table(workloads, peers, measure, "Read")
    if chart and workloads[0] in WORKLOADS:  # The odd sizes are not drawn.
        from chart import draw

        draw([workload.title for workload in workloads], rows, chart)
    shares, speedups = [row.share for row in rows], [row.speedup for row in rows]
    memories = [row.memory for row in rows]
    share, speedup = map(statistics.geometric_mean, (shares, speedups))
    writing_share = statistics.geometric_mean(row.writing_share for row in rows)
    print(
        f"\nGeometric mean: {share:.0%} of the ceiling (target 80%) and {speedup:.2f} times the "
        f"best peer (target 2.5). Lowest: {min(speedups):.2f} times (target 0.95). "
        f"Most extra memory: {max(memories):.1%} (target under 5%). "
        f"With large results written too, {writing_share:.0%} of the ceiling.\n"
    )
    return share >= 0.8 and speedup >= 2.5 and min(speedups) >= 0.95 and max(memories) < 0.05


if __name__ == "__main__":
    parser = argument_parser(__doc__, PEERS)
    parser.add_argument("--chart", help="an SVG file to draw the listed sizes in")
    arguments = parser.parse_args()
    run_and_exit(partial(run, chart=arguments.chart), WORKLOADS, arguments)
