"""The comment at the top of a source, which says how to launch it."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.lower.parameters import Parameter
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Kernel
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
        "Arguments, in order. Buffers are aligned to 16 bytes; offsets and strides count elements.",
    ]
    width = max((len(x.name) for x in parameters), default=0)
    lines += (f"  {x.name:{width}}  {_meaning(x)}" for x in parameters)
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
