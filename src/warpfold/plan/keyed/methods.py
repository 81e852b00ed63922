"""Chooses how a table of states is filled, and the order of its axes that suits that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph import ops
from warpfold.graph.nodes import find_leaves, walk
from warpfold.graph.ops import Nodes
from warpfold.graph.shapes import squeezed
from warpfold.plan.jobs import COORDINATES, Access
from warpfold.plan.keyed.kernel import Method
from warpfold.plan.schedule import Schedule
from warpfold.reducers.algebra import SHORT_BLOCK

#: The vectors along K in which labels and elements are evaluated.
STAGED_LANES = 16
#: Four copies of a table of so many words stay in the first-level cache.
MOST_COPIED_WORDS = 1024
#: A kernel has buckets for at least so many groups, so that one serves all small numbers.
LEAST_CAPACITY = 128


def needs_index(keying: ops.Keying) -> bool:
    return bool(find_leaves(keying.term, "block_start"))


def fills_team(columns: int, schedule: Schedule) -> bool:
    return 4 * columns > schedule.team > 0


def has_peers(k: int, columns: int, schedule: Schedule) -> bool:
    """Whether a GPU's lanes should lie along K, and not along so many neighbouring positions."""
    is_long = k >= 2 * schedule.team * schedule.team_tiles > 0
    return is_long and not fills_team(columns, schedule)


def choose(
    op: ops.Tabulate, values: Nodes, reads: Sequence[Access], schedule: Schedule
) -> tuple[Method, int | None]:
    """The method, and the axis of the domain that vectors lie across, if there is one."""
    is_ranged, is_plain = op.groups is None, op.keying.block and not needs_index(op.keying)
    long = [at for at, extent in enumerate(op.domain) if extent != 1]
    pitches = {axis: _pitch(reads, place) for place, axis in enumerate(long)}
    keyed = [reads[number] for number in find_leaves(values[: op.key_count], "load").values()]
    columns = [
        axis
        for place, axis in enumerate(long)
        if axis not in op.axes
        and op.domain[axis] >= schedule.keyed_lanes
        and not _pitch(keyed, place)
    ]
    reduced = [axis for axis in long if axis in op.axes]
    if not schedule.has_lanes:
        near = [x for x in columns if not reduced or pitches[x] < pitches[reduced[-1]]]
        return "along" if is_ranged else "direct", min(near, key=pitches.__getitem__, default=None)
    is_long = bool(reduced) and op.domain[reduced[-1]] >= 4 * STAGED_LANES
    if columns:
        across = min(columns, key=pitches.__getitem__)
        if not is_long or pitches[across] < pitches[reduced[-1]]:
            has_blocks = is_plain and len(reduced) == 1
            return "across" if is_ranged else "rows" if has_blocks else "direct", across
    if is_ranged:
        return "along", None
    if not is_long or op.keying.running:
        return "direct", None
    cost = sum(bool(x.args) for x in walk(op.keying.combine))
    is_cached = 8 * op.rows * len(op.keying.start) <= schedule.cached_table_bytes
    if (
        is_plain
        and bucket_depth(op, schedule)
        and not (is_cached and cost <= schedule.quick_combine)
    ):
        return "buckets", None
    return "staged" if is_cached and cost <= schedule.light_combine else "scattered", None


def _pitch(reads: Sequence[Access], place: int) -> int:
    """The bytes that a step along an axis moves, over these operands."""
    return sum(
        abs(read.layout.axes[place][-1][1]) * (8 if read.buffer is COORDINATES else 1)
        for read in reads
    )


def bucket_depth(op: ops.Tabulate, schedule: Schedule) -> int:
    """How many elements of each group can wait. 0 if too few could."""
    arguments = find_leaves(op.keying.block, "argument")
    size = max(op.rows, LEAST_CAPACITY) * max(sum(x.dtype.itemsize for x in arguments), 1)
    # The last blocks of a chunk are folded however empty they are.
    elements = math.prod(squeezed(tuple(op.domain[at] for at in op.axes))) // op.chunks
    most = min(schedule.bucket_bytes // size, elements // (2 * op.rows), schedule.deepest_bucket)
    return 1 << most.bit_length() - 1 if most >= SHORT_BLOCK else 0


def memory_order(op: ops.Tabulate, method: Method, across: int | None) -> list[int]:
    """The table's axes, outermost first. What a vector spans comes last."""
    kept = [at + 3 for at in range(len(op.domain)) if at != across]
    if across is not None:
        return [0, *kept, 1, 2, across + 3]
    if op.groups is None:
        return [0, 1, 2, *kept]
    return [0, *kept, *((2, 1) if method == "buckets" else (1, 2))]
