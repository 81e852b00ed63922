"""From a module with one kernel to source text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from warpfold.ir.core import Operation
from warpfold.ir.dialects import func, gpu
from warpfold.ir.dialects.gpu.matrices import MatrixOp
from warpfold.ir.location import Location
from warpfold.ir.types import i32
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.copies import deep_copy
from warpfold.lower.core_form import to_core_form
from warpfold.lower.emulation import emulate
from warpfold.lower.emulation.convergence import converge
from warpfold.lower.emulation.packing import pack_buffers
from warpfold.lower.emulation.shuffles import shuffle_through_memory
from warpfold.lower.errors import LoweringError
from warpfold.lower.exchanges import expand_exchanges
from warpfold.lower.halves import expand_half_casts
from warpfold.lower.matrices import expand_matrices
from warpfold.lower.modules import kernel_of
from warpfold.lower.parameters import Parameter
from warpfold.lower.publishing import refuse_publishing
from warpfold.lower.rewrite import Pattern, rewrite
from warpfold.lower.uniformity import control_of
from warpfold.targets.gpu import prepare
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.header import alignment_notes, header, pitch_notes
from warpfold.targets.gpu.hip import Hip
from warpfold.targets.gpu.kernel import Kernel
from warpfold.targets.gpu.kernel_writer import KernelWriter
from warpfold.targets.gpu.matrix_unit import MatrixUnit, expand_bfloat16, matrix_needs
from warpfold.targets.gpu.metal import Metal
from warpfold.targets.gpu.opencl import OpenCL
from warpfold.targets.gpu.source import Source
from warpfold.targets.gpu.text import Names, needed_definitions, stem_of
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
    file = _File(_chosen(dialect, warp_size), warp_size)
    return file.add(module, index_bits)._replace(text=file.text())


def emit_packed(
    emitted: Operation, source: Source, dialect: Dialect, numbers: Sequence[int], *, warp_size: int
) -> Source:
    """A module that `emit` has made a source of, once more, with `pack_buffers` on a copy."""
    module, file = deep_copy(emitted, {}), _File(dialect, warp_size)
    pack_buffers(module, numbers)
    buffers = [x for x in source.parameters if x.role == "buffer"]
    members = [buffers[x] for x in numbers]
    packed = Parameter("buffer", "packed", i32, is_written=any(x.is_written for x in members))
    others = (x for x in source.parameters if x not in members and x.role != "status")
    return file.write(module, (packed, *others), None)._replace(text=file.text())


def emit_together(
    kernels: Sequence[tuple[Operation, int]], dialect: Dialect | str, *, warp_size: int
) -> str:
    """One text for modules as `emit` takes them, each with the bits of its indices."""
    dialect = _chosen(dialect, warp_size)
    if not dialect.shares_files and len(kernels) > 1:
        texts = (emit(x, dialect, warp_size=warp_size, index_bits=n).text for x, n in kernels)
        return "\n".join(f"// ---- Compile this part on its own. ----\n\n{x}" for x in texts)
    file = _File(dialect, warp_size)
    for module, index_bits in kernels:
        file.add(module, index_bits)
    return file.text()


class _File:
    """The header of each kernel, what they all need, and then the code of each."""

    def __init__(self, dialect: Dialect, warp_size: int) -> None:
        self._dialect, self._warp_size = dialect, warp_size
        #: Of functions, which are the only names outside a kernel that come from its module.
        self._names = Names()
        self._entries: list[str] = []
        self._headers: list[list[str]] = []
        self._preamble: list[str] = []
        self._definitions = dict(dialect.definitions)
        self._functions: list[list[str]] = []

    def add(self, module: Operation, index_bits: int) -> Source:
        notes = pitch_notes(module)
        parameters, unit = _lower(module, self._dialect, self._warp_size, index_bits)
        return self.write(module, parameters, unit, notes)

    def write(
        self,
        module: Operation,
        parameters: tuple[Parameter, ...],
        unit: MatrixUnit | None,
        notes: Sequence[str] = (),
    ) -> Source:
        """Returns all but the text."""
        dialect, warp_size = self._dialect, self._warp_size
        function = kernel_of(module)
        others = [x for x in module.walk() if isinstance(x, func.FuncOp)]
        callees = {x.sym_name: self._names.fresh(x.sym_name) for x in others}
        for other in others:
            callee = FunctionWriter(other.body.entry, dialect, self._names.copy(), callees)
            self._functions.append(callee.function(other))
        writer = KernelWriter(
            function,
            dialect,
            self._names.copy(),
            callees,
            entry=self._entry(function.sym_name),
            parameters=parameters,
            warp_size=warp_size,
            control=control_of(module) if dialect.vote else {},
            unit=unit,
        )
        _require_room(writer.kernel, dialect, function.location)
        self._functions.append(writer.write_kernel())
        kernel, assertions = writer.kernel, tuple(writer.assertions)
        if assertions:
            parameters += (Parameter("status", "status", i32, is_written=True),)
        grid, notes = function.known_grid_size, [*notes, *alignment_notes(function)]
        self._headers.append(header(kernel, dialect, unit, parameters, assertions, grid, notes))
        self._preamble += [x for x in dialect.preamble(kernel) if x not in self._preamble]
        self._definitions |= unit.definitions if unit else {}
        block, dynamic = (kernel.threads, 1, 1), dialect.dynamic_shared_bytes(kernel)
        return Source("", kernel.name, block, parameters, assertions, dynamic)

    def _entry(self, symbol: str) -> str:
        entry = f"warpfold_{stem_of(symbol) or 'kernel'}"
        while entry in self._entries:
            entry += f"_{len(self._entries)}"
        self._entries.append(entry)
        return entry

    def text(self) -> str:
        code = "\n\n".join(map("\n".join, self._functions))
        top = map("\n".join, (*self._headers, self._preamble))
        parts = *top, needed_definitions(code, self._definitions), code
        return "\n\n".join(filter(None, parts)) + "\n"


def _lower(
    module: Operation, dialect: Dialect, warp_size: int, index_bits: int
) -> tuple[tuple[Parameter, ...], MatrixUnit | None]:
    """Leave only what the dialect, and the matrix unit that is returned, can spell."""
    block = _block_of(kernel_of(module))
    threads, has_subgroups = math.prod(block), "subgroups" not in dialect.lacks
    prepare.require_shuffles_fit(module, warp_size)
    is_native = partial(prepare.is_native, dialect=dialect, threads=threads, warp_size=warp_size)
    spells = partial(prepare.is_native_exchange, dialect=dialect, warp_size=warp_size)
    expand_exchanges(module, warp_size, keep=lambda x: has_subgroups and spells(x))
    expand_collectives(module, warp_size, keep=lambda x: has_subgroups and is_native(x))
    needs = matrix_needs(module, threads, warp_size)
    unit = dialect.matrix_unit(needs) if needs else None
    if unit:
        rewrite(module, [partial(expand_bfloat16, warp_size=warp_size)])
    elif any(isinstance(x, MatrixOp) for x in module.walk()):
        expand_matrices(module, warp_size)
    prepare.flatten_ids(module, block)
    kernel_of(module).known_block_size = threads, 1, 1
    prepare.bound_shuffles(module, dialect, warp_size)
    native = {*dialect.operations, "low_address"} | ({"separator"} if dialect.separator else set())
    parameters = to_core_form(module, index_bits=index_bits, warp_size=warp_size, native=native)
    if "ordered_atomics" in dialect.lacks:
        refuse_publishing(kernel_of(module), dialect.name)
    if not has_subgroups:
        converge(module, warp_size)
    emulate(module, dialect.lacks)
    patterns: list[Pattern] = [
        prepare.split_shuffle,
        partial(prepare.restore_vote, dialect=dialect),
        partial(prepare.expand_atomic, dialect=dialect),
        partial(expand_half_casts, native_f16=True),
    ]
    rewrite(module, patterns)
    if not has_subgroups:
        shuffle_through_memory(module, warp_size)
    dialect.adapt(module, warp_size)
    return parameters, unit


def _chosen(dialect: Dialect | str, warp_size: int) -> Dialect:
    if not isinstance(dialect, Dialect):
        if dialect not in DIALECTS:
            raise ValueError(f"the dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
        dialect = DIALECTS[dialect]
    if warp_size not in dialect.warp_sizes:
        allowed = " or ".join(map(str, dialect.warp_sizes))
        raise ValueError(f"{dialect.name} needs a warp size of {allowed}, not {warp_size!r}")
    return dialect


def _require_room(kernel: Kernel, dialect: Dialect, location: Location | None) -> None:
    if kernel.shared_bytes > dialect.shared_bytes:
        whose = (
            dialect.name if dialect.shared_bytes == type(dialect).shared_bytes else "this device"
        )
        raise LoweringError(
            f"the kernel needs {kernel.shared_bytes:,} bytes of shared memory, and {whose} allows "
            f"{dialect.shared_bytes:,}; use smaller shared arrays",
            location,
        )


def _block_of(kernel: gpu.FuncOp) -> tuple[int, ...]:
    if not kernel.known_block_size:
        raise LoweringError(
            f"the size of the workgroups of @{kernel.sym_name} is not known; "
            "give it a `known_block_size`, or launch it with constant sizes",
            kernel.location,
        )
    return kernel.known_block_size
