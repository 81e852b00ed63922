"""The last steps of planning, for a GPU."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from warpfold.graph.dtypes import FLOAT32, FLOAT64
from warpfold.plan.grid.launch import Setting, plan_launches
from warpfold.plan.grid.pieces import cut_to_fit, gathered
from warpfold.plan.grid.traits import Traits
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.own_loops import launch_own_loops
from warpfold.plan.passes import Pass, PassLoops
from warpfold.plan.plans import Piece
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import takes_states
from warpfold.plan.tuning import Tuning


class Gpu(NamedTuple):
    traits: Traits
    tuning: Tuning
    #: The inputs that are passed by value.
    scalar_slots: tuple[int, ...]
    #: The low bits of each input's address, if inputs are used in place and not copied.
    addresses: tuple[int, ...] | None
    #: Only its numbers for storage, passes and bands apply.
    schedule: Schedule

    def _scalars(self, nest: Nest) -> frozenset[Buffer]:
        return frozenset(x for x in nest.buffers if x.slot in self.scalar_slots)

    def cut_into_pieces(self, loops: PassLoops) -> list[Piece]:
        if self.tuning.combine == "atomic":
            _require_additive(loops.jobs, self.traits)
        if self.addresses is not None:
            return [Piece(loops.nest)]
        nests = cut_to_fit(loops.nest, _operand_limit(loops.nest, self.traits))
        return [gathered(nest, self._scalars(nest)) for nest in nests]

    def split_and_tile(self, piece: Piece, results: Sequence[Buffer]) -> list[Any]:
        if piece.nest.has_own_loops:
            return launch_own_loops(piece.nest, self.schedule, self._scalars(piece.nest))
        (nest, copies), widths = piece, _store_widths(self.tuning, results)
        hosts = [copies[x].host if x in copies else x for x in nest.buffers]
        stored = {
            number: widths[hosts[number]] for number, _ in nest.stores if hosts[number] in widths
        }
        tuning = self.tuning if nest.stages and not takes_states(nest.stages) else Tuning()
        tuning = replace(tuning, store_width=tuple(stored.values()) or None)
        known = {
            x: self.addresses[x.slot] for x in nest.buffers if self.addresses and x.slot is not None
        }
        return plan_launches(nest, Setting(self.traits, tuning, known, self._scalars(nest), stored))


def _operand_limit(nest: Nest, traits: Traits) -> int:
    """Operands past the device's count of buffers share the last, and leave half for states."""
    sharing = sorted(nest.footprints, reverse=True)[traits.max_buffers - 1 :]
    limit = traits.max_buffer_bytes
    return limit // (2 * len(sharing)) if 2 * sum(sharing) > limit else limit


def schedule_for(traits: Traits, usual: Schedule) -> Schedule:
    """A CPU's numbers for passes and bands, for this many processors and for dearer launches."""
    # Half the threads that a processor holds, since a team is a workgroup, and it holds only 32.
    workgroups, threads = 2 * traits.processors, 1024 * traits.processors
    team = traits.warp_size if traits.has_subgroups else 0
    return usual._replace(
        # One workgroup reads such a row in about the time that it takes to launch separate passes.
        cached_row_bytes=usual.cached_row_bytes // 4,
        narrowest_strip=4 * traits.warp_size,
        # Where every processor has rows, a second walk costs no more than a second pass.
        rows_for_every_core=workgroups,
        shared_cache_row_bytes=sys.maxsize,
        least_band_bytes=workgroups * usual.least_band_bytes,
        # An item's chunk of K is a chain of dependent loads, so chunks are many and short.
        keyed_lanes=0,
        keyed_items=threads,
        keyed_columns=1,
        least_keyed_elements=64,
        keyed_elements_per_word=1,
        table_bytes=min(8 * usual.table_bytes, traits.max_buffer_bytes),
        team=team,
        teams=threads // traits.warp_size,
        team_tiles=max(traits.max_slice // 8, 1),
        # With more, a processor would hold too few teams to hide their loads.
        team_table_bytes=traits.shared_bytes // 2,
        # Up to 64 registers of keys in a lane, or 8 of the best, which each insertion moves.
        team_slice_bytes=8 * traits.max_slice * team,
        team_best=traits.max_slice * team // 4,
        # A thread keeps the states of a block of windows in its private memory.
        window_block=32,
        # WebGPU binds too few buffers for a kernel to read many operands, or to store each field.
        most_reduced_operands=usual.most_reduced_operands
        * (traits.max_buffers >= usual.most_operands),
    )


def _store_widths(tuning: Tuning, results: Sequence[Buffer]) -> dict[Buffer, int]:
    widths = tuning.store_widths
    if not isinstance(tuning.store_width, tuple):
        return dict.fromkeys(results, widths[0]) if widths else {}
    return dict(zip(results, widths, strict=True))


def _require_additive(jobs: Pass, traits: Traits) -> None:
    for job in jobs.stage_of:
        if job.scans:
            raise ValueError("combine='atomic' keeps no order, which a scan needs: use 'ordered'")
        if not job.reduction or job.routine:
            continue
        name, dtype = job.reduction.label, job.target.buffer.dtype
        if name not in ("sum", "mean", "dot") or dtype not in (FLOAT32, FLOAT64):
            raise ValueError(
                f"combine='atomic' adds float32 and float64 sums and means, and would be wrong "
                f"for this {name} of {dtype}: use combine='ordered'"
            )
        if not traits.has_float64:
            raise ValueError(
                "combine='atomic' adds float64 states, which this device lacks: use 'ordered'"
            )
