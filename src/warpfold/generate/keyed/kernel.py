"""Gives a keyed kernel the loops of its method."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.generate.items import Arguments
from warpfold.generate.keyed import columns, lines
from warpfold.generate.keyed.item import Item
from warpfold.generate.keyed.teams import Columns, Peers
from warpfold.generate.keyed.threads import Thread
from warpfold.plan.items import ItemKernel
from warpfold.plan.keyed.kernel import Method

_METHODS: dict[Method, Callable[[Item], None]] = {
    "direct": columns.direct,
    "rows": columns.rows,
    "across": columns.across,
    "staged": lines.staged,
    "scattered": lines.scattered,
    "buckets": lines.buckets,
    "along": lines.along,
}


def fill_table(kernel: ItemKernel, arguments: Arguments) -> None:
    if threads := kernel.body.threads:
        kind = Thread if kernel.team == 1 else Columns if threads.has_columns else Peers
        kind(kernel, arguments).run()
    else:
        _METHODS[kernel.body.keyed.method](Item(kernel, arguments))
