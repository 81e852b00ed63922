"""What planning gives: the passes of a call, and the launches of each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from warpfold.graph.dtypes import Shape
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass
from warpfold.plan.schedule import Schedule

Launch = TypeVar("Launch")


class HostView(NamedTuple):
    """The elements of a host buffer that a piece touches, in the order of their device copy."""

    host: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    is_written: bool
    #: Whether it is read too, and so has to be copied both ways.
    is_updated: bool = False


class Piece(NamedTuple):
    """As much of a pass as a device takes at a time."""

    nest: Nest
    #: What each of the nest's device buffers is a copy of. Empty where arrays are used in place.
    copies: Mapping[Buffer, HostView] = {}


class PlannedPass(NamedTuple, Generic[Launch]):
    """A pass, or one band of it."""

    jobs: Pass
    nest: Nest
    #: Each piece with its launches, of which there is one unless K is split.
    pieces: list[tuple[Piece, list[Launch]]]


class Plan(NamedTuple, Generic[Launch]):
    passes: list[PlannedPass[Launch]]
    outputs: list[Buffer]
    schedule: Schedule

    @property
    def pieces(self) -> list[tuple[Piece, list[Launch]]]:
        return [piece for planned in self.passes for piece in planned.pieces]

    @property
    def launches(self) -> list[Launch]:
        return [launch for _, launches in self.pieces for launch in launches]
