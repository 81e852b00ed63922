"""From a module with one kernel to source text."""

from __future__ import annotations

import math
from functools import partial

from warpfold.ir.core import Operation
from warpfold.ir.dialects import func, gpu
from warpfold.ir.types import i32
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.core_form import to_core_form
from warpfold.lower.emulation import emulate
from warpfold.lower.errors import LoweringError
from warpfold.lower.halves import expand_half_casts
from warpfold.lower.matrices import expand_matrices
from warpfold.lower.parameters import Parameter
from warpfold.lower.rewrite import rewrite
from warpfold.lower.uniformity import control_of
from warpfold.targets.gpu import prepare
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.header import header
from warpfold.targets.gpu.hip import Hip
from warpfold.targets.gpu.kernel import Kernel
from warpfold.targets.gpu.kernel_writer import KernelWriter
from warpfold.targets.gpu.matrix_unit import matrix_needs
from warpfold.targets.gpu.metal import Metal
from warpfold.targets.gpu.opencl import OpenCL
from warpfold.targets.gpu.source import Source
from warpfold.targets.gpu.text import Names, needed_definitions
from warpfold.targets.gpu.wgsl import Wgsl
from warpfold.targets.gpu.writer import FunctionWriter

DIALECTS: dict[str, Dialect] = {
    "cuda": Cuda(),
    "hip": Hip(),
    "metal": Metal(),
    "opencl": OpenCL(),
    "wgsl": Wgsl(),
}


def emit(
    module: Operation, dialect: Dialect | str, *, warp_size: int, index_bits: int = 32
) -> Source:
    """The module has one kernel, with a `known_block_size`. It is rewritten on the way."""
    dialect = _chosen(dialect, warp_size)
    block = _block_of(_kernel_of(module))
    threads = math.prod(block)

    is_native = partial(prepare.is_native, dialect=dialect, threads=threads, warp_size=warp_size)
    expand_collectives(module, warp_size, keep=is_native)
    needs = matrix_needs(module, threads, warp_size)
    unit = dialect.matrix_unit(needs) if needs else None
    if not unit and any(x.name.startswith("gpu.subgroup_mma_") for x in module.walk()):
        expand_matrices(module, warp_size)
    prepare.flatten_ids(module, block, warp_size)
    _kernel_of(module).known_block_size = threads, 1, 1
    prepare.bound_shuffles(module, dialect, warp_size)
    parameters = to_core_form(module, index_bits=index_bits, warp_size=warp_size)
    emulate(module, dialect.lacks)
    patterns = [partial(x, dialect=dialect) for x in (prepare.split_shuffle, prepare.expand_atomic)]
    rewrite(module, [*patterns, partial(expand_half_casts, native_f16=True)])
    dialect.adapt(module, warp_size)

    names, function = Names(), _kernel_of(module)
    others = [x for x in module.walk() if isinstance(x, func.FuncOp)]
    callees = {x.sym_name: names.fresh(x.sym_name) for x in others}
    writer = KernelWriter(
        function,
        dialect,
        names,
        callees,
        threads=threads,
        warp_size=warp_size,
        control=control_of(module) if dialect.vote else {},
        unit=unit,
    )
    _require_room(writer.kernel, dialect, function)
    kernel_lines = writer.write_kernel()
    functions = [FunctionWriter(x.body.entry, dialect, names, callees).function(x) for x in others]
    code = "\n\n".join("\n".join(lines) for lines in (*functions, kernel_lines))
    kernel, assertions = writer.kernel, tuple(writer.assertions)
    if assertions:
        parameters += (Parameter("status", "status", i32, is_written=True),)
    parts = [
        "\n".join(header(kernel, dialect, unit, parameters, assertions, function.known_grid_size)),
        "\n".join(dialect.preamble(kernel)),
        needed_definitions(code, dialect.definitions | (unit.definitions if unit else {})),
        code,
    ]
    text = "\n\n".join(filter(None, parts)) + "\n"
    return Source(text, kernel.name, (threads, 1, 1), parameters, assertions)


def _chosen(dialect: Dialect | str, warp_size: int) -> Dialect:
    if not isinstance(dialect, Dialect):
        if dialect not in DIALECTS:
            raise ValueError(f"the dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
        dialect = DIALECTS[dialect]
    if warp_size not in dialect.warp_sizes:
        allowed = " or ".join(map(str, dialect.warp_sizes))
        raise ValueError(f"{dialect.name} needs a warp size of {allowed}, not {warp_size!r}")
    return dialect


def _require_room(kernel: Kernel, dialect: Dialect, function: Operation) -> None:
    size = sum((x.size or 0) * x.element.bytes for x in kernel.buffers if x.space == "shared")
    if size > dialect.shared_bytes:
        raise LoweringError(
            f"the kernel needs {size:,} bytes of shared memory, and {dialect.name} allows "
            f"{dialect.shared_bytes:,}; use smaller shared arrays",
            function.location,
        )


def _kernel_of(module: Operation) -> gpu.FuncOp:
    kernels = [x for x in module.walk() if isinstance(x, gpu.FuncOp) and x.is_kernel]
    if len(kernels) != 1:
        message = f"a source holds one kernel, and this module has {len(kernels)}"
        raise LoweringError(message, module.location)
    return kernels[0]


def _block_of(kernel: gpu.FuncOp) -> tuple[int, ...]:
    if not kernel.known_block_size:
        raise LoweringError(
            f"the size of the workgroups of @{kernel.sym_name} is not known; "
            "give it a `known_block_size`, or launch it with constant sizes",
            kernel.location,
        )
    return kernel.known_block_size
