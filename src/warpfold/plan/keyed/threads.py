"""The launches that fill a table on a GPU, where each thread is an item."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from warpfold.plan.items import ItemLaunch
from warpfold.plan.jobs import Buffer
from warpfold.plan.keyed.kernel import Phase, Threads
from warpfold.plan.keyed.launch import launch_keyed
from warpfold.plan.keyed.methods import needs_index
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule


def launch_threads(nest: Nest, schedule: Schedule, scalars: Collection[Buffer]) -> list[ItemLaunch]:
    assert nest.keyed and nest.table
    keyed, keying, table = nest.keyed, nest.keyed.keying, nest.table
    nest = replace(nest, commutative=keying.commutative).simplified()
    # A block of a range counts its elements' positions in as few as 16 bits.
    is_cyclic = keying.commutative and not (keyed.groups is None and needs_index(keying))
    has_columns = nest.has_columns or not nest.reduced

    def launch(phase: Phase, own: Nest = nest) -> ItemLaunch:
        made = launch_keyed(own, schedule, scalars)
        threads = Threads(phase, has_columns, is_cyclic, table.is_resumed)
        body = made.kernel.body._replace(threads=threads)
        return made._replace(kernel=made.kernel._replace(body=body))

    if not keying.running or table.chunks == 1:
        return [launch("whole")]
    totals = keyed._replace(keying=keying._replace(start=keying.identity, running=None))
    starts = launch("starts")
    sizes = starts.sizes._replace(items=nest.m * table.rows, owned=1, owners=table.rows)
    return [
        launch("totals", replace(nest, keyed=totals)),
        starts._replace(sizes=sizes),
        launch("results"),
    ]
