"""What every format provides: arrays that are read a piece at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from warpfold.graph.dtypes import Array, DType, Shape

#: The indices of one piece along each axis, from the outermost axis in the file to the innermost.
Box = tuple[range, ...]
#: Gives the piece that starts at a byte offset.
Load = Callable[[int, DType, Shape], Array]


class BadFile(Exception):
    """A file, or one array in it, cannot be read. The message is the cause."""


@dataclass(frozen=True)
class StoredArray:
    name: str
    shape: Shape
    dtype: str
    #: Gives one piece, or is None if the dtype is not supported. Each piece is contiguous in the
    #: file and follows the one before it, so a format may be a stream.
    read: Callable[[Box], Array] | None
    #: If true, the file holds the transpose, and boxes and pieces are those of the transpose.
    is_fortran: bool = False
    #: Maps all of it, as the file holds it. None if kernels could not read that in place.
    whole: Callable[[], Array] | None = None
    #: Where the dtype is not supported: how that came about and what to do, if it is known.
    advice: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_shape(self) -> Shape:
        return self.shape[::-1] if self.is_fortran else self.shape


@dataclass(frozen=True)
class BadMember:
    """A part of a file or checkpoint that cannot be read, though the other parts may be."""

    name: str
    cause: str


Entry = StoredArray | BadMember


def box_shape(box: Box) -> Shape:
    return tuple(len(indices) for indices in box)


def pieces_from(load: Load, offset: int, dtype: DType) -> Callable[[Box], Array]:
    """The `read` of an array whose data start at this offset."""

    def read(box: Box) -> Array:
        nonlocal offset
        piece = load(offset, dtype, box_shape(box))
        offset += piece.nbytes
        return piece

    return read
