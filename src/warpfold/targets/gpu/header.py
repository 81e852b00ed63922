"""The comment at the top of a source, which says how to launch it."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.gpu.matrices import MatrixAccessOp
from warpfold.ir.dialects.vector.memory import VectorAccessOp
from warpfold.ir.types import MemRefType, lane_count
from warpfold.ir.value import Value
from warpfold.lower.core_form.addresses import LowAddressOp
from warpfold.lower.modules import kernel_of
from warpfold.lower.parameters import Parameter
from warpfold.targets.gpu.dialect import VECTOR_BYTES, Dialect
from warpfold.targets.gpu.kernel import ArrayVariable, Kernel
from warpfold.targets.gpu.matrix_unit import MatrixUnit
from warpfold.targets.gpu.text import comment


def header(
    kernel: Kernel,
    dialect: Dialect,
    unit: MatrixUnit | None,
    parameters: Sequence[Parameter],
    assertions: Sequence[str],
    grid: Sequence[int] | None,
    notes: Sequence[str],
) -> list[str]:
    lanes = f", in subgroups of {kernel.warp_size} lanes" if kernel.uses_subgroups else ""
    lines = [
        f"{kernel.name}: {dialect.name}, written by warpfold.",
        *dialect.notes(kernel),
        *([unit.note] if unit else []),
        "",
        f"Workgroup: {kernel.threads} x 1 x 1 threads{lanes}.",
        f"Grid: {' x '.join(map(str, grid))} workgroups."
        if grid
        else "Grid: chosen at the launch.",
        "Arguments, in order. Offsets and strides count elements.",
    ]
    # A dialect may have packed the scalars, and then they have no names of their own in the text.
    are_buffers = [x.role in ("buffer", "status") for x in parameters]
    is_packed = are_buffers != [isinstance(x, ArrayVariable) for x in kernel.arguments]
    names = [x.name for x in (parameters if is_packed else kernel.arguments)]
    width = max(map(len, names), default=0)
    lines += (f"  {x:{width}}  {_meaning(y)}" for x, y in zip(names, parameters, strict=True))
    lines += notes
    if assertions:
        lines.append("A failed assertion leaves its number in the status buffer:")
        lines += (
            f"  {at}  {text.splitlines()[0]}" for at, text in enumerate(assertions, 1) if text
        )
    return [line for text in lines for line in comment(text)]


def alignment_notes(function: gpu.FuncOp) -> list[str]:
    """A sentence, if a kernel in core form has wide accesses that do not test their address."""
    wide = {x.base for x in function.walk() if isinstance(x, VectorAccessOp)}
    tested = {x.buffer for x in function.walk() if isinstance(x, LowAddressOp)}
    if (wide - tested).isdisjoint(function.body.arguments[: function.input_count]):
        return []
    return [f"Buffers must start at multiples of {VECTOR_BYTES} bytes."]


def pitch_notes(module: Operation) -> list[str]:
    """A sentence for each row pitch that matrix ops have compiled in."""
    arguments, pitches = kernel_of(module).body.arguments, set()
    for access in module.walk():
        if isinstance(access, MatrixAccessOp) and not access.memref_type.is_shared:
            whole = _viewed(access.base)
            owner = f"argument {arguments.index(whole)}" if whole in arguments else "an array"
            pitches.add((owner, access.lead_dimension * lane_count(access.memref_type.item)))
    return [
        f"Matrix ops take the rows of {owner} to be {pitch} elements apart, whatever is passed."
        for owner, pitch in sorted(pitches)
    ]


def _viewed(view: Value) -> Value:
    sources = view.owner.operands if isinstance(view.owner, Operation) else []
    is_view = bool(sources) and isinstance(sources[0].type, MemRefType)
    return _viewed(sources[0]) if is_view else view


def _meaning(parameter: Parameter) -> str:
    element, owner = parameter.element, f"argument {parameter.argument}"
    access = "written" if parameter.is_written else "only read"
    return {
        "buffer": f"buffer of {element}, {access}: {owner}, from its lowest address",
        "offset": f"{element}: where {owner} starts in its buffer",
        "size": f"{element}: the length of {owner} along axis {parameter.axis}",
        "stride": f"{element}: the stride of {owner} along axis {parameter.axis}",
        "scalar": f"{element}: {owner}",
        "status": f"buffer of one {element}, zero at the launch",
    }[parameter.role]
