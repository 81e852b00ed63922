"""What the benchmarks of order statistics and of windows share."""

import statistics
import sys
from dataclasses import dataclass, replace

import numpy as np
from ceiling import read_all
from contest import argument_parser, contest, table
from group_workloads import Workload
from groups import ALLOWED_ULP, agrees, worst_error


@dataclass(frozen=True)
class Sliced(Workload):
    """Work along one axis.

    `reference` gives an index into the results, and the exact results there. A peer's method gives
    its spellings, each a call to time.
    """

    count: int = 0
    axis: int = 0
    has_gaps: bool = False
    #: How many times the usual error is allowed.
    slack = 1

    @property
    def title(self):
        axis = f", axis {self.axis}" * (len(self.shape) > 1)
        return f"{super().title}{axis}{', 10% NaN' * self.has_gaps}"

    def scaled(self, share):
        """Fewer slices of the same length, or a shorter series."""
        shape, at = list(self.shape), int(self.axis == 0 and len(self.shape) > 1)
        shape[at] = max(1, int(shape[at] * share))
        return replace(self, shape=tuple(shape))

    def arrays(self):
        random = np.random.default_rng(0)
        if self.dtype == "uint8":
            return [random.integers(0, 256, self.shape, np.uint8)]
        x = random.random(self.shape, self.dtype)
        if self.has_gaps:
            x[random.random(self.shape, np.float32) < 0.1] = np.nan
        return [x]

    def ceiling(self, *arrays):
        return lambda: read_all(arrays)


def measure(workload, peers):
    arrays = workload.arrays()
    sample, exact = workload.reference(*arrays)
    exact, ours = [*map(np.asarray, exact)], workload.ours(*arrays)

    def sampled(results):
        return [np.asarray(x)[sample] for x in results]

    def is_right(results):
        # A peer's indices are not judged, since peers break ties in their own ways.
        pairs = zip(sampled(results), exact, strict=False)
        return all(agrees([x], [y]) for x, y in pairs if y.dtype.kind == "f")

    found = sampled(ours())
    error = worst_error(found, exact)
    if not error <= workload.slack * ALLOWED_ULP[found[0].dtype.name]:
        sys.exit(f"{workload.title}: an error of {error} ulp")
    spellings = [(name, call) for name in peers for call in workload.peer(name, *arrays) or ()]
    return contest(arrays, workload.ceiling(*arrays), ours, spellings, is_right, error)


def compare(workloads, peers, ceiling_title, mean_target, least_target, memory_target=None):
    rows = table(workloads, peers, measure, ceiling_title)
    speedups, memory = [row.speedup for row in rows], max(row.memory for row in rows)
    mean, least = statistics.geometric_mean(speedups), min(speedups)
    note = f" (target under {memory_target:.0%})" if memory_target else ""
    print(
        f"\nGeometric mean: {mean:.2f} times the best peer (target {mean_target}). "
        f"Lowest: {least:.2f} times (target {least_target}). "
        f"Most extra memory: {memory:.1%}{note}.\n"
    )
    return mean >= mean_target and least >= least_target and memory < (memory_target or np.inf)


def show(workloads, peers, ceiling_title):
    """The table alone, for workloads that have no target."""
    table(workloads, peers, measure, ceiling_title)
    print()
    return True


def parse_arguments(description, peers, **modes):
    """`modes` are flags with their help. They run the listed sizes only, unless told otherwise."""
    parser = argument_parser(description, peers)
    parser.add_argument("--scale", type=float, default=1, help="the share of the data to take")
    group = parser.add_mutually_exclusive_group()
    for name, text in modes.items():
        group.add_argument(f"--{name}", action="store_true", help=text)
    if any(getattr(parser.parse_args(), name) for name in modes):
        parser.set_defaults(sizes="listed")
    return parser.parse_args()
