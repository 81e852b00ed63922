"""The launches of a pass with loops of its own: for groups, order statistics or windows."""

from __future__ import annotations

from collections.abc import Collection

from warpfold.plan.items import ItemLaunch
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule


def launch_own_loops(
    nest: Nest, schedule: Schedule, scalars: Collection[Buffer] | None = None
) -> list[ItemLaunch]:
    """On a GPU, `scalars` are the inputs that are passed by value."""
    # Most calls need none of these.
    from warpfold.plan.keyed.launch import launch_keyed
    from warpfold.plan.keyed.threads import launch_threads
    from warpfold.plan.routines import slices, sliding

    if nest.routine:
        launch = sliding.launch if nest.routine.op.purpose == "window" else slices.launch
        return [launch(nest, nest.routine, schedule, scalars)]
    if scalars is None:
        return [launch_keyed(nest, schedule)]
    return launch_threads(nest, schedule, scalars)
