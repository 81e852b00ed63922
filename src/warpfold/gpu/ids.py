"""Where a thread is. An axis is "x", "y" or "z", or 0, 1 or 2. Each result is a Python int."""

from __future__ import annotations

from warpfold.gpu.context import current
from warpfold.gpu.variables import Variable, weak_int
from warpfold.ir import build
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.gpu.threads import DIMENSIONS

_AXES: dict[str | int, int] = {key: n for n, name in enumerate(DIMENSIONS) for key in (n, name)}


def _axis(axis: str | int) -> int:
    if not isinstance(axis, str | int) or axis not in _AXES:
        raise ValueError(f"an axis is 'x', 'y' or 'z', or 0, 1 or 2, not {axis!r}")
    return _AXES[axis]


def _along(name: str, axis: str | int) -> Variable:
    return weak_int(build.emit(gpu.GridIdOp(name, DIMENSIONS[_axis(axis)])).res)


def thread_id(axis: str | int = "x") -> Variable:
    """The thread's position in its workgroup.

    Args:
        axis: "x", "y" or "z", or 0, 1 or 2.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.global_id()] = gpu.thread_id()
        >>> x = np.zeros(6, int)
        >>> example(x, grid=2, block=3)
        >>> x
        array([0, 1, 2, 0, 1, 2])
    """
    return _along("gpu.thread_id", axis)


def block_id(axis: str | int = "x") -> Variable:
    """The workgroup's position in the grid.

    Args:
        axis: "x", "y" or "z", or 0, 1 or 2.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.global_id()] = gpu.block_id()
        >>> x = np.zeros(6, int)
        >>> example(x, grid=2, block=3)
        >>> x
        array([0, 0, 0, 1, 1, 1])
    """
    return _along("gpu.block_id", axis)


def global_id(axis: str | int = "x") -> Variable:
    """`block_id * block_dim + thread_id`.

    Args:
        axis: "x", "y" or "z", or 0, 1 or 2.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.global_id()] = gpu.global_id()
        >>> x = np.zeros(6, int)
        >>> example(x, grid=2, block=3)
        >>> x
        array([0, 1, 2, 3, 4, 5])
    """
    return _along("gpu.global_id", axis)


def grid_dim(axis: str | int = "x") -> Variable:
    """The workgroups in the grid.

    Args:
        axis: "x", "y" or "z", or 0, 1 or 2.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.global_id()] = gpu.grid_dim()
        >>> x = np.zeros(6, int)
        >>> example(x, grid=2, block=3)
        >>> x
        array([2, 2, 2, 2, 2, 2])
    """
    return _along("gpu.grid_dim", axis)


def block_dim(axis: str | int = "x") -> int:
    """The threads in a workgroup, as a constant.

    Args:
        axis: "x", "y" or "z", or 0, 1 or 2.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.global_id()] = gpu.block_dim()
        >>> x = np.zeros(6, int)
        >>> example(x, grid=2, block=3)
        >>> x
        array([3, 3, 3, 3, 3, 3])
    """
    return current().block[_axis(axis)]


def lane_id() -> Variable:
    """The thread's position in its subgroup.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.thread_id()] = gpu.lane_id()
        >>> x = np.zeros(64, int)
        >>> example(x, block=64, warp_size=32)
        >>> x[30:34]
        array([30, 31,  0,  1])
    """
    return weak_int(build.emit(gpu.SubgroupIdOp("gpu.lane_id")).res)


def subgroup_id() -> Variable:
    """The subgroup's position in its workgroup.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.thread_id()] = gpu.subgroup_id()
        >>> x = np.zeros(64, int)
        >>> example(x, block=64, warp_size=32)
        >>> x[30:34]
        array([0, 0, 1, 1])
    """
    return weak_int(build.emit(gpu.SubgroupIdOp("gpu.subgroup_id")).res)


def subgroup_size() -> int:
    """The lanes in a full subgroup, as a constant.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.thread_id()] = gpu.subgroup_size()
        >>> x = np.zeros(64, int)
        >>> example(x, block=64, warp_size=32)
        >>> x[30:34]
        array([32, 32, 32, 32])
    """
    return current().warp_size


def num_subgroups() -> int:
    """The subgroups in a workgroup, a partly filled one included, as a constant.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[gpu.thread_id()] = gpu.num_subgroups()
        >>> x = np.zeros(64, int)
        >>> example(x, block=64, warp_size=32)
        >>> x[30:34]
        array([2, 2, 2, 2])
    """
    return -(-current().threads // current().warp_size)
