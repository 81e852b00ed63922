"""What an atomic promises about the accesses around it, which MLIR's `memref` cannot say."""

from __future__ import annotations

from typing import Any

from warpfold.ir.attributes import Keyword

ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")


class Ordering(Keyword[str]):
    """As in C++. MLIR's tools pass the attribute by, and so take the strongest, its default."""

    def __init__(self) -> None:
        super().__init__(ORDERINGS, key="wf.ordering", default="acq_rel")

    def decode(self, generic: Any) -> Any:
        return generic

    def encode(self, value: Any) -> Any:
        return value
