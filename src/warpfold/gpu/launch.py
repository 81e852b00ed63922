"""`@gpu.kernel`: from a function and its arguments to a module, and from there to a device."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.caches import Cache
from warpfold.devices import kernels
from warpfold.devices.base import Device
from warpfold.devices.registry import kernel_device
from warpfold.devices.sim import SimDevice
from warpfold.devices.sources import Target, kernels_text
from warpfold.gpu.arguments import Arguments
from warpfold.gpu.context import Compilation, CompileError, compiling
from warpfold.gpu.frontend import sources
from warpfold.gpu.frontend.functions import call
from warpfold.gpu.reads import Reads, Record
from warpfold.gpu.snapshots import Snapshot, Untrackable
from warpfold.ir import build, limits
from warpfold.ir.dialects import builtin, gpu
from warpfold.ir.dialects.gpu.kernels import holding
from warpfold.ir.dialects.gpu.threads import Triple
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.location import VerificationError
from warpfold.ir.verifier import verify
from warpfold.lower.core_form.buffers import Origins
from warpfold.lower.modules import kernel_of
from warpfold.runtime.options import placement, requested_schedule
from warpfold.sim import run

Size = int | Sequence[int]

_LAUNCH_KEYWORDS = ("grid", "block", "device", "warp_size", "target")
#: A key is made of the arguments. Its variants differ in globals and attributes.
_MOST_KEYS, _MOST_VARIANTS = 64, 4


def _triple(name: str, size: Size, least: int) -> Triple:
    try:
        given = size if isinstance(size, Sequence) else (size,)
        extents = [operator.index(extent) for extent in given]
    except TypeError:
        raise TypeError(f"{name} must be an integer or a tuple of them, not {size!r}") from None
    if not 1 <= len(extents) <= 3 or min(extents) < least:
        raise ValueError(f"{name} must be one to three sizes of at least {least}, not {size!r}")
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


def _written(function: gpu.FuncOp) -> set[int]:
    """The places of the arguments that it may write to."""
    origins = Origins(function.body.entry, {})
    writes = (x for x in function.walk() if isinstance(x, AccessOp) and x.writes)
    targets = {origin for x in writes for origin in origins.of(x.base)}
    return {at for at, x in enumerate(function.body.arguments) if x in targets}


class _Compiled:
    """A kernel for one kind of device, and for arguments of the same types."""

    def __init__(self, device: Device, module: builtin.ModuleOp) -> None:
        self._module, self._function = module, kernel_of(module)
        self._written = _written(self._function)
        is_simulated = isinstance(device, SimDevice)
        self._prepared = None if is_simulated else kernels.Prepared(device, module)

    def launch(self, device: Device, grid: Triple, block: Triple, arguments: Arguments) -> None:
        arguments.before_writes(self._written)
        module, function, given = self._module, self._function, arguments.given
        if self._prepared:
            self._prepared.launch(device, grid, given)
        else:
            # In place, so that a report leaves the arrays as the kernel had them.
            seed, warp_size = requested_schedule(), device.traits.warp_size
            run.launch(module, function, grid, block, given, warp_size=warp_size, schedule=seed)


class Kernel:
    """A function that every thread of a grid runs. Make one with `@gpu.kernel`."""

    def __init__(self, function: Callable[..., None]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"@gpu.kernel takes a Python function, not {function!r}")
        self._function = function
        self._known = Cache[tuple[tuple[Record, _Compiled], ...]](_MOST_KEYS)
        self._location = sources.require_definition(function).location
        parameters = inspect.signature(function).parameters.values()
        constants = {x.name for x in parameters if x.kind == x.KEYWORD_ONLY}
        for name in constants.intersection(_LAUNCH_KEYWORDS):
            raise CompileError(f"the keyword '{name}' belongs to the launch", self._location)
        functools.update_wrapper(self, function)

    def __call__(
        self,
        *args: Any,
        grid: Size = 1,
        block: Size,
        device: str | None = None,
        warp_size: int | None = None,
        **keywords: Any,
    ) -> None:
        """Run `grid` workgroups of `block` threads.

        Args:
            *args: The function's arguments.
            grid: The workgroups: a number, or (x, y) or (x, y, z).
            block: The threads of each, likewise.
            device: "sim", "cuda", "opencl" or "wgpu". By default that of `wf.options` or of the
                arrays, or else the simulator.
            warp_size: The lanes of a subgroup, where the device offers a choice.
            **keywords: Its constants.

        Examples:
            >>> @gpu.kernel
            ... def double(x):
            ...     x[gpu.global_id()] *= 2
            >>> x = np.array([1, 2, 3, 4])
            >>> double(x, grid=2, block=2, device="sim")
            >>> x
            array([2, 4, 6, 8])
        """
        groups, threads = _triple("grid", grid, 0), _triple("block", block, 1)
        arguments = Arguments(self._function, args, keywords)
        chosen = kernel_device(device, warp_size, arguments.residents)
        self._compiled(arguments, threads, chosen).launch(chosen, groups, threads, arguments)

    def source(
        self,
        *args: Any,
        block: Size,
        target: Target = "mlir",
        warp_size: int | None = None,
        grid: Size = 1,
        **keywords: Any,
    ) -> str:
        """The kernel for these arguments in a GPU's language, or as MLIR at some stage.

        Args:
            *args: The function's arguments.
            block: The threads of a workgroup.
            target: "cuda", "hip", "metal", "opencl", "wgsl", a `Dialect`, or a stage of MLIR.
            warp_size: The lanes of a subgroup. By default, 32.
            grid: Ignored, so that the arguments of a launch can be reused.
            **keywords: Its constants.

        Examples:
            >>> @gpu.kernel
            ... def double(x):
            ...     x[gpu.global_id()] *= 2
            >>> "__global__" in double.source(np.ones(4), block=4, target="cuda")
            True
        """
        warp_size = placement().updated(None, warp_size).warp_size or limits.USUAL_WARP_SIZE
        threads, arguments = _triple("block", block, 1), Arguments(self._function, args, keywords)
        module = self._module(arguments, threads, warp_size)
        return kernels_text([(module, kernels.INDEX_BITS)], target, warp_size)

    def _compiled(self, arguments: Arguments, block: Triple, device: Device) -> _Compiled:
        """Compile, unless an earlier launch did and nothing that it read has changed."""
        start, warp_size = Snapshot(), device.traits.warp_size
        try:
            state = start.state((self._function, *arguments.bound.arguments.items()))
        except (Untrackable, RecursionError):
            return _Compiled(device, self._module(arguments, block, warp_size))
        key = state, block, device.key
        earlier = self._known.get(key) or ()
        for known, compiled in earlier:
            if known.holds(start):
                return compiled
        reads = Reads(start)
        compiled = _Compiled(device, self._module(arguments, block, warp_size, reads))
        if record := reads.record():
            self._known[key] = ((record, compiled), *earlier)[:_MOST_VARIANTS]
        return compiled

    def _module(
        self, arguments: Arguments, block: Triple, warp_size: int, reads: Reads | None = None
    ) -> builtin.ModuleOp:
        """Compile to a new module. `reads` records what that looks up outside the kernel."""
        limits.require_warp_size(warp_size)
        if math.prod(block) > limits.WORKGROUP_SIZE:
            raise ValueError(f"a block of {block} is more than {limits.WORKGROUP_SIZE:,} threads")
        function = gpu.FuncOp(
            self._function.__name__, [], known_block_size=block, loc=self._location
        )
        bound = arguments.stand_ins(function)
        compilation = Compilation(function, block, warp_size, call, reads or Reads(None))
        with compiling(compilation), build.at_end_of(function.body), build.located(self._location):
            call(self._function, *bound.args, **bound.kwargs)
            build.emit(gpu.ReturnOp())
        module = holding(function)
        try:
            verify(module)
        except VerificationError as error:
            raise CompileError(error.message, error.location) from None
        return module


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a function a GPU kernel, to launch as `function(*arguments, grid=..., block=...)`.

    Arrays and tensors are read and written in place. Numbers are passed when the kernel runs,
    except those of keyword-only parameters, which are constants, as is anything else.

    Args:
        function: What each thread runs. Its source must be available.

    Examples:
        >>> @gpu.kernel
        ... def double(x):
        ...     x[gpu.global_id()] *= 2
        >>> x = np.array([1, 2, 3, 4])
        >>> double(x, grid=2, block=2)
        >>> x
        array([2, 4, 6, 8])
    """
    return Kernel(function)
