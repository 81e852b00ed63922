"""The launches that fill a table on a GPU, where each thread or each team is an item."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from warpfold.plan.items import ItemLaunch
from warpfold.plan.jobs import Buffer
from warpfold.plan.keyed.kernel import Phase, Teams, Threads
from warpfold.plan.keyed.launch import launch_keyed
from warpfold.plan.keyed.methods import fills_team, has_peers, needs_index
from warpfold.plan.nest import Nest, ceil_power_of_two, moves
from warpfold.plan.schedule import Schedule


def launch_threads(nest: Nest, schedule: Schedule, scalars: Collection[Buffer]) -> list[ItemLaunch]:
    assert nest.keyed and nest.table
    keyed, keying, table = nest.keyed, nest.keyed.keying, nest.table
    nest = replace(nest, commutative=keying.commutative).simplified()
    # A block of a range counts its elements' positions in as few as 16 bits.
    is_cyclic = keying.commutative and not (keyed.groups is None and needs_index(keying))
    has_columns = nest.has_columns or not nest.reduced

    def launch(phase: Phase, own: Nest = nest) -> ItemLaunch:
        threads = Threads(phase, has_columns, is_cyclic, table.is_resumed)
        if keyed.groups is not None and phase != "starts":
            columns = own.kept[-1].extent if own.has_columns else 0
            if has_peers(own.k, columns, schedule):
                return _for_teams(own, threads._replace(has_columns=False), schedule, scalars)
            if fills_team(columns, schedule) and not moves(keyed.keys, own.kept[-1]):
                return _for_teams(own, threads, schedule, scalars)
        made = launch_keyed(own, schedule, scalars)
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


def _for_teams(
    nest: Nest, threads: Threads, schedule: Schedule, scalars: Collection[Buffer]
) -> ItemLaunch:
    """A team works on a copy of its table in shared memory, if that fits."""
    assert nest.keyed and nest.table
    columns, width = (nest.kept[-1].extent, schedule.team) if threads.has_columns else (1, 1)
    rows, fields = ceil_power_of_two(nest.table.rows), len(nest.keyed.keying.start)
    shared_rows = rows if 8 * rows * fields * width <= schedule.team_table_bytes else 0
    # A table in shared memory has one owner. For a larger one, owners make up for few chunks.
    wanted = 1 if shared_rows else schedule.teams * width
    made = launch_keyed(nest, schedule._replace(keyed_items=wanted), scalars)
    # Where teams share out the groups, most tiles have nothing to load for any one of them.
    depth = schedule.team_tiles if made.sizes.owners == 1 else 1
    if threads.has_columns:
        teams = Teams(schedule.team_tiles // depth, depth, shared_rows, 0)
    else:
        teams = Teams(schedule.team_tiles, depth, shared_rows, (made.sizes.owned - 1).bit_length())
    kernel = made.kernel._replace(
        body=made.kernel.body._replace(threads=threads._replace(teams=teams)),
        team=schedule.team,
        shared_words=shared_rows * fields * width,
    )
    items = made.sizes.items // columns * -(-columns // width)
    return made._replace(kernel=kernel, sizes=made.sizes._replace(items=items))
