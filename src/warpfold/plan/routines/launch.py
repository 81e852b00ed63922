"""From a routine's pass to its kernel and the numbers to call it with, on any device."""

from __future__ import annotations

from collections.abc import Collection

from warpfold.plan.items import ItemLaunch
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule


def launch_routine(
    nest: Nest, schedule: Schedule, scalars: Collection[Buffer] | None = None
) -> ItemLaunch:
    """On a GPU, `scalars` are the inputs that are passed by value."""
    from warpfold.plan.routines import slices, sliding  # Most calls need neither.

    assert nest.routine
    launch = sliding.launch if nest.routine.op.purpose == "window" else slices.launch
    return launch(nest, nest.routine, schedule, scalars)
