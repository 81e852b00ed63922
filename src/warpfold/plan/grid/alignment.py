"""How many elements of an operand one aligned access can take."""

from __future__ import annotations

from collections.abc import Mapping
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
    def __init__(self, nest: Nest, addresses: Mapping[Buffer, int]) -> None:
        """`addresses` has the low bits of each buffer that may not be aligned."""
        self._nest, self._addresses = nest, addresses

    def _aligned(self, number: int, *axes: Axis) -> int:
        """The alignment, in elements, of every address where these axes begin."""
        nest, buffer = self._nest, self._nest.buffers[number]
        starts = nest.offsets[number] + self._addresses.get(buffer, 0)
        for axis in nest.axes:
            if axis.extent > 1 and not any(axis is own for own in axes):
                starts |= abs(axis.strides[number])
        return max(lowest_bit(starts, ACCESS_BYTES) // buffer.dtype.itemsize, 1)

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
        aligned = self._aligned(number, k, m) if along == "km" else self._aligned(number, k)
        # Only the very end of K may be ragged.
        return aligned if len(nest.reduced) == 1 else lowest_bit(k.extent, aligned)

    def widest(self, along: Along) -> int:
        """The widest access of any streamed operand."""
        return max((self.of(number, along) for number in self._nest.streamed), default=1)
