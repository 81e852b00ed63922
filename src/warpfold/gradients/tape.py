"""What a forward call keeps for its backward pass: the inputs it needs, and small statistics.

Everything else is computed again, in registers, so no broadcast is ever stored.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from warpfold.arrays.libraries import Call
from warpfold.frontends.numpy.table import NUMPY
from warpfold.gradients.backward import differentiable, gradients
from warpfold.graph import ops
from warpfold.graph.dtypes import DType, Shape, is_float
from warpfold.graph.nodes import find, node, postorder, substitute, walk
from warpfold.graph.ops import Node
from warpfold.tracing.trace import Trace

# A statistic is kept if it has at most this share of the elements of the largest input or result.
_KEPT_SHARE = 1 / 16


class Tape(NamedTuple):
    """A forward call, as its backward pass needs it.

    The backward pass's slots are the forward call's, then `saved`, then the results' gradients.
    """

    results: tuple[Node, ...]
    slot_count: int
    #: The slots whose gradients are wanted.
    wanted: tuple[int, ...]
    saved: tuple[Node, ...] = ()
    #: Those of `saved` that depend on a wanted slot.
    varying: frozenset[Node] = frozenset()
    #: The forward slots that the backward pass reads. The others need not be kept, and may change.
    read: frozenset[int] = frozenset()


def _input_like(slot: int, like: Node) -> Node:
    return node(ops.Input(slot, like.dtype, like.shape, (0,) * len(like.shape)))


def _derive(tape: Tape, given: Sequence[bool]) -> tuple[Mapping[int, Node], list[Any]]:
    """Traces the backward pass. Gives the gradients, and the scalars for its last slots."""
    first, trace = tape.slot_count + len(tape.saved), Trace(NUMPY)
    seeded = [result for result, is_given in zip(tape.results, given, strict=True) if is_given]
    trace.arrays += [None] * (first + len(seeded))  # type: ignore[list-item]
    seeds = [(result, _input_like(slot, result)) for slot, result in enumerate(seeded, first)]
    return gradients(trace, seeds, tape.wanted), trace.arrays[first + len(seeded) :]


@functools.lru_cache(maxsize=256)
def record(
    results: tuple[Node, ...], slot_count: int, wanted: tuple[int, ...]
) -> dict[tuple[int, ...], Tape]:
    """A tape for each group of results whose gradients reach the same slots, by their places.

    A missing gradient raises now, while the caller's line is known.
    """
    found, reached = differentiable(results, wanted), dict[Node, frozenset[int]]()
    for x in filter(found.__contains__, walk(results)):
        own = [x.op.slot] if isinstance(x.op, ops.Input) else []
        reached[x] = frozenset(own).union(*(reached.get(arg, ()) for arg in x.args))
    groups: dict[frozenset[int], list[int]] = {}
    for place, x in enumerate(results):
        if x in found and is_float(x.dtype):
            groups.setdefault(reached[x], []).append(place)
    return {
        tuple(places): _tape(tuple(results[x] for x in places), slot_count, tuple(sorted(slots)))
        for slots, places in groups.items()
    }


def _tape(results: tuple[Node, ...], slot_count: int, wanted: tuple[int, ...]) -> Tape:
    tape = Tape(results, slot_count, wanted)
    backward, forward = _derive(tape, [True] * len(results))[0].values(), set(walk(results))
    largest = max(
        math.prod(x.shape) for x in forward if isinstance(x.op, ops.Input) or x in results
    )

    # Small statistics of elements that the forward pass has, and the steps that it takes on them.
    small: set[Node] = set()
    for source in walk(backward):
        if isinstance(source.op, ops.Reduce | ops.Grouped):
            is_at_hand = all(x in forward or isinstance(x.op, ops.Constant) for x in source.args)
        elif isinstance(source.op, ops.Select):
            is_at_hand = source in forward
        else:
            is_step = source in forward and isinstance(source.op, ops.Elementwise)
            is_at_hand = is_step and not small.isdisjoint(source.args)
        is_small = math.prod(source.shape) <= max(largest * _KEPT_SHARE, 1)
        # The k best are kept whatever their size, since they are slow to find again.
        if (is_at_hand and is_small) or isinstance(source.op, ops.TopK):
            small.add(source)

    def reached(ends: Collection[Node]) -> Iterator[Node]:
        return postorder(backward, lambda x: () if x in ends else x.args)

    saved = tuple(x for x in reached(small) if x in small)
    varying = frozenset(differentiable(saved, wanted)).intersection(saved)
    inputs = (x.op for x in reached(set(saved) - varying) if isinstance(x.op, ops.Input))
    read = frozenset(op.slot for op in inputs if op.slot < slot_count)
    return tape._replace(saved=saved, varying=varying, read=read)


@functools.lru_cache(maxsize=256)
def _laid_out(
    tape: Tape, given: tuple[bool, ...], layouts: tuple[tuple[DType, Shape], ...], uses_saved: bool
) -> tuple[Mapping[int, Node], list[Any]]:
    found, scalars = _derive(tape, given)
    saved = enumerate(tape.saved, tape.slot_count)
    used = {x: _input_like(slot, x) for slot, x in saved if uses_saved or x not in tape.varying}
    roots = substitute(tuple(found.values()), used)
    inputs = {}
    for source, op in find(roots, ops.Input).items():
        if op.slot < len(layouts):
            dtype, strides = layouts[op.slot]
            inputs[source] = node(op._replace(strides=strides, is_swapped=not dtype.isnative))
    return dict(zip(found, substitute(roots, inputs), strict=True)), scalars


def backward_call(
    tape: Tape, given: Sequence[bool], arrays: Sequence[Any], *, uses_saved: bool
) -> tuple[Call, dict[int, int]]:
    """Makes the backward call, and gives the place of each slot's gradient among its results.

    `given` says which forward results have a gradient. Without `uses_saved` the statistics that
    vary are computed again, and the call can itself be differentiated.
    """
    layouts = tuple([(x.dtype, x.strides) for x in arrays])
    found, scalars = _laid_out(tape, tuple(given), layouts, uses_saved)
    # The two operands of a sum have one gradient, which is stored once.
    places = {x: place for place, x in enumerate(dict.fromkeys(found.values()))}
    return Call(tuple(places), (), [*arrays, *scalars]), {x: places[found[x]] for x in found}
