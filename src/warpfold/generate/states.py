"""Where an item keeps each tile's state from one block to the next."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.generate import casts
from warpfold.generate.scope import Level, Scope, apply_binary
from warpfold.generate.scratch import Field
from warpfold.graph.nodes import find_leaves, leaf, substitute
from warpfold.ir import build
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Kernel
from warpfold.plan.stages import Stage


class States:
    """One stage's states.

    A field that is the same at every position, such as a count, is *common*. It is kept once and
    merged once for each block, which takes a variance's division out of the loop over tiles.
    """

    def __init__(self, stage: Stage, kernel: Kernel, uniform: Scope) -> None:
        self._stage, self._lanes = stage, kernel.lanes
        self._common = [at for at in range(len(stage.block)) if _is_common(stage, at, uniform)]
        self._own = [at for at in range(len(stage.block)) if at not in self._common]
        self._fields = [
            Field(field, 1 if at in self._common else kernel.capacity, "states")
            for at, field in enumerate(stage.block)
        ]
        self._earlier = [leaf("earlier", stage.block[at].dtype, at) for at in self._common]
        known = {}
        for at, earlier in zip(self._common, self._earlier, strict=True):
            known[leaf("left", earlier.dtype, at)] = earlier
            known[leaf("right", earlier.dtype, at)] = stage.block[at]
            self._store_common(at, build.constant(0, casts.element_type(earlier.dtype)))
        self._combine = substitute(stage.combine, known)

    def load(self, at: int, slot: Value) -> Value:
        if at in self._common:
            return build.broadcast(self._load_common(at), (self._lanes,))
        return self._fields[at].load(slot, self._lanes)

    def load_own(self, slot: Value) -> list[Value]:
        """The fields that are not common."""
        return [self.load(at, slot) for at in self._own]

    def _load_common(self, at: int) -> Value:
        return build.extract(self._fields[at].load(build.as_index(0), 1), 0)

    def _store_common(self, at: int, value: Value) -> None:
        self._fields[at].store(build.as_index(0), build.broadcast(value, (1,)))

    def merge_common(self, block: Scope, is_first: Value) -> None:
        """Merges one block into the common fields. Call it before visiting the block's tiles."""
        block.bind(self._earlier, [self._load_common(at) for at in self._common])
        for at in self._common:
            alone, merged = block.values([self._stage.block[at], self._combine[at]])
            self._store_common(at, build.select(is_first, alone, merged))

    def merge(
        self, block: Scope, state: Sequence[Value], slot: Value, is_first: Value
    ) -> list[Value]:
        """Merges one tile's state for the block, and gives the fields that are not common."""

        def with_earlier_blocks() -> list[Value]:
            earlier = [self.load(at, slot) for at in range(len(state))]
            return apply_binary(block, [self._combine[at] for at in self._own], earlier, state)

        if not self._own:
            return []
        merged = build.if_else(
            is_first, lambda: [state[at] for at in self._own], with_earlier_blocks
        )
        for at, value in zip(self._own, merged, strict=True):
            self._fields[at].store(slot, value)
        return merged


def _is_common(stage: Stage, at: int, uniform: Scope) -> bool:
    used = set(find_leaves([stage.combine[at]], "left", "right").values())
    return used == {at} and uniform.level_of(stage.block[at]) == Level.BLOCK
