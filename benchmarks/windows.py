"""Times rolling and exponentially weighted windows beside a copy and the peers, and checks them."""

from dataclasses import replace

from contest import PEER_TOLERANCE, run_and_exit
from slices import compare, measure, parse_arguments, show
from window_workloads import PEERS, SHORT, VARIATIONS, WORKLOADS, Rolling

SWEPT = ("mean", "std", "max", "median")


def sweep(scale):
    series = [Rolling(*SHORT, names=(name,)).scaled(scale) for name in SWEPT]
    (length,) = series[0].shape
    print(f"Nanoseconds an element of {length:,} float64: warpfold (bottleneck).")
    print(f"* marks a result over {PEER_TOLERANCE:.0%} off.\n")
    print(f"| Window | {' | '.join(SWEPT)} |\n|{'---|' * (len(SWEPT) + 1)}")
    for window in (x for x in (2, 10, 100, 1000, 10**4, 10**5, 10**6) if x <= length):
        cells = []
        for workload in series:
            row = measure(replace(workload, count=window), ["bottleneck"])
            peer, right = row.peers["bottleneck"]
            own, peer = row.own / length * 1e9, peer / length * 1e9
            cells.append(f"{own:.1f} ({peer:.1f}{'' if right else '*'})")
        print(f"| {window:,} | {' | '.join(cells)} |", flush=True)


def run(workloads, peers):
    workloads = [x.scaled(arguments.scale) for x in workloads]
    if arguments.variations:
        return show(workloads, peers, "Copy")
    return compare(workloads, peers, "Copy", mean_target=2.5, least_target=1)


if __name__ == "__main__":
    arguments = parse_arguments(
        __doc__,
        PEERS,
        sweep="time windows from 2 to a million",
        variations="time other everyday calls",
    )
    if arguments.sweep:
        sweep(arguments.scale)
    else:
        run_and_exit(run, VARIATIONS if arguments.variations else WORKLOADS, arguments)
