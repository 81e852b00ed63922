"""From the results of a graph to the launches that compute them on a GPU."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.dtypes import FLOAT32, FLOAT64
from warpfold.graph.nodes import Node
from warpfold.plan.grid.launch import GridLaunch, Setting, plan_launches
from warpfold.plan.grid.pieces import Window, cut_to_fit, gathered
from warpfold.plan.jobs import Buffer
from warpfold.plan.kernel import takes_states
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass
from warpfold.plan.planner import make_nests
from warpfold.plan.traits import Traits
from warpfold.plan.tuning import Tuning


class PlannedPiece(NamedTuple):
    launches: list[GridLaunch]
    #: What to copy to the device and back. Empty for arrays that live there.
    windows: Mapping[Buffer, Window]


class GridPass(NamedTuple):
    jobs: Pass
    nest: Nest
    pieces: list[PlannedPiece]


class GridPlan(NamedTuple):
    passes: list[GridPass]
    outputs: list[Buffer]

    @property
    def pieces(self) -> list[PlannedPiece]:
        return [piece for planned in self.passes for piece in planned.pieces]

    @property
    def launches(self) -> list[GridLaunch]:
        return [launch for piece in self.pieces for launch in piece.launches]


def make_grid_plan(
    outputs: Sequence[Node],
    traits: Traits,
    tuning: Tuning,
    scalar_slots: Collection[int],
    addresses: Sequence[int] | None,
) -> GridPlan:
    """`addresses` has the low bits of each input's, if they are used in place and not copied."""
    nests, results = make_nests(outputs)
    inputs = {x for _, nest in nests for x in nest.buffers if x.slot is not None}
    scalars = frozenset(x for x in inputs if x.slot in scalar_slots)
    known = {x: addresses[x.slot] for x in inputs if addresses and x.slot is not None}
    widths = _store_widths(tuning, results)

    def pieces(jobs: Pass, nest: Nest) -> list[PlannedPiece]:
        if tuning.combine == "atomic":
            _require_additive(jobs, traits)
        asked = {n: widths[nest.buffers[n]] for n, _ in nest.stores if nest.buffers[n] in widths}
        planned = []
        for part in cut_to_fit(nest, traits.max_buffer_bytes) if addresses is None else [nest]:
            part, windows = gathered(part, scalars) if addresses is None else (part, {})
            stored = {number: asked[number] for number, _ in part.stores if number in asked}
            own = tuning if part.stages and not takes_states(part.stages) else Tuning()
            own = replace(own, store_width=tuple(stored.values()) or None)
            setting = Setting(traits, own, known, scalars, stored)
            planned.append(PlannedPiece(plan_launches(part, setting), windows))
        return planned

    return GridPlan([GridPass(jobs, nest, pieces(jobs, nest)) for jobs, nest in nests], results)


def _store_widths(tuning: Tuning, results: Sequence[Buffer]) -> dict[Buffer, int]:
    widths = tuning.store_widths
    if not isinstance(tuning.store_width, tuple):
        return dict.fromkeys(results, widths[0]) if widths else {}
    if len(widths) != len(results):
        raise ValueError(f"store_width has {len(widths)} widths for {len(results)} results")
    return dict(zip(results, widths, strict=True))


def _require_additive(jobs: Pass, traits: Traits) -> None:
    for job in jobs.stage_of:
        if job.scans:
            raise ValueError("combine='atomic' keeps no order, which a scan needs: use 'ordered'")
        if not job.reduction:
            continue
        name, dtype = job.reduction.name, job.target.buffer.dtype
        if name not in ("sum", "mean", "dot") or dtype not in (FLOAT32, FLOAT64):
            raise ValueError(
                f"combine='atomic' adds float32 and float64 sums and means, and would be wrong "
                f"for this {name} of {dtype}: use combine='ordered'"
            )
        if not traits.has_float64:
            raise ValueError(
                "combine='atomic' adds float64 states, which this device lacks: use 'ordered'"
            )
