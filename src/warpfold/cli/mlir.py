"""`warpfold run`, `check` and `emit`: their arguments and help.

The work is in `programs`, which is imported late so that other commands start without the IR.
"""

from collections.abc import Collection
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from warpfold.cli.streams import BAD_USAGE, give_up

_DEVICES = ("sim",)

_File = Annotated[str, typer.Argument(metavar="FILE", help="MLIR text, or - for standard input.")]
_WarpSize = Annotated[
    int, typer.Option(metavar="LANES", help="The lanes of a subgroup: 4, 8, 16, 32 or 64.")
]


def run(
    file: _File,
    entry: Annotated[
        str, typer.Option(metavar="NAME", help="The function to call. It takes no arguments.")
    ] = "main",
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where kernels run: sim, the checking simulator.")
    ] = "sim",
    warp_size: _WarpSize = 32,
) -> None:
    """Run an MLIR program, and print the scalars that its entry returns."""
    from warpfold.cli import programs

    _require_choice("--device", device, _DEVICES)
    _require_warp_size(warp_size)
    programs.run(file, entry, warp_size)


def check(file: _File) -> None:
    """Read and verify MLIR text. Print nothing if it is valid."""
    from warpfold.cli import programs

    programs.check(file)


def emit(
    file: _File,
    target: Annotated[str, typer.Option(metavar="NAME", help="One of the targets below.")] = "mlir",
    warp_size: _WarpSize = 32,
) -> None:
    """Print an MLIR program, lowered to a target."""
    from warpfold.cli import programs
    from warpfold.lower.stages import STAGES

    _require_choice("--target", target, STAGES)
    _require_warp_size(warp_size)
    programs.emit(file, target, warp_size)


class EmitCommand(TyperCommand):
    """Looks the targets up only when its help is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from warpfold.lower.stages import STAGES

        self.epilog = "\n\n".join(f"{name} - {meaning}" for name, meaning in STAGES.items())
        super().format_help(ctx, formatter)


def _require_choice(option: str, given: object, choices: Collection[object]) -> None:
    if given not in choices:
        give_up(
            f"{option} cannot be {given!r}; choose from {', '.join(map(str, choices))}", BAD_USAGE
        )


def _require_warp_size(warp_size: int) -> None:
    from warpfold.ir.limits import SUBGROUP_SIZES

    _require_choice("--warp-size", warp_size, SUBGROUP_SIZES)
