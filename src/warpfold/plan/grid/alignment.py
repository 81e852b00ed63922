"""How many elements of an operand one aligned access can take."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Literal

from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.nest import Axis, Nest

#: The widest load that GPUs have.
ACCESS_BYTES = 16

Along = Literal["m", "k", "km"]


def lowest_bit(number: int, limit: int) -> int:
    """The largest power of two that divides the number, up to the limit."""
    return min(number & -number or limit, limit)


class Widths:
    def __init__(
        self, nest: Nest, addresses: Mapping[Buffer, int], *, is_peeled: bool = False
    ) -> None:
        """`addresses` has the low bits of each buffer that may not be aligned.

        With `is_peeled`, runs along K begin wherever a row of the leading operand is aligned.
        """
        self._nest, self._addresses, self.is_peeled = nest, addresses, is_peeled
        # A count has an operand that it never reads.
        self._streamed = [number for number in nest.streamed if number in nest.used_operands]
        #: The operand with the most elements in one access.
        self.leader = min(self._streamed, key=lambda n: nest.buffers[n].dtype.itemsize, default=0)

    def _starts(self, number: int, axes: Sequence[Axis]) -> list[int]:
        """In elements, the first address and the steps along all other axes than these."""
        nest, buffer = self._nest, self._nest.buffers[number]
        others = (x for x in nest.axes if x.extent > 1 and not any(x is own for own in axes))
        first = nest.offsets[number] + self._addresses.get(buffer, 0)
        return [x // buffer.dtype.itemsize for x in (first, *(y.strides[number] for y in others))]

    def _aligned(self, number: int, *axes: Axis, follows_leader: bool = False) -> int:
        """The alignment, in elements, of every address where these axes begin."""
        starts = self._starts(number, axes)
        if follows_leader:
            starts = list(map(operator.sub, starts, self._starts(self.leader, axes)))
        most = ACCESS_BYTES // self._nest.buffers[number].dtype.itemsize
        return lowest_bit(functools.reduce(operator.or_, starts), most)

    def of(self, number: int, along: Along) -> int:
        """How many elements one access can take: 1 unless they are neighbours in memory."""
        nest, buffer = self._nest, self._nest.buffers[number]
        m, k, size = nest.kept[-1], nest.reduced[-1], buffer.dtype.itemsize
        is_dense = {
            "m": m.strides[number] == size,
            "k": k.strides[number] == size,
            "km": (m.strides[number], k.strides[number]) == (size, size * m.extent),
        }[along]
        if buffer is COORDINATES or not is_dense:
            return 1
        if along == "m":
            return lowest_bit(m.extent, self._aligned(number, m))
        if self.is_peeled:
            return self._aligned(number, k, follows_leader=True) if along == "k" else 1
        aligned = self._aligned(number, k, m) if along == "km" else self._aligned(number, k)
        # Only the very end of K may be ragged.
        return aligned if len(nest.reduced) == 1 else lowest_bit(k.extent, aligned)

    def widest(self, along: Along) -> int:
        """The widest access of any streamed operand."""
        return max((self.of(number, along) for number in self._streamed), default=1)

    def peeled(self) -> Widths | None:
        """If that gives wider accesses, and to every streamed operand."""
        nest, peeled = self._nest, Widths(self._nest, self._addresses, is_peeled=True)
        gains = (peeled.of(n, "k") > self.of(n, "k") for n in self._streamed)
        return peeled if len(nest.reduced) == 1 and self._streamed and all(gains) else None
