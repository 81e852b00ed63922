"""Times medians, quantiles and top-k beside the read ceiling and the peers, and checks them."""

from dataclasses import replace

from contest import run_and_exit, table
from order_workloads import PATTERNED, PATTERNS, PEERS, VARIATIONS, WORKLOADS
from slices import compare, measure, parse_arguments, show


def patterns(workloads, peers):
    peers = [name for name in peers if name in ("numpy", "polars")]
    for workload in workloads:
        rows = table([replace(workload, pattern=x) for x in PATTERNS], peers, measure, "Read")
        times = {name: row.own for name, row in zip(PATTERNS, rows, strict=True)}
        worst = max(times, key=times.get)
        print(f"\nSlowest: {worst}, {times[worst] / times['random']:.1f} times random data.\n")
    return True


def run(workloads, peers):
    workloads = [x.scaled(arguments.scale) for x in workloads]
    if arguments.patterns:
        return patterns(workloads, peers)
    if arguments.variations:
        return show(workloads, peers, "Read")
    return compare(workloads, peers, "Read", mean_target=6, least_target=2, memory_target=0.05)


if __name__ == "__main__":
    arguments = parse_arguments(
        __doc__,
        PEERS,
        patterns="time sorted, constant and other data that can slow a selection",
        variations="time other everyday calls",
    )
    chosen = PATTERNED if arguments.patterns else VARIATIONS if arguments.variations else WORKLOADS
    run_and_exit(run, chosen, arguments)
