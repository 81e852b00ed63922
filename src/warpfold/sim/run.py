"""The ways into the simulator. The module must have been verified."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import numpy as np

import warpfold.sim.rules  # noqa: F401  (defines what each op does)
from warpfold.ir import limits, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import func, gpu
from warpfold.ir.dialects.gpu.threads import Triple
from warpfold.ir.literals import SymbolPath
from warpfold.sim import arrays
from warpfold.sim.faults import SimulationError
from warpfold.sim.machine import Machine, Program
from warpfold.sim.rules.kernels import run_grid
from warpfold.sim.threads import host_batch
from warpfold.subnormals import with_subnormals


def _host(
    module: Operation, at: Operation, warp_size: int, output: TextIO | None, schedule: int | None
) -> Machine:
    limits.require_warp_size(warp_size)
    host = Machine(Program(module, warp_size, output or sys.stdout), host_batch())
    host.operation = at
    host.program.chance = None if schedule is None else random.Random(schedule)
    return host


def call(
    module: Operation,
    name: str = "main",
    arguments: Sequence[Any] = (),
    *,
    warp_size: int = 32,
    output: TextIO | None = None,
    launcher: Callable[..., None] | None = None,
    schedule: int | None = None,
) -> list[Any]:
    """Run a `func.func` on the host, and the kernels that it launches on the simulator.

    Memrefs are given as NumPy arrays, which are changed in place. Returns the function's results.
    What it prints goes to `output`, or else to standard output. A `launcher`, with the
    parameters of `run_grid`, runs the kernels elsewhere. `schedule` seeds the order of threads.
    """
    function = symbols.symbol_table(module).get(name)
    if not isinstance(function, func.FuncOp) or not function.body.blocks:
        message = f"there is no function {SymbolPath((name,))} with a body to run"
        raise SimulationError(message, module.location)
    host, type_ = _host(module, function, warp_size, output, schedule), function.function_type
    host.program.launcher, host.program.may_cross_rows = launcher, True
    with (
        with_subnormals(),
        np.errstate(all="ignore"),
        arrays.passed(host, type_.inputs, arguments) as values,
    ):
        results = zip(type_.results, host.run(function.body, values, host.mask), strict=True)
        return [arrays.returned(host, *result) for result in results]


def launch(
    module: Operation,
    kernel: gpu.FuncOp,
    grid: Triple,
    block: Triple,
    arguments: Sequence[Any],
    *,
    warp_size: int = 32,
    output: TextIO | None = None,
    schedule: int | None = None,
) -> None:
    host, types = _host(module, kernel, warp_size, output, schedule), kernel.function_type.inputs
    with (
        with_subnormals(),
        np.errstate(all="ignore"),
        arrays.passed(host, types, arguments) as values,
    ):
        run_grid(host, kernel, grid, block, values)
