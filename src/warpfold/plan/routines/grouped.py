"""Finds order statistics of many groups: a counting sort lines each up to be selected from."""

from __future__ import annotations

import math

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.gathers import along
from warpfold.graph.keys import keys_of, without_keys
from warpfold.graph.nodes import EVERY_ELEMENT, node
from warpfold.graph.ops import Node
from warpfold.plan.routines.bodies import LEAD
from warpfold.plan.routines.steps import array


def selected_by_group(source: Node) -> Node:
    """The result has the axes of q, of the groups, and then the kept ones."""
    plain, (labels,) = without_keys(source), keys_of(source)
    groups = source.expect(ops.Grouped).groups
    op, (mask, x, q, least) = plain.expect(ops.Select), plain.args
    others = [at for at in range(len(op.domain)) if at not in op.axes]
    kept, length = [op.domain[at] for at in others], math.prod(op.domain[at] for at in op.axes)

    def lined_up(operand: Node) -> Node:
        """With the reduced axes as one, in front."""
        own = (1,) * (len(op.domain) - len(operand.shape)) + operand.shape
        whole = tuple(op.domain[at] if at in op.axes else n for at, n in enumerate(own))
        moved = array(views.broadcast_to(operand, whole)).transpose(*op.axes, *others)
        return views.reshape(moved.node, (length, *(own[at] for at in others)))

    positions, starts, lengths = _distributed(lined_up(labels), groups)
    mask, x = (y if y is EVERY_ELEMENT else along(lined_up(y), positions, 0) for y in (mask, x))
    domain = (math.prod(q.shape), groups, LEAD + length, *kept)
    q = views.reshape(q, (domain[0], *[1] * (len(domain) - 1))) if q.shape else q
    routine = ops.Routine(op.name, "select", source.dtype, domain, (2,), 0, op, chunks=groups)
    return node(routine, mask, x, q, least, EVERY_ELEMENT, starts, lengths)


def _distributed(labels: Node, groups: int) -> tuple[Node, Node, Node]:
    """The positions along the first axis by label, and each group's start and length in those."""
    length = labels.shape[0]
    count = groups + 1 + LEAD + length
    dtype = INT32 if count < 2**31 else INT64
    routine = ops.Routine("sort by key", "distribute", dtype, (count, *labels.shape), (1,), 0)
    words = array(node(routine, labels))
    # The limits hold even if another thread writes the labels meanwhile.
    positions = np.minimum(np.maximum(words[groups + 1 :, 0], 0), length - 1)
    ends = np.minimum(words[: groups + 1], LEAD + length)
    return positions.node, ends[:-1].node, np.maximum(ends[1:] - ends[:-1], 0).node
