"""The ways into the simulator. The module must have been verified."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from warpfold.sim.lanes import Lanes
from warpfold.sim.machine import Machine, Program
from warpfold.sim.rules.kernels import run_grid
from warpfold.sim.threads import host_batch
from warpfold.subnormals import with_subnormals


@contextmanager
def _running(
    module: Operation,
    function: func.FunctionOp,
    arguments: Sequence[Any],
    warp_size: int,
    output: TextIO | None,
    schedule: int | None,
) -> Iterator[tuple[Machine, list[Lanes]]]:
    """The host's machine, and the function's arguments as its values."""
    limits.require_warp_size(warp_size)
    host = Machine(Program(module, warp_size, output or sys.stdout), host_batch())
    host.operation = function
    host.program.rng = None if schedule is None else random.Random(schedule)
    passed = arrays.passed(host, function.function_type.inputs, arguments)
    with with_subnormals(), np.errstate(all="ignore"), passed as values:
        yield host, values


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
    with _running(module, function, arguments, warp_size, output, schedule) as (host, values):
        host.program.launcher, host.program.may_cross_rows = launcher, True
        types, results = function.function_type.results, host.run(function.body, values, host.mask)
        return [arrays.returned(host, *pair) for pair in zip(types, results, strict=True)]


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
    with _running(module, kernel, arguments, warp_size, output, schedule) as (host, values):
        run_grid(host, kernel, grid, block, values)
