"""How the lanes of a subgroup share the elements of a warp matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from warpfold.ir import build
from warpfold.ir.dialects import vector
from warpfold.ir.dialects.gpu.matrices import slot_count, stored_element
from warpfold.ir.types import MatrixType, ScalarType, VectorType, lane_count
from warpfold.ir.value import Value
from warpfold.lower.threads import lane_id, shuffle


@dataclass(frozen=True)
class FragmentLayout:
    """Element e = row * columns + column is in slot e // warp_size of lane e % warp_size.

    A lane's slots make up its fragment. Those past the last element hold anything.
    """

    matrix: MatrixType
    warp_size: int

    @property
    def size(self) -> int:
        return lane_count(self.matrix)

    @property
    def columns(self) -> int:
        return self.matrix.shape[1]

    @property
    def slots(self) -> int:
        return slot_count(self.matrix, self.warp_size)

    @property
    def is_padded(self) -> bool:
        return self.size % self.warp_size != 0

    @property
    def fragment_type(self) -> VectorType:
        return VectorType((self.slots,), stored_element(self.matrix))

    def element_in(self, slot: Value) -> Value:
        """The number of the element that this lane keeps in a slot."""
        return slot * self.warp_size + lane_id()


def tabulate(length: int, element: ScalarType, compute: Callable[[Value], Value]) -> Value:
    """A 1-D vector, made by a loop over its positions."""

    def step(position: Value, carried: list[Value]) -> list[Value]:
        return [build.emit(vector.InsertOp(compute(position), carried[0], position)).result]

    blank = build.constant(0, VectorType((length,), element))
    return build.for_loop(0, length, 1, [blank], step)[0]


def fetch(fragment: Value, element: Value, lowest: Value, span: int, warp_size: int) -> Value:
    """Each lane's choice of an element, from the lane that holds it.

    A shuffle offers the same slot in every lane, so it takes one for each slot that some lane may
    want: `span` of them, from the slot of the element `lowest`. All the lanes must agree on that
    slot. One that asks for an element outside these gets some other.
    """
    holder = element % warp_size

    def read(slot: Value) -> Value:
        return shuffle("idx", build.extract(fragment, slot), holder, warp_size).res

    def read_another(step: Value, carried: list[Value]) -> list[Value]:
        slot = build.apply("arith.minsi", first + step, fragment.shape[0] - 1)
        is_wanted = build.compare("eq", slot, element // warp_size)
        return [build.select(is_wanted, read(slot), carried[0])]

    first = build.apply("arith.minsi", lowest // warp_size, fragment.shape[0] - 1)
    found = read(first)
    return found if span == 1 else build.for_loop(1, span, 1, [found], read_another)[0]


def slots_spanned(lowest: int, distance: int, warp_size: int) -> int:
    """How many slots hold the elements from `lowest` to `lowest + distance`."""
    return (lowest % warp_size + distance) // warp_size + 1
