"""The error of every lowering pass."""

from warpfold.ir.core import Operation
from warpfold.ir.location import LocatedError


class LoweringError(LocatedError):
    """A valid program that a pass cannot expand. The message gives the cause and a way out.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     if x[gpu.thread_id()] > 0:
        ...         x[0] = gpu.all_reduce(1.0, uniform=False)
        >>> try:
        ...     example.source(np.ones(4), block=4, target="cuda")
        ... except gpu.LoweringError as error:
        ...     print("not for a GPU")
        not for a GPU
    """

    section = "a-kernel-cannot-be-lowered"


def refusal(operation: Operation, reason: str) -> LoweringError:
    """An error at an op, whose message is the op's name and then the reason."""
    return LoweringError(f"'{operation.name}' {reason}", operation.location)
