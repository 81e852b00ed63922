"""From a module with one kernel to source text."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import Operation
from warpfold.ir.dialects import func
from warpfold.ir.location import Location
from warpfold.ir.types import i32
from warpfold.lower.copies import deep_copy
from warpfold.lower.emulation.packing import pack_buffers
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import kernel_of
from warpfold.lower.parameters import Parameter
from warpfold.lower.uniformity import control_of
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.header import alignment_notes, header, pitch_notes
from warpfold.targets.gpu.hip import Hip
from warpfold.targets.gpu.kernel import Kernel
from warpfold.targets.gpu.kernel_writer import KernelWriter
from warpfold.targets.gpu.matrix_unit import MatrixUnit
from warpfold.targets.gpu.metal import Metal
from warpfold.targets.gpu.opencl import OpenCL
from warpfold.targets.gpu.prepare import prepare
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
    """The source of a module's one kernel, which has a `known_block_size`. Rewrites the module."""
    file = _File(_chosen(dialect, warp_size), warp_size)
    return file.add(module, index_bits)._replace(text=file.text())


def emit_packed(
    emitted: Operation, source: Source, dialect: Dialect, numbers: Sequence[int], *, warp_size: int
) -> Source:
    """The source again, with these buffers packed into one. `emitted` is as `emit` left it."""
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
        parameters, unit = prepare(module, self._dialect, self._warp_size, index_bits)
        return self.write(module, parameters, unit, notes)

    def write(
        self,
        module: Operation,
        parameters: tuple[Parameter, ...],
        unit: MatrixUnit | None,
        notes: Sequence[str] = (),
    ) -> Source:
        """Add a prepared module. The `Source` has no text, since the file is not yet complete."""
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
