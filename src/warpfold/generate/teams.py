"""What the lanes of a GPU's subgroup ask of each other when they do one item together."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.dialects import gpu, wf
from warpfold.ir.value import Value
from warpfold.lower.threads import lane_bit, lane_id, shuffle


class Subgroup:
    """All its lanes must reach each of these methods."""

    def __init__(self, width: int) -> None:
        self.width, self.lane, self.own_bit = width, lane_id(), lane_bit(width)

    def read(self, values: Sequence[Value], lane: Value | int) -> list[Value]:
        """Another lane's values. Lanes are numbered in a circle."""
        return [shuffle("idx", x, lane & (self.width - 1), self.width).res for x in values]

    def ballot(self, condition: Value) -> Value:
        return build.emit(wf.BallotOp(condition, self.own_bit.element)).res

    def any(self, condition: Value) -> Value:
        return build.compare("ne", self.ballot(condition), 0)

    def reduced(self, kind: str, value: Value, lanes: int) -> Value:
        """Over each cluster of so many neighbouring lanes."""
        if lanes == 1:
            return value
        return build.emit(gpu.SubgroupReduceOp(value, kind, uniform=True, cluster_size=lanes)).res
