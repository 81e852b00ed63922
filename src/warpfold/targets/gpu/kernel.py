"""What the writer tells a dialect about the kernel that it is writing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from warpfold.ir.types import ScalarType

Space = Literal["global", "shared", "private"]

#: In bytes, of shared and private buffers: enough for any vector or matrix access.
BUFFER_ALIGNMENT = 32


class Scalar(NamedTuple):
    name: str
    element: ScalarType


class ArrayVariable(NamedTuple):
    name: str
    element: ScalarType
    space: Space
    #: In elements. None for an argument, but for the one that holds packed scalars.
    size: int | None = None
    is_written: bool = True
    #: Whether any atomic op addresses it.
    is_atomic: bool = False
    #: Whether other workgroups may read what this one writes, once an atomic has told them to.
    is_coherent: bool = False
    #: The length of the longest vector that is read or written, of which no store writes a part.
    run: int = 1
    is_restricted: bool = False

    @property
    def padded_bytes(self) -> int:
        """Of a shared or private buffer, up to where the next can start."""
        size = (self.size or 1) * self.element.bytes
        return size + -size % BUFFER_ALIGNMENT


class Place(NamedTuple):
    """One element of a buffer."""

    buffer: ArrayVariable
    position: str

    def __str__(self) -> str:
        return f"{self.buffer.name}[{self.position}]"


class Kernel(NamedTuple):
    name: str
    #: Of a workgroup, all along x.
    threads: int
    warp_size: int
    #: In order, with the status buffer last if there is one.
    arguments: list[ArrayVariable | Scalar]
    #: The shared and private ones.
    buffers: list[ArrayVariable]
    #: The names of all the ops in the module, such as "gpu.lane_id".
    operations: frozenset[str]
    #: The shared memory that the matrix unit declares for itself.
    stage_bytes: int = 0

    @property
    def shared_bytes(self) -> int:
        return self.stage_bytes + sum(x.padded_bytes for x in self.buffers if x.space == "shared")

    @property
    def uses_subgroups(self) -> bool:
        return names_subgroups(self.operations)


def names_subgroups(operations: Iterable[str]) -> bool:
    marks = ("gpu.shuffle", "gpu.lane_id", "gpu.subgroup_", "wf.subgroup_", "wf.ballot")
    return any(name.startswith(marks) for name in operations)
