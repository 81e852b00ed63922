"""`warpfold run`, `check` and `emit`: their arguments and help.

The work is in `programs`, which is imported late so that other commands start without the IR.
"""

import re
from collections.abc import Collection
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from warpfold.cli.streams import BAD_USAGE, give_up
from warpfold.runtime.options import DEVICES

_DEVICES = [name for name in DEVICES if name != "cpu"]

_File = Annotated[str, typer.Argument(metavar="FILE", help="MLIR text, or - for standard input.")]
_WarpSize = Annotated[
    int | None,
    typer.Option(
        metavar="LANES",
        help="The lanes of a subgroup: 4, 8, 16, 32 or 64. By default 32, or the device's own.",
    ),
]


def run(
    file: _File,
    entry: Annotated[
        str, typer.Option(metavar="NAME", help="The function to call. It takes no arguments.")
    ] = "main",
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where kernels run: sim, cuda, opencl or wgpu.")
    ] = "sim",
    warp_size: _WarpSize = None,
    schedule: Annotated[
        int | None,
        typer.Option(metavar="SEED", help="Shuffle the simulator's workgroups and subgroups."),
    ] = None,
) -> None:
    """Run an MLIR program, and print the scalars that its entry returns."""
    from warpfold.cli import programs

    _require_choice("--device", device, _DEVICES)
    _require_warp_size(warp_size)
    if schedule is not None and device != "sim":
        give_up(f"--schedule is for the simulator, not for --device {device}", BAD_USAGE)
    if schedule is not None and schedule < 0:
        give_up(f"--schedule must be at least 0, not {schedule}", BAD_USAGE)
    programs.run(file, entry, device, warp_size, schedule)


def check(file: _File) -> None:
    """Read and verify MLIR text. Print nothing if it is valid."""
    from warpfold.cli import programs

    programs.check(file)


def emit(
    file: _File,
    target: Annotated[str, typer.Option(metavar="NAME", help="One of the targets below.")] = "mlir",
    warp_size: _WarpSize = None,
    block: Annotated[
        str | None,
        typer.Option(metavar="X[,Y,Z]", help="A block's threads, where the file has no constants."),
    ] = None,
) -> None:
    """Print an MLIR program, lowered to a target."""
    from warpfold.cli import programs
    from warpfold.targets.gpu.emit import DIALECTS

    _require_choice("--target", target, _targets())
    _require_warp_size(warp_size)
    if target in DIALECTS:
        _require_choice("--warp-size", warp_size or 32, DIALECTS[target].warp_sizes)
    programs.emit(file, target, warp_size or 32, _block(block) if block else None)


def _targets() -> dict[str, str]:
    from warpfold.lower.stages import STAGES
    from warpfold.targets.gpu.emit import DIALECTS

    return STAGES | {name: f"the kernels in {x.name}" for name, x in DIALECTS.items()}


def _block(text: str) -> tuple[int, int, int]:
    from warpfold.ir.limits import WORKGROUP_SIZE

    is_listed = re.fullmatch(r"[0-9]{1,4}(,[0-9]{1,4}){0,2}", text)
    x, y, z = [*map(int, text.split(",")), 1, 1][:3] if is_listed else (0, 0, 0)
    if not 1 <= x * y * z <= WORKGROUP_SIZE:
        wanted = f"1 to {WORKGROUP_SIZE} threads, as 256 or 16,16"
        give_up(f"--block takes {wanted}, not {text!r}", BAD_USAGE)
    return x, y, z


class EmitCommand(TyperCommand):
    """Looks the targets up only when its help is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.epilog = "\n\n".join(f"{name} - {meaning}" for name, meaning in _targets().items())
        super().format_help(ctx, formatter)


def _require_choice(option: str, given: object, choices: Collection[object]) -> None:
    if given not in choices:
        give_up(
            f"{option} cannot be {given!r}; choose from {', '.join(map(str, choices))}", BAD_USAGE
        )


def _require_warp_size(warp_size: int | None) -> None:
    from warpfold.ir.limits import SUBGROUP_SIZES

    if warp_size is not None:
        _require_choice("--warp-size", warp_size, SUBGROUP_SIZES)
