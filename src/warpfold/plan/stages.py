"""The expressions of a pass, on any device.

They are scalar graphs whose `load` leaves read the pass's operands by number, and whose `state`
leaves are the fields of finished stages.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import node, postorder, substitute
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.algebra import carries_in
from warpfold.reducers.states import is_stored_state

#: An operand's number, and what to write to it.
Store = tuple[int, Node]


class Stage(NamedTuple):
    """One walk over the reduced axes. It may use the states of earlier stages."""

    block: Nodes
    combine: Nodes
    #: Full-size results, written element by element.
    stores: tuple[Store, ...]
    #: As in `Algebra`.
    is_final: Node | None = None
    screen: Node | None = None

    def with_replaced(self, replaced: Mapping[Node, Node]) -> Stage:
        """With other nodes in the place of some in its blocks and stores. It reads every block."""
        values = substitute([value for _, value in self.stores], replaced)
        stores = tuple(zip((number for number, _ in self.stores), values, strict=True))
        return Stage(substitute(self.block, replaced), self.combine, stores)


def state_leaves(stage: int, fields: Nodes) -> Nodes:
    """The leaves through which later expressions read a finished stage's fields."""
    return tuple(node(ops.Leaf("state", x.dtype, at, stage)) for at, x in enumerate(fields))


def _outside_scans(source: Node) -> Nodes:
    return () if isinstance(source.op, ops.Running) else source.args


def sweeps(stage: Stage) -> list[list[Node]]:
    """Groups a stage's folds into sweeps, each needing only the results of earlier ones."""
    depth: dict[Node, int] = {}
    groups: list[list[Node]] = [[]] if stage.stores else []
    for source in postorder(stage.block, _outside_scans):
        depth[source] = max((depth[arg] for arg in _outside_scans(source)), default=0)
        if isinstance(source.op, ops.Fold):
            if depth[source] == len(groups):
                groups.append([])
            groups[depth[source]].append(source)
            depth[source] += 1
    return groups


def carries(stage: Stage) -> list[Node]:
    """The scans that run in a stage, each after those that it uses."""
    return carries_in((*stage.block, *(value for _, value in stage.stores)))


def written_operands(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> set[int]:
    full_size = (store for stage in stages for store in stage.stores)
    return {number for number, _ in (*stores, *full_size)}


def takes_states(stages: tuple[Stage, ...]) -> bool:
    """Whether the pass merges stored states, treating each as a block of its own."""
    return is_stored_state([field for stage in stages for field in stage.block])


def expressions(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> list[Node]:
    """The root of every expression in a kernel."""
    roots = [value for _, value in stores]
    for stage in stages:
        roots += [*stage.block, *stage.combine, *(value for _, value in stage.stores)]
        roots += filter(None, (stage.is_final, stage.screen))
    return roots
