"""How the arguments of a kernel reach a device, which takes only flat buffers and scalars."""

from __future__ import annotations

from typing import Literal, NamedTuple

from warpfold.ir.types import ScalarType


class Parameter(NamedTuple):
    """One parameter of the lowered kernel.

    By `role`, it is:

    - "buffer": the memory under a memref argument, from its lowest address;
    - "offset", "size", "stride": a number that the memref's type leaves open, counted in elements;
    - "scalar": a scalar argument, or element `axis` of a vector argument in C order;
    - "status": a buffer of one i32, zero at the launch, where a failed assertion leaves its number.
    """

    role: Literal["buffer", "offset", "size", "stride", "scalar", "status"]
    name: str
    #: A buffer's elements as they lie in host memory, or the type that a number is passed as.
    element: ScalarType
    #: Which of the kernel's own arguments it comes from.
    argument: int = 0
    axis: int = 0
    is_written: bool = False
    #: Whether its argument has `llvm.noalias`: the kernel writes its elements through no other.
    is_restricted: bool = False
