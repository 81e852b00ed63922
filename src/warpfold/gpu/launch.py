"""`@gpu.kernel`: from a function and its arguments to a module, and from there to a device."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.host import is_copied
from warpfold.arrays.libraries import is_array
from warpfold.arrays.resident import as_resident
from warpfold.devices import kernels
from warpfold.devices.registry import kernel_device
from warpfold.devices.sim import SimDevice
from warpfold.devices.sources import Target, kernels_text
from warpfold.generate import casts
from warpfold.gpu.combining import rebuilt
from warpfold.gpu.context import Compilation, CompileError, compiling
from warpfold.gpu.frontend import sources
from warpfold.gpu.frontend.functions import call
from warpfold.gpu.memory import Array, MemRef
from warpfold.gpu.variables import Variable, is_number, kind_of
from warpfold.graph.dtypes import supported
from warpfold.ir import build, limits
from warpfold.ir.dialects import builtin, gpu
from warpfold.ir.dialects.gpu.kernels import holding
from warpfold.ir.dialects.gpu.threads import Triple
from warpfold.ir.location import VerificationError
from warpfold.ir.types import MemRefType, Strided
from warpfold.ir.value import Value
from warpfold.ir.verifier import verify
from warpfold.plan.jobs import Buffer
from warpfold.runtime.options import placement, requested_schedule
from warpfold.sim import run
from warpfold.tracing.trace import as_array

Size = int | Sequence[int]

_LAUNCH_KEYWORDS = ("grid", "block", "device", "warp_size", "target")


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


def _residents(values: Sequence[Any]) -> list[Any]:
    found = (_residents(x) if isinstance(x, tuple) else [as_resident(x)] for x in values)
    return [resident for part in found for resident in part if resident]


def _array_type(array: Any) -> tuple[MemRefType, int | None]:
    """The type, which has no lengths, and the elements from one row to the next."""
    shape, element = (None,) * array.ndim, casts.stored_type(supported(array.dtype))
    is_dense = list(array.strides) == Buffer.dense(array.dtype, array.shape).strides
    if is_dense or (
        isinstance(array, np.ndarray) and (array.flags.c_contiguous or is_copied(array))
    ):
        return MemRefType(shape, element), array.shape[-1] if array.ndim > 1 else None
    *outer, inner = (stride // array.itemsize for stride in array.strides)
    layout = Strided((*shape[1:], 1 if inner == 1 else None), None)
    return MemRefType(shape, element, layout), outer[-1] if outer else None


class _Inputs:
    """Turns the arrays and numbers of a launch into arguments of the kernel."""

    def __init__(self, function: gpu.FuncOp) -> None:
        self._function = function
        self.given: list[Any] = []

    def _argument(self, type_: Any, name: str, given: Any) -> Value:
        self.given.append(given)
        return self._function.add_input(type_, name)

    def stand_in(self, name: str, given: Any, *, is_constant: bool) -> Any:
        if isinstance(given, tuple):
            parts = [self.stand_in(name, part, is_constant=is_constant) for part in given]
            return rebuilt(given, parts)
        if isinstance(given, list):
            raise TypeError(f"argument {name!r} is a list: pass a NumPy array, or a tuple")
        if is_array(given):
            array = as_resident(given) or as_array(given)
            type_, pitch = _array_type(array)
            return Array(MemRef(self._argument(type_, name, array), supported(array.dtype), pitch))
        if is_constant or not is_number(given):
            return given
        kind = kind_of(given)
        if type(given) is int and not -(1 << 63) <= given < 1 << 63:
            raise OverflowError(f"argument {name!r} does not fit in 64 bits: pass a np.uint64")
        value = self._argument(kind.type, name, np.array(given, kind.dtype)[()])
        return Variable.of_kind(value, kind)


class Kernel:
    """A function that every thread of a grid runs. Make one with `@gpu.kernel`."""

    def __init__(self, function: Callable[..., None]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"@gpu.kernel takes a Python function, not {function!r}")
        self._function, self._signature = function, inspect.signature(function)
        self._location = sources.require_definition(function).location
        parameters = self._signature.parameters.values()
        self._constants = {x.name for x in parameters if x.kind == x.KEYWORD_ONLY}
        for name in self._constants.intersection(_LAUNCH_KEYWORDS):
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
        """Run `grid` workgroups of `block` threads. Each is a number, or (x, y) or (x, y, z)."""
        groups, threads = _triple("grid", grid, 0), _triple("block", block, 1)
        chosen = kernel_device(device, warp_size, _residents((*args, *keywords.values())))
        warp_size = chosen.traits.warp_size
        module, function, given = self._compile(args, keywords, threads, warp_size)
        if isinstance(chosen, SimDevice):
            # In place, so that a report leaves the arrays as the kernel had them.
            seed = requested_schedule()
            run.launch(module, function, groups, threads, given, warp_size=warp_size, schedule=seed)
        else:
            kernels.launch(chosen, module, groups, given)

    def source(
        self,
        *args: Any,
        block: Size,
        target: Target = "mlir",
        warp_size: int | None = None,
        grid: Size = 1,
        **keywords: Any,
    ) -> str:
        """The kernel for these arguments in a GPU's language, or as MLIR at some stage."""
        warp_size = placement().updated(None, warp_size).warp_size or 32
        module, *_ = self._compile(args, keywords, _triple("block", block, 1), warp_size)
        return kernels_text([(module, kernels.INDEX_BITS)], target, warp_size)

    def _compile(
        self, args: Sequence[Any], keywords: dict[str, Any], block: Triple, warp_size: int
    ) -> tuple[builtin.ModuleOp, gpu.FuncOp, list[Any]]:
        """Compiled anew for each launch, so that globals and closures are never stale."""
        limits.require_warp_size(warp_size)
        if math.prod(block) > limits.WORKGROUP_SIZE:
            raise ValueError(f"a block of {block} is more than {limits.WORKGROUP_SIZE:,} threads")
        bound, name = self._signature.bind(*args, **keywords), self._function.__name__
        bound.apply_defaults()
        function = gpu.FuncOp(name, [], known_block_size=block, loc=self._location)
        inputs, compilation = _Inputs(function), Compilation(function, block, warp_size, call)
        for key, given in bound.arguments.items():
            bound.arguments[key] = inputs.stand_in(key, given, is_constant=key in self._constants)
        with compiling(compilation), build.at_end_of(function.body), build.located(self._location):
            call(self._function, *bound.args, **bound.kwargs)
            build.emit(gpu.ReturnOp())
        module = holding(function)
        try:
            verify(module)
        except VerificationError as error:
            raise CompileError(error.message, error.location) from None
        return module, function, inputs.given


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a function a GPU kernel, to launch as `function(*arguments, grid=..., block=...)`.

    NumPy arrays are read and written in place. Numbers are passed when the kernel runs, except
    those of keyword-only parameters, which are constants, as is anything else.
    """
    return Kernel(function)
