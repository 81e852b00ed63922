"""The comment at the top of a source, which says how to launch it."""

from __future__ import annotations

from collections.abc import Sequence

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
) -> list[str]:
    lanes = f", in subgroups of {kernel.warp_size} lanes" if kernel.uses_subgroups else ""
    lines = [
        f"{kernel.name}: {dialect.name}, written by warpfold.",
        *dialect.notes(kernel),
        *([f"Its matrix ops need {unit.requirement}, and round as that does."] if unit else []),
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
    if kernel.operations & {"vector.load", "vector.store"}:
        lines.append(f"Buffers must start at multiples of {VECTOR_BYTES} bytes.")
    if assertions:
        lines.append("A failed assertion leaves its number in the status buffer:")
        lines += (
            f"  {at}  {text.splitlines()[0]}" for at, text in enumerate(assertions, 1) if text
        )
    return [line for text in lines for line in comment(text)]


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
