"""The error of every lowering pass."""

from warpfold.ir.location import LocatedError


class LoweringError(LocatedError):
    """A valid program that a pass cannot expand. The message gives the cause and a way out."""

    section = "a-kernel-cannot-be-lowered"
